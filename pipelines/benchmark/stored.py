"""Examples that wait in a temporary file, since a test set's documents can be gigabytes."""

import marshal
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from operator import attrgetter
from tempfile import SpooledTemporaryFile
from typing import IO, overload

from pipelines.corpus.example import Example

_BYTES_IN_MEMORY = 32 << 20
_values = attrgetter(*(field.name for field in fields(Example)))


@dataclass(frozen=True)
class StoredExamples(Sequence[Example]):
    """Each example is read when it is asked for. A slice reads nothing."""

    file: IO[bytes]
    starts: Sequence[int]
    sizes: Sequence[int]

    def __len__(self) -> int:
        return len(self.starts)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> "StoredExamples": ...
    def __getitem__(self, index: int | slice) -> "Example | StoredExamples":
        if isinstance(index, slice):
            return self.only(range(len(self))[index])
        self.file.seek(self.starts[index])
        return Example(*marshal.loads(self.file.read(self.sizes[index])))

    def only(self, numbers: Sequence[int]) -> "StoredExamples":
        starts, sizes = ([column[n] for n in numbers] for column in (self.starts, self.sizes))
        return StoredExamples(self.file, starts, sizes)


@contextmanager
def stored(examples: Iterable[Example]) -> Iterator[StoredExamples]:
    starts, sizes = array("q"), array("q")
    with SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
        for example in examples:
            starts.append(file.tell())
            sizes.append(file.write(marshal.dumps(_values(example))))
        yield StoredExamples(file, starts, sizes)
