"""Salience: whether a summary states the documents' main news. It needs no reference."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipelines.console import progress
from pipelines.example import Example
from pipelines.metrics.batches import batches, starts
from pipelines.metrics.embeddings import SentenceEncoder, unit
from pipelines.metrics.metric import Metric, Scoring, Value
from pipelines.text.language import detect_language, same_language
from pipelines.text.sentences import sentences
from pipelines.text.words import stop_words, words

# A constant, then a weight for each of `Features`. tests/speed/salience.py fits them.
WEIGHTS = (-0.64, 4.15, 3.19)
# Where no document is in the summary's language, shared words say nothing.
WEIGHTS_WITHOUT_WORDS = (0.23, 5.55)
# In characters: an opening has the sentences that start within the first, and is cut at the
# second. Its weight falls by a factor of e over the third.
_OPENING, _LONGEST_OPENING, _FADING = 1500, 4000, 400
_MAIN_WORDS = 8
# Words count as one if they share this many first letters, which serves any language as a stem.
_STEM = 5
# Their sentences are embedded together, and must fit in the encoder's cache.
_BATCH_CHARACTERS = 100_000


class Features(NamedTuple):
    """The lead is the mean vector of the documents' openings, weighted towards their starts."""

    likeness: float  # the summary's cosine to the lead, less that of the openings' own sentences
    main_words: float | None  # the share of the documents' commonest words that it has


class Salience(Metric):
    name = "salience"
    values = (Value("salience", "Salience", plotted=True),)
    reads = ("documents",)

    def __init__(self, scoring: Scoring) -> None:
        self.encoder = SentenceEncoder(scoring.embedding_model, scoring.device)
        self.models, self.settings = [self.encoder.name], {"encoder": self.encoder.name}

    def score(self, predictions: Sequence[str], examples: Sequence[Example]) -> list[float]:
        found = features(predictions, examples, self.encoder)
        return [chance(each) if each else 0.0 for each in found]


def chance(found: Features) -> float:
    """From 0 to 100."""
    if found.main_words is None:
        odds = np.dot(WEIGHTS_WITHOUT_WORDS, [1, found.likeness])
    else:
        odds = np.dot(WEIGHTS, np.array([1, *found]))
    return float(100 / (1 + np.exp(-odds)))


def features(
    summaries: Sequence[str], examples: Sequence[Example], encoder: SentenceEncoder
) -> list[Features | None]:
    """None where the summary, or every document, has no word."""
    found: list[Features | None] = []
    pairs = list(zip(summaries, examples, strict=True))
    costs = (len(summary) + _OPENING * len(example.documents) for summary, example in pairs)
    with progress("Salience", len(pairs), "summaries") as advance:
        for batch in batches(costs, _BATCH_CHARACTERS):
            stories = {e.documents: _read(e.documents) for e in set(examples[batch])}
            claims = [sentences(summary, e.language) for summary, e in pairs[batch]]
            openings = [document.opening for story in stories.values() for document in story]
            texts = sorted({text for group in [*openings, *claims] for text in group})
            vectors = dict(zip(texts, encoder.encode(texts), strict=True))
            for own, example in zip(claims, examples[batch], strict=True):
                found.append(_compare(own, stories[example.documents], vectors))
            advance(len(claims))
    return found


class _Document(NamedTuple):
    language: str
    opening: list[str]
    stems: Counter[str]  # empty where its language has no list of function words


def _read(documents: Sequence[str]) -> list[_Document]:
    found = []
    for text in documents:
        language = detect_language(text)
        first = sentences(text.lstrip()[:_LONGEST_OPENING], language)
        if words(" ".join(first)):
            opening = first[: np.searchsorted(starts(_lengths(first)), _OPENING)]
            found.append(_Document(language, opening, _stems(text, language)))
    return found


def _compare(
    claims: list[str], story: list[_Document], vectors: dict[str, np.ndarray]
) -> Features | None:
    def mean(texts: list[str], weights: np.ndarray) -> np.ndarray:
        return np.average([vectors[text] for text in texts], 0, weights)

    summary = " ".join(claims)
    if not (story and words(summary)):
        return None
    # Each document counts the same, whatever its length.
    lead = unit(np.sum([mean(d.opening, _fading(d.opening)) for d in story], 0))
    usual = np.mean([mean(d.opening, _lengths(d.opening)) for d in story], 0)
    likeness = (unit(mean(claims, _lengths(claims))) - usual) @ lead
    return Features(float(likeness), _main_words(summary, story))


def _main_words(summary: str, story: list[_Document]) -> float | None:
    language = detect_language(summary)
    counts: Counter[str] = Counter()
    for document in story:
        if same_language(language, document.language):
            counts.update(document.stems)
    if not counts:
        return None
    own = {word[:_STEM] for word in words(summary) if word not in stop_words(language)}
    return float(np.mean([stem in own for stem, _ in counts.most_common(_MAIN_WORDS)]))


def _stems(text: str, language: str) -> Counter[str]:
    common = stop_words(language)
    return Counter(word[:_STEM] for word in words(text) if common and word not in common)


def _lengths(texts: list[str]) -> np.ndarray:
    return np.array([len(text) for text in texts])


def _fading(opening: list[str]) -> np.ndarray:
    edges = np.cumsum([0, *_lengths(opening)])
    return -np.diff(np.exp(-edges / _FADING))
