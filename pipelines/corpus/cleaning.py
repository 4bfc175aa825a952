"""Cleaning for any corpus: learn each outlet's furniture, remove it, and keep the record.

The record holds all that a rebuild needs to repeat the cleaning. Only its examples are text.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from pipelines.corpus.description import Columns, key
from pipelines.corpus.folder import Dataset
from pipelines.errors import NewssumError
from pipelines.files import Spill, read_json, write_json
from pipelines.stages.runner import Runner
from pipelines.stages.shards import Row, Shard, rows_of
from pipelines.text.furniture import SAMPLE, Furniture, clean, learn, repair
from pipelines.web.urls import site_of
from pipelines.web.wayback import original_address

CLEANING = "cleaning.json"
# What cleaning did to a page. It is null where the page was left out of cleaning.
DONE = pa.struct(
    [
        ("changed", pa.bool_()),
        ("removed", pa.list_(pa.struct([("pattern", pa.string()), ("text", pa.string())]))),
    ]
)
_SAMPLES = pa.schema([("outlet", pa.string()), ("texts", pa.list_(pa.large_string()))])
# Learning costs more than cleaning, so it reads a tenth of a large outlet, up to `SAMPLE` texts.
_LEAST_SAMPLE, _STEP = 300, 100
_TEXTS_PER_SHARD = 1000
_LONGEST_EXAMPLE = 300

# Each outlet's `Furniture` as JSON, which is quick to send to a worker and to key a stage by.
Learned = Mapping[str, str]


def outlet_of(page: Row, columns: Columns) -> str:
    """A page's newspaper if the corpus names them, or else its site."""
    if columns.source:
        return page[key(columns.source)]
    return site_of(original_address(page[key(columns.page_url)] or ""))


def ranked(outlets: Sequence[str | None], texts: Iterable[str | None]) -> pa.Table:
    """The survey that `learn_furniture` draws from. A text with no outlet is never drawn."""
    ranks = np.fromiter((xxh3_64_intdigest((text or "").encode()) for text in texts), np.uint64)
    return pa.table({"outlet": pa.array(outlets, pa.string()), "rank": ranks})


def learn_furniture(
    runner: Runner,
    shards: Sequence[Shard],
    column: str,
    surveys: Sequence[Shard],
    renamed: Mapping[str, str] | None = None,
) -> Learned:
    """Learn from each outlet's texts of lowest hash: a sample that depends on no order.

    Each of `surveys` has a `ranked` row for every text in `column` of its shard.
    """
    if not surveys:
        return {}
    texts = pa.concat_tables(shard.read(["outlet", "rank"]) for shard in surveys).to_pandas()
    texts = texts.dropna().sort_values("rank")
    if renamed:
        texts["outlet"] = texts["outlet"].map(renamed).fillna(texts["outlet"])
    texts = texts.drop_duplicates()
    outlets = texts.groupby("outlet")["rank"]
    size = outlets.transform("size")
    # In steps, so that a growing corpus seldom changes its sample's size.
    wanted = (size // (10 * _STEP) * _STEP).clip(_LEAST_SAMPLE, SAMPLE)
    drawn = texts[(outlets.cumcount() < wanted) & (size > 1)]
    content = int(pd.util.hash_pandas_object(drawn, index=False).sum())
    sizes = [survey.rows for survey in surveys]
    samples = runner.once(draw_samples, content, shards, column, sizes, drawn, runner.work)
    found = rows_of(runner.map(learn_outlets, samples))
    return {row["outlet"]: row["furniture"] for row in found}


def draw_samples(
    shards: Sequence[Shard], column: str, sizes: Sequence[int], drawn: pd.DataFrame, work: Path
) -> Iterator[pa.Table]:
    """The `drawn` texts by outlet, through a temporary file: there may be thousands of outlets."""
    positions, start = np.sort(drawn.index), 0
    within, _, name = column.rpartition(".")
    with closing(Spill(work)) as spilled:
        for shard, size in zip(shards, sizes, strict=True):
            first, last = np.searchsorted(positions, [start, start + size])
            if first < last:
                texts = shard.read([within or name])[0]
                texts = pc.struct_field(pc.list_flatten(texts), name) if within else texts
                for text in texts.take(positions[first:last] - start).to_pylist():
                    spilled.append(text)
            start += size
        rows: list[Row] = []
        waiting = 0
        for outlet, own in drawn.groupby("outlet"):
            places = np.searchsorted(positions, own.index).tolist()
            rows.append({"outlet": outlet, "texts": [spilled[place] for place in places]})
            waiting += len(places)
            if waiting >= _TEXTS_PER_SHARD:
                yield pa.Table.from_pylist(rows, _SAMPLES)
                rows, waiting = [], 0
        if rows:
            yield pa.Table.from_pylist(rows, _SAMPLES)


def learn_outlets(samples: pa.Table) -> pa.Table:
    found = ((row["outlet"], learn(row["texts"])) for row in samples.to_pylist())
    rows = [
        {"outlet": outlet, "furniture": json.dumps(furniture.to_json())}
        for outlet, furniture in found
        if furniture != Furniture()
    ]
    return pa.Table.from_pylist(
        rows, pa.schema([("outlet", pa.string()), ("furniture", pa.string())])
    )


def clean_page(page: Row, columns: Columns, furniture: str | None) -> Row:
    """A page's extracted columns after cleaning, and under "cleaning" what was `DONE`."""
    names = {part: key(name) for name, part in columns.extracted.items()}
    body, given = key(columns.documents), {part: page[name] or "" for part, name in names.items()}
    # A description that the page did not show may be the article's own first sentence.
    shown = given.get("summary", "") if page.get("summary_origin") in (None, "page") else ""
    text, removed = clean(page[body] or "", _parsed(furniture), given.get("title", ""), shown)
    cleaned = {n: text if n == body else page[n] and repair(page[n], " ") for n in names.values()}
    done = {
        "changed": any((page[name] or "") != (new or "") for name, new in cleaned.items()),
        "removed": [{"pattern": p, "text": t[:_LONGEST_EXAMPLE]} for p, t in removed.items()],
    }
    return cleaned | {"cleaning": done}


@lru_cache(256)
def _parsed(furniture: str | None) -> Furniture:
    stored = json.loads(furniture or "null")
    return Furniture.from_json(stored) if stored else Furniture()


class Record:
    """The content of cleaning.json: each outlet's furniture, and what it took from the pages."""

    def __init__(self) -> None:
        self.learned: Learned = {}
        self._imported: dict[str, set[str]] = defaultdict(set)
        self._pages: Counter[str] = Counter()
        self._changed = 0
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._examples: dict[tuple[str, str], str] = {}

    def __bool__(self) -> bool:
        return bool(self._pages or self._imported)

    def inherit(self, dataset: Dataset) -> None:
        """Imported rows stay as they are, but a rebuild must clean them as their own build did."""
        for name, outlet in (read_cleaning(dataset) or {}).items():
            self._imported[name].update(furniture_of(outlet))

    def count(self, outlet: str, done: Row | None) -> None:
        """For each page that the dataset holds."""
        if done:
            self._pages[outlet] += 1
            self._changed += done["changed"]
            for each in done["removed"]:
                place, text = (outlet, each["pattern"]), each["text"]
                self._counts[outlet][each["pattern"]] += 1
                # The least, since the first would depend on the order of the input.
                self._examples[place] = min(text, self._examples.get(place, text))

    def totals(self) -> dict[str, int]:
        """For the ledger."""
        return {
            "pages": self._pages.total(),
            "changed": self._changed,
            "patterns": len(self._examples),
            "removals": sum(counts.total() for counts in self._counts.values()),
        }

    def outlets(self) -> dict[str, Any]:
        return {
            outlet: {
                "pages": self._pages[outlet],
                "furniture": json.loads(self.learned.get(outlet, "null")),
                "imported": list(map(json.loads, sorted(self._imported.get(outlet, ())))),
                "removed": [
                    {"pattern": name, "pages": count, "example": self._examples[outlet, name]}
                    for name, count in sorted(
                        self._counts[outlet].items(), key=lambda c: (-c[1], c[0])
                    )
                ],
            }
            for outlet in sorted({*self._pages, *self._imported})
        }

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the file, and return the ledger's entries for it."""
        write_json(folder / CLEANING, self.outlets())
        return {"cleaning": self.totals(), "other_files": [CLEANING]}


def read_cleaning(dataset: Dataset, examples: bool = True) -> dict[str, Any] | None:
    """A dataset's cleaning.json, or None if it was not cleaned."""
    if not dataset.ledger.get("cleaning"):
        return None
    path = dataset.folder / CLEANING
    try:
        outlets = read_json(path)
        for outlet in outlets.values():
            for furniture in furniture_of(outlet):
                _parsed(furniture)
            for each in () if examples else outlet["removed"]:
                each.pop("example", None)
    except (FileNotFoundError, AttributeError, KeyError, TypeError, ValueError):
        raise NewssumError(f"{path} is missing or damaged: restore it, or build again.") from None
    return outlets


def furniture_of(outlet: Mapping[str, Any]) -> list[str]:
    """Each furniture that an outlet of cleaning.json was cleaned with, the build's own first."""
    own = [outlet["furniture"]] if outlet["pages"] else []
    return list(map(json.dumps, own + outlet["imported"]))
