"""The sentences that greedily raise ROUGE-2 recall. It reads the reference: an upper bound."""

from collections import Counter
from functools import partial
from itertools import chain, pairwise

import numpy as np

from pipelines.errors import NewssumError
from pipelines.metrics.metric import Scoring
from pipelines.metrics.rouge import tokenised
from pipelines.models.extractive.selection import Extractive, Selection, extractive
from pipelines.models.extractive.story import counted
from pipelines.models.system import Setup


def load(setup: Setup) -> Extractive:
    select = partial(_select, scoring=Scoring(setup.preset, split_lines=False))
    return extractive(__name__, select, setup, reads_reference=True)


def _select(selection: Selection, reference: str, scoring: Scoring) -> None:
    if not reference.strip():
        raise NewssumError("The oracle needs a reference summary: give one, or use another system.")
    texts = [reference, *selection.story.sentences]
    wanted, *found = (list(chain.from_iterable(tokenised(text, "", scoring))) for text in texts)
    bigrams = _Recall(list(pairwise(wanted)), [list(pairwise(tokens)) for tokens in found])
    unigrams = _Recall(wanted, found)
    lengths = np.array([len(tokens) for tokens in found])
    while selection.open.any():
        gains = bigrams.gains()
        # Ties go to the sentence with more of the reference's words, then to the shorter one.
        scores = gains * (len(wanted) + 1) + unigrams.gains() + 1 / (2 + lengths)
        best = int(np.where(selection.open, scores, -1).argmax())
        if selection.chosen and not gains[best] and not scoring.paper:
            return
        selection.add(best)
        bigrams.take(best)
        unigrams.take(best)


class _Recall:
    """The reference's n-grams that are still unmatched, clipped as ROUGE clips them."""

    def __init__(self, wanted: list, sentences: list[list]) -> None:
        times = Counter(wanted)
        numbers = {gram: number for number, gram in enumerate(times)}
        hits = [(n, numbers[g]) for n, grams in enumerate(sentences) for g in grams if g in numbers]
        self._counts = counted(*np.array(hits, dtype=int).reshape(-1, 2).T)
        self._left = np.array(list(times.values()), dtype=int)
        self._size = len(sentences)

    def gains(self) -> np.ndarray:
        sentence, gram, times = self._counts
        return np.bincount(sentence, np.minimum(times, self._left[gram]), self._size)

    def take(self, number: int) -> None:
        sentence, gram, times = self._counts
        own = sentence == number
        self._left[gram[own]] = np.maximum(self._left[gram[own]] - times[own], 0)
