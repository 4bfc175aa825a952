"""Pages by the batch: from the store where possible, and else from the network."""

import asyncio
from collections import Counter
from collections.abc import Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any, Self, TypeVar

from pipelines.console import progress
from pipelines.web.crawl import Crawl
from pipelines.web.policy import Policy
from pipelines.web.records import PRIVATE, Failure, Outcome, Request, origin_of
from pipelines.web.settings import Network
from pipelines.web.sites import stored_policy
from pipelines.web.store import PageStore
from pipelines.web.wayback import Capture, IndexPage, IndexQuery

T = TypeVar("T")


class Fetcher:
    """One run: rate limits hold across its batches, and a failure counts once, if it ends well."""

    def __init__(self, store: PageStore, network: Network) -> None:
        self._store, self._network = store, network
        self._started: tuple[Crawl, asyncio.AbstractEventLoop] | None = None
        self._asked_again: set[Request] = set()
        if not network.offline:
            store.begin_run(network.wayback_url.rstrip("/"), network.retry)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with closing(self):
            if self._started and not error:
                self._started[0].strikes.commit()

    def close(self) -> None:
        if self._started:
            for part in self._started:
                part.close()
            self._started = None

    def fetch(self, requests: Iterable[Request], refresh: bool = False) -> dict[Request, Outcome]:
        """An outcome for each request, in the order asked. `refresh` ignores stored outcomes."""
        asked = list(dict.fromkeys(requests))
        outcomes = {}
        for request in asked:
            stored = self._store.get(request)
            if self._network.offline:
                outcomes[request] = stored or Outcome("retry", "offline", request.url)
            elif stored and not refresh and self._stands(stored):
                outcomes[request] = stored
        if missing := [request for request in asked if request not in outcomes]:
            outcomes.update(self._download(missing, refresh))
        return {request: outcomes[request] for request in asked}

    def renew(self, rejected: Iterable[tuple[Request, str]]) -> set[Request]:
        """Fetch again, once a run, the stored pages that were rejected for a reason in `retry`."""
        wanted = (request for request, reason in rejected if reason in self._network.retry)
        requests = [request for request in wanted if request not in self._asked_again]
        self._asked_again.update(requests)
        self.fetch(requests, refresh=True)
        return set(requests)

    def robots(self, url: str) -> Policy:
        """The policy of the host of `url`, with its `sitemaps`, `delay` and `refusal(url)`."""
        origin = origin_of(url)
        if isinstance(origin, Failure):
            return Policy(problem=origin.reason)
        if self._network.offline:
            return stored_policy(self._store, origin) or Policy(problem="offline", temporary=True)
        return self._run(self._start()[0].sites.policy(origin, recheck=True))

    def index(self, query: IndexQuery, refresh: bool = False) -> IndexPage | Outcome:
        """One page of the archive's index of a host, or why there is none."""
        key = f"index {self._network.wayback_url} {' '.join(query)}"
        stored = self._store.journal.get(key)
        if stored and (self._network.offline or not refresh):
            return IndexPage([Capture(*row) for row in stored["captures"]], stored["resume"])
        if self._network.offline:
            return Outcome("retry", "offline")
        page = self._run(self._start()[0].archive.index(query))
        # An answer that has to be refreshed is of an open period, and must not stand once it ends.
        if isinstance(page, IndexPage) and not refresh:
            self._store.journal.put(key, page._asdict())
        return page

    def _stands(self, outcome: Outcome) -> bool:
        lifted = outcome.reason == PRIVATE and self._network.allow_private
        return outcome.status != "retry" and not lifted

    def _download(self, requests: list[Request], refresh: bool) -> dict[Request, Outcome]:
        outcomes = {}
        counts: Counter[str] = Counter()
        facts: dict[str, float] = dict.fromkeys(("live_left", "playback_left", "index_left"), 0)
        facts |= Counter(map(_queue, requests))
        facts |= {"live": facts["live_left"], "live_failed": 0}
        facts |= {
            "archive_rate": self._network.archive_rate,
            "index_rate": self._network.index_rate,
        }
        with progress("Fetching", len(requests), "pages", facts) as advance:

            def report(request: Request, outcome: Outcome) -> None:
                outcomes[request] = outcome
                counts[outcome.status] += 1
                facts[_queue(request)] -= 1
                if request.via == "live" and outcome.status in ("gone", "retry"):
                    facts["live_failed"] += 1
                advance(note=", ".join(f"{count:,} {name}" for name, count in counts.items()))

            changed = self._run(self._start()[0].run(requests, report, refresh))
        return outcomes | changed

    def _start(self) -> tuple[Crawl, asyncio.AbstractEventLoop]:
        if not self._started:
            self._started = Crawl(self._store, self._network), asyncio.new_event_loop()
        return self._started

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run the loop in its own thread: a notebook has one running in this thread already."""
        loop = self._start()[1]
        task = loop.create_task(work)
        with ThreadPoolExecutor(1) as thread:
            done = thread.submit(loop.run_until_complete, task)
            try:
                while not wait([done], timeout=0.5).done:
                    pass
            finally:
                loop.call_soon_threadsafe(task.cancel)
        return done.result()


def _queue(request: Request) -> str:
    """Which count of `newssum status` the request belongs to."""
    if request.via == "live":
        return "live_left"
    return "index_left" if request.attempt else "playback_left"
