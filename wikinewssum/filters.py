"""Which stories and sources to drop: the thresholds of Calizzano et al., and our own filters.

To add a filter, write a function from a row to a reason or None, and name it in `FILTERS`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from pipelines.console import progress
from pipelines.corpus.cleaning import Learned, clean_page, outlet_of, ranked
from pipelines.corpus.filters import Filter, UserFilters, first_reason
from pipelines.files import text_digest
from pipelines.stages.shards import Row, Shard
from pipelines.text.language import same_language
from pipelines.text.words import words
from wikinewssum.schema import ROW, STORY, WIKINEWSSUM

# The share of a text's four-word runs that another must hold for it to be a copy.
_COPY = 0.8

Runs = set[tuple[str, ...]]


@dataclass(frozen=True)
class Filters:
    """The paper's thresholds. A length in characters must be above `min_` and at most `max_`."""

    min_source: int = 100
    max_source: int = 10_000
    max_sources: int = 10
    min_news: int = 100
    max_news: int = 5_000
    min_ratio: float = 1.5
    # Series of weather bulletins, league rounds and daily case counts.
    titles: tuple[str, ...] = (
        "Météo en France",
        "Bulletin météo",
        "Campeonato",
        "Pandemia COVID-19 w Polsce",
    )


def copy_of_source(row: Row) -> str | None:
    sources = set().union(*(_runs(source["text"]) for source in row["sources"]))
    return "copy_of_source" if _is_copy(_runs(row["news"]), sources) else None


# In order. They run before the thresholds, and `--preset paper` runs none of them.
FILTERS: tuple[Filter, ...] = (copy_of_source,)


def survey_sources(stories: pa.Table) -> pa.Table:
    sources = [source for some in stories["sources"].to_pylist() for source in some]
    sites = [outlet_of(source, WIKINEWSSUM.columns) for source in sources]
    return ranked(sites, (source["text"] for source in sources))


def clean_sources(stories: pa.Table, learned: Learned) -> pa.Table:
    rows, columns = stories.to_pylist(), WIKINEWSSUM.columns
    for _, source in columns.pages(rows):
        source |= clean_page(source, columns, learned.get(outlet_of(source, columns)))
        source |= {"given_sha256": source["sha256"], "sha256": text_digest(source["text"])}
    return pa.Table.from_pylist(rows, STORY)


def drop_copies(stories: pa.Table) -> pa.Table:
    """Drop each source that repeats another of its story, then apply `FILTERS`."""
    rows = stories.to_pylist()
    for story in rows:
        sources, story["sources"] = story["sources"], []
        kept: list[Runs] = []
        for source in sources:
            runs = _runs(source["text"])
            if any(_is_copy(runs, earlier) and _is_copy(earlier, runs) for earlier in kept):
                lost = {"url": source["url"], "stage": "guard", "reason": "repeated_source"}
                story["lost"].append(lost)
            else:
                story["sources"].append(source)
                kept.append(runs)
        story |= _derived(story)
        story["skipped"] = first_reason(FILTERS, story)
    return pa.Table.from_pylist(rows, STORY)


def apply_thresholds(stories: pa.Table, filters: Filters) -> pa.Table:
    rows = stories.to_pylist()
    for story in rows:
        sources, story["sources"], story["lost"] = story["sources"], [], story["lost"] or []
        for source in sources:
            if fault := _length_fault(source["text"], filters.min_source, filters.max_source):
                lost = {"url": source["url"], "stage": "source_length", "reason": f"source_{fault}"}
                story["lost"].append(lost)
            else:
                story["sources"].append(source)
        story["skipped"] = story["skipped"] or _story_fault(story, filters)
        story |= _derived(story)
    return pa.Table.from_pylist(rows, STORY)


def apply_user_filters(
    stories: Sequence[Shard], filters: UserFilters, wanted: Callable[[Row], bool]
) -> Iterator[pa.Table]:
    """Judge the `wanted` stories among those that are still kept."""
    with progress("your filters", len(stories), "shards") as advance:
        for shard in stories:
            rows = shard.read().to_pylist()
            for story, row in zip(rows, pa.Table.from_pylist(rows, ROW).to_pylist(), strict=True):
                if not story["skipped"] and wanted(story):
                    texts = [page[name] for page in row["sources"] for name in ("text", "title")]
                    story["skipped"] = filters.reason(row, texts, row["url"])
            yield pa.Table.from_pylist(rows, STORY)
            advance()


def _derived(story: Row) -> Row:
    same = (same_language(source["language"], story["language"]) for source in story["sources"])
    return {"changed": False, "cross_lingual": not all(same)}


def _story_fault(story: Row, filters: Filters) -> str | None:
    texts = [source["text"] for source in story["sources"]]
    if not texts:
        return "no_source_left"
    if len(texts) > filters.max_sources:
        return "too_many_sources"
    if fault := _length_fault(story["news"], filters.min_news, filters.max_news):
        return f"news_{fault}"
    if len(" ".join(texts)) < filters.min_ratio * len(story["news"]):
        return "sources_too_short_for_news"
    if any(title.lower() in story["title"].lower() for title in filters.titles):
        return "excluded_title"
    return None


def _length_fault(text: str, minimum: int, maximum: int) -> str | None:
    return "too_short" if len(text) <= minimum else "too_long" if len(text) > maximum else None


# A story's sources are compared with each other, and then with the story.
@lru_cache(16)
def _runs(text: str) -> Runs:
    found = words(text)
    return set(zip(found, found[1:], found[2:], found[3:], strict=False))


def _is_copy(runs: Runs, original: Runs) -> bool:
    return bool(runs) and len(runs & original) >= _COPY * len(runs)
