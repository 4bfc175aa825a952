"""One run at a time in a folder. The system frees a lock when its process dies, however it dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from pipelines.errors import NewssumError


@contextmanager
def holding(lock_file: Path, folder: Path, option: str, patience: float = 0) -> Iterator[None]:
    """Hold `lock_file`, or refuse the run: `folder` is what it guards, given by `option`."""
    lock = FileLock(lock_file, timeout=patience, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise NewssumError(
            f"Another run is using {folder}: wait for it, or give another {option}."
        ) from None
    try:
        yield
    finally:
        lock.release()


def is_held(lock_file: Path) -> bool:
    try:
        with FileLock(lock_file, timeout=0):
            return False
    except Timeout:
        return True
