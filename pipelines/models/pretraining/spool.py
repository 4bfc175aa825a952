"""Documents cut into sentences, kept on disk so that the slow reading happens only once."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import xxhash

from pipelines.console import log, progress
from pipelines.corpus.pool import batched, mapped
from pipelines.errors import NewssumError
from pipelines.models.pretraining.documents import Document, sentences_of
from pipelines.models.pretraining.unseen import Unseen

_SCHEMA = pa.schema([("key", pa.uint64()), ("sentences", pa.list_(pa.string()))])
_BATCHES_WITHOUT_WORKERS = 4
_HELD_OUT_SHARE = 0.02
_MOST_HELD_OUT = 500


def write_spool(
    documents: Iterable[Document], scored: Iterable[Document], path: Path, jobs: int
) -> int:
    """Leave out what `documents` copy of `scored`, and return the highest key that is held out.

    A key is a hash of the text, so copies of a document fall on the same side, and neither the
    seed nor the order of the inputs changes which side that is.
    """
    unseen = Unseen(s for batch in _split_all(scored, jobs) for each in batch for s in each)
    lowest: list[int] = []
    count = 0
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with (
        pa.ipc.new_stream(str(path), _SCHEMA, options=options) as file,
        progress("read", None, "documents") as advance,
    ):
        for batch in _split_all(documents, jobs):
            kept = list(filter(None, map(unseen.removed_from, batch)))
            keys = [xxhash.xxh3_64_intdigest(" ".join(sentences).encode()) for sentences in kept]
            file.write_batch(pa.record_batch([keys, kept], schema=_SCHEMA))
            keys = [key for key, sentences in zip(keys, kept, strict=True) if len(sentences) > 1]
            lowest = heapq.nsmallest(2 * _MOST_HELD_OUT, {*lowest, *keys})
            count += len(keys)
            advance(len(batch))
    if unseen.documents_met:
        log.info(
            f"Left out what {unseen.documents_met:,} documents copy of validation and test splits."
        )
    if len(lowest) < 2:
        raise NewssumError(
            "Pretraining needs two or more different documents of several sentences, and found "
            f"{len(lowest)}: give more text, or check --lang and --document."
        )
    # Half at most, for a corpus that is mostly copies.
    return lowest[min(int(_HELD_OUT_SHARE * count), len(lowest) // 2 - 1)]


def read_spool(path: Path) -> Iterator[list[tuple[int, list[str]]]]:
    """Batches of each document's key and sentences."""
    with pa.OSFile(str(path)) as file:
        for batch in pa.ipc.open_stream(file):
            yield list(zip(batch["key"].to_pylist(), batch["sentences"].to_pylist(), strict=True))


def _split_all(documents: Iterable[Document], jobs: int) -> Iterator[list[list[str]]]:
    """A small corpus starts no worker."""
    batches = batched(documents, lambda document: len(document.text))
    yield from map(_split, batches if jobs == 1 else islice(batches, _BATCHES_WITHOUT_WORKERS))
    if following := next(batches, None):
        yield from mapped(_split, chain([following], batches), jobs)


def _split(documents: list[Document]) -> list[list[str]]:
    return [sentences_of(document) for document in documents]
