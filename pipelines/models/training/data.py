"""The examples that a model is trained and validated on, encoded and in batches."""

import json
import math
import random
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import xxhash

from pipelines.console import log, progress
from pipelines.corpus.view import View, open_view
from pipelines.errors import NewssumError
from pipelines.example import Example, is_multi_document
from pipelines.files import PathLike, replacing
from pipelines.models.inputs import Encoder
from pipelines.stages.fingerprint import fingerprint

_HELD_OUT_SHARE = 0.05
_HELD_OUT_MOST = 1000


@dataclass(frozen=True)
class Survey:
    """What one pass over a split found, by language."""

    counts: dict[str, int]
    digests: dict[str, str]
    multi_document: bool
    # A hash of each example's documents.
    inputs: "dict[str, array[int]]"


@dataclass(frozen=True)
class Split:
    view: View
    name: str
    limit: int | None

    def examples(self, languages: Sequence[str]) -> Iterator[Example]:
        return self.view.examples(self.name, languages, self.limit)

    def survey(self, languages: Sequence[str]) -> Survey:
        counts: Counter[str] = Counter()
        digests: dict[str, xxhash.xxh3_128] = {}
        inputs: dict[str, array[int]] = {}
        multi_document, gone_before = False, len(self.view.gone)
        with progress(f"Reading {self.view.name}", None, "examples") as advance:
            for example in self.examples(languages):
                counts[example.language] += 1
                digest = digests.setdefault(example.language, xxhash.xxh3_128())
                digest.update(json.dumps([example.summary, example.documents]).encode())
                key = xxhash.xxh3_64_intdigest(json.dumps(example.documents).encode())
                inputs.setdefault(example.language, array("Q")).append(key)
                multi_document |= is_multi_document([example])
                advance()
        warn_of_gone(len(self.view.gone) - gone_before, self.view.name)
        hashes = {language: digest.hexdigest() for language, digest in digests.items()}
        return Survey(dict(counts), hashes, multi_document, inputs)


@dataclass(frozen=True)
class Rows:
    """Examples that can be read again, so that they need not fit in memory."""

    count: int
    read: Callable[[], Iterator[Example]]


@dataclass(frozen=True)
class Data:
    training: Rows
    validation: Rows
    # For training.json.
    about: dict[str, object]


def warn_of_gone(count: int, dataset: str) -> None:
    if count:
        log.warning(
            f"{count:,} rows of {dataset} are left out, as a rebuild found no text for them."
        )


def open_splits(
    dataset: PathLike, validation: PathLike | None, limit: int | None
) -> tuple[Split, Split]:
    def split(source: PathLike, name: str) -> Split:
        view = open_view(source)
        return Split(view, view.serving_as(name), limit)

    training = split(dataset, "train")
    if training.name not in training.view.splits:
        raise NewssumError(f"{dataset} has no train split: give a dataset with one, or one file.")
    if validation is None:
        return training, Split(training.view, "validation", limit)
    return training, split(validation, "validation")


def data_for(
    languages: Sequence[str], splits: Sequence[Split], surveys: Sequence[Survey], seed: int
) -> Data:
    """Without validation rows in these languages, a seeded part of each is held out."""
    training, validation = (
        Rows(
            sum(survey.counts.get(language, 0) for language in languages),
            partial(split.examples, languages),
        )
        for split, survey in zip(splits, surveys, strict=True)
    )
    holding = not validation.count
    if holding:
        inputs = {language: surveys[0].inputs[language] for language in languages}
        training, validation = _hold_out(training, inputs, seed)
    digests = [[survey.digests.get(language) for language in languages] for survey in surveys]
    about = {
        "name": splits[0].view.name,
        "hash": fingerprint(languages, digests),
        "train": training.count,
        "validation": validation.count,
        "held_out": holding,
    }
    return Data(training, validation, about)


def _hold_out(rows: Rows, inputs: "dict[str, array[int]]", seed: int) -> tuple[Rows, Rows]:
    """Only inputs that occur once can be held out: a copy would be trained on."""
    keys, copies = np.unique(np.concatenate(list(inputs.values())), return_counts=True)
    held: set[tuple[str, int]] = set()
    for language, own in inputs.items():
        single = np.flatnonzero(~np.isin(own, keys[copies > 1])).tolist()
        wanted = max(1, round(len(own) * _HELD_OUT_SHARE))
        size = min(wanted, _HELD_OUT_MOST, len(own) - 1, len(single))
        places = random.Random(f"{seed} {language}").sample(single, size)
        held.update((language, place) for place in places)
    if not held:
        raise NewssumError(
            f"The examples in {', '.join(inputs)} are too few to train and validate on, or all "
            "repeated: add more, give --validation, or choose other languages with --lang."
        )

    def read(wanted: bool) -> Iterator[Example]:
        seen: Counter[str] = Counter()
        for example in rows.read():
            if ((example.language, seen[example.language]) in held) == wanted:
                yield example
            seen[example.language] += 1

    kept = Rows(rows.count - len(held), partial(read, False))
    return kept, Rows(len(held), partial(read, True))


if TYPE_CHECKING:
    from pipelines.models.fast.batches import Pair

_SCHEMA = pa.schema([("source", pa.list_(pa.int32())), ("target", pa.list_(pa.int32()))])
_FILE_ROWS = 20_000
_BATCH_ROWS = 2_000


class Pairs(Sequence["Pair"]):
    def __init__(self, folder: Path, count: int) -> None:
        files = (pa.ipc.open_file(pa.memory_map(str(path))) for path in _files(folder, count))
        self._columns = pa.concat_tables(file.read_all() for file in files).columns

    def __len__(self) -> int:
        return len(self._columns[0])

    def __getitem__(self, number: Any) -> Any:
        return tuple(column[number].values.to_numpy().tolist() for column in self._columns)


def encode(rows: Rows, encoder: Callable[[], Encoder], folder: Path) -> None:
    """Writes the files that `folder` lacks. The encoder is asked for only if there are any."""
    files = _files(folder, rows.count)
    if all(path.exists() for path in files):
        return
    examples, left = rows.read(), rows.count
    with progress("Encoding", rows.count, "examples") as advance:
        for path in files:
            size = min(left, _FILE_ROWS)
            part, left = islice(examples, size), left - size
            if path.exists():
                advance(sum(1 for _ in part))
                continue
            with replacing(path) as temporary, pa.ipc.new_file(str(temporary), _SCHEMA) as file:
                while batch := list(islice(part, _BATCH_ROWS)):
                    columns = [encoder().sources(batch), encoder().targets(batch)]
                    file.write(pa.record_batch(columns, schema=_SCHEMA))
                    size -= len(batch)
                    advance(len(batch))
                if size:
                    raise NewssumError("The dataset changed while it was read: run again.")


def shuffled_batches(
    pairs: Sequence["Pair"], size: int, seed: int
) -> Callable[[int], list["Pair"]]:
    """The batch of any step. Each epoch has every pair once, so its last batch may be short."""
    per_epoch = math.ceil(len(pairs) / size)

    @lru_cache(maxsize=1)
    def order(epoch: int) -> np.ndarray:
        # Unlike Generator's, this stream is the same in every NumPy release.
        return np.random.RandomState(np.random.MT19937([seed, epoch])).permutation(len(pairs))

    def batch_at(step: int) -> list["Pair"]:
        epoch, place = divmod(step, per_epoch)
        return [pairs[n] for n in order(epoch)[place * size : (place + 1) * size].tolist()]

    return batch_at


def _files(folder: Path, count: int) -> list[Path]:
    return [folder / f"{number:05}.arrow" for number in range(math.ceil(count / _FILE_ROWS))]
