"""The articles of stored responses, extracted in parallel and kept between runs."""

from collections.abc import Iterable
from dataclasses import asdict, fields
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from pipelines.stages.fingerprint import fingerprint
from pipelines.stages.runner import Runner
from pipelines.stages.shards import Row, RowLookup, Shard, rows_of
from pipelines.web.extract import Extracted, Rules, extract_safely
from pipelines.web.records import Outcome, Record
from pipelines.web.store import read_body
from pipelines.web.urls import host_of

PAGE = pa.schema([(name, pa.string()) for name in ("page", *(f.name for f in fields(Extracted)))])
# A shard is a byte range of the store. The store only grows, so a rerun gets the same shards.
_SHARD_BYTES = 4 << 20

# CSS rules by host name. A URL gets the rules of its own host, or of its nearest parent domain.
HostRules = dict[str, dict[str, str | None]]


def extract_pages(responses: pa.Table, rules: HostRules, folder: Path) -> pa.Table:
    rows = []
    for row in responses.to_pylist():
        body = read_body(folder, Record(row["file"], row["offset"], row["digest"]))
        hosts = [host for host in rules if f".{host_of(row['url'])}".endswith(f".{host}")]
        own = Rules(**rules[max(hosts, key=len)]) if hosts else None
        rows.append(
            {"page": row["page"], **vars(extract_safely(body, row["url"], row["type"], own))}
        )
    return pa.Table.from_pylist(rows, PAGE)


def page_id(outcome: Outcome) -> str:
    assert outcome.record, "only a stored response has an article"
    return f"{outcome.record.file}:{outcome.record.offset}"


def full_text(article: Row) -> str:
    """The body with the standfirst that the page showed above it."""
    standfirst = article["summary"] if article["summary_origin"] == "page" else ""
    return "" if article["problem"] else f"{standfirst}\n\n{article['text']}".strip()


def extractor_versions() -> dict[str, str]:
    """The versions of the libraries that shape an extracted text, which a release records."""
    libraries = ("newssum", "selectolax", "trafilatura", "chardet", "pypdfium2")
    return {name: version(name) for name in libraries}


def extract_stored(
    runner: Runner, folder: Path, outcomes: Iterable[Outcome], rules: HostRules
) -> list[Shard]:
    rows: dict[str, Row] = {
        page_id(outcome): asdict(outcome.record)
        | {"page": page_id(outcome), "url": outcome.final_url, "type": outcome.content_type}
        for outcome in outcomes
        if outcome.record
    }
    ordered = sorted(rows.values(), key=lambda row: (row["file"], row["offset"]))
    stretches = groupby(ordered, lambda row: (row["file"], row["offset"] // _SHARD_BYTES))
    plans = runner.store("responses", (pa.Table.from_pylist(list(run)) for _, run in stretches))
    return runner.map(extract_pages, plans, rules, folder=folder)


class Pages:
    """The extracted article of each outcome that has been added."""

    def __init__(self, runner: Runner, folder: Path, rules: HostRules | None = None) -> None:
        self._rules = rules or {}
        self._shards: list[Shard] = []
        self._runner = runner
        self._folder = folder
        self._problems: dict[str, str | None] = {}
        self._rows = RowLookup("page", runner.work)

    def add(self, outcomes: Iterable[Outcome]) -> None:
        new = (outcome for outcome in outcomes if page_id(outcome) not in self._problems)
        shards = extract_stored(self._runner, self._folder, new, self._rules)
        self._problems |= {r["page"]: r["problem"] for r in rows_of(shards, ["page", "problem"])}
        self._rows.add(shards)
        self._shards += shards

    def problem(self, outcome: Outcome) -> str | None:
        return self._problems[page_id(outcome)]

    def article(self, outcome: Outcome) -> Row:
        return self._rows[page_id(outcome)]

    def fingerprint(self, outcomes: Iterable[Outcome | None]) -> str:
        """A cache key for these outcomes and their articles, made without reading any."""
        return fingerprint([shard.digest for shard in self._shards], list(map(repr, outcomes)))

    def close(self) -> None:
        self._rows.close()
