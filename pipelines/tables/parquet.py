"""Rows of a Parquet file, of which only the wanted columns are read."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pipelines.errors import NewssumError
from pipelines.tables.columns import Column, is_filler, locate
from pipelines.tables.formats import open_seekable
from pipelines.tables.rows import Row


def parquet_rows(path: Path, wanted: Sequence[Column]) -> Iterator[Row]:
    from pipelines.tables.parquet_batches import bounded_batches, open_parquet

    with open_seekable(path) as source:
        header = open_parquet(source).schema_arrow.names
        places = locate(wanted, header, [], str(path))
        names = {key: header[place] for key, place in places.items()}
        if twice := [name for name in names.values() if header.count(name) > 1]:
            # Parquet is read by name, so a position could not tell the two apart.
            raise NewssumError(f"{path} has two columns named {twice[0]!r}: rename one.")
        absent = dict.fromkeys(column.key for column in wanted)
        batches = bounded_batches(source, path, sorted(set(names.values())))
        for number, row in enumerate((r for batch in batches for r in batch.to_pylist()), 1):
            if not is_filler(row.values(), wanted):
                yield Row(number, absent | {key: row[name] for key, name in names.items()})
