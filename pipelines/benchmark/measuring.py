"""Per-example scores of every system, computed only where the cache has none."""

from collections.abc import Sequence

import numpy as np

from pipelines.benchmark.cache import Cache
from pipelines.console import progress
from pipelines.example import Example
from pipelines.metrics.chosen import ChosenMetric, Scores
from pipelines.stages.fingerprint import (
    code_fingerprint,
    fingerprint,
    object_fingerprint,
    weights_fingerprint,
)

_EXAMPLES_AT_ONCE = 1000


def measure(
    systems: Sequence[Sequence[str]],
    examples: Sequence[Example],
    metrics: Sequence[ChosenMetric],
    cache: Cache,
) -> list[Scores]:
    """For each system, given as its predictions."""
    scores: list[Scores] = [{} for _ in systems]
    inputs = [fingerprint(e.language, e.references, e.documents) for e in examples]
    # In an order of the texts' own, since a model's rounding depends on what shares a batch.
    order = sorted(range(len(examples)), key=inputs.__getitem__)
    for metric in metrics:
        version = metric_fingerprint(metric)
        table = np.empty((len(systems), len(metric.values), len(examples)))
        with progress(metric.name, len(examples), "examples") as advance:
            for start in range(0, len(examples), _EXAMPLES_AT_ONCE):
                part = order[start : start + _EXAMPLES_AT_ONCE]
                batch = {n: examples[n] for n in part}
                texts = [system[n] for n in part for system in systems]
                paired = [batch[n] for n in part for _ in systems]
                if version is None:
                    rows = metric.rows(texts, paired)
                else:
                    # A user's metric may also read an example's id, split or source.
                    read = {n: inputs[n] if metric.ours else fingerprint(batch[n]) for n in part}
                    keys = [fingerprint(version, read[n], own[n]) for n in part for own in systems]
                    rows = _cached_rows(metric, texts, paired, keys, cache)
                table[:, :, part] = rows.reshape(len(part), len(systems), -1).transpose(1, 2, 0)
                advance(len(part))
        for columns, own in zip(scores, table, strict=True):
            columns.update(zip((value.name for value in metric.values), own, strict=True))
    return scores


def metric_fingerprint(chosen: ChosenMetric) -> str | None:
    """Changes with the metric's code, libraries, weights and settings. None: never cache it."""
    metric = chosen.metric
    if chosen.ours:
        code: str | None = code_fingerprint(type(metric).__module__)
    else:
        code = object_fingerprint(metric) if metric.cacheable else None
    if code is None:
        return None
    weights = list(map(weights_fingerprint, metric.models))
    return fingerprint(code, type(metric).__qualname__, chosen.keys, weights, chosen.settings)


def _cached_rows(
    metric: ChosenMetric, texts: list[str], examples: list[Example], keys: list[str], cache: Cache
) -> np.ndarray:
    rows = cache.get(keys)
    if missing := [n for n, row in enumerate(rows) if row is None]:
        scored = metric.rows([texts[n] for n in missing], [examples[n] for n in missing])
        for n, row in zip(missing, scored.tolist(), strict=True):
            rows[n] = row
            cache.put(keys[n], row)
        cache.commit()
    return np.array(rows, float)
