"""Samples that depend on what the examples hold, and never on their order."""

import heapq
from collections.abc import Iterable
from functools import partial

import xxhash

from pipelines.corpus.example import Example


def lot(example: Example, seed: int = 0) -> int:
    """The example's place in a seeded shuffle. Not from its id, which may be a row number."""
    texts = (str(seed), example.language, example.source or "", example.summary, *example.documents)
    return xxhash.xxh3_64_intdigest("\0".join(texts).encode(errors="replace"))


def drawn(examples: Iterable[Example], size: int, seed: int) -> list[Example]:
    """A uniform, shuffled sample of a stream, in bounded memory."""
    return heapq.nsmallest(size, examples, key=partial(lot, seed=seed))
