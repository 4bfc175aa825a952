"""Send each input to its reader."""

from collections.abc import Sequence
from pathlib import Path

from dacsa.columns import Columns
from dacsa.crawling.record import open_record
from dacsa.crawling.stored import known_outlets, read_crawl
from dacsa.official import is_release, read_release
from dacsa.page_files import is_pages_input, read_page_files
from dacsa.tables import read_tables
from dacsa.trial import is_trial
from pipelines.corpus.shards import Shard
from pipelines.corpus.stages import Runner
from pipelines.corpus.writer import DatasetWriter
from pipelines.errors import NewssumError
from pipelines.files import describe_input
from pipelines.tables import is_table
from pipelines.web.pages import extractor_versions
from pipelines.web.urls import host_of


def read_inputs(
    runner: Runner,
    inputs: Sequence[Path],
    writer: DatasetWriter,
    columns: Columns,
    outlets_file: Path | None,
    with_crawl: bool,
    offline: bool,
) -> list[Shard]:
    shards: list[Shard] = []
    if with_crawl or not inputs:
        shards, to_retry = read_crawl(runner, outlets_file)
        if not shards:
            raise NewssumError(
                f"{runner.work.name} holds no crawl: run `newssum dacsa crawl` with the same "
                "--work first, or name files to read."
            )
        writer.mark_incomplete(to_retry, "the crawl")
    if not inputs:
        with open_record(runner.work) as record:
            if is_trial(runner.work, (outlet.name for outlet in record.outlets())):
                writer.notes["trial"] = True
    tables, pages, described = [], [], []
    for path in sorted(set(inputs)):
        if is_release(path):
            shards += read_release(runner, path, offline)
            described.append({"name": path.resolve().name if path.exists() else path.as_posix()})
        elif not path.exists():
            raise NewssumError(f"{path} is missing.")
        # A folder of pages may hold an index of them, which is no table of pairs.
        elif is_pages_input(path):
            pages.append(path)
        else:
            tables += _tables_in(path) if path.is_dir() else [path]
    described += [
        describe_input(p) if p.is_file() else {"name": p.resolve().name} for p in tables + pages
    ]
    writer.notes["inputs"] = described
    if pages or with_crawl or not inputs:
        writer.notes["extractor"] = extractor_versions()
        writer.notes["rules"] = {
            host_of(address): vars(outlet.rules)
            for outlet in known_outlets(runner, outlets_file)
            for address in outlet.addresses
            if any(vars(outlet.rules).values())
        }
    shards += read_tables(runner, tables, columns, inputs) if tables else []
    return shards + (read_page_files(runner, pages, outlets_file) if pages else [])


def _tables_in(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    if found := [file for file in files if is_table(file) and file.name[0] not in ".~"]:
        return found
    raise NewssumError(f"{folder} holds no pages (HTML, WARC) and no tables.")
