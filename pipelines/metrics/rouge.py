"""ROUGE-1, -2, -L and -Lsum, a batch of examples at a time."""

import string
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache

import numpy as np
from rapidfuzz.distance import LCSseq

from pipelines.console import log
from pipelines.example import Example
from pipelines.metrics.batches import (
    Numbered,
    Text,
    batches,
    by_system,
    number_predictions,
    number_references,
    places_within,
    starts,
)
from pipelines.metrics.metric import Metric, Scoring, f1_values
from pipelines.text.codes import bare_code
from pipelines.text.sentences import sentences
from pipelines.text.words import words

_KEPT = (string.ascii_lowercase + string.digits).encode()
_BLANK_THE_REST = bytes(byte if byte in _KEPT else ord(" ") for byte in range(256))
_STEMS_KEPT = 200_000
_WORD_BITS = 64
# In characters of reference times characters of either text, which Lsum's memory follows.
_BATCH_COST = 600_000_000
_LEAST_COST = 300_000


class Rouge(Metric):
    """Each ROUGE takes the first reference with its best F."""

    name = "rouge"
    values = tuple(v for n in ("1", "2", "L", "Lsum") for v in f1_values(f"rouge{n}", f"R-{n}"))
    reads = ("reference",)
    named_in_signature = False

    def __init__(self, scoring: Scoring) -> None:
        self.scoring = scoring
        self.settings = {
            "tok": "ascii" if scoring.paper else "unicode",
            "stem": ("porter" if scoring.paper else "snowball") if scoring.stem else "no",
            "lsum": "sentences" if scoring.split_lines else "lines",
        }

    def score(self, predictions: Sequence[str], examples: Sequence[Example]) -> np.ndarray:
        systems, examples = by_system(predictions, examples)
        references, scoring = [example.references for example in examples], self.scoring
        table = np.zeros((len(examples), len(systems), 4, 3))
        wordless = 0
        for batch in batches(_costs(systems, references), _BATCH_COST):
            part = examples[batch]
            counts = np.array(list(map(len, references[batch])))
            texts = [tokenised(text, e.language, scoring) for e in part for text in e.references]
            wordless += texts.count([])
            targets = _References(texts)
            for number, system in enumerate(systems):
                pairs = zip(system[batch], part, strict=True)
                predicted = [tokenised(text, example.language, scoring) for text, example in pairs]
                paired = [text for text, n in zip(predicted, counts, strict=True) for _ in range(n)]
                table[batch, number] = _best(targets.score(paired), counts)
        if wordless:
            cause = "--preset paper keeps only a-z and 0-9" if scoring.paper else "check them"
            log.warning(
                "ROUGE finds no word in %d of the references, and gives 0: %s.", wordless, cause
            )
        return 100 * table.reshape(len(predictions), len(self.values))


def tokenised(text: str, language: str, scoring: Scoring) -> list[list[str]]:
    split = scoring.split_lines and "\n" not in text.strip()
    lines = sentences(text, language) if split else text.split("\n")
    found = list(filter(None, map(_ascii_words if scoring.paper else _words, lines)))
    if scoring.stem:
        stem = _porter() if scoring.paper else _snowball(language)
        return [list(map(stem, line)) for line in found]
    return found


def _ascii_words(text: str) -> list[str]:
    """Runs of a-z and 0-9, which is all that `rouge_score` keeps."""
    return text.lower().encode("ascii", "replace").translate(_BLANK_THE_REST).decode().split()


def _words(text: str) -> list[str]:
    return _ascii_words(text) if text.isascii() else words(text)  # the same words, sooner


@cache
def _porter() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    stem = PorterStemmer().stem
    return lru_cache(_STEMS_KEPT)(lambda word: stem(word) if len(word) > 3 else word)


@cache
def _snowball(language: str) -> Callable[[str], str]:
    import Stemmer

    code = bare_code(language)
    try:
        stemmer = Stemmer.Stemmer("no" if code in ("nb", "nn") else code, 0)
    except (KeyError, UnicodeError):
        log.warning("There is no stemmer for the language '%s': its words stay whole.", language)
        return str
    return lru_cache(_STEMS_KEPT)(stemmer.stemWord)


# The reference tokens that ROUGE-Lsum counts, for a whole batch at once.
#
# Each pair of a reference sentence and a predicted sentence is a lane, and a lane's column of the
# LCS table is one integer with a bit for each reference token. So a step along the predicted
# sentences is a few array operations over all lanes, with nothing to compile.


class _Masks:
    """Where each id stands in each of the chosen reference sentences."""

    def __init__(self, references: Numbered, chosen: np.ndarray, kind: type) -> None:
        texts = len(references.lengths)
        owners = np.repeat(np.arange(texts), references.sentence_counts)[chosen]
        lengths = references.sentence_lengths[chosen]
        self.width = int(lengths.max())
        self.counts = np.bincount(owners, minlength=texts)
        self.ids = references.ids[np.repeat(chosen, references.sentence_lengths)]
        self.sentences = np.repeat(np.arange(len(lengths)), lengths)
        self.bits = np.ones(1, kind) << places_within(lengths).astype(kind)
        # An id has a row with a mask for each sentence of its text. The others share a row of 0.
        sizes = np.zeros(len(references.ids) + 1, np.int64)
        sizes[self.ids] = self.counts[owners][self.sentences]
        sizes[0] = self.counts.max()
        self.rows = np.where(sizes, starts(sizes), 0)
        self.masks: np.ndarray = np.zeros(sizes.sum(), kind)
        cells = self.rows[self.ids] + places_within(self.counts)[self.sentences]
        np.add.at(self.masks, cells, self.bits)

    def ids_in_union(self, predictions: Numbered) -> np.ndarray:
        """The id of each reference token that is in an LCS with some predicted sentence."""
        # Longest first, so that the lanes still running at any step are a prefix.
        order = np.argsort(-predictions.sentence_lengths)
        owners = np.repeat(np.arange(len(self.counts)), predictions.sentence_counts)[order]
        lanes = self.counts[owners]
        first = np.repeat(starts(predictions.sentence_lengths)[order], lanes)
        lengths = np.repeat(predictions.sentence_lengths[order], lanes)
        sentence = places_within(lanes)
        rows = self.rows[predictions.ids]
        running = np.searchsorted(-lengths, -np.arange(lengths.max(initial=0)))
        matches = [self.masks[rows[j:][first[:n]] + sentence[:n]] for j, n in enumerate(running)]
        union = np.zeros(self.counts.sum(), self.masks.dtype)
        if matches:
            targets = np.repeat(starts(self.counts)[owners], lanes) + sentence
            np.bitwise_or.at(union, targets, _lcs_bits(matches, self.width))
        return self.ids[(union[self.sentences] & self.bits) != 0]


def _lcs_bits(matches: list[np.ndarray], width: int) -> np.ndarray:
    """Of each lane's longest common subsequences, the one that `rouge_score` picks."""
    found = np.zeros_like(matches[0])
    flat = ~found  # a bit is clear where the table's column steps up
    stops = []
    for match in matches:
        flat = flat[: len(match)]
        common = flat & match
        flat = (flat + common) | (flat ^ common)
        stops.append(match | ~flat)
    # The way back climbs each column to the first match or step, and takes it if it is a match.
    remaining = ~found
    for match, stop in zip(reversed(matches), reversed(stops), strict=True):
        lanes = slice(len(match))
        below = stop & remaining[lanes]
        for power in range((width - 1).bit_length()):
            below |= below >> (1 << power)
        taken = (below ^ (below >> 1)) & match
        found[lanes] |= taken
        remaining[lanes] = below ^ taken
    return found


def _costs(systems: Sequence[Sequence[str]], references: Sequence[Sequence[str]]) -> Iterator[int]:
    for texts, *predictions in zip(references, *systems, strict=True):
        longest = max(map(len, [*texts, *predictions]))
        yield sum(len(text) * longest + _LEAST_COST for text in texts)


def _best(scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    first = starts(counts)
    best = scores[first]
    for number in range(1, counts.max()):
        rival = scores[first + np.minimum(number, counts - 1)]
        best = np.where(rival[..., :1] > best[..., :1], rival, best)
    return best


class _References:
    def __init__(self, texts: Sequence[Text]) -> None:
        self.texts, self.vocabularies = number_references(texts)
        self.size = len(self.texts.ids) + 1
        self.unigrams = self._counted(self.texts.ids)
        self.bigrams = self._bigrams(self.texts)
        short = self.texts.sentence_lengths <= _WORD_BITS
        # The rare longer sentences take the same steps in Python's unbounded integers.
        kinds: list[tuple[np.ndarray, type]] = [(short, np.uint64), (~short, object)]
        self.masks = [_Masks(self.texts, chosen, kind) for chosen, kind in kinds if chosen.any()]

    def score(self, texts: Sequence[Text]) -> np.ndarray:
        """[pairs, the four ROUGEs, F and precision and recall]."""
        predicted = number_predictions(texts, self.vocabularies)
        unigrams = self._counted(predicted.ids)
        (keys, counts), (our_keys, our_counts) = self._bigrams(predicted), self.bigrams
        shared, theirs, ours = np.intersect1d(keys, our_keys, True, return_indices=True)
        ids = np.arange(1, self.size)
        in_union = sum(self._counted(masks.ids_in_union(predicted)) for masks in self.masks)
        hits = np.column_stack(
            [
                self._by_text(ids, np.minimum(unigrams, self.unigrams)),
                self._by_text(shared // self.size, np.minimum(counts[theirs], our_counts[ours])),
                list(map(LCSseq.similarity, self.texts.lists, predicted.lists)),
                self._by_text(ids, np.minimum(unigrams, in_union)),
            ]
        )
        fewer = np.array([0, 1, 0, 0])  # a text has one bigram fewer than it has tokens
        precision = hits / np.maximum(predicted.lengths[:, None] - fewer, 1)
        recall = hits / np.maximum(self.texts.lengths[:, None] - fewer, 1)
        f = 2 * precision * recall / np.where(hits, precision + recall, 1)
        return np.stack([f, precision, recall], axis=-1)

    def _counted(self, ids: np.ndarray) -> np.ndarray:
        return np.bincount(ids, minlength=self.size)[1:]

    def _bigrams(self, texts: Numbered) -> tuple[np.ndarray, np.ndarray]:
        left, right = texts.ids[:-1], texts.ids[1:]
        kept = (texts.owners[:-1] == texts.owners[1:]) & (left > 0) & (right > 0)
        return np.unique((left * self.size + right)[kept], return_counts=True)

    def _by_text(self, ids: np.ndarray, hits: np.ndarray) -> np.ndarray:
        return np.bincount(self.texts.owners[ids - 1], hits, minlength=len(self.texts.lengths))
