"""The figures that cover every row."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from pipelines.console import progress
from pipelines.corpus.folder import Dataset
from pipelines.corpus.statistics.leaks import Leaks
from pipelines.corpus.statistics.scan import EDGES, SIDES, Tally, scan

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
