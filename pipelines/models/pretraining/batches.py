"""Training batches as a pure function of the step, so that a resumed run needs no saved state."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator, default_rng

from pipelines.models.fast.batches import Pair
from pipelines.models.pretraining.tasks import TASKS, Ids, Window, Windows
from pipelines.models.pretraining.vocabulary import END, START

_VALIDATION_WINDOWS = 256
# Keep the generators of one seed apart.
_ORDER, _NOISE, _VALIDATION = range(1, 4)


class Batches:
    """Each pass takes every window once, in an order that does not depend on the tasks."""

    def __init__(self, windows: Windows, tasks: Sequence[str], size: int, seed: int) -> None:
        self._windows, self._tasks, self._size, self._seed = windows, tasks, size, seed
        self._pass: tuple[int, Ids] = (-1, np.arange(0))

    def __call__(self, step: int) -> list[Pair]:
        rng = default_rng([self._seed, _NOISE, step])
        task = self._tasks[int(rng.integers(len(self._tasks)))]
        places = range(step * self._size, (step + 1) * self._size)
        return [_pair(task, self._window_at(place), rng) for place in places]

    def _window_at(self, place: int) -> Window:
        number, place = divmod(place, len(self._windows))
        known, order = self._pass
        if known != number:
            order = default_rng([self._seed, _ORDER, number]).permutation(len(self._windows))
            self._pass = number, order
        return self._windows[int(order[place])]


def validation_pairs(windows: Windows, tasks: Sequence[str]) -> list[Pair]:
    """The same windows under each task. Neither the seed nor the other tasks change a pair."""
    chosen = default_rng([_VALIDATION]).permutation(len(windows))[:_VALIDATION_WINDOWS].tolist()
    return [
        _pair(task, windows[number], default_rng([_VALIDATION, number]))
        for task in tasks
        for number in chosen
    ]


def frequency_loss(pairs: Sequence[Pair]) -> float:
    """The lowest loss on these targets of a model that ignores all context."""
    _, counts = np.unique(np.concatenate([target for _, target in pairs]), return_counts=True)
    shares = counts / counts.sum()
    return float(-(shares * np.log(shares)).sum())


def _pair(task: str, window: Window, rng: Generator) -> Pair:
    source, target = TASKS[task](window, rng)
    return [START, *source.tolist(), END], [START, *target.tolist(), END]
