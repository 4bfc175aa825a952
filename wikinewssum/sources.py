"""Give each story the text of the pages that it cites."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from pipelines.files import text_digest
from pipelines.stages.fingerprint import code_fingerprint
from pipelines.stages.runner import Runner
from pipelines.stages.shards import Row, Shard, rows_of
from pipelines.web.fetcher import Fetcher
from pipelines.web.pages import Pages, full_text
from pipelines.web.records import Outcome
from pipelines.web.rounds import Search, fetch_rounds, plan_requests
from pipelines.web.settings import Network
from pipelines.web.store import PageStore
from pipelines.web.wayback import parse_playback
from wikinewssum.guard.judge import Guard, candidate
from wikinewssum.schema import STORY


def fetch_sources(
    runner: Runner,
    stories: Sequence[Shard],
    network: Network,
    prefer: str,
    warcs: Sequence[Path],
    guarded: bool,
) -> tuple[list[Shard], int]:
    """The stories with `sources` and `lost` filled in, and how many pages await a retry."""
    searches = [
        Search(plan_requests(citation["url"], _near(citation, story), prefer))
        for story in rows_of(stories, ["date", "citations"])
        for citation in story["citations"]
    ]
    folder = runner.work / "pages"
    with (
        PageStore(folder) as store,
        Fetcher(store, network) as fetcher,
        closing(Pages(runner, folder, whole=guarded)) as pages,
    ):
        for warc in warcs:
            store.import_warc(warc)
        digests = [shard.digest for shard in stories]
        guard = Guard(runner)

        def judge(fresh: Mapping[int, Outcome]) -> dict[int, str]:
            key = (
                code_fingerprint(__name__),
                digests,
                list(fresh),
                pages.fingerprint(fresh.values()),
            )
            return guard.judge(key, _candidates(stories, fresh, pages))

        for fresh, rejected in fetch_rounds(searches, fetcher, pages):
            rejected.update(judge(fresh) if guarded else {})
        failures = [(search.stage, search.reason) for search in searches]
        key = (digests, failures, pages.fingerprint(search.found for search in searches))
        attached = runner.once(attach_sources, key, stories, searches, pages)
    return attached, sum(search.to_retry for search in searches)


def attach_sources(
    stories: Sequence[Shard], searches: Sequence[Search], pages: Pages
) -> Iterator[pa.Table]:
    remaining = iter(searches)
    for shard in stories:
        rows = shard.read().to_pylist()
        for story in rows:
            story["sources"], story["lost"] = [], []
            for citation, search in zip(story["citations"], remaining, strict=False):
                if search.found:
                    story["sources"].append(_source(citation, search.found, pages))
                else:
                    story["lost"].append(
                        citation | {"stage": search.stage, "reason": search.reason}
                    )
        yield pa.Table.from_pylist(rows, STORY)


def _candidates(
    stories: Sequence[Shard], fresh: Mapping[int, Outcome], pages: Pages
) -> Iterator[Row]:
    columns = ["title", "news", "language", "date", "citations"]
    cited = ((s, citation) for s in rows_of(stories, columns) for citation in s["citations"])
    for number, (story, citation) in enumerate(cited):
        if outcome := fresh.get(number):
            yield candidate(number, story, citation, _source(citation, outcome, pages))


def _source(citation: Row, outcome: Outcome, pages: Pages) -> Row:
    article = pages.article(outcome)
    text = full_text(article)
    return {
        "language": article["language"] or "und",
        "title": article["title"] or "",
        "text": text,
        "date": article["date"],
        "url": citation["url"],
        "archive_url": outcome.archive_url,
        "captured_at": outcome.captured_at,
        "sha256": text_digest(text),
        "changed": False,
        "final_url": article["final_url"],
    }


def _near(citation: Row, story: Row) -> str:
    """The capture that the article itself names, else the day of the citation or of the story."""
    if (named := parse_playback(citation["archive_url"] or "")) and named.timestamp:
        return named.timestamp
    return (citation["date"] or story["date"] or "").replace("-", "")
