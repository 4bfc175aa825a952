"""Means, intervals and paired tests, for every part of the test set."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.benchmark.intervals import interval, paired_p, resampled_means
from pipelines.benchmark.metrics import Scores
from pipelines.benchmark.predictions import Run
from pipelines.corpus.example import Example

Row = dict[str, Any]
RESULTS, RESULTS_FORMAT = "results.json", 1
LEVEL = 0.05
MONOLINGUAL, CROSS_LINGUAL, SOURCE = "monolingual", "cross_lingual", "source:"
# As in Ahuir et al., the most abstractive system leads on the abstractivity indicators.
_LOWER_LEADS = ("coverage", "density")
_NO_LEADER = ("words", "sentences", "compression")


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
    return parts


def _compare(
    runs: Sequence[Run], scores: Sequence[Scores], members: list[int], seed: int
) -> Iterator[Row]:
    metrics = list(scores[0])
    values = np.array([own[metric][members] for metric in metrics for own in scores])
    counts = np.isfinite(values).sum(axis=1)
    means = np.nansum(values, axis=1) / np.where(counts, counts, np.nan)
    resampled = resampled_means(values, seed)
    for number, metric in enumerate(metrics):
        columns = dict(enumerate(runs, number * len(runs)))
        rivals = [n for n, run in columns.items() if counts[n] > 1 and not run.oracle]
        ranked = metric not in _NO_LEADER and len(set(means[rivals])) > 1
        sign = -1 if metric in _LOWER_LEADS else 1
        best = max(rivals, key=lambda n: sign * means[n]) if ranked else None
        for n, run in columns.items():
            # One example resamples only to itself, which would pass for certainty.
            low, high = interval(resampled[n]) if counts[n] > 1 else (None, None)
            p, mark = None, None
            if best is not None and n in rivals:
                p = paired_p(resampled[n], resampled[best])
                mark = "best" if means[n] == means[best] else "tied" if p >= LEVEL else None
            measured = {"value": means[n], "low": low, "high": high, "p": p}
            yield {
                "system": run.name,
                "metric": metric,
                **{name: _number(value) for name, value in measured.items()},
                "n": int(counts[n]),
                "mark": mark,
            }


def _number(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else float(value)
