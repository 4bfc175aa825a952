"""Find a good copy of each wanted page in a few rounds: fetch, extract, judge, plan the next.

A round is judged whole, so no verdict depends on the order in which pages arrived.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pipelines.web.extract.records import NOT_WHOLE
from pipelines.web.fetcher import Fetcher
from pipelines.web.pages import Pages
from pipelines.web.records import CLOSES_ARCHIVE, Outcome, Request

OTHER_CAPTURES = 2
PREFERENCES = ("live", "archive")
# After these, asking the archive's slow index for another capture is pointless.
_ARCHIVE_EXHAUSTED = ("no_capture", "archive_excluded")


@dataclass(slots=True)
class Search:
    """The requests left to try for one page. If none is `found`, `reason` says why."""

    plan: Sequence[Request]
    found: Outcome | None = None
    stage: str = "fetch"
    reason: str = ""
    postponed: str = ""

    @property
    def to_retry(self) -> bool:
        """Whether a rerun could change the result. Offline, any copy found is final."""
        return bool(self.postponed) and not (self.found and self.postponed == "offline")

    def postpone(self, reason: str) -> None:
        if reason and self.postponed in ("", "offline"):
            self.postponed = reason

    def reject(self, stage: str, reason: str) -> None:
        # Keep the most telling reason: that a page was rejected, not that another was missing.
        if not self.reason or (self.stage == "fetch" and stage != "fetch"):
            self.stage, self.reason = stage, reason
        self.found = None


class Round(NamedTuple):
    """The pages just `found`, by the numbers of their searches, with or without an article.

    The caller adds to `rejected` a reason for each search, of any round, whose page is not good.
    """

    found: Mapping[int, Outcome]
    rejected: dict[int, str]


def plan_requests(url: str, near: str, prefer: str) -> list[Request]:
    archive = [Request(url, "archive", near, attempt) for attempt in range(1 + OTHER_CAPTURES)]
    return [Request(url), *archive] if prefer == "live" else [*archive, Request(url)]


def fetch_rounds(searches: Sequence[Search], fetcher: Fetcher, pages: Pages) -> Iterator[Round]:
    """Fetch each search's next request, round by round, until every search has ended."""
    last: dict[int, Request] = {}
    while asked := {n: s.plan[0] for n, s in enumerate(searches) if s.plan and not s.found}:
        outcomes = fetcher.fetch(asked.values())
        pages.add((outcome for outcome in outcomes.values() if outcome.status == "ok"), fetcher)
        for number, request in asked.items():
            _advance(searches[number], request, outcomes[request])
        fresh = {number: found for number in asked if (found := searches[number].found)}
        for number, page in fresh.items():
            searches[number].postpone(pages.postponed(page))
        reasons: dict[int, str] = {}
        if fresh:
            yield Round(fresh, reasons)
        verdicts = {
            n: ("extract", why) for n, page in fresh.items() if (why := pages.problem(page))
        }
        # The guard is shown no text for a page that is not whole, and knows less than we do.
        told = {n: verdict for n, verdict in verdicts.items() if verdict[1] in NOT_WHOLE}
        verdicts |= {number: ("guard", reason) for number, reason in reasons.items()} | told
        last |= asked
        renewed = fetcher.renew((last[number], why) for number, (_, why) in verdicts.items())
        for number, verdict in verdicts.items():
            search = searches[number]
            if last[number] in renewed:
                search.found, search.plan = None, [last[number], *search.plan]
            else:
                search.reject(*verdict)


def _advance(search: Search, request: Request, outcome: Outcome) -> None:
    search.plan = search.plan[1:]
    if outcome.status == "ok":
        search.found = outcome
        return
    search.reject("fetch", outcome.reason)
    if outcome.status == "refused":
        search.plan, search.stage, search.reason = (), "fetch", outcome.reason
    elif outcome.status == "retry":
        search.postpone(outcome.reason)
    exhausted = outcome.status == "retry" or outcome.reason in _ARCHIVE_EXHAUSTED
    if outcome.reason in CLOSES_ARCHIVE or (request.via == "archive" and exhausted):
        search.plan = [later for later in search.plan if later.via == "live"]
