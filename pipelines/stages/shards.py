"""Parquet shards: what stages read and write."""

import marshal
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from pipelines.files import replacing

Row = dict[str, Any]


@dataclass(frozen=True)
class Shard:
    """A file named after the digest of its own bytes."""

    path: Path
    rows: int

    @property
    def digest(self) -> str:
        return self.path.stem

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        with pq.ParquetFile(self.path) as file:
            return file.read(columns, use_threads=False)


def write_shard(table: pa.Table, folder: Path) -> Shard:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", use_dictionary=False, write_statistics=False)
    content = sink.getvalue()
    path = folder / f"{xxhash.xxh3_128_hexdigest(content)}.parquet"
    if not (path.exists() and path.stat().st_size == content.size):
        with replacing(path) as temporary:
            temporary.write_bytes(content)
    return Shard(path, table.num_rows)


def tables_of(rows: Iterable[Row], schema: pa.Schema, size: int) -> Iterator[pa.Table]:
    remaining = iter(rows)
    while batch := list(islice(remaining, size)):
        yield pa.Table.from_pylist(batch, schema)


def rows_of(shards: Iterable[Shard], columns: Sequence[str] | None = None) -> Iterator[Row]:
    for shard in shards:
        yield from shard.read(columns).to_pylist()


class RowLookup:
    """Rows by key, for a join. They wait in a temporary file, so memory holds only the keys."""

    def __init__(self, key: str, folder: Path) -> None:
        self._key = key
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._places: dict[str, tuple[int, int]] = {}
        self._unread: list[Shard] = []

    def add(self, shards: Iterable[Shard]) -> None:
        """Nothing is read until the first look-up: a run that is cached throughout makes none."""
        self._unread.extend(shards)

    def __getitem__(self, key: str) -> Row:
        if self._unread:
            end = self._file.seek(0, 2)
            for row in rows_of(self._unread):
                size = self._file.write(marshal.dumps(row))
                self._places[row[self._key]] = (end, size)
                end += size
            self._unread = []
        start, size = self._places[key]
        self._file.seek(start)
        return marshal.loads(self._file.read(size))

    def close(self) -> None:
        self._file.close()
