"""Copy a dataset's files with other rows in them: a release and a rebuild both do."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipelines.corpus.folder import Dataset
from pipelines.corpus.shards import Row
from pipelines.corpus.split_files import rows_writer
from pipelines.files import file_digest


def row_groups(path: Path) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            yield file.read_row_group(group)


def rewrite_files(
    dataset: Dataset, folder: Path, change: Callable[[list[Row]], None]
) -> list[dict[str, Any]]:
    """`change` edits each group of rows in place, in order. Returns the ledger's new `files`."""
    files = []
    for file in dataset.ledger["files"]:
        source, target = dataset.folder / file["path"], folder / file["path"]
        schema = pq.read_schema(source)
        with rows_writer(target, schema) as writer:
            for table in row_groups(source):
                rows = table.to_pylist()
                change(rows)
                writer.write_table(pa.Table.from_pylist(rows, schema))
        files.append(file | {"sha256": file_digest(target)})
    return files


def pages_of(rows: Iterable[Row], texts: dict[str, Any]) -> Iterator[tuple[Row, Row]]:
    """Each row with each of its publishers' pages: its sources, or the row itself."""
    for row in rows:
        for page in row[texts["within"]] if texts["within"] else [row]:
            yield row, page
