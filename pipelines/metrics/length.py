"""A summary's length, which every benchmark shows beside its scores."""

from collections.abc import Sequence

import numpy as np

from pipelines.example import Example
from pipelines.metrics.metric import Metric, Scoring, Value
from pipelines.text.sentences import sentences
from pipelines.text.words import words


class Length(Metric):
    name = "length"
    values = (
        Value("words", "Words", better=None, aside=True),
        Value("sentences", "Sentences", better=None, aside=True),
    )
    named_in_signature = False

    def __init__(self, scoring: Scoring) -> None:
        """It has no options."""

    def score(self, predictions: Sequence[str], examples: Sequence[Example]) -> np.ndarray:
        pairs = zip(predictions, examples, strict=True)
        return np.array([(len(words(p)), len(sentences(p, e.language))) for p, e in pairs], float)
