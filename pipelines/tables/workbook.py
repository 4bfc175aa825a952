"""Rows of a spreadsheet: those of every visible sheet that has the wanted columns."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, is_zipfile

from pipelines.capped import bomb_message, unpacked_limit
from pipelines.console import log
from pipelines.errors import NewssumError
from pipelines.tables.columns import Column, Guess, MissingColumn, grid_rows
from pipelines.tables.formats import open_seekable
from pipelines.tables.rows import BadRow, Cells, Row

_FULL_CELL = 32_767


def workbook_rows(
    path: Path, wanted: Sequence[Column], guess: Guess | None
) -> Iterator[Row | BadRow]:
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
