"""Find the pages of a release again, and tell identical text from changed text by its hash."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pipelines.corpus.shards import Row
from pipelines.files import text_digest
from pipelines.web import wayback
from pipelines.web.fetcher import Fetcher
from pipelines.web.pages import Pages, full_text
from pipelines.web.records import Outcome, Request
from pipelines.web.rounds import Search, gather, plan_requests

IDENTICAL, CHANGED, GONE = "identical", "changed", "gone"


class Recovered(NamedTuple):
    """`values` are the page's new column values, and `reason` says why it is gone."""

    state: str
    values: Row
    reason: str | None = None
    to_retry: bool = False


def has_its_text(page: Row, texts: dict[str, Any]) -> bool:
    return _matches(page, page, texts)


def recover(
    wanted: Sequence[Row], texts: dict[str, Any], fetcher: Fetcher, pages: Pages
) -> Iterator[Recovered]:
    """Search for all of the wanted pages, then yield each in turn."""
    searches = [Search(_plan(page)) for page in wanted]
    first_found: dict[int, Outcome] = {}

    def columns(outcome: Outcome) -> Row:
        article = pages.article(outcome)
        fields = article | {"full_text": full_text(article)}
        return {column: fields[field] for column, field in texts["columns"].items()}

    def judge(fresh: Mapping[int, Outcome]) -> dict[int, str]:
        reasons = {}
        for number, outcome in fresh.items():
            if not (pages.problem(outcome) or _matches(columns(outcome), wanted[number], texts)):
                first_found.setdefault(number, outcome)
                reasons[number] = CHANGED
        return reasons

    gather(searches, fetcher, pages, judge)
    for number, search in enumerate(searches):
        if search.found:
            yield Recovered(IDENTICAL, columns(search.found))
        elif outcome := first_found.get(number):
            found = columns(outcome)
            found |= {name: text_digest(found[column]) for column, name in texts["hashes"].items()}
            origin = {"archive_url": outcome.archive_url, "captured_at": outcome.captured_at}
            yield Recovered(CHANGED, found | origin, None, search.to_retry)
        else:
            empty = dict.fromkeys(texts["columns"])
            yield Recovered(GONE, empty, search.reason or "no_address", search.to_retry)


def _matches(found: Row, page: Row, texts: dict[str, Any]) -> bool:
    return all(
        found[column] is not None and text_digest(found[column]) == page[name]
        for column, name in texts["hashes"].items()
    )


def _plan(page: Row) -> list[Request]:
    """Only the address and time of a pinned capture are taken, never the archive that it names."""
    if pinned := wayback.parse_playback(page["archive_url"] or ""):
        return plan_requests(pinned.url, pinned.timestamp, "archive")
    near = "".join(filter(str.isdecimal, page["captured_at"] or page.get("date") or ""))[:14]
    return plan_requests(page["url"], near, "live") if page["url"] else []
