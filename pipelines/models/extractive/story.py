"""An example's documents as sentences and numbered words. It does not hold the reference."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from pipelines.text.codes import bare_code
from pipelines.text.sentences import sentences
from pipelines.text.words import stop_words, words

# Shorter ones are mostly captions, bylines and buttons.
_FEWEST_WORDS = 6


class Tokens(NamedTuple):
    vocabulary: list[str]
    # For each running word, its place in the vocabulary and its sentence.
    word: np.ndarray
    sentence: np.ndarray


class Story:
    def __init__(self, documents: Sequence[str], language: str) -> None:
        split = [found for document in documents if (found := sentences(document, language))]
        self.language = language
        self.sentences = list(chain.from_iterable(split))
        self.sizes = np.array([len(found) for found in split], dtype=int)
        # For each sentence, its document and its place there.
        self.document = np.repeat(np.arange(len(split)), self.sizes)
        self.position = np.arange(len(self)) - (self.sizes.cumsum() - self.sizes)[self.document]

    def __len__(self) -> int:
        return len(self.sentences)

    @cached_property
    def words(self) -> list[list[str]]:
        return [words(sentence) for sentence in self.sentences]

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.array([len(found) for found in self.words], dtype=int)

    @cached_property
    def tokens(self) -> Tokens:
        running = list(chain.from_iterable(self.words))
        numbers = {word: number for number, word in enumerate(dict.fromkeys(running))}
        word = np.fromiter(map(numbers.__getitem__, running), int, len(running))
        return Tokens(list(numbers), word, np.repeat(np.arange(len(self)), self.lengths))

    @cached_property
    def is_content(self) -> np.ndarray:
        """For each word of the vocabulary, whether it is more than a function word."""
        common = stop_words(bare_code(self.language))
        return np.array([word not in common for word in self.tokens.vocabulary], dtype=bool)

    @cached_property
    def twin(self) -> np.ndarray:
        """For each sentence, the first one with the same words."""
        first: dict[tuple[str, ...], int] = {}
        return np.array([first.setdefault(tuple(w), n) for n, w in enumerate(self.words)])

    @cached_property
    def is_full(self) -> np.ndarray:
        return self.lengths >= _FEWEST_WORDS

    def in_turns(self) -> np.ndarray:
        """Every document's first sentence, then every second one, and so on."""
        return np.argsort(self.position, kind="stable")


class Counts(NamedTuple):
    """A sparse matrix: how often each item (a word, a bigram) stands in each sentence."""

    sentence: np.ndarray
    item: np.ndarray
    times: np.ndarray


def counted(sentence: np.ndarray, item: np.ndarray) -> Counts:
    width = int(item.max(initial=0)) + 1
    cells, times = np.unique(sentence * width + item, return_counts=True)
    return Counts(cells // width, cells % width, times)


def content_counts(story: Story) -> Counts:
    _, word, sentence = story.tokens
    kept = story.is_content[word]
    return counted(sentence[kept], word[kept])
