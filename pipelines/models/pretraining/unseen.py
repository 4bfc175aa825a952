"""Keeps the datasets' validation and test texts out of what the other inputs bring.

A crawl, or the table that a dataset was built from, holds its test articles. Sentences are
compared, since such copies differ in their headlines, their ends and where documents are cut.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress

import numpy as np
import xxhash

from pipelines.corpus.view import open_view
from pipelines.models.pretraining.documents import Document
from pipelines.models.pretraining.inputs import Input
from pipelines.text.words import words

# Unrelated texts share shorter sentences by chance.
_FEWEST_WORDS = 6


def scored_documents(inputs: Sequence[Input]) -> Iterator[Document]:
    """The texts and summaries of every split but train. A dataset alone has none to compare."""
    views = [open_view(each.path) for each in inputs if each.kind == "dataset" and inputs[1:]]
    for view in views:
        for example in chain(*(view.examples(s) for s in view.splits if s != "train")):
            for text in (example.summary, *example.documents):
                yield Document(text, example.language)


class Unseen:
    """Sentences that no model may be trained on, at eight bytes each."""

    def __init__(self, sentences: Iterable[str]) -> None:
        self._keys = np.unique(np.fromiter(filter(None, map(_key, sentences)), np.uint64))
        self.documents_met = 0

    def removed_from(self, sentences: list[str]) -> list[str]:
        """The other sentences, or none if the document is mostly a copy."""
        if not len(self._keys):
            return sentences
        keys = np.fromiter(map(_key, sentences), np.uint64)
        copied = self._keys.take(self._keys.searchsorted(keys), mode="clip") == keys
        self.documents_met += bool(copied.any())
        mostly = 2 * copied.sum() > np.count_nonzero(keys)
        return [] if mostly else list(compress(sentences, ~copied))


def _key(sentence: str) -> int:
    """0 for a sentence too short to compare."""
    found = words(sentence)
    return xxhash.xxh3_64_intdigest(" ".join(found).encode()) if len(found) >= _FEWEST_WORDS else 0
