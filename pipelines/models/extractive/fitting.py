"""Fits the ranker's model of which bigrams a summary keeps."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import xxhash

from pipelines.corpus.example import Example
from pipelines.corpus.sampling import drawn
from pipelines.errors import NewssumError
from pipelines.models.extractive.features import Bigrams, Kept, describe, find_bigrams
from pipelines.models.extractive.lexicon import Lexicon, bigram_keys, build_lexicon, word_keys
from pipelines.models.extractive.network import Network, fit_network
from pipelines.models.extractive.story import Story
from pipelines.text.words import words

# These bound the time and memory of a fit.
_MOST_EXAMPLES = 3000
_MOST_CHARACTERS = 8_000_000
_LONGEST_STORY = 100_000
_MOST_ROWS = 500_000
# Every fifth story is shown without the lexicon, as one in a new language would be.
_BLIND_EVERY = 5


class Model(NamedTuple):
    lexicon: Lexicon
    network: Network
    summary_words: float

    def digest(self) -> str:
        parts = [*self.lexicon, *self.network, self.summary_words]
        return xxhash.xxh3_128_hexdigest(b"".join(np.asarray(part).tobytes() for part in parts))


class _Lesson(NamedTuple):
    story: Story
    bigrams: Bigrams
    kept: Kept
    summary_words: int


def fit(examples: Iterable[Example], seed: int) -> Model:
    lessons = list(_lessons(drawn(examples, _MOST_EXAMPLES, seed)))
    if not any(lesson.kept.bigrams.any() for lesson in lessons):
        raise NewssumError(
            "ranker has no training data whose summaries share words with their documents: "
            "give --train a file of documents and summaries, or use centroid, which needs none."
        )
    lexicon = build_lexicon(
        [np.concatenate([each.bigrams.word_keys, each.bigrams.keys]) for each in lessons],
        [np.concatenate(each.kept) for each in lessons],
    )
    generator = np.random.default_rng(seed)
    share = _MOST_ROWS / sum(len(lesson.bigrams.keys) for lesson in lessons)
    rows, labels = [], []
    for number, (story, bigrams, kept, _) in enumerate(lessons, 1):
        taken = generator.random(len(bigrams.keys)) < share
        rows.append(
            describe(story, bigrams, lexicon if number % _BLIND_EVERY else None, kept)[taken]
        )
        labels.append(kept.bigrams[taken])
    network = fit_network(np.concatenate(rows), np.concatenate(labels), generator)
    return Model(lexicon, network, float(np.median([each.summary_words for each in lessons])))


def _lessons(examples: list[Example]) -> Iterator[_Lesson]:
    characters = 0
    for example in examples:
        each = _LONGEST_STORY // max(len(example.documents), 1)
        documents = [document[:each] for document in example.documents]
        story = Story(documents, example.language)
        bigrams, wanted = find_bigrams(story), word_keys(words(example.summary))
        if len(bigrams.keys) and len(wanted):
            pairs = bigram_keys(wanted[:-1], wanted[1:])
            kept = Kept(np.isin(bigrams.word_keys, wanted), np.isin(bigrams.keys, pairs))
            yield _Lesson(story, bigrams, kept, len(wanted))
            characters += sum(map(len, documents))
        if characters > _MOST_CHARACTERS:
            return
