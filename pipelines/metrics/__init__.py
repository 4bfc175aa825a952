"""Metrics, and how they are found by name. docs/metrics.md has the definitions."""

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


def score_family(family, systems, references, documents, languages, scoring):  # type: ignore[no-untyped-def]
    from pipelines.example import Example
    from pipelines.metrics.chosen import load_metrics

    rows = zip(languages, documents or [()] * len(references), references, strict=True)
    examples = [Example("", code, tuple(texts), own[0]) for code, texts, own in rows]
    return load_metrics(family, scoring)[0].scores(systems, examples)
