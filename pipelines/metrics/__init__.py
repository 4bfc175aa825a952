"""Metrics, and how they are found by name. docs/metrics.md has the definitions."""

from collections.abc import Sequence
from typing import Any

from pipelines.example import Example
from pipelines.metrics.metric import Metric, Remark, Scoring, Value

# Each class is in the module of the metric's name, and is made from a `Scoring`. Results and
# signatures list them in this order.
METRICS = {
    "rouge": "Rouge",
    "abstractivity": "Abstractivity",
    "bertscore": "BertScore",
    "length": "Length",
}
DEFAULT_METRICS = ("rouge", "abstractivity")
# A benchmark adds these to whatever was chosen.
ALWAYS_SHOWN = ("length",)

__all__ = [
    "ALWAYS_SHOWN",
    "DEFAULT_METRICS",
    "METRICS",
    "Metric",
    "Remark",
    "Scoring",
    "Value",
    "score_family",
]


def score_family(
    family: str,
    systems: Sequence[Sequence[str]],
    references: Sequence[Sequence[str]],
    documents: Sequence[Sequence[str]] | None,
    languages: Sequence[str],
    scoring: Scoring,
) -> list[dict[str, Any]]:
    """One of our metrics on columns of texts: for each system, an array for each value."""
    from pipelines.metrics.chosen import load_metrics

    rows = zip(languages, documents or [()] * len(references), references, strict=True)
    examples = [
        Example("", code, tuple(texts), one, alternatives=tuple(more))
        for code, texts, (one, *more) in rows
    ]
    return load_metrics(family, scoring)[0].scores(systems, examples)
