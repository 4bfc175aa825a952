"""Decide which stories go on to be fetched, and in which split each will stand."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from pipelines.corpus.writer import DatasetWriter
from pipelines.files import text_digest
from pipelines.stages.runner import Runner
from pipelines.stages.shards import RowLookup, Shard, tables_of
from pipelines.text.duplicates import connected_groups, near_copies, signature_matrix
from wikinewssum.leaks import Trace
from wikinewssum.schema import MOST_CITERS, SPLITS, STORY
from wikinewssum.survey import StoryKeys, survey

_SERIES = 20
_STORIES_PER_SHARD = 250

Group = list[StoryKeys]


def choose_stories(
    runner: Runner,
    pages: Sequence[Shard],
    writer: DatasetWriter,
    earlier: Mapping[str, Trace],
    seed: int,
    limit: int | None,
) -> tuple[list[Shard], list[StoryKeys]]:
    """The chosen stories in order of id, each with its split, and the keys of all stories."""
    stories, redirects = survey(pages, writer)
    groups = _group_stories(list(_with_earlier(stories, earlier, writer.known_splits, redirects)))
    largest = max(([s for s in group if s.present] for group in groups), key=len, default=[])
    titles = [story.title for story in largest[:5]]
    writer.notes["largest_group"] = {"stories": len(largest), "titles": titles}
    splits = _assign_splits(groups, writer.known_splits, seed)
    # A story that is dropped now has the same split if a later build keeps it.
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
    placed = {story.id: splits[story.id] for story in chosen}
    return runner.once(order_stories, (key, placed), shards, placed, runner.work), stories


def _group_stories(stories: Sequence[StoryKeys]) -> list[Group]:
    """Stories that share a cited page, are near-copies, or link to each other as translations."""
    ordered = sorted(stories, key=lambda story: story.id)
    groups: dict[int, Group] = defaultdict(list)
    for story, root in zip(ordered, connected_groups(len(ordered), _links(ordered)), strict=True):
        groups[root].append(story)
    return list(groups.values())


def _assign_splits(groups: Sequence[Group], known: Mapping[str, str], seed: int) -> dict[str, str]:
    """The split of each id. A story that would tie two splits together gets none."""
    splits: dict[str, str] = {}
    free: dict[str, list[Group]] = defaultdict(list)
    filled: Counter[tuple[str, str]] = Counter()

    def place(stories: Group, split: str) -> None:
        for story in stories:
            splits[story.id] = split
            filled[story.language, split] += story.present

    for group in groups:
        fixed = {story.id: story.split or known.get(story.id) for story in group}
        taken = {split for split in fixed.values() if split}
        if not taken:
            free[group[0].language].append(group)
        elif len(taken) == 1:
            place(group, taken.pop())
        else:
            for story in _without_leaks([s for s in group if fixed[s.id]], fixed):
                place([story], fixed[story.id] or "")
    sizes = Counter(story.language for group in groups for story in group if story.present)
    for language in sorted(free):
        # Filling the splits in a seeded order moves few stories when the input grows a little.
        for group in sorted(free[language], key=lambda g: text_digest(f"{seed} {g[0].id}")):
            own = sum(story.language == language for story in group)
            quotas = _quotas(sizes[language]).items()
            fitting = (split for split, quota in quotas if filled[language, split] + own <= quota)
            # A long series of look-alike stories would swamp a test set.
            place(group, next(fitting, "train") if len(group) <= _SERIES else "train")
    return splits


def _without_leaks(known: Group, splits: Mapping[str, str | None]) -> Iterator[StoryKeys]:
    """Of related stories in several splits, those held out furthest stay, as do a release's.

    An earlier row that is not in this build cannot be dropped, so only its own split may stay.
    """
    for group in _group_stories(known):
        gone = {splits[story.id] for story in group if not story.present}
        furthest = SPLITS[max(SPLITS.index(splits[story.id]) for story in group)]
        staying = gone or {furthest}
        yield from (s for s in group if s.split or {splits[s.id]} == staying)


def _quotas(stories: int) -> dict[str, int]:
    """Train takes the rest."""
    least = 1 if stories >= 3 else 0
    return {
        "test": max(least, round(0.1 * stories)),
        "validation": max(least, round(0.2 * stories)),
    }


def _links(stories: Sequence[StoryKeys]) -> Iterator[tuple[int, int]]:
    numbers = {story.id: number for number, story in enumerate(stories)}
    citers: dict[str, list[int]] = defaultdict(list)
    for number, story in enumerate(stories):
        for key in set(story.cited):
            citers[key].append(number)
        # A story outside this build still ties together the translations that link to it.
        for id_ in story.translations:
            yield number, numbers.setdefault(id_, number)
    for sharing in citers.values():
        if len(sharing) <= MOST_CITERS:
            yield from ((sharing[0], other) for other in sharing[1:])
    owners = [number for number, story in enumerate(stories) for _ in story.news]
    signatures = signature_matrix(b"".join(news for story in stories for news in story.news))
    yield from ((owners[first], owners[second]) for first, second in near_copies(signatures))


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


def order_stories(
    shards: Sequence[Shard], splits: Mapping[str, str], work: Path
) -> Iterator[pa.Table]:
    with closing(RowLookup("id", work)) as stories:
        stories.add(shards)
        rows = (stories[id_] | {"split": split} for id_, split in splits.items())
        yield from tables_of(rows, STORY, _STORIES_PER_SHARD)
