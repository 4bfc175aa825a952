"""A stream of texts, worked on in batches by several processes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import TypeVar

from pipelines.corpus.pool import process_pool
from pipelines.errors import NewssumError

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCH_CHARACTERS = 1_000_000


def batched(items: Iterable[Item], characters: Callable[[Item], int]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += characters(item) + 1  # empty texts must end a batch too
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def mapped(
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int
) -> Iterator[Result]:
    """In order, with few items in flight: `Executor.map` would read them all at once."""
    waiting: deque[Future[Result]] = deque()
    try:
        with process_pool(jobs) as pool:
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > 2 * jobs:
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)
    except BrokenExecutor:
        raise NewssumError(
            "A worker died, perhaps for lack of memory: run again with fewer --jobs."
        ) from None
