"""The statistics that cover every row, counted a few row groups at a time on every core."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipelines.console import progress
from pipelines.corpus.folder import Dataset
from pipelines.corpus.texts import Texts, cells, inputs, summaries
from pipelines.report.leaks import Keys, Leaks, row_keys
from pipelines.report.vocabulary import Vocabulary, count_words
from pipelines.stages.workers import mapped
from pipelines.text.sentences import sentences

SIDES = ("input", "summary")
# The lower ends of the length histogram's bins, in words.
EDGES = (0, 10, 15, 20, 30, 50, 75, 100, 150, 200, 300, 500, 750, 1000, 1500, 2000, 3000, 5000)
# In bytes of text. Starting workers takes about as long as counting the first amount.
_WORTH_WORKERS = 40 << 20
_PART = 8 << 20
_GROUPS = 4
_HOST = re.compile(r"https?://(?:[^/?#]*@)?(?:www\.)?([\w.-]+)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    words: dict[str, Vocabulary] = field(default_factory=lambda: {s: Vocabulary() for s in SIDES})

    def add(self, other: "Tally") -> None:
        self.counts.update(other.counts)
        for side in SIDES:
            self.words[side].add(other.words[side].hashes())


@dataclass(frozen=True)
class Part:
    path: Path
    language: str
    split: str
    groups: list[int]
    size: int


@dataclass
class Scan:
    # By newspaper; None where the rows name none.
    tallies: dict[str | None, Tally]
    lengths: dict[str, np.ndarray]
    keys: Keys
    # Of the input texts.
    signatures: bytes
    # The sites that stories cite.
    hosts: Counter[str]
    # Rows by licence and date.
    licences: Counter[tuple[str, str]]
    rows: int


def scan(dataset: Dataset, jobs: int) -> Iterator[tuple[Part, Scan]]:
    parts = list(_parts(dataset))
    if jobs == 1 or sum(part.size for part in parts) < _WORTH_WORKERS:
        return map(_scan, parts)
    return mapped(_scan, parts, jobs)


def _parts(dataset: Dataset) -> Iterator[Part]:
    for file in dataset.ledger["files"]:
        path = dataset.folder / file["path"]
        metadata = pq.read_metadata(path)
        groups, size = [], 0
        for group in range(metadata.num_row_groups):
            groups.append(group)
            size += metadata.row_group(group).total_byte_size
            # Repeated text is stored once, so the size alone does not bound a part.
            if size >= _PART or len(groups) == _GROUPS or group == metadata.num_row_groups - 1:
                yield Part(path, file["language"], file["split"], groups, size)
                groups, size = [], 0


def _scan(part: Part) -> tuple[Part, Scan]:
    with pq.ParquetFile(part.path) as file:
        table = file.read_row_groups(part.groups, use_threads=False)
    numbers: dict[str | None, int] = {}
    sources = np.array([numbers.setdefault(name, len(numbers)) for name in cells(table, "source")])
    tallies = [Tally() for _ in numbers]
    texts = dict(zip(SIDES, (inputs(table), summaries(table)), strict=True))
    by_row = {"rows": np.ones(table.num_rows)}
    for flag in {"cross_lingual", "changed"}.intersection(table.column_names):
        by_row[flag] = np.array(cells(table, flag), bool)
    lengths, signatures = {}, {}
    for side, (values, rows) in texts.items():
        words, vocabularies, signatures[side] = count_words(values, sources[rows], side == "input")
        for number, hashes in vocabularies.items():
            tallies[number].words[side].add(hashes)
        split = [len(sentences(*pair)) for pair in _with_languages(table, texts[side], side, part)]
        for name, weights in {"texts": None, "words": words, "sentences": split}.items():
            by_row[f"{side}_{name}"] = np.bincount(rows, weights, table.num_rows)
        has_text = by_row[f"{side}_rows"] = by_row[f"{side}_texts"] > 0
        lengths[side] = np.histogram(by_row[f"{side}_words"][has_text], [*EDGES, np.inf])[0]
    for name, per_row in by_row.items():
        for tally, total in zip(tallies, np.bincount(sources, per_row), strict=True):
            tally.counts[name] = int(total)
    return part, Scan(
        dict(zip(numbers, tallies, strict=True)),
        lengths,
        row_keys(table, texts["input"], texts["summary"]),
        signatures["input"],
        _hosts(table),
        _licences(table),
        table.num_rows,
    )


def _with_languages(
    table: pa.Table, texts: Texts, side: str, part: Part
) -> Iterator[tuple[str, str]]:
    """A story's source is split by the rules of its own language."""
    if side == "summary" or "sources" not in table.column_names:
        return ((text, part.language) for text in texts.values)
    sources = table["sources"].combine_chunks().flatten()
    languages = dict(
        zip(sources.field("text").to_pylist(), sources.field("language").to_pylist(), strict=True)
    )
    return ((text, languages[text] or part.language) for text in texts.values)


def _hosts(table: pa.Table) -> Counter[str]:
    urls = inputs(table, "url").values if "sources" in table.column_names else []
    return Counter(found[1] for url in urls if (found := _HOST.match(url.lower())))


def _licences(table: pa.Table) -> Counter[tuple[str, str]]:
    if "license" not in table.column_names:
        return Counter()
    dates = (found[0] if (found := _DATE.match(d or "")) else "" for d in cells(table, "date"))
    return Counter(zip((name or "unknown" for name in cells(table, "license")), dates, strict=True))


_HOSTS_LISTED = 15


def count_rows(dataset: Dataset, jobs: int) -> dict[str, Any]:
    splits: dict[str, dict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))
    sources: dict[str, dict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))
    placed: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    hosts: dict[str, Counter[str]] = defaultdict(Counter)
    licences: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    lengths = {side: np.zeros(len(EDGES), np.int64) for side in SIDES}
    leaks = Leaks(dataset.ledger["splits"])
    with progress("statistics", sum(f["rows"] for f in dataset.ledger["files"]), "rows") as advance:
        for part, found in scan(dataset, jobs):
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
                name: _figures([tally]) | {"splits": dict(placed[language, name])}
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


def _figures(tallies: Iterable[Tally]) -> dict[str, Any]:
    total = Tally()
    for tally in tallies:
        total.add(tally)
    counts = total.counts
    figures: dict[str, Any] = {name: counts.get(name) for name in ("rows", "cross_lingual")}
    figures["changed"] = counts["changed"]
    for side in SIDES:
        # A text that a rebuild found gone is no text of length 0: the means leave its row out.
        rows, words, sentences = (counts[f"{side}_{n}"] for n in ("rows", "words", "sentences"))
        figures[side] = {
            "rows": rows,
            "texts": counts[f"{side}_texts"],
            "words": words,
            "sentences": sentences,
            "vocabulary": len(total.words[side].hashes()),
            "words_per_row": words / rows if rows else None,
            "sentences_per_row": sentences / rows if rows else None,
            "words_per_sentence": words / sentences if sentences else None,
        }
    return figures
