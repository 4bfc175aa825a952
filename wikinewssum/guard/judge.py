"""Judge pages a round at a time: each by itself, then against the other pages of its site."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from pipelines.stages.runner import Runner
from pipelines.stages.shards import Row, Shard, rows_of, tables_of
from pipelines.text.duplicates import connected_groups, near_copies, signature_matrix
from pipelines.web.urls import page_key, site_of
from wikinewssum.guard.verdicts import CANDIDATE, guard_pages
from wikinewssum.schema import STORY

# Two addresses may be a page and its print version.
_RECURRING_ADDRESSES = 3
_SAME_TEXT = 0.8
_PAGES_PER_SHARD = 500


class Guard:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._seen: list[Row] = []
        self._held: dict[int, int] = {}

    def judge(self, key: object, pages: Iterable[Row]) -> dict[int, str]:
        """Reasons by number, for these pages and for earlier ones that they show up as recurring.

        `key` must name everything that `pages` come from: they are read only if it is new.
        """
        candidates = self._runner.once(list_candidates, key, pages)
        reasons = {}
        for verdict in rows_of(self._runner.map(guard_pages, candidates)):
            self._held.pop(verdict["number"], None)
            if verdict["reason"]:
                reasons[verdict["number"]] = verdict["reason"]
            elif not verdict["confirmed"]:
                self._held[verdict["number"]] = len(self._seen)
            self._seen.append(verdict)
        recurring = _recurring(self._seen)
        for number in [number for number, seen in self._held.items() if seen in recurring]:
            reasons[number] = "recurring_text"
            del self._held[number]
        return reasons


def candidate(number: int, story: Row, citation: Row, page: Row) -> Row:
    """`page` has a source's columns, and may have its `final_url` and its own `date`."""
    return page | {
        "number": number,
        "story": f"{story['title']}\n{story['news']}",
        "story_language": story["language"],
        "cited_url": citation["url"],
        "cited_title": citation["title"],
        "cited_date": citation["date"] or story["date"],
        "final_url": page.get("final_url") or page["archive_url"] or citation["url"],
    }


def list_candidates(pages: Iterable[Row]) -> Iterator[pa.Table]:
    return tables_of(pages, CANDIDATE, _PAGES_PER_SHARD)


def guard_given_sources(runner: Runner, stories: Sequence[Shard]) -> list[Shard]:
    """For stories that came with their sources, so that there is no other copy to try."""
    sources = (
        (story, citation, source)
        for story in rows_of(stories)
        for citation, source in zip(story["citations"], story["sources"], strict=True)
    )
    key = [shard.digest for shard in stories]
    reasons = Guard(runner).judge(key, (candidate(n, *found) for n, found in enumerate(sources)))
    return runner.once(drop_sources, (key, reasons), stories, reasons)


def drop_sources(stories: Sequence[Shard], reasons: dict[int, str]) -> Iterator[pa.Table]:
    number = 0
    for shard in stories:
        rows = shard.read().to_pylist()
        for story in rows:
            sources, story["sources"], story["lost"] = story["sources"], [], []
            for source in sources:
                if reason := reasons.get(number):
                    story["lost"].append({"url": source["url"], "stage": "guard", "reason": reason})
                else:
                    story["sources"].append(source)
                number += 1
        yield pa.Table.from_pylist(rows, STORY)


def _recurring(verdicts: Sequence[Row]) -> set[int]:
    signatures = signature_matrix(b"".join(verdict["signature"] for verdict in verdicts))
    texts: dict[int, list[int]] = defaultdict(list)
    for seen, text in enumerate(
        connected_groups(len(verdicts), near_copies(signatures, _SAME_TEXT))
    ):
        texts[text].append(seen)
    on_site: dict[tuple[int, str], list[int]] = defaultdict(list)
    for text, copies in texts.items():
        for seen in copies if len(copies) >= _RECURRING_ADDRESSES else ():
            on_site[text, site_of(verdicts[seen]["cited_url"])].append(seen)
    return {
        seen
        for copies in on_site.values()
        if len({page_key(verdicts[n]["cited_url"]) for n in copies}) >= _RECURRING_ADDRESSES
        for seen in copies
    }
