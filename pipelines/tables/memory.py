"""Data in memory, saved as a table, so that it takes the same path as a user's file."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipelines.errors import NewssumError
from pipelines.example import Example
from pipelines.files import PathLike

# A path or a Hub name; a `datasets.Dataset` or `DatasetDict`; a DataFrame or an Arrow table; a
# list of dicts or of `Example`s; or a dict of any of these by split.
Data = Any

_EXTENSION = re.compile(r"\S\.[A-Za-z][A-Za-z0-9]{0,6}$")
_SENTENCE_END = re.compile(r"[.!?…。！？؟।][\"'”’»)]*\s*$")
_LONGEST_NAME = 255


@contextmanager
def on_disk(data: Data) -> Iterator[Any]:
    """Paths, lists of paths and None as they are. Anything else as a temporary file's path."""
    if isinstance(data, Iterator):
        data = list(data)
    if data is None or is_path(data) or _are_paths(data):
        yield data
        return
    with TemporaryDirectory(prefix="newssum-") as folder:
        path = Path(folder, "data.jsonl")
        with path.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row, default=_plain) + "\n" for row in rows_in(data))
        if not path.stat().st_size:
            raise NewssumError("The data has no rows.")
        try:
            yield path
        except NewssumError as error:
            # The user has never seen this file, and its lines are the data's rows.
            message = str(error).replace(f"{path}, line", "The data, row")
            error.args = (message.replace(str(path), "the data").replace(path.name, "the data"),)
            raise


def rows_in(data: Data) -> Iterator[Mapping[str, Any]]:
    if isinstance(data, Mapping):
        if all(map(_is_column, data.values())):
            if len({len(column) for column in data.values()}) > 1:
                raise NewssumError("The data's columns differ in length.")
            rows = zip(*data.values(), strict=True)
            return (dict(zip(data, cells, strict=True)) for cells in rows)
        return ({**row, "split": split} for split, rows in data.items() for row in rows_in(rows))
    # Whoever holds a DataFrame has imported pandas, and others need not wait for that.
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        if not data.columns.is_unique:
            raise NewssumError("Two columns of the data have one name: rename one.")
        # An index with a name, such as `id`, is a column that the user set aside.
        frame = data.reset_index(drop=not data.index.name or data.index.name in data.columns)
        return rows_in(frame.astype(object).where(frame.notna(), None).to_dict("records"))
    if hasattr(data, "to_batches"):
        return chain.from_iterable(batch.to_pylist() for batch in data.to_batches(1000))
    if hasattr(data, "with_format"):
        data = data.with_format(None)
    if is_path(data) or not isinstance(data, Iterable):
        raise NewssumError(
            f"A {type(data).__name__} is no table: give a path, a datasets.Dataset, a DataFrame "
            "or a list of dicts."
        )
    return (_row(row, number) for number, row in enumerate(data, 1))


def _row(row: Any, number: int) -> Mapping[str, Any]:
    if is_dataclass(row) and not isinstance(row, type):
        return asdict(row)
    if not isinstance(row, Mapping):
        raise NewssumError(f"Row {number} of the data is a {type(row).__name__}: give a dict.")
    return dict(row)


def texts_and_paths(given: Data) -> tuple[list[str | Path], Data]:
    """Texts (as `str`) and paths (as `Path`) with None, or else no items and a table in memory."""
    items: Any = [given] if is_path(given) or isinstance(given, Example) else given
    if isinstance(items, Mapping) or has_columns(items) or not isinstance(items, Iterable):
        return [], items
    items = list(items)
    if not all(map(is_path, items)):
        return [], items
    return [item if _is_text(item) else Path(item) for item in items], None


def _is_text(string: PathLike) -> bool:
    """In doubt it is a path: a mistyped file name must give an error, and never a summary."""
    if not isinstance(string, str):
        return False
    if "\n" in string or not string.strip():
        return True
    # Unlike Path.exists, this does not raise for a name that is too long.
    if os.path.lexists(string) or (string.isascii() and " " not in string):
        return False
    if len(string) > _LONGEST_NAME or _SENTENCE_END.search(string):
        return True
    return len(string.split()) > 4 and not (_EXTENSION.search(string) or {*"/\\"} & {*string})


def has_columns(data: object) -> bool:
    return hasattr(data, "columns") or hasattr(data, "column_names")


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _are_paths(data: object) -> bool:
    return isinstance(data, list | tuple | set) and bool(data) and all(map(is_path, data))


def _is_column(value: object) -> bool:
    """Whether this is a list of cells, and not a split's rows."""
    return isinstance(value, list | tuple) and not any(
        isinstance(cell, Mapping) or is_dataclass(cell) for cell in value[:1]
    )


def _plain(cell: Any) -> Any:
    """NumPy's arrays and numbers, and dates."""
    if isinstance(cell, bytes):
        raise NewssumError("A cell of the data holds bytes: decode it, or leave its column out.")
    return cell.tolist() if hasattr(cell, "tolist") else str(cell)
