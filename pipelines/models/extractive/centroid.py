"""Greedy centroid (Gholipour Ghalandari, 2017): the summary as a whole nears the story's mean."""

import numpy as np

from pipelines.models.extractive.selection import Extractive, Selection, extractive
from pipelines.models.extractive.story import Counts, Story, content_counts
from pipelines.models.system import Setup


def load(setup: Setup) -> Extractive:
    return extractive(__name__, _select, setup)


def tf_idf(story: Story) -> Counts:
    """A sentence counts as a document, so no weight depends on any other example."""
    sentence, word, times = content_counts(story)
    return Counts(sentence, word, times * (1 + np.log(len(story) / np.bincount(word)[word])))


def _select(selection: Selection) -> None:
    size = len(selection.story)
    sentence, word, weight = tf_idf(selection.story)
    centroid = np.bincount(word, weight)
    towards = np.bincount(sentence, weight * centroid[word], size)
    squares = np.bincount(sentence, weight**2, size)
    summary = np.zeros(len(centroid))
    while selection.open.any():
        overlap = np.bincount(sentence, weight * summary[word], size)
        norms = np.sqrt(np.maximum((summary**2).sum() + 2 * overlap + squares, 1e-12))
        added = sentence == selection.add_best(((summary * centroid).sum() + towards) / norms)
        summary[word[added]] += weight[added]
