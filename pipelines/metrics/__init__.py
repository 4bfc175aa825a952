"""Per-example scores of any number of systems. docs/metrics.md has the definitions."""

from pipelines.metrics.abstractivity import copied_spans
from pipelines.metrics.metric import (
    FAMILIES,
    NAMES,
    Scores,
    Scoring,
    family_fingerprint,
    score_family,
    signature,
)

__all__ = [
    "FAMILIES",
    "NAMES",
    "Scores",
    "Scoring",
    "copied_spans",
    "family_fingerprint",
    "score_family",
    "signature",
]
