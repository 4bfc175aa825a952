"""Pairs from the user's own tables: their columns, their dates and their rows."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache
from pathlib import Path
from statistics import median
from typing import Any

import pyarrow as pa

from dacsa.schema import NO_SOURCE, PAIR, PAIRS_PER_SHARD
from pipelines.stages.runner import Runner
from pipelines.stages.shards import Shard, tables_of
from pipelines.tables import BadRow, Column, Row, read_table, table_stem
from pipelines.tables.columns import language_code
from pipelines.web.extract.dates import parse_day
from pipelines.web.urls import host_of, site_of

_ARTICLE = (
    "article articulo body cuerpo cos text texto content contenido contingut maintext fulltext "
    "article_text article_body article_content body_text texto_completo text_complet document "
    "cuerpo_noticia texto_noticia cos_noticia text_noticia cuerpo_de_la_noticia cos_de_la_noticia",
    "noticia story news",
)
_SUMMARY = (
    "summary resumen resum",
    "abstract highlights standfirst lead lede entradilla entradeta bajada copete sumario sumari",
    "subtitle subtitulo subtitol subheadline",
    "description descripcion descripcio meta_description",
)
_SOURCE = (
    "source fuente font",
    "newspaper outlet periodico periodic diario diari medio mitja source_name",
    "source_domain domain dominio domini site sitio",
)
_URL = (
    "url",
    "link enlace enllac article_url source_url permalink",
)
_TITLE = ("title titulo titol", "headline titular")
_DATE = (
    "date_published date_publish published published_at published_date publish_date pub_date "
    "publication_date fecha_publicacion fecha_de_publicacion data_publicacio data_de_publicacio",
    "date fecha",
    "data",
)
_LANGUAGE = ("language lang idioma lengua llengua",)
# Median lengths in words.
_LEAST_BODY, _LONGEST_HEADLINE, _LEAST_PROSE = 80, 25, 4
_NUMERIC = re.compile(r"(?<![\d:./-])(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?![\d/])")
_EPOCH = re.compile(r"(\d{9,10})(?:\d{3})?(?:\.\d+)?")
_SERIAL = re.compile(r"([34]\d{4})(?:[.,]\d+)?")
_GLUED = re.compile(r"(?<=\d)(?=[^\W\d]{3})|(?<=[^\W\d]{3})(?=\d)")
_SHORT_YEAR = re.compile(r"^(\d\d?-[^\W\d]{3,}\.?-)(\d\d)$")
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "development"), "validation"),
    **dict.fromkeys(("test", "testing", "testi"), "test.i"),
    "testni": "test.ni",
}
# The numbers of a file's part or period: -00001-of-00004, _2019-03.
_NUMBERING = re.compile(r"(?:[\s._-]+(?:(?:of|part|shard|chunk)[._-]?)?\d+| ?\(\d+\))+$", re.I)
_NO_NAME = re.compile(r"(?:part|shard|chunk|batch|data|file|split)?[\d\s._-]*", re.I)


@dataclass(frozen=True)
class Columns:
    """The user's choice of columns, each a name or a 1-based position."""

    article: str | None = None
    summary: str | None = None
    source: str | None = None
    url: str | None = None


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
        return _is_day_first(_text(row.cells["date"]) or "" for row in rows)

    name = NO_SOURCE if split else newspaper_named(table_stem(path))
    pairs = (
        _pair(row, name, split, day_first) | {"place": place_of(path, row)}
        for row in _rows(path, columns)
    )
    return tables_of(pairs, PAIR, PAIRS_PER_SHARD)


def place_of(path: Path, row: Row | BadRow) -> str:
    return f"{path.name}[{row.sheet}]:{row.line}" if row.sheet else f"{path.name}:{row.line}"


def _rows(path: Path, columns: Columns) -> Iterator[Row | BadRow]:
    return read_table(path, _wanted(columns), _guess_columns)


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
    if _is_url(source):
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
        "date": _iso_day(texts["date"], day_first) if texts["date"] else None,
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


def _wanted(columns: Columns) -> list[Column]:
    return [
        Column("article", _ARTICLE, True, columns.article, "--article-column"),
        Column("summary", _SUMMARY, True, columns.summary, "--summary-column"),
        Column("source", _SOURCE, False, columns.source, "--source-column"),
        Column("url", _URL, False, columns.url, "--url-column"),
        Column("title", _TITLE),
        Column("date", _DATE),
        Column("language", _LANGUAGE),
        Column("split", ("split",)),
    ]


def _guess_columns(rows: Sequence[Sequence[Any]]) -> dict[str, int]:
    """The columns of a table with no header, as far as their content leaves no doubt."""
    columns = [[str(c) for c in column if c] for column in zip(*rows, strict=False)]
    places = {}
    for key, test in (("url", _is_url), ("date", _is_date)):
        fit = [p for p, cells in enumerate(columns) if sum(map(test, cells)) > 0.9 * len(cells)]
        if len(fit) == 1:
            places[key] = fit[0]
    words = {p: median(len(c.split()) for c in cells) for p, cells in enumerate(columns) if cells}
    prose = [p for p in words if words[p] >= _LEAST_PROSE and p not in places.values()]
    prose.sort(key=words.__getitem__, reverse=True)
    body, second, third, *_ = [words[place] for place in prose] + [0, 0, 0]
    if len(rows) >= 3 and body >= max(_LEAST_BODY, 3 * second):
        places["article"] = prose[0]
        if second > _LONGEST_HEADLINE >= third and second >= 2 * third:
            places["summary"] = prose[1]
            if len(prose) == 3:
                places["title"] = prose[2]
    return places


def _is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://", "www."))


def _iso_day(text: str, day_first: Callable[[], bool | None]) -> str | None:
    """`day_first` is asked only about a date that reads both ways."""
    by_day, by_month = _readings(text)
    if by_day and by_month and by_day != by_month:
        return {True: by_day, False: by_month, None: None}[day_first()]
    return by_day or by_month


def _is_date(text: str) -> bool:
    return len(text) < 50 and not text.isdecimal() and any(_readings(text))


def _is_day_first(texts: Iterable[str]) -> bool | None:
    """None if the dates show neither order, or both."""
    orders = {bool(day) for day, month in map(_readings, texts) if bool(day) != bool(month)}
    return orders.pop() if len(orders) == 1 else None


@lru_cache(maxsize=16384)
def _readings(text: str) -> tuple[str | None, str | None]:
    """The date if days come first, and if months do."""
    if found := _NUMERIC.search(text):
        first, second = int(found[1]), int(found[3])
        year = _full_year(found[4])
        return _valid(year, second, first), _valid(year, first, second)
    if found := _EPOCH.fullmatch(text):
        day: str | None = datetime.fromtimestamp(int(found[1]), UTC).date().isoformat()
        # Ten digits from 19 or 20 on may as well be a year, month, day and hour.
        day = day if int(found[1]) < 1_900_000_000 else None
    elif found := _SERIAL.fullmatch(text):
        day = (date(1899, 12, 30) + timedelta(int(found[1]))).isoformat()
    else:
        text = _SHORT_YEAR.sub(lambda m: f"{m[1]}{_full_year(m[2])}", _GLUED.sub(" ", text))
        day = parse_day(text, "es") or parse_day(text, "ca")
    return day, day


def _full_year(digits: str) -> int:
    year = int(digits)
    return year if len(digits) == 4 else year + (2000 if year < 69 else 1900)


def _valid(year: int, month: int, day: int) -> str | None:
    with suppress(ValueError):
        return date(year, month, day).isoformat() if 1900 < year < 2100 else None
    return None
