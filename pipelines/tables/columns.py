"""Finding a table's header and the columns that the caller wants, and reading their cells."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from pipelines.errors import NewssumError
from pipelines.tables.rows import BadRow, Cells, Row, is_blank
from pipelines.text.codes import language_names

HEAD_ROWS = 200
_LANGUAGE_NAMES = {
    **dict.fromkeys(("cat", "catalan", "catala", "valencia", "valenciano", "valencian"), "ca"),
    **dict.fromkeys(
        ("spa", "esp", "spanish", "espanol", "espanyol", "castellano", "castella"), "es"
    ),
    **dict.fromkeys(("eng", "english", "ingles", "angles"), "en"),
}

# Given the first rows of a table with no header, the 0-based places of the keys it is sure of.
Guess = Callable[[Sequence[Sequence[Any]]], Mapping[str, int]]


@dataclass(frozen=True)
class Column:
    """A wanted column.

    `names` are its usual names, best first. Those in one string, apart by spaces, rank equal,
    so a table with two of them is ambiguous. `choice` is the user's own name or 1-based
    position, and `option` is the flag that messages tell them to set it with.
    """

    key: str
    names: tuple[str, ...]
    required: bool = False
    choice: str | None = None
    option: str | None = None


class MissingColumn(NewssumError):
    """A sheet that raises this is not the table, though another sheet may be."""


def plain(name: Any) -> str:
    """A name less its case, accents, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", str(name).casefold())))


def known_names(wanted: Sequence[Column]) -> frozenset[str]:
    names = [name for column in wanted for rank in column.names for name in rank.split()]
    names += [c.choice for c in wanted if c.choice and not c.choice.isdecimal()]
    return frozenset(map(plain, names)) - {""}


def is_filler(cells: Collection[Any], wanted: Sequence[Column]) -> bool:
    """Whether a record is no row. Where one column is enough, "" is a value: an empty output."""
    if not all(map(is_blank, cells)):
        return False
    return sum(column.required for column in wanted) != 1 or all(cell is None for cell in cells)


def locate(
    wanted: Sequence[Column],
    header: Sequence[str] | None,
    sample: Sequence[Sequence[Any]],
    table: str,
    guess: Guess | None = None,
) -> dict[str, int]:
    """The 0-based place of each wanted column that the table has. No place serves two of them."""
    names = header or [""] * max(map(len, sample), default=0)
    chosen = {c.key: _chosen(c.choice, names) for c in wanted if c.choice}
    taken = {place for found in chosen.values() for place in found}
    guessed = guess(sample) if guess and not header else {}
    places: dict[str, int] = {}
    # Where two have the same usual name, the one that cannot be done without gets the column.
    for column in sorted(wanted, key=lambda column: not column.required):
        if column.choice:
            found = chosen[column.key]
        elif header:
            found = _usual(column, header, sample, taken)
        else:
            found = list({guessed[column.key]} - taken) if column.key in guessed else []
        remedy = f"rename the right one to {column.key}"
        if column.option:
            remedy = f"choose it with {column.option} NAME or POSITION"
        if len(found) == 1:
            if rival := next((c for c in wanted if places.get(c.key) == found[0]), None):
                raise NewssumError(
                    f"{rival.option or rival.key} and {column.option or column.key} both name "
                    f"column {found[0] + 1} of {table}, which cannot be the {rival.key} and the "
                    f"{column.key} at once: give each its own column."
                )
            places[column.key] = found[0]
            taken.add(found[0])
        elif found and (column.required or column.option):
            rivals = " and ".join(f"{names[place]!r} (column {place + 1})" for place in found)
            raise NewssumError(f"In {table}, {rivals} could each be the {column.key}: {remedy}.")
        elif column.required or column.choice:
            lacks = f"column {column.choice!r}" if column.choice else f"{column.key} column"
            raise MissingColumn(f"{table} has no {lacks}. {_listing(header, sample)}: {remedy}.")
    return places


def _chosen(choice: str, names: Sequence[str]) -> list[int]:
    # Position wins, since pandas numbers unnamed columns from 0.
    if choice.isdecimal() and 1 <= int(choice) <= len(names):
        return [int(choice) - 1]
    exact = [place for place, name in enumerate(names) if name == choice]
    return exact or [p for p, name in enumerate(names) if name and plain(name) == plain(choice)]


def _usual(
    column: Column, header: Sequence[str], sample: Sequence[Sequence[Any]], taken: set[int]
) -> list[int]:
    for rank in column.names:
        names = set(map(plain, rank.split()))
        found = [p for p, name in enumerate(header) if plain(name) in names and p not in taken]
        if len(found) > 1:
            used = [p for p in found if any(p < len(r) and not is_blank(r[p]) for r in sample)]
            found = used or found
        if found:
            return found
    return []


def _listing(header: Sequence[str] | None, sample: Sequence[Sequence[Any]]) -> str:
    if header:
        return "Its columns are " + ", ".join(" ".join(n.split()) or "(unnamed)" for n in header)
    cells = max(sample, key=len, default=())
    shown = (f"{number} {str(cell)[:30]!r}" for number, cell in enumerate(cells, 1))
    return "It has no header, and its columns begin " + ", ".join(shown)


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


def _find_header(rows: Sequence[list[Any]], known: frozenset[str], by_position: bool) -> int | None:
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
    index = _find_header(sample, known_names(wanted), by_position)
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


@lru_cache(maxsize=1024)
def language_code(text: str) -> str | None:
    """A bare code for a tag such as es-ES or a name such as Català, else None."""
    from babel.core import get_global

    first = plain(re.split(r"[-_ (]", text.strip())[0])
    code = (
        _LANGUAGE_NAMES.get(first) or get_global("language_aliases").get(first, first).split("_")[0]
    )
    names = language_names()
    code = code if code in names else next((c for c in names if plain(names[c]) == first), None)
    return None if code in ("und", "mul", "zxx", "nan") else code
