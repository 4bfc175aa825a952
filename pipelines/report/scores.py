"""The distributions of an annotated dataset's scores, by split and source."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from pipelines.corpus.annotations import annotations_of
from pipelines.corpus.description import Columns, cells, key
from pipelines.corpus.folder import Dataset
from pipelines.report.counts import host_of

_BINS = 10
_SOURCES_LISTED = 20


def describe_scores(dataset: Dataset) -> dict[str, Any]:
    """For statistics.json: the histograms of each column, and what the cited sites back."""
    annotations, columns = annotations_of(dataset), dataset.columns
    labels = {name: label for each in annotations for name, label in each.values.items()}
    low, high = _ranges(dataset, list(labels))
    # By kind, language and name: for each column, the rows in each bin and then the scores' sum.
    totals: dict[tuple[str, str, str], np.ndarray] = defaultdict(
        lambda: np.zeros((len(labels), _BINS + 1))
    )
    backing: dict[str, dict[str, np.ndarray]] = {
        each.backs: defaultdict(lambda: np.zeros(3, np.int64)) for each in annotations if each.backs
    }
    read = [*labels, *filter(None, [columns.source, columns.within])]
    for language, splits in dataset.sizes.items():
        for split in splits:
            for batch in dataset.batches(language, split, list(dict.fromkeys(read))):
                values = _matrix(batch, list(labels))
                if np.isnan(values).all():
                    continue
                bins = np.clip(np.floor((values - low) * _BINS / (high - low)), 0, _BINS - 1)
                counted = np.dstack([bins[..., None] == np.arange(_BINS), np.nan_to_num(values)])
                totals["splits", language, split] += counted.sum(0)
                table = pa.table(batch)
                for source, rows in _by_source(table, columns).items():
                    totals["sources", language, source] += counted[rows].sum(0)
                for column, sites in backing.items():
                    urls = cells(table, columns.document_url or column)
                    for url, count in zip(urls, cells(table, column), strict=True):
                        if count is not None:
                            sites[host_of(str(url)) or "unknown"] += 1, count > 0, count

    def groups(kind: str, number: int) -> Iterator[dict[str, Any]]:
        for (its_kind, language, name), total in totals.items():
            if its_kind == kind and (rows := int(total[number, :_BINS].sum())):
                mean, bins = round(total[number, _BINS] / rows, 4), total[number, :_BINS]
                figures = {"rows": rows, "mean": float(mean), "bins": bins.astype(int).tolist()}
                yield {"language": language, "name": name} | figures

    def largest(found: Any, size: str) -> list[dict[str, Any]]:
        return sorted(found, key=lambda each: (-each[size], each["name"]))[:_SOURCES_LISTED]

    figures = ("pages", "backing", "sentences")
    return {
        "columns": {
            name: {"label": label, "from": float(low[n]), "to": float(high[n])}
            | {
                "splits": list(groups("splits", n)),
                "sources": largest(groups("sources", n), "rows"),
            }
            for n, (name, label) in enumerate(labels.items())
        },
        "backed": {
            column: largest(
                (
                    {"name": k} | dict(zip(figures, v.tolist(), strict=True))
                    for k, v in sites.items()
                ),
                "pages",
            )
            for column, sites in backing.items()
        },
    }


def _matrix(batch: pa.RecordBatch, names: list[str]) -> np.ndarray:
    return np.column_stack([batch[name].to_numpy(zero_copy_only=False) for name in names])


def _ranges(dataset: Dataset, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """From 0, or the least score, to 100 or a power of ten below it, or the greatest score."""
    low, high = np.zeros(len(names)), np.zeros(len(names))
    for batch in dataset.batches(columns=names):
        values = _matrix(batch, names)
        low = np.fmin(low, np.fmin.reduce(values))
        high = np.fmax(high, np.fmax.reduce(values))
    return low, np.select([high <= 1, high <= 10, high <= 100], [1, 10, 100], high)


def _by_source(table: pa.Table, columns: Columns) -> dict[str, list[int]]:
    """The rows of each newspaper or, in a corpus that names none, of each site that they cite."""
    rows = defaultdict(list)
    if columns.source or not columns.within:
        named = [{name} for name in cells(table, columns.source)]
    else:
        url = key(columns.document_url)
        lists = table[columns.within].to_pylist()
        named = [{host_of(page.get(url) or "") for page in pages or ()} for pages in lists]
    for number, names in enumerate(named):
        for name in filter(None, names):
            rows[str(name)].append(number)
    return rows
