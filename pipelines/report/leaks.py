"""Rows that share an id, a text, a near-copy, a summary or an address with another split."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from pipelines.corpus.description import Columns, Texts, texts_in
from pipelines.report.vocabulary import distinct
from pipelines.text.duplicates import connected_groups, near_copies, signature_matrix
from pipelines.web.urls import is_home_page, page_key

KINDS = ("id", "text", "summary", "address")
# What no build may leave in two splits. Two true articles may well have one short summary.
FORBIDDEN = {"text": "an input text", "address": "an address", "near_copy": "a near-copy"}
# A recipe that compares the rows in another order meets other pairs within a crowd. Only those
# that it cannot have missed may fail its build.
_SURE_COPY = 0.9
# For each kind, hashes and the rows that hold them.
Keys = dict[str, tuple[np.ndarray, np.ndarray]]


def row_keys(table: pa.Table, columns: Columns, documents: Texts, summaries: Texts) -> Keys:
    addresses = texts_in(table, columns.page_url)
    if columns.within:
        own = texts_in(table, columns.url)
        addresses = Texts(addresses.values + own.values, np.r_[addresses.rows, own.rows])
    # A front page's address says nothing of which article a row is.
    named = [number for number, url in enumerate(addresses.values) if not is_home_page(url)]
    pages = Texts([page_key(addresses.values[n]) for n in named], addresses.rows[named])
    found = zip(KINDS, (texts_in(table, columns.id), documents, summaries, pages), strict=True)
    return {
        kind: (np.fromiter(map(xxh3_64_intdigest, map(str.encode, values)), np.uint64), rows)
        for kind, (values, rows) in found
    }


class Leaks:
    def __init__(self, splits: Sequence[str]) -> None:
        self._names = list(splits)
        self._splits: list[np.ndarray] = []
        self._keys: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {kind: [] for kind in KINDS}
        self._signatures = bytearray()
        self._rows = 0

    def add(self, keys: Keys, signatures: bytes, split: str, count: int) -> None:
        self._signatures += signatures
        for kind, (hashes, rows) in keys.items():
            self._keys[kind].append((hashes, (rows + self._rows).astype(np.uint32)))
        self._splits.append(np.full(count, self._names.index(split), np.uint8))
        self._rows += count

    def rows(self) -> dict[str, dict[str, int]]:
        """For each kind and split, the rows whose key another split holds too, in any language."""
        splits = np.concatenate(self._splits)
        found = {}
        for kind, hashes, rows in self._all_keys():
            order = np.argsort(hashes)
            hashes, rows = hashes[order], rows[order]
            crossing = (hashes[1:] == hashes[:-1]) & (splits[rows[1:]] != splits[rows[:-1]])
            leaked = distinct(rows[np.isin(hashes, hashes[1:][crossing])])
            counts = np.bincount(splits[leaked], minlength=len(self._names))
            found[kind] = dict(zip(self._names, counts.tolist(), strict=True))
        return found

    def _all_keys(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        for kind, parts in self._keys.items():
            hashes, rows = map(np.concatenate, zip(*parts, strict=True))
            yield kind, hashes, rows
            if kind == "text":
                yield "near_copy", self._copies(hashes), rows

    def _copies(self, texts: np.ndarray) -> np.ndarray:
        """A number for each input text, the same for copies and near-copies."""
        _, firsts, numbers = np.unique(texts, return_index=True, return_inverse=True)
        # In the order of the files: picking rows at random would be slow in so large a matrix.
        order = np.argsort(firsts)
        links = near_copies(
            signature_matrix(self._signatures), rows=firsts[order], in_crowds=_SURE_COPY
        )
        groups = np.empty(len(firsts), np.int64)
        groups[order] = connected_groups(len(firsts), links)
        return groups[numbers]


def leaks_found(leaks: dict[str, dict[str, int]]) -> str:
    """The forbidden leaks in words, or nothing if there are none."""
    counts = {name: sum(leaks.get(kind, {}).values()) for kind, name in FORBIDDEN.items()}
    return ", ".join(f"{count:,} rows share {name}" for name, count in counts.items() if count)
