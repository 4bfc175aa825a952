"""Texts in batches of bounded size, and as flat arrays of numbers."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, groupby, repeat
from math import gcd
from typing import NamedTuple

import numpy as np

from pipelines.example import Example

Text = list[list[str]]


def batches(costs: Iterable[int], budget: int) -> Iterator[slice]:
    """Consecutive slices within the budget. An item that exceeds it has a slice of its own."""
    start = stop = spent = 0
    for cost in costs:
        if stop > start and spent + cost > budget:
            yield slice(start, stop)
            start, spent = stop, 0
        stop, spent = stop + 1, spent + cost
    if stop > start:
        yield slice(start, stop)


def by_system(
    predictions: Sequence[str], examples: Sequence[Example]
) -> tuple[list[Sequence[str]], Sequence[Example]]:
    """A batch as each system's predictions, and the examples that all of them share."""
    step = gcd(*(len(list(same)) for _, same in groupby(examples, id))) or 1
    return [predictions[start::step] for start in range(step)], examples[::step]


class Numbered(NamedTuple):
    """A token's id is 1 + its first place in its own reference, counted over the whole batch.

    So no two references share an id. A predicted token that its reference lacks has id 0.
    """

    ids: np.ndarray
    owners: np.ndarray  # of each token, the text
    lengths: np.ndarray  # of each text, in tokens
    sentence_counts: np.ndarray  # of each text
    sentence_lengths: np.ndarray
    lists: list[list[int]]  # the ids again, by text


def number_references(texts: Sequence[Text]) -> tuple[Numbered, list[dict[str, int]]]:
    vocabularies: list[dict[str, int]] = [{} for _ in texts]
    places = count(1)
    ids = (
        map(known.setdefault, chain.from_iterable(text), places)
        for text, known in zip(texts, vocabularies, strict=True)
    )
    return _flatten(texts, ids), vocabularies


def number_predictions(texts: Sequence[Text], vocabularies: Sequence[dict[str, int]]) -> Numbered:
    ids = (
        map(known.get, chain.from_iterable(text), repeat(0))
        for text, known in zip(texts, vocabularies, strict=True)
    )
    return _flatten(texts, ids)


def starts(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def places_within(lengths: np.ndarray) -> np.ndarray:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(starts(lengths), lengths)


def _flatten(texts: Sequence[Text], ids: Iterable[Iterable[int]]) -> Numbered:
    lists = [list(text) for text in ids]
    lengths = np.fromiter(map(len, lists), np.int64)
    return Numbered(
        np.fromiter(chain.from_iterable(lists), np.int64, int(lengths.sum())),
        np.repeat(np.arange(len(texts)), lengths),
        lengths,
        np.fromiter(map(len, texts), np.int64),
        np.fromiter(map(len, chain.from_iterable(texts)), np.int64),
        lists,
    )
