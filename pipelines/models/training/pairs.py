"""Encoded examples in memory-mapped files, and the order in which they are trained on."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from pipelines.console import progress
from pipelines.errors import NewssumError
from pipelines.files import replacing
from pipelines.models.inputs import Encoder
from pipelines.models.training.data import Rows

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
