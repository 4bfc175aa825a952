"""Pairs from the user's own tables."""

import math
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from dacsa.columns import Columns, guess_columns, is_url, wanted
from dacsa.dates import is_day_first, iso_day
from dacsa.schema import PAIR, PAIRS_PER_SHARD
from pipelines.corpus.shards import Shard, tables_of
from pipelines.corpus.stages import Runner
from pipelines.tables import BadRow, Row, read_table, table_stem
from pipelines.tables.languages import language_code
from pipelines.web.urls import host_of, site_of


def read_tables(runner: Runner, paths: Sequence[Path], columns: Columns) -> list[Shard]:
    # A table that lacks a column is refused before hours go into the others.
    for path in paths if len(paths) > 1 else ():
        next(_rows(path, columns))
    return [shard for shards in runner.read(read_pairs, paths, columns) for shard in shards]


def read_pairs(path: Path, columns: Columns) -> Iterator[pa.Table]:
    @cache
    def day_first() -> bool | None:
        rows = (row for row in _rows(path, columns) if isinstance(row, Row))
        return is_day_first(_text(row.cells["date"]) or "" for row in rows)

    stem = _text(table_stem(path)) or ""
    pairs = (
        _pair(row, stem, day_first) | {"place": place_of(path, row)} for row in _rows(path, columns)
    )
    return tables_of(pairs, PAIR, PAIRS_PER_SHARD)


def place_of(path: Path, row: Row | BadRow) -> str:
    return f"{path.name}[{row.sheet}]:{row.line}" if row.sheet else f"{path.name}:{row.line}"


def _rows(path: Path, columns: Columns) -> Iterator[Row | BadRow]:
    return read_table(path, wanted(columns), guess_columns)


def _pair(row: Row | BadRow, stem: str, day_first: Callable[[], bool | None]) -> dict[str, Any]:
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
    return {
        "article": texts["article"],
        "summary": texts["summary"],
        "source": source or (site_of(url) if "." in host_of(url).strip(".") else stem),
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
