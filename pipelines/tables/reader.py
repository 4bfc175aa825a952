"""Reading a table of any format, as a stream."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pipelines.errors import NewssumError, cause_of
from pipelines.tables.columns import Column, Guess, grid_rows, known_names
from pipelines.tables.delimited import delimited_rows
from pipelines.tables.formats import TooLong, format_of, open_text
from pipelines.tables.json_rows import record_rows
from pipelines.tables.rows import BadRow, Row
from pipelines.tables.workbook import workbook_rows


def read_table(
    path: Path, wanted: Sequence[Column], guess: Guess | None = None
) -> Iterator[Row | BadRow]:
    """Yield each row, good or bad. Cells are as the file has them, so they may be lists."""
    empty = True
    try:
        for row in _rows(path, wanted, guess):
            empty = False
            yield row
    except OSError as error:
        cause = cause_of(error.strerror or error)
        raise NewssumError(
            f"{path} cannot be read ({cause}): check it, or copy it again."
        ) from None
    except TooLong as error:
        raise NewssumError(f"{path} has {error}: save it with one row on each line.") from None
    except (ValueError, EOFError, RecursionError, csv.Error) as error:
        cause = cause_of(error)
        raise NewssumError(f"{path} cannot be read ({cause}): save or copy it again.") from None
    if empty:
        raise NewssumError(f"{path} has no rows: check that it is the right file.")


def _rows(path: Path, wanted: Sequence[Column], guess: Guess | None) -> Iterator[Row | BadRow]:
    kind = format_of(path)
    if kind == "parquet":
        from pipelines.tables.parquet import parquet_rows  # pyarrow is slow to import

        yield from parquet_rows(path, wanted)
    elif kind == "workbook":
        yield from workbook_rows(path, wanted, guess)
    else:
        with open_text(path) as file:
            if kind in ("json", "json_lines"):
                rows = record_rows(file, wanted, str(path), guess, by_line=kind == "json_lines")
            else:
                grid = delimited_rows(file, known_names(wanted))
                rows = grid_rows(grid, wanted, str(path), guess)
            for row in rows:
                if isinstance(row, Row) and not all(map(_is_decoded, row.cells.values())):
                    yield BadRow(row.line, "bad_encoding", f"bytes that are not {file.encoding}")
                elif isinstance(row, Row) and _is_garbled(row, file.encoding):
                    raise ValueError(f"line {row.line} is UTF-8, and other bytes of it are not")
                else:
                    yield row


def _is_decoded(cell: Any) -> bool:
    if isinstance(cell, list | dict):
        return all(map(_is_decoded, cell.values() if isinstance(cell, dict) else cell))
    try:
        if isinstance(cell, str) and not cell.isascii():
            cell.encode()
    except UnicodeEncodeError:
        return False
    return True


def _is_garbled(row: Row, encoding: str) -> bool:
    """One damaged byte gets a UTF-8 file read as a code page, which would spoil every accent."""
    if encoding.startswith("utf"):
        return False
    text = (
        " ".join(map(str, row.cells.values())).encode(encoding, "replace").decode(errors="replace")
    )
    broken = text.count("\ufffd")
    return len(text) - len(text.encode("ascii", "ignore")) - broken > 2 * broken + 2
