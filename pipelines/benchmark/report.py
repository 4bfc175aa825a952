"""The benchmark's HTML report."""

import heapq
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from pipelines.benchmark.predictions import Run
from pipelines.benchmark.results import Results
from pipelines.benchmark.tables import INDICATORS, LEGEND, result_tables, split_label, table_notes
from pipelines.example import Example, lot
from pipelines.files import write_text
from pipelines.metrics import Scores, copied_spans
from pipelines.rendering import render

_SAMPLES = 8


def write_report(
    results: Results,
    runs: Sequence[Run],
    scores: Sequence[Scores],
    examples: Sequence[Example],
    seed: int,
) -> None:
    splits = np.array([example.split for example in examples])
    plots = {
        split_label(split): {
            label: [_cumulative(own[metric][splits == split]) for own in scores]
            for metric, label in INDICATORS.items()
        }
        for split in dict.fromkeys(splits.tolist())
        if INDICATORS.keys() <= scores[0].keys()
    }
    samples = []
    for n in heapq.nsmallest(_SAMPLES, range(len(examples)), key=lambda n: lot(examples[n], seed)):
        texts = [("Reference", examples[n].summary), *((r.name, r.predictions[n]) for r in runs)]
        marked = [(name, list(_pieces(text, examples[n].documents))) for name, text in texts]
        samples.append((examples[n], marked))
    page = render(
        "benchmark.html",
        about=results.about,
        signature=results.signature,
        legend=LEGEND,
        notes=table_notes(results),
        tables=result_tables(results),
        plots=plots,
        samples=samples,
    )
    write_text(results.folder / "report.html", page)


def _cumulative(values: NDArray[np.float64]) -> list[float]:
    defined = np.sort(values[np.isfinite(values)])
    reached = np.searchsorted(defined, np.arange(101) + 1e-9, side="right")
    return (reached / len(defined)).tolist() if len(defined) else []


def _pieces(text: str, documents: Sequence[str]) -> Iterator[tuple[str, bool]]:
    position = 0
    for start, end in copied_spans(text, documents):
        yield text[position:start], False
        yield text[start:end], True
        position = end
    yield text[position:], False
