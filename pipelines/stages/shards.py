"""Parquet shards: what stages read and write."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from pipelines.files import Spill, replacing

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
        self._rows = Spill(folder)
        self._places: dict[str, int] = {}
        self._unread: list[Shard] = []

    def add(self, shards: Iterable[Shard]) -> None:
        """Nothing is read until the first look-up: a run that is cached throughout makes none."""
        self._unread.extend(shards)

    def __getitem__(self, key: str) -> Row:
        for row in rows_of(self._unread):
            self._places[row[self._key]] = len(self._rows)
            self._rows.append(row)
        self._unread = []
        return self._rows[self._places[key]]

    def close(self) -> None:
        self._rows.close()
