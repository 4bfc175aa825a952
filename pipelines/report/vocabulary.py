"""Count the words of many texts at once, and keep the distinct ones as 64-bit hashes."""

import string
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from pipelines.text.duplicates import hashed_signatures, word_hashes
from pipelines.text.words import words

_KEPT = (string.ascii_letters + string.digits).encode()
_FOLD = bytes(byte if byte > 127 or byte in _KEPT else ord(" ") for byte in range(256)).lower()


def distinct(values: np.ndarray) -> np.ndarray:
    # Sorting is several times quicker here than np.unique's hash table.
    ordered = np.sort(values)
    return ordered[np.r_[True, ordered[1:] != ordered[:-1]]] if len(ordered) else ordered


class Vocabulary:
    """A set of hashes that merges its additions only once they outgrow it."""

    def __init__(self) -> None:
        self._parts = [np.empty(0, np.uint64)]
        self._waiting = 0

    def add(self, hashes: np.ndarray) -> None:
        self._parts.append(hashes)
        self._waiting += len(hashes)
        if self._waiting > len(self._parts[0]):
            self.hashes()

    def hashes(self) -> np.ndarray:
        if len(self._parts) > 1:
            self._parts, self._waiting = [distinct(np.concatenate(self._parts))], 0
        return self._parts[0]


class Words(NamedTuple):
    """The number of `words` in each text, and the hashes of the words in each group of texts."""

    counts: np.ndarray
    vocabularies: dict[int, np.ndarray]
    signatures: bytes


def count_words(texts: Sequence[str], groups: np.ndarray, sign: bool) -> Words:
    """With `sign`, also the texts' MinHashes, which cost little once the words are cut.

    Arrow cuts at ASCII spaces and marks; only the distinct pieces beyond ASCII need `words`.
    """
    folded = pa.array([text.encode().translate(_FOLD) for text in texts], pa.large_binary())
    cut = pc.ascii_split_whitespace(folded.view(pa.large_string()))
    pieces = cut.values.dictionary_encode()
    numbers, offsets = pieces.indices.to_numpy(), cut.offsets.to_numpy()
    plain = pc.ascii_is_alnum(pieces.dictionary).to_numpy(zero_copy_only=False)
    spellings = pieces.dictionary.view(pa.large_binary())
    others = list(map(_words, spellings.filter(~plain).to_pylist()))
    sizes = np.ones(len(plain), np.int64)
    sizes[~plain] = list(map(len, others))
    # Every word of every distinct piece, beside the number of its piece.
    spelled = [*spellings.filter(plain).to_pylist(), *chain.from_iterable(others)]
    hashes = np.fromiter(map(xxh3_64_intdigest, spelled), np.uint64)
    owners = np.r_[np.flatnonzero(plain), np.repeat(np.flatnonzero(~plain), sizes[~plain])]
    used: dict[int, list[np.ndarray]] = {}
    for group, start, end in zip(groups.tolist(), offsets[:-1], offsets[1:], strict=True):
        used.setdefault(group, []).append(numbers[start:end])
    found = {}
    for group, parts in used.items():
        seen = np.zeros(len(plain), bool)
        seen[np.concatenate(parts)] = True
        found[group] = hashes[seen[owners]]
    lengths = sizes[numbers]
    before = np.r_[0, np.cumsum(lengths)]
    signatures = b""
    if sign and texts:
        by_piece = word_hashes(spelled)[np.argsort(owners, kind="stable")]
        shifts = (np.cumsum(sizes) - sizes)[numbers] - before[:-1]
        in_order = by_piece[np.repeat(shifts, lengths) + np.arange(before[-1])]
        signatures = b"".join(hashed_signatures(in_order, before[offsets]))
    return Words(np.diff(before[offsets]), found, signatures)


@lru_cache(1 << 17)
def _words(piece: bytes) -> tuple[bytes, ...]:
    return tuple(map(str.encode, words(piece.decode())))
