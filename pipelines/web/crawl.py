"""A batch of requests, run at once. All of it happens in one event loop, so nothing is shared."""

import asyncio
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from pipelines.web import wayback
from pipelines.web.archive import Archive
from pipelines.web.archive_services import UNAVAILABLE, Services
from pipelines.web.bans import Streak
from pipelines.web.hosts import HOST_FAILING, HOSTS_PER_CONNECTION, Hosts
from pipelines.web.policy import OPT_OUT
from pipelines.web.records import (
    BANNED,
    CHALLENGE,
    DEAD_HOST,
    OUR_FAULTS,
    PRIVATE,
    Failure,
    Outcome,
    Request,
    origin_of,
)
from pipelines.web.settings import Network
from pipelines.web.sites import DENIALS, Sites
from pipelines.web.store import PageStore, request_key
from pipelines.web.strikes import Strikes
from pipelines.web.wire import Wire

Report = Callable[[Request, Outcome], None]

# These say nothing about the page itself. A policy and a ban count their own failures.
_NOT_THE_PAGES_FAULT = (
    UNAVAILABLE,
    "robots_unavailable",
    "tdmrep_unavailable",
    BANNED,
    *OUR_FAULTS,
)
# The site has no policy, or it has been read.
_NO_OBJECTION = (DEAD_HOST, "bad_url", "crawl_delay_too_long")


class Crawl:
    def __init__(self, store: PageStore, network: Network) -> None:
        self._store, self._network = store, network
        self._wire = Wire(network)
        self.strikes = Strikes(store.journal, network.max_runs)
        self._hosts, self._services = Hosts(self._wire), Services(self._wire)
        self.sites = Sites(store, network, self._hosts, self.strikes)
        self.archive = Archive(store, network, self._services)
        self._nearest: dict[Request, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._yielding: set[str | Failure] = set()
        self._denied: list[tuple[Request, Outcome, Streak]] = []
        self._refreshing = False
        self._wire.probes += [self._services.answers, self._hosts.witness_answers]

    def close(self) -> None:
        self._wire.close()
        self._hosts.close()
        self._services.close()

    async def run(
        self, requests: list[Request], report: Report, refresh: bool
    ) -> dict[Request, Outcome]:
        """Report every request, and return those outcomes that the batch's end has changed."""
        self._refreshing, self._denied = refresh, []
        self.sites.start_batch()
        self._nearest.clear()
        hosts = defaultdict(list)
        for request in requests:
            if request.via == "live":
                hosts[origin_of(request.url)].append(request)
        for origin, pages in hosts.items():
            if self.sites.bans.has_banned(str(origin)):
                # A closed section looks like a ban, and must not hold back the rest in every run.
                pages.sort(key=self._place_after_ban)
        archived = [request for request in requests if request.via == "archive"]
        # A host takes one worker, however many pages it has; the longest starts first. Requests
        # that need the slow index have their own workers, and do not hold up playback.
        queues = [
            sorted(hosts.values(), key=len, reverse=True),
            [[request] for request in archived if not request.attempt],
            [[request] for request in archived if request.attempt],
        ]
        try:
            async with asyncio.TaskGroup() as group:
                for queue in queues:
                    shared = iter(queue)
                    for _ in queue[: self._network.connections * HOSTS_PER_CONNECTION]:
                        group.create_task(self._work(shared, report))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return {
            request: self._keep(request, self._after_denial(outcome, streak))
            for request, outcome, streak in self._denied
        }

    def _place_after_ban(self, request: Request) -> tuple[bool, int]:
        stored = self._store.get(request)
        return bool(stored and stored.captured_at), zlib.crc32(request_key(request).encode())

    def _after_denial(self, outcome: Outcome, streak: Streak) -> Outcome:
        """A denial is the page's own only if it did not turn out to be the start of a ban."""
        ban = self.sites.bans.obstacle(str(origin_of(outcome.final_url)), outcome.final_url)
        return (
            replace(outcome, status=ban.status, reason=BANNED) if ban and streak.banned else outcome
        )

    async def _work(self, queue: Iterator[list[Request]], report: Report) -> None:
        for requests in queue:
            for request in requests:
                report(request, await self._settle(request))
                # A long run of refusals never waits, and would hold up every other host.
                await asyncio.sleep(0)

    async def _settle(self, request: Request, reuse: bool = False) -> Outcome:
        if request.via == "live" or request.attempt:
            return await self._fetch(request)
        # Every later attempt needs attempt 0, and they should share one fetch of it.
        async with self._nearest[request]:
            stored = self._store.get(request) if reuse else None
            if stored and stored.status != "retry" and stored.reason != PRIVATE:
                return stored
            return await self._fetch(request)

    async def _fetch(self, request: Request) -> Outcome:
        if request.via == "archive":
            return self._keep(request, await self._archived(request))
        outcome = await self.sites.page(request.url)
        origin = str(origin_of(outcome.final_url))
        if outcome.reason in DENIALS:
            self._denied.append((request, outcome, self.sites.bans.streak(origin)))
            return replace(outcome, status="retry")
        # Sitemaps and feeds, which are what is refreshed, are often exempt from a ban.
        if outcome.status == "ok" and not self._refreshing:
            self.sites.bans.served(origin, outcome.final_url)
        return self._keep(request, outcome)

    def _keep(self, request: Request, outcome: Outcome) -> Outcome:
        key = request_key(request)
        if request.via == "archive":
            key = f"{self._services.base} {key}"
        if self._is_strike(request, outcome) and self.strikes.is_last(key):
            outcome = replace(outcome, status="gone")
        old = self._store.get(request)
        had = old is not None and old.status == "ok"
        if outcome.status == "ok":
            self.strikes.forgive(key)
            if request.via == "live" and not had:
                self._yielding.add(origin_of(request.url))
        # A refresh that fails for now must not cost the page that we have.
        if not (outcome.status == "retry" and had):
            self._store.put(request, outcome)
        return outcome

    def _is_strike(self, request: Request, outcome: Outcome) -> bool:
        # A host that gives some new pages each run, and then throttles, will give them all in time.
        rationed = outcome.reason == HOST_FAILING and origin_of(request.url) in self._yielding
        return outcome.status == "retry" and not (
            rationed or outcome.reason in _NOT_THE_PAGES_FAULT
        )

    async def _archived(self, request: Request) -> Outcome:
        if objection := await self._objection(request.url):
            return objection
        if request.attempt:
            outcome = await self._another_capture(request)
        else:
            outcome = await self.archive.play(request.url, request.near)
        if outcome.status == "ok" and outcome.final_url != request.url:
            objection = await self._objection(outcome.final_url)
            if objection and objection.reason != PRIVATE:
                return objection
        return outcome

    async def _objection(self, url: str) -> Outcome | None:
        """The live site's refusal, or the doubt about one. A dead host has no objection."""
        live = self._store.get(Request(url))
        if live and live.reason in ("robots", OPT_OUT) and not self._is_lifted(live):
            return Outcome("refused", live.reason, live.final_url)
        obstacle = await self.sites.obstacle(url)
        if obstacle and not (obstacle.status == "gone" and obstacle.reason in _NO_OBJECTION):
            return obstacle
        denied = live and live.reason in (BANNED, CHALLENGE)
        return Outcome(live.status, live.reason, url) if live and denied else None

    @staticmethod
    def _is_lifted(live: Outcome) -> bool:
        """With `retry`, a policy is read again. A page's own opt-out holds until the page is."""
        return live.status == "retry" and not live.captured_at

    async def _another_capture(self, request: Request) -> Outcome:
        first = await self._settle(replace(request, attempt=0), reuse=True)
        if first.status in ("retry", "refused") or first.reason == "archive_excluded":
            return first
        captures = await self.archive.captures(request.url, request.near)
        if isinstance(captures, Outcome):
            return captures
        tried = re.sub(r"\D", "", first.captured_at or "")
        others = wayback.other_captures(captures, request.near, tried)
        if len(others) < request.attempt:
            return Outcome("gone", "no_capture", request.url)
        capture = others[request.attempt - 1]
        return await self.archive.play(capture.url, capture.timestamp)
