"""Reading a table of any format, as a stream."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, is_zipfile

from pipelines.capped import bomb_message, unpacked_limit
from pipelines.console import log
from pipelines.errors import NewssumError, cause_of
from pipelines.tables.columns import Column, Guess, MissingColumn, grid_rows, known_names
from pipelines.tables.delimited import delimited_rows
from pipelines.tables.formats import TooLong, format_of, open_seekable, open_text
from pipelines.tables.json_rows import record_rows
from pipelines.tables.rows import BadRow, Cells, Row

_FULL_CELL = 32_767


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


def good_rows(path: Path, wanted: Sequence[Column]) -> Iterator[Row]:
    """For a table that is of no use with a row missing."""
    for row in read_table(path, wanted):
        if isinstance(row, BadRow):
            raise NewssumError(f"{path}, line {row.line}: {row.cause}. Mend that row.")
        yield row


def _rows(path: Path, wanted: Sequence[Column], guess: Guess | None) -> Iterator[Row | BadRow]:
    kind = format_of(path)
    if kind == "parquet":
        from pipelines.tables.parquet import parquet_rows  # pyarrow is slow to import

        yield from parquet_rows(path, wanted)
    elif kind == "workbook":
        yield from _workbook_rows(path, wanted, guess)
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


def _workbook_rows(
    path: Path, wanted: Sequence[Column], guess: Guess | None
) -> Iterator[Row | BadRow]:
    """Those of every visible sheet that has the wanted columns."""
    from python_calamine import CalamineError, SheetVisibleEnum, load_workbook

    skipped: list[tuple[int, MissingColumn]] = []
    found = False
    try:
        with open_seekable(path) as file:
            _refuse_bomb(file, path)
            book = load_workbook(file)
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        for name in names:
            sheet = name if len(names) > 1 else ""
            table = f"{path} (sheet {sheet})" if sheet else str(path)
            content = book.get_sheet_by_name(name, load_merged_cells=False)
            cells = content.to_python(skip_empty_area=False)
            try:
                for row in grid_rows(_numbered(cells), wanted, table, guess):
                    found = True
                    yield _whole(row)._replace(sheet=sheet)
            except MissingColumn as error:
                skipped.append((len(cells), error))
    except (CalamineError, BadZipFile, NotImplementedError) as error:
        raise ValueError(error) from None
    if skipped and not found:
        raise max(skipped, key=lambda item: item[0])[1]
    for _, reason in skipped:
        log.warning("A sheet is left out: %s", reason)


def _refuse_bomb(file: IO[bytes], path: Path) -> None:
    if is_zipfile(file):
        with ZipFile(file) as parts:
            if sum(part.file_size for part in parts.infolist()) > unpacked_limit(path):
                raise NewssumError(bomb_message(path))
    file.seek(0)


def _whole(row: Row | BadRow) -> Row | BadRow:
    """Excel cuts a longer text to the size of a cell without a word."""
    cells = row.cells.values() if isinstance(row, Row) else ()
    if any(isinstance(cell, str) and len(cell) == _FULL_CELL for cell in cells):
        return BadRow(row.line, "cut_off_cell", "a text was cut to the size of an Excel cell")
    return row


def _numbered(rows: list[list[Any]]) -> Iterator[Cells]:
    for number, row in enumerate(rows, 1):
        # A sheet keeps every number as a float.
        yield number, [int(c) if isinstance(c, float) and c.is_integer() else c for c in row]
