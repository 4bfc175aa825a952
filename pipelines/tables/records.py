"""Rows whose cells are known by their name: JSON objects."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, TextIO

from pipelines.errors import NewssumError
from pipelines.tables.columns import Column, Guess, is_filler, known_names, locate, plain
from pipelines.tables.grid import grid_rows
from pipelines.tables.header import HEAD_ROWS
from pipelines.tables.json_rows import BadJson, json_rows
from pipelines.tables.rows import BadRow, Row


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
