"""Rows from JSON: one object per line, one list of objects, or one object."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, TextIO

from pipelines.errors import NewssumError
from pipelines.tables.columns import (
    HEAD_ROWS,
    Column,
    Guess,
    grid_rows,
    is_filler,
    known_names,
    locate,
    plain,
)
from pipelines.tables.formats import TooLong, lines_of
from pipelines.tables.rows import BadRow, Row

_SEPARATORS = re.compile(r"[\s,]*(?:```\s*\Z)?")
# Comments or a Markdown fence above the data.
_PREAMBLE = re.compile(r"\A(?:\s*(?://|#|```).*\n)+")
_LAID_OUT = re.compile(
    r"\s*(?:\[(?![^\n]*\][ \t]*\n\s*\[[^{])|\{[ \t]*\n|\{[^\n]{0,200}\[[ \t]*\n)"
)
_CHUNK = 1 << 20
# A whole table may be one object, as pandas writes it.
_LARGEST_VALUE = 1 << 28
# Not strict: a raw tab in a string has only one meaning.
_DECODER = json.JSONDecoder(strict=False)
_decode = _DECODER.decode
_HALF_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class BadJson(str):
    """Stands in for a row that cannot be read; its text says why."""


def json_rows(file: TextIO) -> Iterator[tuple[int, Any]]:
    """Yield each value with its line number. A line that is not JSON gives a `BadJson`."""
    # A list of any size may be all on one line, so the layout is told from a bounded piece.
    head = _PREAMBLE.sub(lambda found: "\n" * found[0].count("\n"), file.read(_CHUNK))
    if _LAID_OUT.match(head):
        yield from _laid_out(head, file)
        return
    rest = lines_of(file, _LARGEST_VALUE)
    lines = (head + next(rest, "")).split("\n")
    for number, line in enumerate(chain(lines if lines[-1] else lines[:-1], rest), 1):
        if not line or line.isspace() or line in ("```", "```\n"):
            continue
        try:
            yield number, _whole_characters(_decode(line.lstrip("\ufeff")), line)
        except (ValueError, RecursionError) as error:
            yield number, BadJson(f"not valid JSON ({getattr(error, 'msg', 'nested too deeply')})")


def _laid_out(text: str, file: TextIO) -> Iterator[tuple[int, Any]]:
    """The items of a list, or objects that follow each other, wherever their lines break."""
    in_list = text.lstrip().startswith("[")
    number, counted, position = 1, 0, text.index("[") + 1 if in_list else 0
    ended = False
    while True:
        position = _SEPARATORS.match(text, position).end()  # type: ignore[union-attr]
        number += text.count("\n", counted, position)
        counted = position
        if text.startswith("]" if in_list else "[", position):
            in_list = not in_list
            position += 1
            continue
        if ended and position == len(text) and not in_list:
            return
        try:
            value, end = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            # Only an open string or a fault at the very end can be mended by reading on.
            early = getattr(error, "pos", 0) < len(text) - 16 and "Unterminated" not in str(error)
            if ended or early:
                # Nothing after this point can be found again, so this is no mere bad row.
                raise ValueError(f"the JSON is broken or cut off from line {number} on") from None
            if (held := len(text) - position) > _LARGEST_VALUE:
                raise TooLong("a JSON value", _LARGEST_VALUE) from None
            more = file.read(max(_CHUNK, min(held, _LARGEST_VALUE - held)))
            text, counted, position, ended = text[position:] + more, 0, 0, not more
            continue
        yield number, _whole_characters(value, text[position:end])
        position = end


def _whole_characters(value: Any, source: str) -> Any:
    """JSON can spell half of an emoji, which no UTF-8 file can hold."""
    if not _HALF_SURROGATE.search(source):
        return value
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def record_rows(
    file: TextIO, wanted: Sequence[Column], table: str, guess: Guess | None, by_line: bool
) -> Iterator[Row | BadRow]:
    values = json_rows(file)
    head = list(islice(values, HEAD_ROWS))
    if len(head) == 1 and isinstance(head[0][1], dict):
        known = known_names([column for column in wanted if column.required])
        named = [name for name in head[0][1] if plain(name) in known]
        rows = _unwrapped(head[0][1], named)
        # In JSON Lines, an only object whose cells are lists is still a row.
        if rows is None and not by_line:
            rows = _from_lists(head[0][1], named, table)
        head = head if rows is None else list(enumerate(rows, 1))
    if head and all(isinstance(value, list) for _, value in head):
        grid = ((n, v) if isinstance(v, list) else _bad(n, v) for n, v in chain(head, values))
        yield from grid_rows(grid, wanted, table, guess)
        return
    objects = [value for _, value in head if isinstance(value, dict)]
    seen = dict.fromkeys(name for value in objects for name in value)
    names = _names(wanted, list(seen), objects, table) if seen else {}
    required = [column.key for column in wanted if column.required]
    absent = dict.fromkeys(column.key for column in wanted)
    for line, value in chain(head, values):
        if not isinstance(value, dict):
            yield _bad(line, value)
            continue
        if is_filler(value.values(), wanted):
            continue
        if not value.keys() <= seen.keys():
            # An optional field may first appear far into the file.
            seen |= dict.fromkeys(value)
            unplaced = [column for column in wanted if column.key not in names]
            if free := [name for name in value if name not in names.values()]:
                names |= _names(unplaced, free, [value], table)
        if lacking := [key for key in required if names[key] not in value]:
            yield BadRow(line, "missing_field", f"no {names[lacking[0]]}")
        else:
            yield Row(line, absent | {key: value.get(name) for key, name in names.items()})


def _names(
    wanted: Sequence[Column], header: list[str], objects: list[dict[str, Any]], table: str
) -> dict[str, str]:
    sample = [[value.get(name) for name in header] for value in objects]
    return {key: header[place] for key, place in locate(wanted, header, sample, table).items()}


def _bad(line: int, value: Any) -> BadRow:
    if isinstance(value, BadJson):
        return BadRow(line, "invalid_json", str(value))
    return BadRow(line, "not_an_object", "not a JSON object")


def _unwrapped(value: dict[str, Any], named: list[str]) -> list[Any] | None:
    """The rows in a file's only object: under one key, by id, or by column as pandas writes."""
    parts = list(value.values())
    lists = [p for p in parts if isinstance(p, list) and p and isinstance(p[0], dict)]
    if len(lists) == 1 and len(named) < 2:
        return lists[0]
    if not parts or not all(isinstance(part, dict) for part in parts):
        return None
    if named or all(key.isdecimal() for key in parts[0]):
        return [{name: cells.get(key) for name, cells in value.items()} for key in parts[0]]
    return parts


def _from_lists(value: dict[str, Any], named: list[str], table: str) -> list[Any] | None:
    """The rows of {"predictions": [...], "references": [...]}. Single values go to every row."""
    lists = {name: cells for name, cells in value.items() if isinstance(cells, list)}
    if not named or not lists.keys() >= set(named):
        return None
    size = len(lists[named[0]])
    for name in named:
        if len(lists[name]) != size:
            raise NewssumError(
                f"In {table}, {named[0]} has {size:,} items and {name} has {len(lists[name]):,}: "
                "give one for each row, or save a single row as .jsonl."
            )
    columns = {name: cells for name, cells in lists.items() if len(cells) == size}
    single = {name: cell for name, cell in value.items() if name not in lists}
    return [single | {name: cells[n] for name, cells in columns.items()} for n in range(size)]
