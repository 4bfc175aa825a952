"""Predictions: made by a system and kept, or read from the user's file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pipelines.benchmark.cache import Cache
from pipelines.benchmark.inputs import USUAL_NAMES, read_lines, texts_of
from pipelines.benchmark.stored import StoredExamples
from pipelines.console import progress
from pipelines.corpus.example import Example
from pipelines.corpus.fingerprint import fingerprint
from pipelines.errors import NewssumError
from pipelines.models.system import System
from pipelines.tables import BadRow, Column, is_table, read_table
from pipelines.text.words import words

_COLUMNS = [
    Column("prediction", USUAL_NAMES["prediction"], True),
    Column("reference", USUAL_NAMES["reference"]),
    Column("id", ("id",)),
]


class _Given(NamedTuple):
    id: str
    prediction: str
    reference: str


@dataclass(frozen=True)
class Run:
    """One system's predictions for the test set. An oracle has read the references."""

    name: str
    fingerprint: str
    oracle: bool
    predictions: list[str]


def predict(name: str, system: System, examples: StoredExamples, cache: Cache) -> Run:
    keys = [
        fingerprint(
            system.fingerprint, e.language, e.documents, system.reads_reference and e.summary
        )
        for e in examples
    ]
    found = cache.get(keys)
    missing = [number for number, prediction in enumerate(found) if prediction is None]
    if missing:
        made = system.summarize(examples.only(missing))
        with progress(name, len(missing), "summaries") as advance:
            for number, prediction in zip(missing, made, strict=True):
                found[number] = prediction
                cache.put(keys[number], prediction)
                advance()
        cache.commit()
    return Run(name, system.fingerprint, system.reads_reference, found)


def read_predictions(name: str, path: Path, examples: Sequence[Example], narrowed: bool) -> Run:
    """Matched by id, else by order. Spare ids are fine only if options `narrowed` the test set."""
    rows = _read(path)
    ids = [example.id for example in examples]
    # Ids in the test set's own order need not be unique: some datasets number each split from 1.
    if any(row.id for row in rows) and [row.id for row in rows] != ids:
        rows = _by_id(rows, ids, path, narrowed)
    elif len(rows) != len(examples):
        raise NewssumError(
            f"{path} has {len(rows):,} predictions for {len(examples):,} test examples: "
            "give one for each, in order, or add an id column."
        )
    for row, example in zip(rows, examples, strict=True):
        if not _could_be(row.reference, example.summary):
            raise NewssumError(
                f"{path} does not line up with the test set: its reference for example "
                f"{example.id} is another text."
            )
    texts = [row.prediction for row in rows]
    return Run(name, fingerprint(texts), False, texts)


def _by_id(rows: list[_Given], ids: list[str], path: Path, narrowed: bool) -> list[_Given]:
    by_id, wanted = {row.id: row for row in rows}, set(ids)
    if len(wanted) < len(ids):
        raise NewssumError(
            f"{path} cannot be matched by id, as the test set repeats its ids: "
            "give a prediction for each example, in order."
        )
    if len(by_id) < len(rows) or "" in by_id:
        raise NewssumError(f"{path} has repeated or missing ids: give each row its own.")
    if absent := wanted - by_id.keys():
        raise NewssumError(f"{path} lacks {len(absent):,} test ids, such as {min(absent)!r}.")
    if not narrowed and (spare := [id_ for id_ in by_id if id_ not in wanted]):
        raise NewssumError(
            f"{path} has {len(spare):,} ids that the test set lacks, such as {spare[0]!r}."
        )
    return [by_id[id_] for id_ in ids]


def _could_be(reference: str, summary: str) -> bool:
    """A model's own copy of a reference may be cut short, or tokenised another way."""
    own = set(words(reference))
    return 2 * len(own.intersection(words(summary))) >= len(own)


def _read(path: Path) -> list[_Given]:
    if not is_table(path):
        return [_Given("", line, "") for line in read_lines(path)]
    rows = []
    for row in read_table(path, _COLUMNS):
        if isinstance(row, BadRow):
            raise NewssumError(f"{path}, line {row.line}: {row.cause}. Mend that row.")
        cells = (texts_of(row.cells[key], key, f"{path}:{row.line}") for key in _Given._fields)
        rows.append(_Given(*map("\n".join, cells)))
    return rows
