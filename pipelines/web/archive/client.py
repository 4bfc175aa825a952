"""The Wayback client: a capture through its redirects, and the captures that the index lists."""

import asyncio
from collections import defaultdict
from dataclasses import replace

from pipelines.web import wayback
from pipelines.web.archive.services import Services
from pipelines.web.records import Failure, Outcome, Response
from pipelines.web.settings import Network
from pipelines.web.store import PageStore
from pipelines.web.verdicts import judge_playback


class Archive:
    def __init__(self, store: PageStore, network: Network, services: Services) -> None:
        self._store, self._network, self._services = store, network, services
        self._base = services.base
        # Whole pages hold a slot, so that a redirect never queues behind other pages.
        self._playing = asyncio.Semaphore(network.archive_connections)
        self._searching = asyncio.Semaphore(network.archive_connections)
        self._queries: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def play(self, url: str, near: str) -> Outcome:
        """The capture nearest `near`, through the archive's jumps and the site's redirects."""
        asked = wayback.Playback(self._base, wayback.full_timestamp(near), url.partition("#")[0])
        seen: set[wayback.Playback] = set()
        async with self._playing:
            while asked not in seen and len(seen) <= 2 * self._network.max_redirects + 1:
                seen.add(asked)
                address = wayback.playback_address(*asked)
                result = await self._services.get(self._services.playback, address)
                if isinstance(result, Failure):
                    return result.outcome(url)
                if not (target := _next_hop(result, asked)):
                    return self._finish(result, asked)
                self._store.journal.add(result)
                asked = target
        return Outcome("gone", "too_many_redirects", url)

    async def captures(self, url: str, near: str) -> list[wayback.Capture] | Outcome:
        """The good captures around `near`, from one stored query."""
        key = f"captures {self._base} {near} {url}"
        stale = "no_capture" in self._network.retry and key not in self._queries
        async with self._queries[key], self._searching:
            if stale or (stored := self._store.journal.get(key)) is None:
                timestamp = wayback.full_timestamp(near)
                address = wayback.index_address(self._base, timestamp, url.partition("#")[0])
                result = await self._services.get(self._services.index, address)
                if isinstance(result, Failure):
                    return result.outcome(url)
                self._store.journal.add(result)
                if wayback.is_exclusion(result):
                    return Outcome("gone", "archive_excluded", url)
                stored = {"rows": wayback.parse_index(result) or []}
                self._store.journal.put(key, stored)
        return [wayback.Capture(*row) for row in stored["rows"]]

    async def index(self, query: wayback.IndexQuery) -> wayback.IndexPage | Outcome:
        address = wayback.domain_address(self._base, query)
        result = await self._services.get(self._services.index, address)
        if isinstance(result, Failure):
            return result.outcome()
        if wayback.is_exclusion(result):
            return Outcome("gone", "archive_excluded")
        if result.status != 200:
            return Outcome("gone", f"archive_http_{result.status}")
        return wayback.IndexPage(wayback.parse_index(result) or [], wayback.resume_key(result))

    def _finish(self, response: Response, asked: wayback.Playback) -> Outcome:
        outcome = judge_playback(response, asked, self._network.max_decoded_size)
        # The archive's own "not found" page is large and always the same.
        if outcome.status == "refused" or not wayback.is_capture(response):
            return outcome
        record = self._store.journal.add(response)
        return replace(outcome, record=record if outcome.status == "ok" else None)


def _next_hop(response: Response, asked: wayback.Playback) -> wayback.Playback | None:
    """Every hop is asked of the configured archive, wherever the Location header points."""
    target = response.redirect()
    if target and (playback := wayback.parse_playback(target)):
        return playback._replace(archive=asked.archive)
    if wayback.is_capture(response) and (target := response.redirect(asked.url)):
        return asked._replace(url=target)
    return None
