"""The statistics that cover every row, counted a few row groups at a time on every core."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipelines.console import progress
from pipelines.corpus.description import Columns, cells, texts_in
from pipelines.corpus.folder import Dataset
from pipelines.report.leaks import Keys, Leaks, row_keys
from pipelines.report.vocabulary import Vocabulary, count_words
from pipelines.stages.workers import mapped
from pipelines.text.sentences import sentences

SIDES = ("input", "summary")
# The lower ends of the length histogram's bins, in words.
EDGES = (0, 10, 15, 20, 30, 50, 75, 100, 150, 200, 300, 500, 750, 1000, 1500, 2000, 3000, 5000)
_PART = 8 << 20
_GROUPS = 4
_HOSTS_LISTED = 15
_HOST = re.compile(r"https?://(?:[^/?#]*@)?(?:www\.)?([\w.-]+)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class TextFigures(TypedDict):
    """Of the inputs or the summaries. `rows` counts those that have such a text."""

    rows: int
    texts: int
    words: int
    sentences: int
    vocabulary: int
    words_per_row: float | None
    sentences_per_row: float | None
    words_per_sentence: float | None


class RowFigures(TypedDict):
    """Of a group of rows. `cross_lingual` is None for a corpus without that column."""

    rows: int
    cross_lingual: int | None
    changed: int
    input: TextFigures
    summary: TextFigures


class Counts(TypedDict):
    """The figures that cover every row."""

    all: RowFigures
    # Each has `RowFigures` under "all", and by name under "splits" and "sources".
    languages: dict[str, dict[str, Any]]
    lengths: dict[str, list[int]]
    cited_sites: dict[str, dict[str, int]]
    licences: list[dict[str, Any]]
    # By what is shared, then by split.
    leaks: dict[str, dict[str, int]]


@dataclass
class _Tally:
    counts: Counter[str] = field(default_factory=Counter)
    words: dict[str, Vocabulary] = field(default_factory=lambda: {s: Vocabulary() for s in SIDES})

    def add(self, other: "_Tally") -> None:
        self.counts.update(other.counts)
        for side in SIDES:
            self.words[side].add(other.words[side].hashes())


@dataclass(frozen=True)
class _Part:
    path: Path
    language: str
    split: str
    groups: list[int]
    size: int
    columns: Columns


@dataclass
class _Scan:
    # By newspaper; None where the rows name none.
    tallies: dict[str | None, _Tally]
    lengths: dict[str, np.ndarray]
    keys: Keys
    # Of the input texts.
    signatures: bytes
    # The sites that stories cite.
    hosts: Counter[str]
    # Rows by licence and date.
    licences: Counter[tuple[str, str]]
    rows: int


def count_rows(dataset: Dataset, jobs: int) -> Counts:
    splits: dict[str, dict[str, _Tally]] = defaultdict(lambda: defaultdict(_Tally))
    sources: dict[str, dict[str, _Tally]] = defaultdict(lambda: defaultdict(_Tally))
    placed: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    hosts: dict[str, Counter[str]] = defaultdict(Counter)
    licences: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    lengths = {side: np.zeros(len(EDGES), np.int64) for side in SIDES}
    leaks = Leaks(dataset.ledger["splits"])
    with progress("statistics", sum(f["rows"] for f in dataset.ledger["files"]), "rows") as advance:
        for part, found in _scan_parts(dataset, jobs):
            for source, tally in found.tallies.items():
                splits[part.language][part.split].add(tally)
                if source is not None:
                    sources[part.language][source].add(tally)
                    placed[part.language, source][part.split] += tally.counts["rows"]
            for host, count in found.hosts.items():
                hosts[host][part.split] += count
            for (licence, date), count in found.licences.items():
                licences[part.language, licence][date] += count
            for side in SIDES:
                lengths[side] += found.lengths[side]
            leaks.add(found.keys, found.signatures, part.split, found.rows)
            advance(found.rows)
    languages = {
        language: {
            "all": _figures(by_split.values()),
            "splits": {split: _figures([tally]) for split, tally in by_split.items()},
            "sources": {
                name: {**_figures([tally]), "splits": dict(placed[language, name])}
                for name, tally in sorted(
                    sources[language].items(), key=lambda item: (-item[1].counts["rows"], item[0])
                )
            },
        }
        for language, by_split in splits.items()
    }
    cited = sorted(hosts, key=lambda host: (-hosts[host].total(), host))[:_HOSTS_LISTED]
    return {
        "all": _figures(tally for by_split in splits.values() for tally in by_split.values()),
        "languages": languages,
        "lengths": {"from_words": list(EDGES)} | {side: lengths[side].tolist() for side in SIDES},
        "cited_sites": {host: dict(hosts[host]) for host in cited},
        "licences": [
            {"language": language, "licence": licence, "rows": dates.total()}
            | {"first": min(filter(None, dates), default=None), "last": max(dates) or None}
            for (language, licence), dates in sorted(licences.items())
        ],
        "leaks": leaks.rows(),
    }


def _figures(tallies: Iterable[_Tally]) -> RowFigures:
    total = _Tally()
    for tally in tallies:
        total.add(tally)
    counts = total.counts

    def of(side: str) -> TextFigures:
        # A text that a rebuild found gone is no text of length 0: the means leave its row out.
        rows, words, sentences = (counts[f"{side}_{n}"] for n in ("rows", "words", "sentences"))
        return TextFigures(
            rows=rows,
            texts=counts[f"{side}_texts"],
            words=words,
            sentences=sentences,
            vocabulary=len(total.words[side].hashes()),
            words_per_row=words / rows if rows else None,
            sentences_per_row=sentences / rows if rows else None,
            words_per_sentence=words / sentences if sentences else None,
        )

    return RowFigures(
        rows=counts["rows"],
        cross_lingual=counts.get("cross_lingual"),
        changed=counts["changed"],
        input=of("input"),
        summary=of("summary"),
    )


def _scan_parts(dataset: Dataset, jobs: int) -> Iterator[tuple[_Part, _Scan]]:
    parts = list(_parts(dataset))
    return mapped(_scan, parts, jobs)


def _parts(dataset: Dataset) -> Iterator[_Part]:
    for file in dataset.ledger["files"]:
        path = dataset.folder / file["path"]
        metadata = pq.read_metadata(path)
        groups, size = [], 0
        for group in range(metadata.num_row_groups):
            groups.append(group)
            size += metadata.row_group(group).total_byte_size
            # Repeated text is stored once, so the size alone does not bound a part.
            if size >= _PART or len(groups) == _GROUPS or group == metadata.num_row_groups - 1:
                yield _Part(path, file["language"], file["split"], groups, size, dataset.columns)
                groups, size = [], 0


def _scan(part: _Part) -> tuple[_Part, _Scan]:
    with pq.ParquetFile(part.path) as file:
        table = file.read_row_groups(part.groups, use_threads=False)
    columns = part.columns
    numbers: dict[str | None, int] = {}
    sources = np.array(
        [numbers.setdefault(name, len(numbers)) for name in cells(table, columns.source)]
    )
    tallies = [_Tally() for _ in numbers]
    texts = {
        "input": texts_in(table, columns.documents),
        "summary": texts_in(table, columns.summary),
    }
    by_row = {"rows": np.ones(table.num_rows)}
    for flag, name in {"cross_lingual": columns.cross_lingual, "changed": columns.changed}.items():
        if name in table.column_names:
            by_row[flag] = np.array(cells(table, name), bool)
    # A cited page is split into sentences by the rules of its own language.
    languages = {}
    if columns.document_language:
        languages = dict(
            zip(
                cells(table, columns.documents),
                cells(table, columns.document_language),
                strict=True,
            )
        )
    lengths, signatures = {}, {}
    for side, (values, rows) in texts.items():
        words, vocabularies, signatures[side] = count_words(values, sources[rows], side == "input")
        for number, hashes in vocabularies.items():
            tallies[number].words[side].add(hashes)
        own = languages if side == "input" else {}
        split = [len(sentences(text, own.get(text) or part.language)) for text in values]
        for name, weights in {"texts": None, "words": words, "sentences": split}.items():
            by_row[f"{side}_{name}"] = np.bincount(rows, weights, table.num_rows)
        has_text = by_row[f"{side}_rows"] = by_row[f"{side}_texts"] > 0
        lengths[side] = np.histogram(by_row[f"{side}_words"][has_text], [*EDGES, np.inf])[0]
    for name, per_row in by_row.items():
        for tally, total in zip(tallies, np.bincount(sources, per_row), strict=True):
            tally.counts[name] = int(total)
    return part, _Scan(
        dict(zip(numbers, tallies, strict=True)),
        lengths,
        row_keys(table, columns, texts["input"], texts["summary"]),
        signatures["input"],
        _hosts(table, columns),
        _licences(table, columns),
        table.num_rows,
    )


def _hosts(table: pa.Table, columns: Columns) -> Counter[str]:
    urls = texts_in(table, columns.document_url).values
    return Counter(filter(None, map(host_of, urls)))


def host_of(url: str) -> str | None:
    return found[1] if (found := _HOST.match(url.lower())) else None


def _licences(table: pa.Table, columns: Columns) -> Counter[tuple[str, str]]:
    if columns.license not in table.column_names:
        return Counter()
    dates = (found[0] if (found := _DATE.match(str(d))) else "" for d in cells(table, columns.date))
    return Counter(
        zip((name or "unknown" for name in cells(table, columns.license)), dates, strict=True)
    )
