"""Decide which stories go on to be fetched, and in which split each will stand."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from pipelines.corpus.shards import RowLookup, Shard, tables_of
from pipelines.corpus.stages import Runner
from pipelines.corpus.writer import DatasetWriter
from wikinewssum.leaks import Trace
from wikinewssum.schema import STORY
from wikinewssum.split import assign_splits, group_stories
from wikinewssum.survey import StoryKeys, survey

_STORIES_PER_SHARD = 250


def choose_stories(
    runner: Runner,
    pages: Sequence[Shard],
    writer: DatasetWriter,
    earlier: Mapping[str, Trace],
    seed: int,
    limit: int | None,
) -> tuple[list[Shard], list[StoryKeys]]:
    """Shards of the chosen stories in order of id, and the keys of every story in the input.

    The splits are left in `writer.known_splits`.
    """
    stories, redirects = survey(pages, writer)
    groups = group_stories(list(_with_earlier(stories, earlier, writer.known_splits, redirects)))
    largest = max(([s for s in group if s.present] for group in groups), key=len, default=[])
    titles = [story.title for story in largest[:5]]
    writer.notes["largest_group"] = {"stories": len(largest), "titles": titles}
    splits = assign_splits(groups, writer.known_splits, seed)
    writer.known_splits.update(splits)
    # The limit comes after the split, so that a trial run agrees with the full one.
    taken: Counter[str] = Counter()
    chosen = []
    for story in stories:
        if story.id not in splits:
            writer.ledger.drop("split", "ties_two_splits", story.title, story.url)
        elif limit is not None and taken[story.language] >= limit:
            writer.ledger.drop("split", "over_limit", story.title, story.url)
        else:
            taken[story.language] += 1
            chosen.append(story)
    positions = [story.position for story in chosen]
    key = ([shard.digest for shard in pages], positions)
    shards = runner.once(take_stories, key, pages, set(positions))
    return runner.once(order_stories, key, shards, [s.id for s in chosen], runner.work), stories


def _with_earlier(
    stories: Sequence[StoryKeys],
    earlier: Mapping[str, Trace],
    known: Mapping[str, str],
    redirects: Mapping[str, str],
) -> Iterator[StoryKeys]:
    """The stories, and the earlier rows that a copy, a translation or a new title must follow."""
    present = {story.id for story in stories}

    def links(id_: str) -> list[str]:
        ids = [id_, *earlier.get(id_, Trace()).translations]
        return [redirects.get(each, each) for each in ids]

    for story in stories:
        old = earlier.get(story.id, Trace()).news
        news = sorted({*story.news, *old})
        yield replace(story, news=news, translations=story.translations + links(story.id))
    # An id is all that the first datasets of an old chain have left of their rows.
    linked = {id_ for story in stories for id_ in story.translations}.union(redirects)
    for id_ in {*earlier, *linked.intersection(known)} - present:
        trace = earlier.get(id_, Trace())
        yield StoryKeys(None, id_, "", "", "", trace.pages, links(id_), trace.news, known[id_])


def take_stories(pages: Sequence[Shard], positions: set[int | None]) -> Iterator[pa.Table]:
    start = 0
    for shard in pages:
        rows = [row for row in range(shard.rows) if start + row in positions]
        start += shard.rows
        if not rows:
            continue
        table = shard.read()
        for first in range(0, len(rows), _STORIES_PER_SHARD):
            yield table.take(rows[first : first + _STORIES_PER_SHARD])


def order_stories(shards: Sequence[Shard], ids: Sequence[str], work: Path) -> Iterator[pa.Table]:
    with closing(RowLookup("id", work)) as stories:
        stories.add(shards)
        yield from tables_of((stories[id_] for id_ in ids), STORY, _STORIES_PER_SHARD)
