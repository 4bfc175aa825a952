"""How much of a summary is copied from its documents, and in what order."""

import math
from collections.abc import Sequence

import numpy as np

from pipelines.benchmark.metrics.fragment_tokens import tokens
from pipelines.benchmark.metrics.fragments import Fragment, Source
from pipelines.benchmark.metrics.settings import NAMES, Scoring
from pipelines.console import progress


def score(
    systems: Sequence[Sequence[str]],
    documents: Sequence[Sequence[str]],
    languages: Sequence[str],
    scoring: Scoring,
) -> np.ndarray:
    """[systems, examples, names]. Nothing is defined for an empty prediction."""
    table = np.full((len(systems), len(documents), len(NAMES["abstractivity"])), np.nan)
    with progress("abstractivity", len(documents), "examples") as advance:
        for number, texts in enumerate(documents):
            summaries = [tokens(system[number]) for system in systems]
            source = Source(texts, summaries)
            for summary, rows in zip(summaries, table, strict=True):
                if summary:
                    rows[number] = _measures(summary, source)
            advance()
    return table


def _measures(summary: list[str], source: Source) -> list[float]:
    fragments, size = source.fragments(summary), len(summary)
    coverage = 100 * sum(fragment.length for fragment in fragments) / size
    density = sum(fragment.length**2 for fragment in fragments) / size
    return [
        coverage,
        density,
        source.size / size,
        100 * (1 - density / size),
        coverage * _reordered(fragments) / max(len(fragments) - 1, 1),
        *(_novel(summary, source, n) for n in range(1, 5)),
    ]


def _reordered(fragments: list[Fragment]) -> int:
    """How many fragments the summary puts after one that the documents have later."""
    count = furthest = 0
    for fragment in fragments:
        count += fragment.source < furthest
        furthest = max(furthest, fragment.source)
    return count


def _novel(summary: list[str], source: Source, n: int) -> float:
    ngrams = set(zip(*(summary[skip:] for skip in range(n)), strict=False))
    return 100 * (1 - source.count_held(ngrams, n) / len(ngrams)) if ngrams else math.nan
