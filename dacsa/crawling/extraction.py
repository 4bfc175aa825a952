"""The stages that turn pages into pairs."""

import json
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from dacsa.outlets import Outlet, owner_of
from dacsa.schema import PAIR
from pipelines.corpus.shards import Row
from pipelines.web.extract import Extracted, Rules, extract_safely
from pipelines.web.records import Outcome, Record
from pipelines.web.store import read_body
from pipelines.web.urls import host_of, is_home_page, site_of

# Pages on their way in are pairs without their text, and with what it takes to get it.
STORED = pa.schema([*PAIR, *((name, pa.string()) for name in ("type", "record", "rules"))])
LOADED = pa.schema([*PAIR, ("type", pa.string()), ("body", pa.large_binary())])
PAGES_PER_SHARD = 128
NO_TEXT = {"summary": "", "article": ""}


def page_row(outcome: Outcome) -> Row:
    return NO_TEXT | {
        "url": outcome.final_url,
        "archive_url": outcome.archive_url,
        "captured_at": outcome.captured_at,
        "type": outcome.content_type,
        "problem": outcome.reason or ("home_page" if is_home_page(outcome.final_url) else None),
    }


def extract_crawled(pages: pa.Table, folder: Path) -> pa.Table:
    rows = pages.to_pylist()
    for row in rows:
        if not row["problem"]:
            body = read_body(folder, Record(*json.loads(row["record"])))
            rules = Rules(**json.loads(row["rules"]))
            _fill(row, extract_safely(body, row["url"], row["type"], rules))
    return pa.Table.from_pylist(rows, PAIR)


def extract_loaded(pages: pa.Table, outlets: Sequence[Outlet]) -> pa.Table:
    rows = pages.to_pylist()
    for row in rows:
        found = None
        if not row["url"] and not row["problem"]:
            # Only the page itself can tell whose it is, and so which rules apply.
            found = extract_safely(row["body"])
            row["url"] = found.url if host_of(found.url) else None
        owner = owner_of(row["url"], outlets) if row["url"] else None
        if row["url"]:
            row["source"] = owner.name if owner else site_of(row["url"])
        if not row["problem"]:
            rules = owner.rules if owner else Rules()
            if not found or rules != Rules():
                found = extract_safely(row["body"], row["url"] or "", row["type"] or "", rules)
            _fill(row, found)
    return pa.Table.from_pylist(rows, PAIR)


def _fill(row: Row, found: Extracted) -> None:
    row.update(
        title=found.title,
        summary=found.summary,
        summary_origin=found.summary_origin,
        article=found.text,
        date=found.date or row["date"],
        problem=found.problem,
    )
