"""Rows whose cells are known by their place: find the header, then read the rows below it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from pipelines.tables.columns import Column, Guess, known_names, locate, plain
from pipelines.tables.rows import BadRow, Cells, Row, is_blank

HEAD_ROWS = 200


def named_header(rows: Sequence[list[Any]], known: frozenset[str]) -> tuple[int, int]:
    """How many known names the likeliest header has, and its index. No data comes before it."""
    best = (0, 0)
    width = usual_width(rows)
    for index, row in enumerate(rows[:30]):
        if _is_labels(row, 12):
            hits = len(known.intersection(map(plain, _filled(row))))
            best = max(best, (hits, index), key=lambda found: found[0])
        elif _is_full(row, width) and (best[0] > 1 or len(_filled(row)) > 2):
            break
    return best


def find_header(rows: Sequence[list[Any]], known: frozenset[str], by_position: bool) -> int | None:
    hits, index = named_header(rows, known)
    width = usual_width(rows)
    if hits > 1 or (hits and _is_full(rows[index], width)):
        return index
    # Names of the user's own: a row of labels above rows that are not.
    index = next((n for n, row in enumerate(rows) if _is_full(row, width)), 0)
    if not _is_labels(rows[index], 3):
        return None
    alike = any(_is_labels(row, 3) and _is_full(row, width) for row in rows[index + 1 :])
    return None if alike and by_position else index


def usual_width(rows: Sequence[list[Any]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _filled(row: list[Any]) -> list[Any]:
    return [cell for cell in row if not is_blank(cell)]


def _is_full(row: list[Any], width: int) -> bool:
    return len(_filled(row)) >= min(width, 2)


def _is_labels(row: list[Any], words: int) -> bool:
    texts = map(str, _filled(row))
    return all(len(t) <= 80 and len(t.split()) <= words and "://" not in t for t in texts)


def grid_rows(
    grid: Iterable[Cells | BadRow], wanted: Sequence[Column], table: str, guess: Guess | None
) -> Iterator[Row | BadRow]:
    rows = (row for row in grid if isinstance(row, BadRow) or not all(map(is_blank, row[1])))
    head = list(islice(rows, HEAD_ROWS))
    whole = [row for row in head if not isinstance(row, BadRow)]
    sample = [cells for _, cells in whole]
    if not sample:
        yield from (row for row in head if isinstance(row, BadRow))
        return
    by_position = any(column.choice and column.choice.isdecimal() for column in wanted)
    index = find_header(sample, known_names(wanted), by_position)
    if index is None:
        labels, header, start, widths = None, None, 0, {usual_width(sample)}
    else:
        (start, labels), sample = whole[index], sample[index + 1 :]
        header = ["" if cell is None else str(cell).strip() for cell in labels]
        widths = _widths(header, sample)
    places = locate(wanted, header, [row for row in sample if len(row) in widths], table, guess)
    absent = dict.fromkeys(column.key for column in wanted)
    for row in chain(head, rows):
        if row[0] <= start:
            continue
        if isinstance(row, BadRow):
            yield row
            continue
        line, cells = row
        if len(cells) not in widths:
            problem = "short_row" if len(cells) < max(widths) else "long_row"
            yield BadRow(line, problem, f"{len(cells)} cells where the table has {max(widths)}")
        # Files joined end to end repeat their header.
        elif cells != labels:
            yield Row(line, absent | {k: cells[p] for k, p in places.items() if p < len(cells)})


def _widths(header: list[str], sample: list[list[Any]]) -> set[int]:
    """The header's width, unless it or every row ends in a separator that the other lacks."""
    width = usual_width(sample)
    if width > len(header):
        even = len(sample) > 1 and all(len(row) != len(header) for row in sample)
        if even and all(is_blank(cell) for row in sample for cell in row[len(header) : width]):
            return {width}
    elif not any(header[width:]):
        return {width}
    return {len(header)}
