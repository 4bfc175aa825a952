"""A batch of requests, run at once. All of it happens in one event loop, so nothing is shared."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from pipelines.web import wayback
from pipelines.web.archive import Archive
from pipelines.web.archive_services import UNAVAILABLE, Services
from pipelines.web.hosts import HOST_FAILING, HOSTS_PER_CONNECTION, Hosts, origin_of
from pipelines.web.records import PRIVATE, Failure, Outcome, Request
from pipelines.web.settings import Network
from pipelines.web.sites import Sites
from pipelines.web.store import PageStore, request_key
from pipelines.web.strikes import Strikes
from pipelines.web.wire import Wire

Report = Callable[[Request, Outcome], None]

# These say nothing about the page itself. A policy counts its own failures.
_NOT_THE_PAGES_FAULT = (UNAVAILABLE, "robots_unavailable", "tdmrep_unavailable")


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
        self._wire.probes += [self._services.answers, self._hosts.witness_answers]

    def close(self) -> None:
        self._wire.close()
        self._hosts.close()
        self._services.close()

    async def run(self, requests: list[Request], report: Report) -> None:
        self.sites.start_batch()
        self._nearest.clear()
        hosts = defaultdict(list)
        for request in requests:
            if request.via == "live":
                hosts[origin_of(request.url)].append(request)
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
        if request.via == "live":
            outcome = await self.sites.page(request.url)
        else:
            outcome = await self._archived(request)
        if self._is_strike(request, outcome) and self.strikes.is_last(request_key(request)):
            outcome = replace(outcome, status="gone")
        old = self._store.get(request)
        had = old is not None and old.status == "ok"
        if outcome.status == "ok":
            self.strikes.forgive(request_key(request))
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
        if live and live.status == "refused" and live.reason != PRIVATE:
            return live
        obstacle = await self.sites.obstacle(url)
        return obstacle if obstacle and obstacle.status != "gone" else None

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
