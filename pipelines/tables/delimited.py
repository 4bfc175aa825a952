"""Rows of CSV and TSV, read so that a stray quote costs its own row and no other."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TextIO

from pipelines.tables.columns import HEAD_ROWS, named_header, usual_width
from pipelines.tables.formats import lines_of
from pipelines.tables.rows import BadRow, Cells

# Also the most that a quote which never closes can hold in memory.
_LARGEST_CELL = 1 << 26


def delimited_rows(file: TextIO, known: frozenset[str]) -> Iterator[Cells | BadRow]:
    csv.field_size_limit(max(csv.field_size_limit(), _LARGEST_CELL))
    lines = lines_of(file, _LARGEST_CELL)
    head, size = [], 0
    while size < 1 << 18 and (line := next(lines, "")):
        head.append(line)
        size += len(line)
    head += islice(lines, 30)
    _, separator, width = max(_trial(head, separator, known) for separator in "\t,;|")
    return _rows(chain(head, lines), separator, width)


def _trial(
    head: list[str], separator: str, known: frozenset[str]
) -> tuple[tuple[float, ...], str, int]:
    """How well a separator fits: first by the names it finds, then by how even the rows are."""
    rows = [row for row in islice(csv.reader(head, delimiter=separator), HEAD_ROWS) if any(row)]
    hits, index = named_header(rows, known)
    width = len(rows[index]) if hits > 1 else usual_width(rows)
    even = sum(len(row) == width for row in rows) / len(rows) if width > 1 else 0
    return (hits if hits > 1 else 0, even, separator == "\t", width), separator, width


def _is_rows_in_quotes(cells: list[str], separator: str, is_row: Callable[[str], bool]) -> bool:
    """Whether a cell's lines are the end of one row, whole rows and the start of another."""
    width = len(cells)
    for place, cell in enumerate(cells):
        if "\n" in cell and '"' not in cell:
            first, *middle, last = cell.split("\n")
            middle = [line for line in middle if line]
            if (
                (middle or width > 2)
                and last.count(separator) == place
                and is_row(separator * place + first)
                and is_row(last + separator * (width - 1 - place))
                and all(is_row(line) and line.count(separator) == width - 1 for line in middle)
            ):
                return True
    return False


def _rows(lines: Iterable[str], separator: str, width: int) -> Iterator[Cells | BadRow]:
    source = iter(lines)
    again: deque[str] = deque()
    held: list[str] = []
    # In prose a space follows each comma, and in a row none does.
    tight = re.compile(re.escape(separator) + ("" if separator == "\t" else "(?! )"))

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(source, ""):
            held.append(line)
            yield line

    def is_row(line: str) -> bool:
        return width > 1 and len(tight.findall(line)) >= width - 1

    reader = csv.reader(feed(), delimiter=separator, strict=True)
    number, adrift = 1, False
    while True:
        held.clear()
        try:
            cells: list[str] | None = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        if cells and len(held) > 1:
            # A stray quote that a later one happens to close takes whole rows with it.
            if len(cells) == width:
                swallowed = _is_rows_in_quotes(cells, separator, is_row)
            else:
                swallowed = any(map(is_row, held[1:-1]))
            cells = None if swallowed else cells
        if cells is None:
            again.extendleft(reversed(held[1:]))
            reader = csv.reader(feed(), delimiter=separator, strict=True)
            # Much TSV is written with no quoting at all, and its quotes are just text.
            literal = separator == "\t" and '""' not in held[0] and all(map(is_row, held[:2]))
            adrift = not literal
            if literal:
                yield number, held[0].removesuffix("\n").split("\t")
            else:
                yield BadRow(number, "unbalanced_quote", "a quote is not closed or not doubled")
            number += 1
            continue
        if adrift and "".join(cells).strip():
            # What is left of a broken cell can have the right number of commas by chance.
            adrift = width > 1 and not is_row("".join(held))
            adrift = adrift or held[0].count('"') % 2 == 1 == len(held)
            if adrift:
                yield BadRow(number, "unbalanced_quote", "the rest of a row with a stray quote")
        if not adrift:
            yield number, cells
        number += len(held)
