"""The greedy extractive fragments of Grusky et al."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, compress, count, pairwise
from typing import NamedTuple

from pipelines.benchmark.metrics.fragment_tokens import token_spans, tokens

_BOUNDARY = " "  # never a token, so no fragment or n-gram runs across two documents


class Fragment(NamedTuple):
    source: int
    start: int
    length: int


class Source:
    """An example's documents, indexed once for the tokens of all its `summaries`."""

    def __init__(self, documents: Sequence[str], summaries: Sequence[Sequence[str]]) -> None:
        self.tokens: list[str] = []
        for text in documents:
            self.tokens += [*tokens(text), _BOUNDARY]
        self.size = len(self.tokens) - len(documents)
        self._first = dict(zip(self.tokens[::-1], range(len(self.tokens))[::-1], strict=True))
        # Most pairs are in no summary, and indexing them would be most of the work.
        wanted = set(chain.from_iterable(map(pairwise, summaries)))
        self._shared = list(compress(count(), map(wanted.__contains__, pairwise(self.tokens))))
        self._places: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for place in self._shared:
            self._places[self.tokens[place], self.tokens[place + 1]].append(place)
        self._ngrams: dict[int, set[tuple[str, ...]]] = {}

    def count_held(self, ngrams: set[tuple[str, ...]], n: int) -> int:
        """How many of a summary's n-grams the documents have."""
        if n == 1:
            return sum(token in self._first for (token,) in ngrams)
        if n not in self._ngrams:
            self._ngrams[n] = {tuple(self.tokens[place : place + n]) for place in self._shared}
        return len(ngrams & self._ngrams[n])

    def fragments(self, summary: Sequence[str]) -> list[Fragment]:
        found = []
        start = 0
        while start < len(summary):
            if summary[start] in self._first:
                found.append(self._longest(summary, start))
                start += found[-1].length
            else:
                start += 1
        return found

    def _longest(self, summary: Sequence[str], start: int) -> Fragment:
        best = Fragment(self._first[summary[start]], start, 1)
        resume, left = 0, len(summary) - start
        for place in self._places.get(tuple(summary[start : start + 2]), ()):
            if place < resume:
                continue  # the published scan goes on from the end of each match
            length = 2
            while length < left and summary[start + length] == self.tokens[place + length]:
                length += 1
            if length > best.length:
                best = Fragment(place, start, length)
            resume = place + length
        return best


def copied_spans(prediction: str, documents: Sequence[str]) -> list[tuple[int, int]]:
    """The character spans of the prediction's copied fragments."""
    spans, summary = token_spans(prediction), tokens(prediction)
    return [
        (spans[start][0], spans[start + length - 1][1])
        for _, start, length in Source(documents, [summary]).fragments(summary)
    ]
