"""Pairs from the user's own tables."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from dacsa.columns import Columns, guess_columns, is_url, wanted
from dacsa.dates import is_day_first, iso_day
from dacsa.schema import NO_SOURCE, PAIR, PAIRS_PER_SHARD
from pipelines.corpus.shards import Shard, tables_of
from pipelines.corpus.stages import Runner
from pipelines.tables import BadRow, Row, read_table, table_stem
from pipelines.tables.languages import language_code
from pipelines.web.urls import host_of, site_of

_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "development"), "validation"),
    **dict.fromkeys(("test", "testing", "testi"), "test.i"),
    "testni": "test.ni",
}
# The numbers of a file's part or period: -00001-of-00004, _2019-03.
_NUMBERING = re.compile(r"(?:[\s._-]+(?:(?:of|part|shard|chunk)[._-]?)?\d+| ?\(\d+\))+$", re.I)
_NO_NAME = re.compile(r"(?:part|shard|chunk|batch|data|file|split)?[\d\s._-]*", re.I)


def read_tables(
    runner: Runner, paths: Sequence[Path], columns: Columns, folders: Sequence[Path] = ()
) -> list[Shard]:
    """`folders` are the inputs in which some of `paths` were found."""
    # A table that lacks a column is refused before hours go into the others.
    for path in paths if len(paths) > 1 else ():
        next(_rows(path, columns))
    shards: list[Shard] = []
    splits = _named_splits(paths, folders)
    for split in dict.fromkeys(splits.values()):
        files = [path for path in paths if splits[path] == split]
        shards += [s for part in runner.read(read_pairs, files, columns, split) for s in part]
    return shards


def _named_splits(paths: Sequence[Path], folders: Sequence[Path]) -> Mapping[Path, str | None]:
    """The split that each file's name gives, or that of its folder within an input."""
    plain, among_words = {}, {}
    for path in paths:
        stem = _NUMBERING.sub("", table_stem(path))
        inside = [path.relative_to(top).parts[:-1] for top in folders if top in path.parents]
        names = (stem, *reversed(inside[0] if inside else ()))
        plain[path] = next(filter(None, map(_split_named, names)), None)
        words = re.findall(r"test[._-]?n?i(?![a-z])|[^\W\d_]+", stem.lower())
        found = set(filter(None, map(_split_named, words)))
        among_words[path] = plain[path] or (found.pop() if len(found) == 1 else None)
    # es_test.csv is a test set beside es_train.csv. Alone, or beside dev_news.csv, it may not be.
    named = set(among_words.values()) - {None}
    return among_words if "train" in named and len(named) > 1 else plain


def _split_named(name: str) -> str | None:
    return _SPLIT_NAMES.get(re.sub(r"[\s._-]", "", name.lower()))


def newspaper_named(name: str) -> str:
    """The source that a file's or folder's name stands for, where its rows give none."""
    name = _NUMBERING.sub("", _text(name) or "")
    return NO_SOURCE if _NO_NAME.fullmatch(name) or _split_named(name) else name


def read_pairs(path: Path, columns: Columns, split: str | None = None) -> Iterator[pa.Table]:
    @cache
    def day_first() -> bool | None:
        rows = (row for row in _rows(path, columns) if isinstance(row, Row))
        return is_day_first(_text(row.cells["date"]) or "" for row in rows)

    name = NO_SOURCE if split else newspaper_named(table_stem(path))
    pairs = (
        _pair(row, name, split, day_first) | {"place": place_of(path, row)}
        for row in _rows(path, columns)
    )
    return tables_of(pairs, PAIR, PAIRS_PER_SHARD)


def place_of(path: Path, row: Row | BadRow) -> str:
    return f"{path.name}[{row.sheet}]:{row.line}" if row.sheet else f"{path.name}:{row.line}"


def _rows(path: Path, columns: Columns) -> Iterator[Row | BadRow]:
    return read_table(path, wanted(columns), guess_columns)


def _pair(
    row: Row | BadRow, name: str, split: str | None, day_first: Callable[[], bool | None]
) -> dict[str, Any]:
    if isinstance(row, BadRow):
        return {"problem": row.problem}
    cells = row.cells
    if isinstance(cells["source"], dict):
        cells["source"] = cells["source"].get("name")
    texts = {key: _text(cell) for key, cell in cells.items()}
    if texts["article"] is None or texts["summary"] is None:
        return {"problem": "not_text"}
    url, source = texts["url"] or "", texts["source"] or ""
    if is_url(source):
        source = site_of(source)
    if texts["split"]:
        name, split = NO_SOURCE, _split_named(texts["split"]) or texts["split"]
    return {
        "given": split,
        "article": texts["article"],
        "summary": texts["summary"],
        "source": source or (site_of(url) if "." in host_of(url).strip(".") else name),
        "url": url or None,
        "title": texts["title"] or None,
        "date": iso_day(texts["date"], day_first) if texts["date"] else None,
        "language": language_code(texts["language"]) if texts["language"] else None,
    }


def _text(cell: Any) -> str | None:
    """A cell as clean text, with a list as its paragraphs. None for what is no text at all."""
    if isinstance(cell, str):
        if "\r" in cell or "_x000D_" in cell:
            # The second is how a workbook spells a carriage return.
            cell = cell.replace("_x000D_", "\r").replace("\r\n", "\n").replace("\r", "\n")
        return unicodedata.normalize("NFC", cell.strip())
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, list):
        parts = [_text(part) for part in cell]
        return None if None in parts else "\n".join(filter(None, parts))
    return None if isinstance(cell, dict | bytes) else str(cell)
