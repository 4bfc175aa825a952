"""The paper's length and prefix rules. They need only measures, so a new bound reads no text."""

from dataclasses import dataclass

from dacsa.keys import Pairs


@dataclass(frozen=True)
class Filters:
    """The paper's three rules; words are split on white space."""

    min_article: int = 100
    min_summary: int = 10
    max_prefix_similarity: float = 0.9


def apply_filters(pairs: Pairs, filters: Filters) -> None:
    """A pair that breaks several rules is counted under the first, and ours come after these."""
    frame = pairs.frame
    broken = {
        "article_too_short": frame["article_words"] < filters.min_article,
        "summary_too_short": frame["summary_words"] < filters.min_summary,
        "summary_is_prefix": frame["prefix_similarity"] > filters.max_prefix_similarity,
    }
    for reason, found in reversed(broken.items()):
        pairs.drop(frame.index[found], "filter", reason)
    pairs.frame = frame.drop(columns=["article_words", "summary_words", "prefix_similarity"])
