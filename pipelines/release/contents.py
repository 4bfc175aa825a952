"""Every string that a finished release holds, for the checks that read it back."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipelines.files import read_json

_ROWS_AT_ONCE = 1000
_CELL_END = re.compile(r"</?(?:t[dhr]|p|li|div|h\d)\b[^>]*>|(?<!\\)\|")


def strings_in(path: Path) -> Iterator[tuple[str, pa.Array]]:
    """Batches of a file's strings, each under its column or key, such as `sources.url`."""
    if path.suffix == ".parquet":
        # Buffering would hold the whole file in memory.
        with pq.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                for name, column in zip(batch.column_names, batch.columns, strict=True):
                    yield from leaves(name, column)
    elif path.suffix == ".json":
        found: dict[str, list[str]] = {}
        for name, text in _entries("", read_json(path)):
            found.setdefault(name, []).append(text)
        for name, texts in found.items():
            yield name, pa.array(texts, pa.large_string())
    else:
        cells = _CELL_END.split(path.read_text(encoding="utf-8", errors="replace"))
        yield "", pa.array(map(html.unescape, cells), pa.large_string())


def leaves(name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """The strings of a column, however deep in lists and structs, less the nulls."""
    if pa.types.is_struct(column.type):
        for field, child in zip(column.type, column.flatten(), strict=True):
            yield from leaves(f"{name}.{field.name}", child)
    elif pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        yield from leaves(name, column.flatten())
    elif pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        yield name, column.drop_null()


def _entries(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, list):
        for item in value:
            yield from _entries(name, item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield name, key
            # A key that is data, and no field's name, must not end up in a message.
            yield from _entries(key if key.isidentifier() else name, item)
