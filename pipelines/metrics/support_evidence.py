"""Where in its documents the evidence for a summary's sentence stands."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pipelines.example import Example
from pipelines.metrics.embeddings import SentenceEncoder
from pipelines.text.language import UNKNOWN, detect_language, same_language
from pipelines.text.sentences import sentences
from pipelines.text.words import words

# In characters. A longer sentence is read in parts, so that the model's window cuts nothing off.
_LONGEST = 450
_PART = re.compile(rf"\S.{{0,{_LONGEST - 1}}}(?<=\S)(?=\s|$)|\S{{1,{_LONGEST}}}", re.DOTALL)
_ITEM = re.compile(r"(?:[-*•]|\d{1,2}[.)]) +")
_THOUSANDS = re.compile(r"(?<=\d)[,.٬ \xa0\u202f](?=\d{3}(?!\d))")
_NUMBER = re.compile(r"\d+(?:[.,٫]\d+)?")
_PREMISE, _MOST_PASSAGES = 750, 5
# A word that is covered already keeps this share of its weight, which keeps passages on topic.
_REPEAT = 0.15
# A further passage must add this share of the sentence's weight.
_LEAST_GAIN = 0.05
# Passages beside a chosen one are favoured by this factor.
_NEAR = 1.3
_STEM = 5
# Across languages, passages count while their cosine is within this of the nearest one's.
_COSINE_MARGIN, _MOST_TRANSLATED = 0.2, 3
# A summary with this share of its words in a document is in its language, whatever was detected.
_SAME_WORDS = 0.75


def spans(text: str, language: str) -> Iterator[tuple[int, int]]:
    """Where each sentence that has a word starts and ends."""
    end = 0
    for sentence in sentences(text, language):
        start = text.index(sentence, end)
        end = start + len(sentence)
        if len(sentence) > _LONGEST:
            parts = [part.span() for part in _PART.finditer(text, start, end)]
        else:
            parts = [(start, end)]
        yield from (part for part in parts if any(map(str.isalnum, text[slice(*part)])))


def terms(text: str) -> list[str]:
    """Words without accents and endings, which needs no stemmer, and whole numbers."""
    return list(map(_term, words(text)))


@lru_cache(100_000)
def _term(word: str) -> str:
    if word.isdecimal():
        return "".join(str(int(digit)) for digit in word)  # in any script's digits
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", word))[:_STEM]


def numbers(text: str) -> set[str]:
    """The same for 14,000, 14.000, 14 000 and ١٤٠٠٠, and for 2.5 and 2,5."""
    found = _NUMBER.findall(_THOUSANDS.sub("", text))
    return {".".join(map(_term, re.split(r"\D", number))).lstrip("0") for number in found}


class Evidence(NamedTuple):
    """Numbers of passages, best first. `cosine` is set where they are in another language."""

    passages: list[int]
    cosine: float | None = None


class Sources:
    """An example's documents as passages, indexed once for all of its summaries."""

    def __init__(self, example: Example, encoder: SentenceEncoder) -> None:
        self.example, self.encoder = example, encoder
        self.languages = list(map(detect_language, example.documents))
        self.places = [
            (number, *span)
            for number, document in enumerate(example.documents)
            for span in spans(document, self.languages[number])
        ]
        self.texts = [example.documents[number][start:end] for number, start, end in self.places]
        self.terms = list(map(terms, self.texts))
        holders = defaultdict(list)
        for number, found in enumerate(self.terms):
            for term in set(found):
                holders[term].append(number)
        self.holders = {term: np.array(held) for term, held in holders.items()}
        self._vectors: dict[bytes, np.ndarray] = {}
        self._brevity = np.array([(len(found) + 20) ** -0.2 for found in self.terms])

    @cached_property
    def bigrams(self) -> set[tuple[str, str]]:
        return {pair for found in self.terms for pair in pairwise(found)}

    def weight(self, term: str) -> float:
        """Its inverse document frequency, with passages for documents."""
        return math.log((len(self.texts) + 2) / (len(self.holders.get(term, ())) + 0.5))

    def foreign_to(self, summary: str, stated: str) -> np.ndarray:
        """Whether each passage's document is in another language than the summary."""
        language, used = detect_language(summary), set(words(summary))
        if language == UNKNOWN:
            language = stated
        foreign = [
            not same_language(language, theirs)
            and len(used & self._vocabularies[number]) < _SAME_WORDS * len(used)
            for number, theirs in enumerate(self.languages)
        ]
        return np.array([foreign[number] for number, _, _ in self.places], bool)

    def evidence(self, sentence: str, foreign: np.ndarray) -> list[Evidence]:
        """What the sources in the sentence's language offer, and what the others do."""
        own = self._covering(terms(sentence), ~foreign)
        found = [Evidence(own)] if own else []
        return [*found, self._nearest(sentence, foreign, own[:1])] if foreign.any() else found

    def premise(self, evidence: Evidence) -> str:
        return " ".join(self.texts[number] for number in sorted(evidence.passages))

    def _covering(self, claim: Sequence[str], allowed: np.ndarray) -> list[int]:
        """Greedily, the passages that hold most of the claim's rare words."""
        weights = {term: self.weight(term) for term in claim if term in self.holders}
        uncovered, least = set(weights), _LEAST_GAIN * sum(weights.values())
        favour, room = self._brevity * allowed, _PREMISE
        chosen: list[int] = []
        while len(chosen) < _MOST_PASSAGES and favour.any():
            gains = np.full(len(self.texts), 1e-9)
            for term, weight in weights.items():
                gains[self.holders[term]] += weight if term in uncovered else _REPEAT * weight
            best = int((gains * favour).argmax())
            new = uncovered.intersection(self.terms[best])
            room -= len(self.texts[best])
            if chosen and (room < 0 or math.fsum(weights[term] for term in new) <= least):
                break
            chosen.append(best)
            uncovered -= new
            favour[max(best - 2, 0) : best + 3] *= _NEAR
            favour[best] = 0
        return chosen

    def _nearest(self, sentence: str, allowed: np.ndarray, own: list[int]) -> Evidence:
        """A passage in the sentence's `own` language joins them, if it is as near as they are."""
        among = np.flatnonzero(allowed)
        key = allowed.tobytes()
        if key not in self._vectors:
            self._vectors[key] = self.encoder.encode([self.texts[number] for number in among])
        claim, *others = self.encoder.encode([sentence, *(self.texts[number] for number in own)])
        cosines = self._vectors[key] @ claim
        order = np.argsort(-cosines, kind="stable")[:_MOST_TRANSLATED]
        best = float(cosines[order[0]])
        near = among[order[cosines[order] >= best - _COSINE_MARGIN]]
        fits = np.cumsum([len(self.texts[number]) for number in near]) <= _PREMISE
        joined = own if own and others[0] @ claim >= best - _COSINE_MARGIN else []
        return Evidence(near[fits].tolist() + joined, best)

    @cached_property
    def _vocabularies(self) -> list[set[str]]:
        return [set(words(document)) for document in self.example.documents]


def claim_spans(summary: str, language: str) -> Iterator[tuple[int, int]]:
    """A summary's sentences, without the bullets and numbers of a list."""
    for start, end in spans(summary, language):
        if (start == 0 or summary[start - 1] == "\n") and (mark := _ITEM.match(summary, start)):
            start = mark.end()
        if words(summary[start:end]):
            yield start, end
