"""Near-duplicate texts, by MinHash over runs of words."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

_SHINGLE = 4
_HASHES = 96
_OPENING_WORDS, _OPENING_HASHES = 100, 24
# The share of word runs that two texts must have in common (Jaccard) to be copies.
COPY = 0.5

SIGNATURE = pa.binary(2 * _HASHES)
OPENING = pa.binary(2 * _OPENING_HASHES)
_MULTIPLIERS = np.array([xxh32_intdigest(b"", i) | 1 for i in range(_HASHES)], np.uint32)[:, None]
_BLOCK = 1 << 16
_TEXTS_AT_ONCE = 128  # their runs fit in a processor's cache
_MIXER = np.uint64(0x9E3779B97F4A7C15)

Signatures = NDArray[np.uint16]


def signature(words: Sequence[str]) -> bytes:
    """A text's MinHash, at 16 bits a value so that three million fit in 600 MB."""
    runs = _runs(word_hashes(map(str.encode, words)))
    # The low half is kept: the high bits of a minimum are nearly always zero.
    return (_MULTIPLIERS * runs).min(axis=1).astype("<u2").tobytes()


def word_hashes(words: Iterable[bytes]) -> NDArray[np.uint32]:
    return np.fromiter(map(xxh32_intdigest, words), np.uint32)


def hashed_signatures(hashes: NDArray[np.uint32], bounds: NDArray[np.integer]) -> list[bytes]:
    """The `signature` of each text, whose `word_hashes` lie between two of `bounds`."""
    return _least(_runs_by_text(hashes, bounds), _HASHES)


def signatures_and_openings(texts: Sequence[str]) -> Iterator[tuple[bytes, bytes]]:
    """With a smaller MinHash of the first words, which a text cut to any length still has.

    Each of `texts` is its `words`, joined by spaces.
    """
    cut = pc.split_pattern(pa.array(texts, pa.large_string()).view(pa.large_binary()), " ")
    found = cut.values.dictionary_encode()
    hashes = word_hashes(found.dictionary.to_pylist())[found.indices.to_numpy()]
    runs = _runs_by_text(hashes, cut.offsets.to_numpy())
    openings = [own[:_OPENING_WORDS] for own in runs]
    return zip(_least(runs, _HASHES), _least(openings, _OPENING_HASHES), strict=True)


def signature_matrix(joined: bytes | bytearray, kind: pa.DataType = SIGNATURE) -> Signatures:
    return np.frombuffer(joined, "<u2").reshape(-1, kind.byte_width // 2)


def near_copies(
    signatures: Signatures,
    threshold: float = COPY,
    rows: NDArray[np.int64] | None = None,
    in_crowds: float | None = None,
) -> Iterator[tuple[int, int]]:
    """Pairs of copies: enough to connect each set of them.

    With `rows`, only those signatures are compared, and the pairs are positions in `rows`.
    In a crowd of texts that share a band, such as a notice's, the order of the rows decides which
    ones meet. `in_crowds` is another threshold for those.
    """
    chosen = np.arange(len(signatures)) if rows is None else rows
    count = len(chosen)
    found = [np.empty(0, np.int64)]
    # Texts are compared if they agree on all three hashes of a band. Each hash is in two bands:
    # with one, 1.4% of the pairs at a similarity of 0.5 would never meet.
    columns = np.arange(signatures.shape[1])
    for band in (*columns.reshape(-1, 3), *columns.reshape(3, -1).T):
        keys = np.zeros(count, np.uint64)
        for column in signatures[chosen[:, None], band].T:
            keys = keys << np.uint64(16) | column
        found = [np.concatenate(found)]
        met, crowded = _bucket_pairs(keys)
        fresh = np.isin(met, found[0], assume_unique=True, invert=True)
        met, bounds = met[fresh], np.where(crowded[fresh], in_crowds or threshold, threshold)
        for offset in range(0, len(met), _BLOCK):
            pairs = met[offset : offset + _BLOCK]
            first, second = np.divmod(pairs, count)
            shared = signatures[chosen[first]] == signatures[chosen[second]]
            alike = shared.mean(axis=1) >= bounds[offset : offset + _BLOCK]
            found.append(pairs[alike])
            yield from zip(first[alike].tolist(), second[alike].tolist(), strict=True)


def connected_groups(count: int, links: Iterable[tuple[int, int]]) -> list[int]:
    """For each of `count` items, the lowest item that the links connect it to."""
    parent = list(range(count))

    def root(item: int) -> int:
        while parent[item] != item:
            parent[item] = item = parent[parent[item]]
        return item

    for first, second in links:
        low, high = sorted((root(first), root(second)))
        parent[high] = low
    return [root(item) for item in range(count)]


def _runs(hashes: NDArray[np.uint32]) -> NDArray[np.uint32]:
    if len(hashes) < _SHINGLE:
        hashes = np.concatenate([hashes, word_hashes([b""] * (_SHINGLE - len(hashes)))])
    count = len(hashes) - _SHINGLE + 1
    shingles = hashes[:count]
    for offset in range(1, _SHINGLE):
        shingles = shingles * np.uint32(0x9E3779B1) + hashes[offset : offset + count]
    return shingles ^ shingles >> np.uint32(15)


def _runs_by_text(
    hashes: NDArray[np.uint32], bounds: NDArray[np.integer]
) -> list[NDArray[np.uint32]]:
    runs = _runs(hashes)
    return [
        runs[start : end - _SHINGLE + 1] if end - start >= _SHINGLE else _runs(hashes[start:end])
        for start, end in pairwise(bounds.tolist())
    ]


def _least(texts: Sequence[NDArray[np.uint32]], hashes: int) -> list[bytes]:
    """The MinHash of each text's runs, as in `signature` but for many texts at once."""
    found: list[bytes] = []
    for first in range(0, len(texts), _TEXTS_AT_ONCE):
        some = texts[first : first + _TEXTS_AT_ONCE]
        runs, starts = np.concatenate(some), np.cumsum([0, *map(len, some[:-1])])
        least = [np.minimum.reduceat(runs * factor, starts) for factor in _MULTIPLIERS[:hashes]]
        found += map(np.ndarray.tobytes, np.stack(least, axis=1).astype("<u2"))
    return found


def _bucket_pairs(keys: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Each row with the first and the previous row of its key, so a big bucket stays linear.

    That is every pair of a bucket of three. The second array marks the pairs of larger ones.
    """
    # The row's number rides in the low bits of its mixed key: a plain sort is ten times as fast
    # as a stable argsort.
    bits = np.uint64(len(keys).bit_length())
    packed = np.sort(keys * _MIXER >> bits << bits | np.arange(len(keys), dtype=np.uint64))
    ordered = packed >> bits
    order = (packed - (ordered << bits)).astype(np.int64)
    repeats = np.flatnonzero(ordered[1:] == ordered[:-1]) + 1
    firsts = np.searchsorted(ordered, ordered[repeats])
    earlier = np.concatenate([order[firsts], order[repeats - 1]])
    crowded = np.searchsorted(ordered, ordered[repeats], "right") - firsts > 3
    pairs, places = np.unique(earlier * len(keys) + np.tile(order[repeats], 2), return_index=True)
    return pairs, np.tile(crowded, 2)[places]
