"""TextRank (Mihalcea and Tarau, 2004): PageRank over the words that sentences share."""

import numpy as np

from pipelines.models.extractive.selection import Extractive, Selection, extractive
from pipelines.models.extractive.story import Story, content_counts
from pipelines.models.system import Setup

# The graph grows with the square of this.
_MOST_SENTENCES = 2000
_DAMPING = 0.85


def load(setup: Setup) -> Extractive:
    return extractive(__name__, _select, setup)


def _select(selection: Selection) -> None:
    story = selection.story
    nodes = np.sort(story.in_turns()[:_MOST_SENTENCES])
    scores = np.zeros(len(story))
    scores[nodes] = _pagerank(_similarities(story, nodes))
    while selection.open.any():
        selection.add_best(scores)


def _similarities(story: Story, nodes: np.ndarray) -> np.ndarray:
    sentence, word, _ = content_counts(story)
    inside = np.isin(sentence, nodes)
    sentence, word = sentence[inside], word[inside]
    shared = np.bincount(word)[word] > 1
    columns, column = np.unique(word[shared], return_inverse=True)
    holds = np.zeros((len(nodes), len(columns)), dtype=np.float32)
    holds[np.searchsorted(nodes, sentence[shared]), column] = 1
    logs = np.log(np.maximum(story.lengths[nodes], 2))
    similarities = (holds @ holds.T) / (logs[:, None] + logs)
    np.fill_diagonal(similarities, 0)
    return similarities


def _pagerank(weights: np.ndarray) -> np.ndarray:
    totals = np.maximum(weights.sum(axis=1), 1e-12)
    rank = np.ones(len(weights))
    for _ in range(200):
        # Unlike `@`, einsum adds in the same order whatever the number of threads.
        before, rank = rank, 1 - _DAMPING + _DAMPING * np.einsum("ij,j", weights, rank / totals)
        if np.abs(rank - before).max() < 1e-6:
            break
    return rank
