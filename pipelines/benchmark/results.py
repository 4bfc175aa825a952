"""Means, intervals and paired tests, for every part of the test set."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.benchmark.intervals import (
    SIGN_FLIPS,
    holm,
    interval,
    mean,
    paired_p,
    resampled_means,
)
from pipelines.benchmark.predictions import Run
from pipelines.example import Example
from pipelines.metrics import NAMES, Scores

Row = dict[str, Any]
RESULTS, RESULTS_FORMAT = "results.json", 1
LEVEL = 0.05
MONOLINGUAL, CROSS_LINGUAL, SOURCE = "monolingual", "cross_lingual", "source:"
# The other metrics describe a summary, and neither more nor less of them is better.
_RANKED = {*NAMES["rouge"], *NAMES["bertscore"]}


@dataclass(frozen=True)
class Results:
    """The content of results.json. `breakdowns` are rows that also have a `subset`."""

    folder: Path
    signature: str
    about: dict[str, Any]
    rows: list[Row]
    breakdowns: list[Row]

    def as_json(self) -> dict[str, Any]:
        listed = {"rows": self.rows, "breakdowns": self.breakdowns}
        return {"format": RESULTS_FORMAT, "signature": self.signature, **self.about, **listed}


def summarise(
    runs: Sequence[Run], scores: Sequence[Scores], examples: Sequence[Example], seed: int
) -> tuple[list[Row], list[Row]]:
    rows: list[Row] = []
    breakdowns: list[Row] = []
    # In a corpus of one language, "all" is the same examples again.
    done: dict[tuple[int, ...], list[Row]] = {}
    for (split, language, subset), members in _parts(examples).items():
        if tuple(members) not in done:
            done[tuple(members)] = list(_compare(runs, scores, members, seed))
        place = {"split": split, "language": language} | ({"subset": subset} if subset else {})
        placed = [{"system": row["system"], **place, **row} for row in done[tuple(members)]]
        (breakdowns if subset else rows).extend(placed)
    return rows, breakdowns


def _parts(examples: Sequence[Example]) -> dict[tuple[str, str, str], list[int]]:
    parts: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    crossing = any(example.cross_lingual for example in examples)
    for number, example in enumerate(examples):
        subsets = (
            ["", CROSS_LINGUAL if example.cross_lingual else MONOLINGUAL] if crossing else [""]
        )
        for language in ("all", example.language):
            for subset in subsets:
                parts[example.split, language, subset].append(number)
        if example.source:
            parts[example.split, example.language, SOURCE + example.source].append(number)
    splits = list(dict.fromkeys(split for split, _, _ in parts))
    order = sorted(parts, key=lambda part: (splits.index(part[0]), part[1] != "all", part[1:]))
    return {part: parts[part] for part in order}


def _compare(
    runs: Sequence[Run], scores: Sequence[Scores], members: list[int], seed: int
) -> Iterator[Row]:
    metrics = list(scores[0])
    values = np.array([[own[metric][members] for own in scores] for metric in metrics])
    counts = np.isfinite(values).sum(axis=2)
    resampled = resampled_means(values.reshape(-1, len(members)), seed).reshape(*counts.shape, -1)
    rivals = [n for n, run in enumerate(runs) if not run.oracle]
    ranked = [m for m, metric in enumerate(metrics) if metric in _RANKED and len(members) > 1]
    tests = dict(zip(ranked, _tests(values, ranked, rivals, seed), strict=True))
    for m, metric in enumerate(metrics):
        means = list(map(mean, values[m]))
        best = None
        if m in tests and len({means[n] for n in rivals}) > 1:
            best = max(rivals, key=means.__getitem__)
        for n, run in enumerate(runs):
            # One example resamples only to itself, which would pass for certainty.
            size = counts[m, n]
            low, high = interval(resampled[m, n], size) if size > 1 else (None, None)
            p, mark = None, None
            if best is not None and n in rivals:
                p = tests[m].get(frozenset((n, best)), 1.0)
                mark = "best" if means[n] == means[best] else "tied" if p >= LEVEL else None
            measured = {"value": means[n], "low": low, "high": high, "p": p}
            yield {
                "system": run.name,
                "metric": metric,
                **{name: _number(value) for name, value in measured.items()},
                "n": int(counts[m, n]),
                "mark": mark,
            }


def _tests(
    values: np.ndarray, metrics: list[int], rivals: list[int], seed: int
) -> list[dict[frozenset[int], float]]:
    """For each of these metrics, the adjusted p of each pair of rivals.

    The scores themselves choose the best, so the family is every pair, and not only the best's.
    """
    pairs = list(combinations(rivals, 2))
    differences = (values[m, a] - values[m, b] for m in metrics for a, b in pairs)
    # Enough flips that an adjusted p can reach 0.01, however many systems there are.
    p = paired_p(differences, seed, max(SIGN_FLIPS, 100 * len(pairs)))
    families = p.reshape(len(metrics), len(pairs))
    return [dict(zip(map(frozenset, pairs), holm(family), strict=True)) for family in families]


def _number(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else float(value)
