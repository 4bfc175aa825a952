"""Per-example scores of every system, computed only where the cache has none."""

from collections.abc import Sequence

import numpy as np

from pipelines.benchmark.cache import Cache
from pipelines.benchmark.examples import StoredExamples
from pipelines.benchmark.predictions import Run
from pipelines.console import progress
from pipelines.example import Example
from pipelines.metrics import Scores, Scoring, family_fingerprint, score_family
from pipelines.stages.fingerprint import fingerprint
from pipelines.text.sentences import sentences
from pipelines.text.words import words

_EXAMPLES_AT_ONCE = 1000


def measure(
    runs: Sequence[Run],
    examples: StoredExamples,
    families: Sequence[str],
    scoring: Scoring,
    cache: Cache,
) -> list[Scores]:
    scores: list[Scores] = [{} for _ in runs]
    inputs = [fingerprint(e.language, e.summary, e.documents) for e in examples]
    # In an order of the texts' own, since a model's rounding depends on what shares a batch.
    order = sorted(range(len(examples)), key=inputs.__getitem__)
    for family in families:
        settings = family_fingerprint(family, scoring)
        with progress(family, len(examples), "examples") as advance:
            for start in range(0, len(examples), _EXAMPLES_AT_ONCE):
                part = order[start : start + _EXAMPLES_AT_ONCE]
                texts = [[run.predictions[n] for n in part] for run in runs]
                keys = [
                    [fingerprint(settings, inputs[n], run.predictions[n]) for n in part]
                    for run in runs
                ]
                rows = _scored(family, texts, keys, examples.only(part), scoring, cache)
                for columns, own in zip(scores, rows, strict=True):
                    for metric in own[0]:
                        column = columns.setdefault(metric, np.empty(len(examples)))
                        column[part] = [row[metric] for row in own]
                advance(len(texts[0]))
    for columns, run in zip(scores, runs, strict=True):
        pairs = zip(run.predictions, examples, strict=True)
        lengths = [(len(words(text)), len(sentences(text, e.language))) for text, e in pairs]
        columns["words"], columns["sentences"] = np.array(lengths, float).T
    return scores


def _scored(
    family: str,
    texts: list[list[str]],
    keys: list[list[str]],
    examples: Sequence[Example],
    scoring: Scoring,
    cache: Cache,
) -> list[list[dict[str, float]]]:
    rows = [cache.get(own) for own in keys]
    systems = [system for system, own in enumerate(rows) if None in own]
    missing = [n for n in range(len(examples)) if any(rows[s][n] is None for s in systems)]
    if missing:
        unscored = [examples[n] for n in missing]
        # Together, so that the systems share the work on references and documents.
        scored = score_family(
            family,
            [[texts[system][n] for n in missing] for system in systems],
            [[example.summary] for example in unscored],
            [example.documents for example in unscored],
            [example.language for example in unscored],
            scoring,
        )
        for system, columns in zip(systems, scored, strict=True):
            for place, n in enumerate(missing):
                rows[system][n] = {name: float(column[place]) for name, column in columns.items()}
                cache.put(keys[system][n], rows[system][n])
        cache.commit()
    return rows
