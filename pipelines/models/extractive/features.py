"""What hints, in any language, that a bigram of the documents is in the summary too."""

from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from pipelines.models.extractive.centroid import tf_idf
from pipelines.models.extractive.story import Counts, Story, counted

# Below this many stories an entry says nothing, and there are millions of them.
_FEWEST = 2


class Lexicon(NamedTuple):
    keys: np.ndarray
    seen: np.ndarray
    kept: np.ndarray
    stories: int

    def look_up(self, keys: np.ndarray, own: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """`own` marks what a training story's summary keeps: a story must not count itself."""
        place = np.searchsorted(self.keys, keys) % len(self.keys)
        seen, kept = self.seen[place], self.kept[place]
        if own is not None:
            seen, kept = seen - 1, kept - own
        known = (self.keys[place] == keys) & (seen >= _FEWEST)
        return seen * known, kept * known


def build_lexicon(keys: Sequence[np.ndarray], kept: Sequence[np.ndarray]) -> Lexicon:
    """From each story's distinct keys, and the marks of those that its summary has."""
    distinct, place, seen = np.unique(np.concatenate(keys), return_inverse=True, return_counts=True)
    times_kept = np.bincount(place, np.concatenate(kept)).astype(np.int32)
    common = seen >= _FEWEST
    common[0] = True  # a look-up needs an entry to land on
    return Lexicon(distinct[common], seen[common].astype(np.int32), times_kept[common], len(keys))


def word_keys(words: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(crc32, map(str.encode, words)), np.uint64, len(words))


def bigram_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first << np.uint64(32) | second


_QUOTES = '"“”«»„「'
_ENDS = ".!?\"”’'»)。！？।؟"
_OPENING = 3


class Bigrams(NamedTuple):
    """A story's distinct bigrams: their words, their sentences and their keys in a lexicon."""

    first: np.ndarray
    second: np.ndarray
    counts: Counts
    keys: np.ndarray
    word_keys: np.ndarray


class Kept(NamedTuple):
    """Which of a training story's words and bigrams its summary has."""

    words: np.ndarray
    bigrams: np.ndarray


def find_bigrams(story: Story) -> Bigrams:
    vocabulary, word, sentence = story.tokens
    inside = np.flatnonzero(sentence[:-1] == sentence[1:])
    codes, item = np.unique(word[inside] * len(vocabulary) + word[inside + 1], return_inverse=True)
    first, second = np.divmod(codes, max(len(vocabulary), 1))
    keys = word_keys(vocabulary)
    counts = counted(sentence[inside], item)
    return Bigrams(first, second, counts, bigram_keys(keys[first], keys[second]), keys)


def describe(
    story: Story, bigrams: Bigrams, lexicon: Lexicon | None, own: Kept | None = None
) -> np.ndarray:
    """A row for each bigram: itself, its two words, the sentences that hold it, and the story."""
    sentence, item, _ = bigrams.counts
    word_counts = counted(story.tokens.sentence, story.tokens.word)
    word_history = _history(lexicon, bigrams.word_keys, own.words if own else None)
    of_words = np.column_stack(
        [
            *_spread(story, word_counts),
            *word_history,
            story.is_content,
            [word[0].isdigit() for word in story.tokens.vocabulary],
            np.log([len(word) for word in story.tokens.vocabulary]),
        ]
    ).astype(np.float32)
    of_sentences = _of_sentences(story, word_counts, bigrams.counts, of_words[:, 1])
    holders = np.bincount(item)
    of_story = [
        np.log(len(story.tokens.word)),
        np.log(len(story.sizes)),
        # Low in a language that training did not have, where the lexicon's silence means nothing.
        (word_history[0][story.tokens.word] > 0).mean(),
    ]
    return np.column_stack(
        [
            *_spread(story, bigrams.counts),
            *_history(lexicon, bigrams.keys, own.bigrams if own else None),
            of_words[bigrams.first],
            of_words[bigrams.second],
            *(np.bincount(item, values[sentence]) / holders for values in of_sentences),
            np.tile(of_story, (len(holders), 1)),
        ]
    ).astype(np.float32)


def _spread(story: Story, counts: Counts) -> list[np.ndarray]:
    """How often, in how many documents and how early each item stands."""
    sentence, item, times = counts
    documents = np.bincount(counted(story.document[sentence], item).item)
    earliness = 1 / (1 + story.position[sentence])
    earliest = np.zeros(len(documents))
    np.maximum.at(earliest, item, earliness)
    return [
        np.log(np.bincount(item, times)),
        np.log(documents),
        documents / len(story.sizes),
        np.log(earliest),
        np.log1p(np.bincount(item, earliness)),
    ]


def _history(lexicon: Lexicon | None, keys: np.ndarray, own: np.ndarray | None) -> list[np.ndarray]:
    if lexicon is None:
        seen = kept = share = np.zeros(len(keys))
    else:
        seen, kept = lexicon.look_up(keys, own)
        share = np.log1p(seen) / np.log1p(lexicon.stories)
    return [share, np.log((kept + 0.5) / (seen + 5))]


def _of_sentences(
    story: Story, words: Counts, bigrams: Counts, documents_of_word: np.ndarray
) -> list[np.ndarray]:
    size, lengths = len(story), np.maximum(story.lengths, 1)
    sentence, word, weight = tf_idf(story)
    norms = np.sqrt(np.bincount(sentence, weight**2, size)) + 1e-9

    def nearness(share: np.ndarray) -> np.ndarray:
        """The cosine with the sum of the sentences, each taken at its share."""
        target = np.bincount(word, weight * share[sentence])
        products = np.bincount(sentence, weight * target[word], size)
        return products / norms / (np.sqrt((target**2).sum()) + 1e-9)

    def per_word(counts: Counts, values: np.ndarray) -> np.ndarray:
        return np.bincount(counts.sentence, counts.times * values[counts.item], size) / lengths

    def of_document(values: np.ndarray) -> np.ndarray:
        return (np.bincount(story.document, values) / story.sizes)[story.document]

    central = nearness(np.ones(size))
    # Few function words of the summary's language betray a list, or a source in another language.
    content = per_word(words, story.is_content)
    return [
        central,
        nearness(story.position < _OPENING),
        of_document(central),
        content,
        of_document(content),
        per_word(words, documents_of_word),
        per_word(bigrams, np.bincount(bigrams.item) > 1),
        np.log(lengths),
        np.log1p(story.position),
        story.position / story.sizes[story.document],
        np.log(story.sizes[story.document]),
        np.log1p(story.document),
        np.array([any(mark in text for mark in _QUOTES) for text in story.sentences]),
        np.array([text[-1] in _ENDS for text in story.sentences]),
        np.array([sum(map(str.istitle, text.split())) for text in story.sentences]) / lengths,
    ]
