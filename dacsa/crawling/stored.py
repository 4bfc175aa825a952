"""Pairs from the pages that crawls have stored."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import asdict, astuple

import pyarrow as pa

from dacsa.crawling.extraction import (
    PAGES_PER_SHARD,
    STORED,
    extract_crawled,
    page_row,
)
from dacsa.crawling.record import FILE, Address, CrawlRecord, open_record, standing
from dacsa.outlets import Outlet, load_outlets
from pipelines.corpus.shards import Row, Shard
from pipelines.corpus.stages import Runner
from pipelines.files import PathLike
from pipelines.web.records import Outcome
from pipelines.web.store import PageStore


def read_crawl(runner: Runner, outlets_file: PathLike | None = None) -> tuple[list[Shard], int]:
    """A row for each address that a crawl took up, and how many are still to be fetched."""
    if not (runner.work / FILE).exists():
        return [], 0
    shards: list[Shard] = []
    to_retry = 0
    with open_record(runner.work) as record, PageStore(runner.work / "pages") as store:
        for outlet in sorted(load_outlets(outlets_file, record.outlets()), key=lambda o: o.name):
            more, waiting = plan_outlet(runner, record, store, outlet)
            shards += more
            to_retry += waiting
    return runner.map(extract_crawled, shards, folder=store.folder), to_retry


def plan_outlet(
    runner: Runner, record: CrawlRecord, store: PageStore, outlet: Outlet
) -> tuple[list[Shard], int]:
    """The input of `extract_crawled` for one outlet, and its number of pages to retry."""
    to_retry = 0

    def tables() -> Iterator[pa.Table]:
        nonlocal to_retry
        rows = []
        for address in record.addresses(outlet.name):
            outcome = standing(address, store).outcome
            to_retry += outcome.status == "retry"
            rows.append(_stored_row(outlet, address, outcome))
            # The address decides where a shard ends, so new pages leave other shards as they were.
            if zlib.crc32(address.url.encode()) % PAGES_PER_SHARD == 0:
                yield pa.Table.from_pylist(rows, STORED)
                rows = []
        if rows:
            yield pa.Table.from_pylist(rows, STORED)

    shards = runner.store("crawled", tables())
    return shards, to_retry


def known_outlets(runner: Runner, outlets_file: PathLike | None) -> list[Outlet]:
    crawled: list[Outlet] = []
    if (runner.work / FILE).exists():
        with open_record(runner.work) as record:
            crawled = record.outlets()
    return load_outlets(outlets_file, crawled)


def _stored_row(outlet: Outlet, address: Address, outcome: Outcome) -> Row:
    row = page_row(outcome) | {"source": outlet.name, "date": address.date or None}
    row["place"] = address.url
    if outcome.status == "ok" and not outlet.shares_site(outcome.final_url):
        row["problem"] = "redirected_off_site"
    if row["problem"] or not outcome.record:
        return row | {"url": address.url}
    record, rules = json.dumps(astuple(outcome.record)), json.dumps(asdict(outlet.rules))
    return row | {"record": record, "rules": rules}
