"""The last line of defence: search a finished text-free release for its publishers' text.

An honest release has little prose, so that side is indexed, at every offset. The dataset's texts
then stream past in aligned blocks, at one look-up for each block.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipelines.corpus.description import key
from pipelines.corpus.folder import Dataset
from pipelines.errors import NewssumError
from pipelines.files import text_digest
from pipelines.release.contents import leaves, strings_in
from pipelines.release.secrets import ADDRESS, url_keys

# In bytes of letters and digits. A whole text of one block, some 5 words, is a find. So is a
# passage that covers three blocks, which any of 95 bytes does.
_BLOCK = 24
_PASSAGE = 3 * _BLOCK
_INDEXED_AT_ONCE = 2 << 20
# In bytes: the longest title of a wiki, and the longest name of a file.
_LONGEST_NAME = 255
LONGEST_NEWSPAPER_NAME = 100
_ROWS_OF_A_NEWSPAPER = 3
_MOST_NEWSPAPERS = 200_000

# In UTF-8, one bit of its last byte tells É from é, as it tells E from e.
_LOWER = bytes(byte | 0x20 if byte < 0xC0 else byte for byte in range(256))
_NO_LETTER = bytes(byte for byte in range(128) if not chr(byte).isalnum())
_MAY_BE_PROSE = r"[^!-~]"
_SLUG = re.compile(r"(?=.*[-_/+])[\w%.,+~/?=&#:-]+")
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)


class _Piece(NamedTuple):
    """A string of the release that may be prose."""

    place: str
    letters: bytes
    digest: str


def check_text_free(dataset: Dataset, release: Dataset, names: Iterable[str]) -> None:
    """Stops if one of the release's files, given by `names`, holds text of the dataset."""
    # The rows first: they show best which column is at fault.
    files = sorted(names, key=lambda name: name not in release.own_files)
    if release.columns.summary in release.columns.free:
        _check_summaries(dataset, release)
    for pieces in _batched(_pieces(dataset, release, files)):
        index = _Index(pieces)
        for texts, hashes in _publishers_texts(dataset):
            # A hash also knows a text that this copy of the dataset lacks.
            if found := index.with_digest(hashes) or index.quoting(texts):
                _stop(dataset, found.place)


def _stop(dataset: Dataset, place: str) -> NoReturn:
    raise NewssumError(
        f"{place} would give away publishers' text, so nothing was saved or uploaded: build "
        f"{dataset.folder} again into a new folder, with no text in its source or url column."
    )


def _check_summaries(dataset: Dataset, release: Dataset) -> None:
    """A free summary may quote a source, even in full. When most do, columns were mixed up."""
    columns, rows, copies = release.columns, 0, 0
    for found in _strings(release, [columns.summary, *columns.hashes.values()]):
        known = {digest for name in columns.hashes.values() for digest in found[name].to_pylist()}
        copies += sum(text_digest(text) in known for text in found[columns.summary].to_pylist())
        rows += len(found[columns.summary])
    if copies > max(rows / 2, 2):
        _stop(dataset, f"The column {columns.summary}")


def _pieces(dataset: Dataset, release: Dataset, files: Sequence[str]) -> Iterator[_Piece]:
    columns = release.columns
    emptied, urls = columns.withheld(release.schema), url_keys(columns)
    # Names that may spell a headline, as a slug does: a saved page's file, or a newspaper.
    inputs = release.ledger.get("inputs", [])
    names = {_letters(each.get("name", "").encode()[:_LONGEST_NAME]) for each in inputs}
    newspapers = [_letters(name.encode()) for name in _newspapers(release)]
    names.update(newspapers)
    long_names = sorted((n for n in newspapers if len(n) >= _BLOCK), key=len, reverse=True)
    free = {"place", *columns.free}
    if columns.title in free:
        # The corpus's own titles, also in rejected.parquet and the ledger, may be headlines too.
        free |= {"title", "titles", "url", *filter(None, (columns.url, columns.document_url))}
    for file in files:
        holds_rows = file in release.own_files
        for column, cells in strings_in(release.folder / file):
            place = f"{file} ({column})" if column else file
            if holds_rows and column in emptied and len(cells):
                _stop(dataset, place)
            if holds_rows and column == columns.summary:
                continue
            cells = cells.filter(pc.match_substring_regex(cells, _MAY_BE_PROSE))
            for text in cells.unique().to_pylist():
                if len(text.encode()) <= _LONGEST_NAME:
                    is_address = key(column) in urls
                    if column in free or (is_address and ADDRESS.match(text)):
                        continue
                letters = b"" if _SLUG.fullmatch(text) else _letters(ADDRESS.sub("", text).encode())
                if len(letters) >= _BLOCK and letters not in names:
                    # The report sets a newspaper's name among other words.
                    for name in () if holds_rows else long_names:
                        letters = letters.replace(name, b" ")
                    yield _Piece(place, letters, text_digest(text))


def _newspapers(release: Dataset) -> list[str]:
    """What is short and many rows share is a name, even if some page has it for its title."""
    counts: Counter[str] = Counter()
    source = release.columns.source
    for found in _strings(release, [source]) if source else ():
        for column in found.values():
            short = column.filter(pc.less_equal(pc.utf8_length(column), LONGEST_NEWSPAPER_NAME))
            counts.update(short.to_pylist())
            if len(counts) > _MOST_NEWSPAPERS:
                return []
    return [name for name, rows in counts.items() if rows >= _ROWS_OF_A_NEWSPAPER]


def _batched(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    batch: dict[bytes, _Piece] = {}
    size = 0
    for piece in pieces:
        if batch.setdefault(piece.letters, piece) is piece:
            size += len(piece.letters)
        if size >= _INDEXED_AT_ONCE:
            yield list(batch.values())
            batch, size = {}, 0
    if batch:
        yield list(batch.values())


def _publishers_texts(dataset: Dataset) -> Iterator[tuple[list[bytes], list[str]]]:
    """The letters of the texts and their hashes, a batch at a time."""
    columns = dataset.columns
    # A free title may be its source's headline, so then only the sources' bodies count.
    others = [] if columns.title in columns.free else [*columns.extracted, columns.title]
    bodies = list(dict.fromkeys(filter(None, [*columns.hashes, *others])))
    for found in _strings(dataset, [*bodies, *columns.hashes.values()]):
        raw = (found[name].cast(pa.large_binary()).to_pylist() for name in bodies if name in found)
        digests = [digest for name in columns.hashes.values() for digest in found[name].to_pylist()]
        yield [_letters(text) for column in raw for text in column], digests


def _strings(dataset: Dataset, names: Iterable[str]) -> Iterator[dict[str, pa.Array]]:
    """The strings of these columns, a batch at a time."""
    for batch in dataset.batches(columns=sorted({name.partition(".")[0] for name in names})):
        yield dict(leaf for name in batch.column_names for leaf in leaves(name, batch[name]))


def _letters(text: bytes) -> bytes:
    """So that spacing, case, punctuation and escapes hide nothing."""
    return text.translate(_LOWER, _NO_LETTER)


def _block_hashes(data: bytes, step: int) -> np.ndarray:
    count = max((len(data) - _BLOCK) // step + 1, 0)
    words = np.ndarray((count, len(_MIXERS)), np.uint64, data, strides=(step, 8))
    hashes = np.zeros(count, np.uint64)
    for number, mixer in enumerate(_MIXERS):
        hashes = (hashes ^ (hashes >> 29) ^ words[:, number]) * mixer
    return hashes


class _Index:
    def __init__(self, pieces: Sequence[_Piece]) -> None:
        self._pieces = pieces
        self._digests = {piece.digest: piece for piece in pieces}
        self._joined = b" ".join(piece.letters for piece in pieces).ljust(_BLOCK)
        self._hashes = np.sort(_block_hashes(self._joined, 1))
        # A table of the hashes' first bits turns nearly every block away without a search.
        bits = len(self._hashes).bit_length() + 4
        self._shift = 64 - bits
        self._may_hold = np.zeros(1 << bits, bool)
        self._may_hold[self._hashes >> self._shift] = True

    def with_digest(self, hashes: list[str]) -> _Piece | None:
        return next(filter(None, map(self._digests.get, hashes)), None)

    def quoting(self, texts: Sequence[bytes]) -> _Piece | None:
        """A piece that holds one of these texts, or a passage of one."""
        # Each text starts a block, and ends in one that matches nothing.
        padded = [text + bytes(_BLOCK - len(text) % _BLOCK) for text in texts]
        data = b"".join(padded)
        hashes = _block_hashes(data, _BLOCK)
        held = self._may_hold[hashes >> self._shift]
        nearest = np.searchsorted(self._hashes, hashes[held]) % len(self._hashes)
        held[held] = self._hashes[nearest] == hashes[held]
        if not held.any():
            return None
        passages = np.flatnonzero(held[:-2] & held[1:-1] & held[2:]) * _BLOCK
        sizes = np.fromiter(map(len, padded), int) // _BLOCK
        openings = np.flatnonzero(held[np.cumsum(sizes) - sizes])
        suspects = [data[start : start + _PASSAGE] for start in passages]
        for suspect in dict.fromkeys(suspects + [texts[number] for number in openings.tolist()]):
            if suspect in self._joined:
                return next(piece for piece in self._pieces if suspect in piece.letters)
        return None
