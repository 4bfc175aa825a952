"""The Parquet files of a dataset, one series for each language and split."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipelines.files import file_digest

# Small row groups keep the Hub's viewer working and memory flat with a hundred open splits.
_GROUP_BYTES = 4 << 20
_FILE_BYTES = 500 << 20


def rows_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    path.parent.mkdir(exist_ok=True)
    return pq.ParquetWriter(path, schema, compression="zstd", write_page_index=True)


@dataclass
class _File:
    path: str
    writer: pq.ParquetWriter
    waiting: list[pa.Table] = field(default_factory=list)
    rows: int = 0
    size: int = 0

    def add(self, table: pa.Table) -> None:
        self.waiting.append(table)
        self.rows += table.num_rows
        self.size += table.nbytes
        if sum(waiting.nbytes for waiting in self.waiting) >= _GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        tables, self.waiting = self.waiting, []
        if tables:
            self.writer.write_table(pa.concat_tables(tables).combine_chunks())

    def close(self) -> None:
        self.flush()
        self.writer.close()


class SplitFiles:
    def __init__(self, folder: Path, schema: pa.Schema) -> None:
        self._folder = folder
        self._schema = schema
        self._series: dict[tuple[str, str], list[_File]] = {}
        self._open = ExitStack()

    def add(self, table: pa.Table, splits: Sequence[str]) -> None:
        table = table.select(self._schema.names).cast(self._schema)
        split_column = pa.array(splits, pa.string())
        for language, split in set(zip(table["language"].to_pylist(), splits, strict=True)):
            chosen = pc.and_(pc.equal(table["language"], language), pc.equal(split_column, split))
            self._file(language, split).add(table.filter(chosen))

    def close(self) -> None:
        self._open.close()

    def listed(self, splits: Sequence[str]) -> list[dict[str, Any]]:
        """The closed files as the ledger lists them: by language, then in order of `splits`."""
        order = sorted(self._series, key=lambda key: (key[0], splits.index(key[1])))
        return [
            {"path": file.path, "language": language, "split": split, "rows": file.rows}
            | {"sha256": file_digest(self._folder / file.path)}
            for language, split in order
            for file in self._series[language, split]
        ]

    def _file(self, language: str, split: str) -> _File:
        # A file is opened by its first row: an empty one would break its whole config.
        files = self._series.setdefault((language, split), [])
        if not files or files[-1].size >= _FILE_BYTES:
            path = f"{language}/{split}-{len(files):05d}.parquet"
            files.append(_File(path, rows_writer(self._folder / path, self._schema)))
            self._open.callback(files[-1].close)
        return files[-1]
