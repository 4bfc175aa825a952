"""Windows of whole sentences, and the four tasks that turn one into a source and a target."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, default_rng
from numpy.typing import NDArray

from pipelines.files import replacing
from pipelines.models.inputs import Pair

Ids = NDArray[np.integer[Any]]

# BART's special tokens, at BART's ids.
SPECIAL_TOKENS = ("<s>", "<pad>", "</s>", "<unk>", "<mask>", "<mask_sentence>")
START, PAD, END, UNKNOWN, MASK, SENTENCE_MASK = range(len(SPECIAL_TOKENS))

MASKED_SHARE = 0.3
MEAN_SPAN = 3
GAP_SHARE = 0.3

_VALIDATION_WINDOWS = 256
# Keep the generators of one seed apart.
_ORDER, _NOISE, _VALIDATION = range(1, 4)


class Window(NamedTuple):
    """Two or more sentences. Sentence n is `tokens[bounds[n]:bounds[n + 1]]`."""

    tokens: Ids
    bounds: list[int]

    def sentences(self) -> list[Ids]:
        return [self.tokens[start:end] for start, end in pairwise(self.bounds)]


def permute_sentences(window: Window, rng: Generator) -> tuple[Ids, Ids]:
    """The sentences in any order but their own, to be put back."""
    sentences = window.sentences()
    order = unmoved = list(range(len(sentences)))
    while order == unmoved:
        order = rng.permutation(len(sentences)).tolist()
    return np.concatenate([sentences[n] for n in order]), window.tokens


def infill_text(window: Window, rng: Generator) -> tuple[Ids, Ids]:
    """One mask stands for each span of Poisson length, an empty one too, as in BART."""
    count = len(window.tokens)
    masked = max(1, round(MASKED_SHARE * count))
    # No more spans than masked tokens, so the source is never longer than the window.
    ends = np.minimum(rng.poisson(MEAN_SPAN, masked).cumsum(), masked)
    ends[-1] = masked
    ends = ends[: ends.searchsorted(masked) + 1]
    # The last span is cut to fit; shuffled, it does not always come last.
    lengths = rng.permutation(np.diff(ends, prepend=0))
    # Each span has its own gap between the kept tokens, so that no two touch.
    gaps = np.sort(rng.permutation(count - masked + 1)[: len(lengths)])
    is_kept = np.ones(count - masked + len(lengths), bool)
    is_kept[gaps + np.arange(len(lengths))] = False
    covered = np.ones(len(is_kept), np.int64)
    covered[~is_kept] = lengths
    source = np.full(len(is_kept), MASK, window.tokens.dtype)
    source[is_kept] = window.tokens[is_kept.repeat(covered)]
    return source, window.tokens


def generate_gaps(window: Window, rng: Generator) -> tuple[Ids, Ids]:
    """The sentences that best sum up the rest are masked, and are the target, as in PEGASUS."""
    sentences = window.sentences()
    count = max(1, int(GAP_SHARE * len(sentences) + 0.5))
    gaps = sorted(np.argsort(-_overlaps(window), kind="stable")[:count].tolist())
    target = np.concatenate([sentences[n] for n in gaps])
    for n in gaps:
        sentences[n] = np.array([SENTENCE_MASK], target.dtype)
    return np.concatenate(sentences), target


def continue_segment(window: Window, rng: Generator) -> tuple[Ids, Ids]:
    """The window is cut between two sentences, and its start must be continued."""
    cut = window.bounds[rng.integers(1, len(window.bounds) - 1)]
    return window.tokens[:cut], window.tokens[cut:]


def _overlaps(window: Window) -> Ids:
    """Tokens that each sentence shares with the rest, which ranks them as ROUGE-1 F1 does.

    F1 is twice the overlap over the two lengths, whose sum is the same for every sentence.
    """
    types, kinds = np.unique(window.tokens, return_inverse=True)
    lengths = np.diff(window.bounds)
    cells = np.arange(len(lengths)).repeat(lengths) * len(types) + kinds
    counts = np.bincount(cells, minlength=len(lengths) * len(types)).reshape(len(lengths), -1)
    return np.minimum(counts, counts.sum(0) - counts).sum(1)


TASKS: dict[str, Callable[[Window, Generator], tuple[Ids, Ids]]] = {
    "permutation": permute_sentences,
    "infilling": infill_text,
    "gap-sentences": generate_gaps,
    "next-segment": continue_segment,
}


Sentences = list[list[int]]

# The tokens, where each sentence starts among them, and each window's first sentence.
_PARTS = ("tokens", "sentences", "windows")


def cut_windows(sentences: Iterable[list[int]], size: int) -> Iterator[Sentences]:
    """Runs of at most `size` tokens. One sentence alone is none: three tasks need two."""
    window: Sentences = []
    length = 0
    for sentence in filter(None, sentences):
        if length + len(sentence) > size:
            if len(window) > 1:
                yield window
            window, length = [], 0
        window.append(sentence)
        length += len(sentence)
    if len(window) > 1:
        yield window


class WindowWriter:
    def __init__(self, files: list[Any], vocab_size: int) -> None:
        self._files = files
        self._type = _token_type(vocab_size)
        self.tokens = self.sentences = self.windows = 0
        for file in files[1:]:
            file.write(np.int64(0).tobytes())

    def add(self, window: Sentences) -> None:
        ends = self.tokens + np.cumsum([len(sentence) for sentence in window], dtype=np.int64)
        self.tokens = int(ends[-1])
        self.sentences += len(window)
        self.windows += 1
        tokens = np.array([token for sentence in window for token in sentence], self._type)
        for file, values in zip(self._files, (tokens, ends, np.int64(self.sentences)), strict=True):
            file.write(values.tobytes())


@contextmanager
def writing_windows(stem: Path, vocab_size: int) -> Iterator[WindowWriter]:
    with ExitStack() as stack:
        paths = [stack.enter_context(replacing(stem.with_suffix(f".{part}"))) for part in _PARTS]
        yield WindowWriter([stack.enter_context(path.open("wb")) for path in paths], vocab_size)


class Windows:
    def __init__(self, stem: Path, vocab_size: int) -> None:
        types: list[type[np.generic]] = [_token_type(vocab_size), np.int64, np.int64]
        # As plain arrays, which are several times quicker to slice.
        self._tokens, self._sentences, self._windows = (
            np.asarray(np.memmap(stem.with_suffix(f".{part}"), kind, "r"))
            for part, kind in zip(_PARTS, types, strict=True)
        )

    def __len__(self) -> int:
        return len(self._windows) - 1

    def __getitem__(self, number: int) -> Window:
        bounds = self._sentences[self._windows[number] : self._windows[number + 1] + 1]
        return Window(self._tokens[bounds[0] : bounds[-1]], (bounds - bounds[0]).tolist())


def _token_type(vocab_size: int) -> type[np.unsignedinteger[Any]]:
    return np.uint16 if vocab_size <= 1 << 16 else np.uint32


class Batches:
    """A batch depends on its step alone, so a resumed run needs no saved state.

    Each pass takes every window once, in an order that does not depend on the tasks.
    """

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
