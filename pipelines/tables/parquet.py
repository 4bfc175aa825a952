"""The wanted columns of a Parquet file, read within limits so that it cannot fill memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipelines.capped import bomb_message, unpacked_limit
from pipelines.errors import NewssumError
from pipelines.tables.columns import Column, is_filler, locate
from pipelines.tables.formats import open_seekable
from pipelines.tables.rows import Row

_LARGEST_ROW = 64 << 20
_BATCH_ROWS, _BATCH_BYTES = 500, 16 << 20
# The least that a value takes in memory. A run of equal ones takes no room in the file.
_VALUE_BYTES = 4


def parquet_rows(path: Path, wanted: Sequence[Column]) -> Iterator[Row]:
    with open_seekable(path) as source:
        header = _open(source).schema_arrow.names
        places = locate(wanted, header, [], str(path))
        names = {key: header[place] for key, place in places.items()}
        if twice := [name for name in names.values() if header.count(name) > 1]:
            # Parquet is read by name, so a position could not tell the two apart.
            raise NewssumError(f"{path} has two columns named {twice[0]!r}: rename one.")
        absent = dict.fromkeys(column.key for column in wanted)
        batches = _bounded_batches(source, path, sorted(set(names.values())))
        for number, row in enumerate((r for batch in batches for r in batch.to_pylist()), 1):
            if not is_filler(row.values(), wanted):
                yield Row(number, absent | {key: row[name] for key, name in names.items()})


def _open(source: IO[bytes], **options: Any) -> pq.ParquetFile:
    # Buffered, since one row group can be the whole of a large file.
    return pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False, **options)


def _bounded_batches(source: IO[bytes], path: Path, columns: list[str]) -> Iterator[pa.RecordBatch]:
    """Refuses by the stored sizes before any row is read, and by the real ones as they come."""
    file, room = _open(source), unpacked_limit(path)
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    paths = [file.schema.column(number).path for number in range(len(file.schema))]
    leaves = {n: leaf for n, leaf in enumerate(paths) if {leaf, leaf.split(".")[0]} & {*columns}}
    stored = [[_stored(group.column(number)) for number in leaves] for group in groups]
    # First alone, as measuring a dictionary means decoding it.
    _row_sizes(groups, list(map(sum, stored)), path)
    coded = _open(source, metadata=file.metadata, read_dictionary=list(leaves.values()))
    sizes = [
        sum(map(max, own, (_repeated(coded, group, *leaf) for leaf in leaves.items())))
        for group, own in enumerate(stored)
    ]
    for group, row_size in enumerate(_row_sizes(groups, sizes, path)):
        step = max(min(_BATCH_BYTES // row_size, _BATCH_ROWS), 1)
        for batch in file.iter_batches(step, [group], columns, use_threads=False):
            room -= (size := batch.nbytes)
            if room < 0:
                raise _too_much(path)
            rows = (batch.slice(number, 1) for number in range(len(batch)))
            if size > _LARGEST_ROW and any(row.nbytes > _LARGEST_ROW for row in rows):
                raise _too_long(path)
            yield batch


def _row_sizes(groups: list[pq.RowGroupMetaData], sizes: list[int], path: Path) -> list[int]:
    """The mean size of each group's rows, unless the groups' `sizes` are past a limit."""
    if sum(sizes) > unpacked_limit(path):
        raise _too_much(path)
    means = [1 + size // max(g.num_rows, 1) for g, size in zip(groups, sizes, strict=True)]
    if max(means, default=0) > _LARGEST_ROW:
        raise _too_long(path)
    return means


def _stored(chunk: pq.ColumnChunkMetaData) -> int:
    return max(chunk.total_uncompressed_size, _VALUE_BYTES * chunk.num_values)


def _repeated(coded: pq.ParquetFile, group: int, column: int, leaf: str) -> int:
    """The bytes of the texts that come from a column's dictionary, which stores each only once."""
    chunk = coded.metadata.row_group(group).column(column)
    if not chunk.has_dictionary_page or chunk.physical_type != "BYTE_ARRAY":
        return 0
    size, entries = 0, None
    for batch in coded.iter_batches(_BATCH_ROWS, [group], [leaf], use_threads=False):
        values = batch.column(0)
        while values.type.num_fields:
            values = values.field(0) if isinstance(values, pa.StructArray) else values.values
        if not isinstance(values, pa.DictionaryArray):
            break
        if entries is not None and len(values.dictionary) > entries:
            break  # The writer has gone over to plain values, which the stored size counts.
        entries = len(values.dictionary)
        size += pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0
    return size


def _too_much(path: Path) -> NewssumError:
    return NewssumError(bomb_message(path, "save it as JSON Lines"))


def _too_long(path: Path) -> NewssumError:
    return NewssumError(f"{path} has a row of over {_LARGEST_ROW >> 20} MiB: remove that row.")
