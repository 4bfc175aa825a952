"""The 70/20/10 split. It reads dump data alone, so no fetch can move a story."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pipelines.corpus.duplicates import connected_groups, near_copies, signature_matrix
from pipelines.files import text_digest
from wikinewssum.schema import MOST_CITERS, SPLITS
from wikinewssum.survey import StoryKeys

_SERIES = 20

Group = list[StoryKeys]


def group_stories(stories: Sequence[StoryKeys]) -> list[Group]:
    """Stories that share a cited page, are near-copies, or link to each other as translations."""
    ordered = sorted(stories, key=lambda story: story.id)
    groups: dict[int, Group] = defaultdict(list)
    for story, root in zip(ordered, connected_groups(len(ordered), _links(ordered)), strict=True):
        groups[root].append(story)
    return list(groups.values())


def assign_splits(groups: Sequence[Group], known: Mapping[str, str], seed: int) -> dict[str, str]:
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
    for group in group_stories(known):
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
