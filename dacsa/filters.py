"""Which pairs to drop: the paper's three thresholds, and our own filters.

To add a filter, write a function from a row to a reason or None, and name it in `FILTERS`.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd
from rapidfuzz.distance import Levenshtein

from pipelines.corpus.filters import Filter
from pipelines.stages.shards import Row
from pipelines.text.language import detect_language, same_language
from pipelines.text.words import words

_ELLIPSIS = re.compile(r"(?:\.\.\.|…|[,;→])[\])\s]*$")
_READ_ON = re.compile(
    r"(?:\.\.\.|…)\W*(?:continue reading|read more|(?:leer|ver) más|seguir leyendo|llegi\w+ més)",
    re.I,
)
# No sentence ends in one of these. English prepositions can, so it has articles alone.
_DANGLING = {
    "es": "a al con de del el en entre la las los o para por que sin sobre su sus un y",
    "ca": "a al als amb de del dels el els en entre i la les o pel per que un",
    "en": "a an and or the",
}

# Several filters and the deduplication keys need these for the same row: compute them once.
language_of = lru_cache(2)(detect_language)
words_of = lru_cache(2)(words)
normalized = lru_cache(2)(lambda text: " ".join(words_of(text)))


@dataclass(frozen=True)
class Filters:
    """The paper's three thresholds. Words are split on white space."""

    min_article: int = 100
    min_summary: int = 10
    max_prefix_similarity: float = 0.9


def threshold_measures(row: Row) -> Row:
    """What the thresholds are compared with. It is cached, so a new threshold reads no text."""
    body, lead = _spaced(row["article"]), _spaced(row["summary"])
    similarity = 1 - Levenshtein.distance(body[: len(lead)], lead) / len(lead)
    return {"article_words": len(body), "summary_words": len(lead), "prefix_similarity": similarity}


def beyond_thresholds(measures: pd.DataFrame, limits: Filters) -> pd.Series:
    """The reason for each row that fails a threshold: the first, if it fails several."""
    failed = pd.DataFrame(
        {
            "article_too_short": measures["article_words"] < limits.min_article,
            "summary_too_short": measures["summary_words"] < limits.min_summary,
            "summary_is_prefix": measures["prefix_similarity"] > limits.max_prefix_similarity,
        }
    )
    return failed[failed.any(axis=1)].idxmax(axis=1)


def missing_text(row: Row) -> str | None:
    """Runs first and under every preset, so other filters can count on both texts."""
    empty = (name for name in ("article", "summary") if not (row[name] or "").strip())
    return next((f"no_{name}" for name in empty), None)


def wrong_language(row: Row) -> str | None:
    detected = language_of(row["article"])
    agrees = detected != "und" and same_language(detected, row["language"])
    return None if agrees else "wrong_language"


def summary_cut_off(row: Row) -> str | None:
    ending = row["summary"].rstrip()[-40:]
    dangling = ending.split()[-1] in _DANGLING.get(language_of(row["article"]), "").split()
    is_cut = dangling or _ELLIPSIS.search(ending) or _READ_ON.search(row["summary"])
    return "summary_cut_off" if is_cut else None


def summary_in_article(row: Row) -> str | None:
    is_copied = normalized(row["summary"]) in normalized(row["article"])
    return "summary_in_article" if is_copied else None


def summary_in_another_language(row: Row) -> str | None:
    # Detection is slow and unreliable on a few words. A summary that uses the article's own words
    # is in its language.
    lead, article = words_of(row["summary"]), normalized(row["article"])
    if sum(f" {word} " in article for word in lead) >= 0.6 * len(lead):
        return None
    agrees = same_language(detect_language(row["summary"]), language_of(row["article"]))
    return None if agrees else "summary_in_another_language"


# In order. `--preset paper` runs none of them.
FILTERS: tuple[Filter, ...] = (
    wrong_language,
    summary_cut_off,
    summary_in_article,
    summary_in_another_language,
)


def _spaced(text: str) -> list[str]:
    """The words between white space, or the characters of a script that has none."""
    parts = text.split()
    if text.isascii() or len(text) < 15 * (text.count(" ") + 1):
        return parts
    return max(parts, words(text), key=len)
