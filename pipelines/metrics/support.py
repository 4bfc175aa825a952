"""Whether a summary's sources back it, sentence by sentence. docs/support.md has the method."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from pipelines.example import Example
from pipelines.metrics.batches import batches
from pipelines.metrics.embeddings import SentenceEncoder
from pipelines.metrics.entailment import Entailment, Pair
from pipelines.metrics.metric import Finding, Metric, Scoring, Value
from pipelines.metrics.support_evidence import Evidence, Sources, claim_spans, numbers, terms

WEIGHTS = Path(__file__).with_name("support_weights.json")
# Summaries are read in batches of about this many characters.
_BATCH_CHARACTERS = 20_000
_SPACES_AND_QUOTES = re.compile(r"[\s\"'`‘’“”«»]+")
_WORD = re.compile(r"\w+")


class Reading(NamedTuple):
    """One sentence beside one set of evidence.

    The model is not asked, and `pair` is None, if it copies a source's sentence or has no evidence.
    """

    span: tuple[int, int]
    evidence: tuple[tuple[int, int, int], ...]
    pair: Pair | None
    signals: dict[str, float]


class Support(Metric):
    name = "support"
    values = (Value("support", "Support", plotted=True),)
    reads = ("documents",)

    def __init__(self, scoring: Scoring) -> None:
        self.entailment = Entailment(scoring.support_model, scoring.device)
        self.encoder = SentenceEncoder(scoring.embedding_model, scoring.device)
        self.weights: dict[str, float] = json.loads(WEIGHTS.read_text())
        self.models = [self.entailment.name, self.encoder.name]
        self.settings = {"nli": self.entailment.name, "encoder": self.encoder.name}

    def score(self, predictions: Sequence[str], examples: Sequence[Example]) -> np.ndarray:
        return self.examine(predictions, examples)[0]

    def examine(
        self, predictions: Sequence[str], examples: Sequence[Example]
    ) -> tuple[np.ndarray, list[list[Finding]]]:
        self.entailment.load()  # a wrong name fails at once, not at the first reworded sentence
        found: list[tuple[float, list[Finding]]] = []
        for batch in batches((len(text) + 20 for text in predictions), _BATCH_CHARACTERS):
            read = self.read(predictions[batch], examples[batch])
            found += (judged(summary, self.weights) for summary in read)
        scores = np.array([score for score, _ in found], float).reshape(-1, 1)
        return scores, [findings for _, findings in found]

    def read(self, predictions: Sequence[str], examples: Sequence[Example]) -> list[list[Reading]]:
        """Each summary's readings, with every signal that the weights apply to."""
        found, sources = [], None
        for summary, example in zip(predictions, examples, strict=True):
            if sources is None or sources.example.documents != example.documents:
                sources = Sources(example, self.encoder)
            found.append(list(readings(summary, example.language, sources)))
        asked = [(each.pair, each.signals) for summary in found for each in summary if each.pair]
        answers = self.entailment.chances([pair for pair, _ in asked])
        for (_, signals), (entailed, contradicted) in zip(asked, answers.tolist(), strict=True):
            signals.update(model_signals(entailed, contradicted, across="across" in signals))
        return found


def judged(summary: Sequence[Reading], weights: dict[str, float]) -> tuple[float, list[Finding]]:
    """A summary's score, and each sentence's by its best reading."""
    found = []
    for span, same in groupby(summary, lambda reading: reading.span):
        chance, evidence = max((_chance(each, weights), each.evidence) for each in same)
        found.append(Finding(span[0], span[1], 100 * chance, evidence))
    chances = [finding.score / 100 for finding in found]
    # The geometric mean, which one unbacked sentence pulls further down than the mean.
    return 100 * geometric_mean(chances) if chances and all(chances) else 0.0, found


def _chance(reading: Reading, weights: dict[str, float]) -> float:
    if reading.pair is None:
        return float(bool(reading.evidence))
    odds = sum(weights[name] * value for name, value in reading.signals.items())
    return 1 / (1 + math.exp(-odds))


def readings(summary: str, language: str, sources: Sources) -> Iterator[Reading]:
    foreign = sources.foreign_to(summary, language)
    for span in claim_spans(summary, language):
        sentence = summary[slice(*span)]
        if not sources.texts:
            yield Reading(span, (), None, {})
        for evidence in sources.evidence(sentence, foreign):
            places = tuple(sources.places[number] for number in evidence.passages)
            if _bare(sentence) == _bare(sources.texts[evidence.passages[0]]):
                yield Reading(span, places[:1], None, {})
                break
            pair = sources.premise(evidence), sentence
            yield Reading(span, places, pair, text_signals(sentence, evidence, sources))


def model_signals(entailed: float, contradicted: float, across: bool) -> dict[str, float]:
    odds = math.log((entailed + 1e-3) / (1 - entailed + 1e-3))
    return {
        "entailed": odds,
        "entailed_across": odds * across,
        "contradicted": -math.log(1 - contradicted + 1e-3),
    }


def text_signals(sentence: str, evidence: Evidence, sources: Sources) -> dict[str, float]:
    premise = sources.premise(evidence)
    signals = {"new_number": float(bool(numbers(sentence) - numbers(premise)))}
    if evidence.cosine is not None:
        # Words that differ say nothing here.
        return signals | {"across": 1.0, "cosine": evidence.cosine}
    claim, near = terms(sentence), set(terms(premise))
    weights = {term: sources.weight(term) for term in claim}
    new = [term for term in weights if term not in sources.holders]
    names = terms(" ".join(word for word in _WORD.findall(sentence)[1:] if word[0].isupper()))
    pairs = list(pairwise(claim))
    seams = sum(pair not in sources.bigrams for pair in pairs)
    in_one = max(
        sum(map(set(pairwise(sources.terms[number])).__contains__, pairs))
        for number in evidence.passages
    )
    count = max(len(pairs), 1)
    moved = not set(sources.terms[evidence.passages[0]]).issuperset(names)
    return signals | {
        "same_language": 1.0,
        "length": math.log(len(claim)),
        "known": 1 - len(new) / len(weights),
        "new_words": math.log1p(len(new)),
        "covered": sum(weights[term] for term in weights if term in near) / sum(weights.values()),
        "new_name": float(not near.issuperset(names)),
        "unknown_names": math.log1p(len(set(names).intersection(new))),
        # Short words are mostly grammar, which a faithful rewording changes too.
        "unknown_content": math.log1p(sum(len(term) > 3 or term.isdecimal() for term in new)),
        # The powers leave these to sentences that are mostly copied. There, a name from elsewhere
        # or a seam between two fragments is a sign of a splice, and not of rewording.
        "moved_name": moved * (in_one / count) ** 2,
        "copied": (in_one / count) ** 4,
        "spliced": (1 - seams / count) ** 4 * math.log1p(seams),
    }


def _bare(text: str) -> str:
    return _SPACES_AND_QUOTES.sub("", text).casefold().rstrip(".")
