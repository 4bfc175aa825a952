"""Pairs from the pages in WARC and HTML files."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from dacsa.crawling.extraction import LOADED, NO_TEXT, PAGES_PER_SHARD, extract_loaded, page_row
from dacsa.crawling.stored import known_outlets
from dacsa.tables import newspaper_named
from pipelines.corpus.folder import REPORT
from pipelines.corpus.shards import Row, Shard
from pipelines.corpus.stages import Runner
from pipelines.files import PathLike
from pipelines.web import warc
from pipelines.web.extract.page_files import list_page_files, page_suffix, pages_of
from pipelines.web.verdicts import judge_recorded

_BYTES_PER_SHARD = 16 << 20


def is_pages_input(path: PathLike) -> bool:
    path = Path(path)
    if not path.is_dir():
        # A PDF file shows no standfirst.
        return page_suffix(path) not in (None, ".pdf")
    # A dataset folder has a report.html, which does not make it a folder of pages.
    files = (file for file in path.rglob("*") if file.is_file() and file.name != REPORT)
    return any(map(is_pages_input, files))


def read_page_files(
    runner: Runner, paths: Iterable[PathLike], outlets_file: PathLike | None = None
) -> list[Shard]:
    """A row for each HTML file and each response of a WARC file, in input order."""
    outlets = known_outlets(runner, outlets_file)
    loaded: list[Shard] = []
    # Files are first cut into small shards, so that a single large one keeps every core busy.
    for is_warc, run in groupby(list_page_files(paths), lambda f: page_suffix(f) == ".warc"):
        if is_warc:
            loaded += [shard for part in runner.read(read_warc, list(run)) for shard in part]
        else:
            loaded += runner.store("html_files", _tables(_file_rows(list(run))))
    return runner.map(extract_loaded, loaded, outlets)


def read_warc(path: Path) -> Iterator[pa.Table]:
    return _tables(_warc_rows(path))


def _warc_rows(path: Path) -> Iterator[Row]:
    for number, response in enumerate(warc.iter_raw(path), 1):
        outcome = judge_recorded(response)
        row = page_row(outcome) | {"place": f"{_shown(path)}:{number}"}
        if not row["problem"] and "html" not in (outcome.content_type.lower() or "html"):
            row["problem"] = "not_html"
        yield row | {"body": b"" if row["problem"] else response.body()}


def _file_rows(files: Sequence[Path]) -> Iterator[Row]:
    for file in files:
        for page in pages_of(file):
            yield NO_TEXT | {
                "url": page.url or None,
                "source": newspaper_named(_shown(file.parent.resolve())),
                "place": _shown(file),
                "captured_at": page.captured_at,
                "type": page.content_type,
                "problem": page.problem,
                "body": page.body,
            }


def _tables(rows: Iterable[Row]) -> Iterator[pa.Table]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(row["body"])
        if len(batch) == PAGES_PER_SHARD or size >= _BYTES_PER_SHARD:
            yield pa.Table.from_pylist(batch, LOADED)
            batch, size = [], 0
    if batch:
        yield pa.Table.from_pylist(batch, LOADED)


def _shown(path: Path) -> str:
    return os.fsencode(path.name).decode(errors="replace")
