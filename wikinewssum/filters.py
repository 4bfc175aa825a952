"""The filters of Calizzano et al., in their order. Lengths are in characters."""

from dataclasses import dataclass

import pyarrow as pa

from pipelines.stages.shards import Row
from pipelines.text.language import same_language
from wikinewssum.schema import STORY


@dataclass(frozen=True)
class Filters:
    """A length must be above its minimum and at most its maximum."""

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


def filter_stories(stories: pa.Table, filters: Filters) -> pa.Table:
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
        story["changed"] = False
        story["cross_lingual"] = any(
            not same_language(source["language"], story["language"]) for source in story["sources"]
        )
    return pa.Table.from_pylist(rows, STORY)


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
