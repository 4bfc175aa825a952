"""Streams that stop at a size, so that a small compressed file cannot fill memory or disk."""

import io
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from pipelines.errors import NewssumError

# Real text shrinks less than tenfold, and a bomb a thousandfold or more.
MAX_RATIO = 500
ALWAYS_ALLOWED = 256 << 20


class Capped(io.RawIOBase):
    """Raises NewssumError(`refusal`) once more than `room` bytes have been read."""

    def __init__(self, stream: IO[bytes] | io.BufferedIOBase, room: int, refusal: str) -> None:
        self.room = room
        self._stream, self._refusal = stream, refusal

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(len(buffer))
        except (NewssumError, OSError, EOFError, MemoryError):
            raise
        except Exception as error:
            # Each decompressor has an error class of its own, and xopen picks among several.
            raise OSError(str(error)) from error
        self.room -= len(data)
        if self.room < 0:
            raise NewssumError(self._refusal)
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        super().close()
        self._stream.close()


def open_unpacked(path: Path) -> io.BufferedReader:
    """The content of a plain, gzip, bzip2, xz or Zstandard file."""
    return unpacked(xopen(path, "rb", threads=0), path)


def unpacked(stream: IO[bytes] | io.BufferedIOBase, path: Path) -> io.BufferedReader:
    """`stream`, which is the content of `path`, up to what such a file may unpack to."""
    return io.BufferedReader(Capped(stream, unpacked_limit(path), bomb_message(path)), 1 << 16)


def unpacked_limit(path: Path) -> int:
    return max(ALWAYS_ALLOWED, MAX_RATIO * path.stat().st_size)


def bomb_message(path: Path, remedy: str = "unpack it first") -> str:
    return (
        f"{path} unpacks to over {MAX_RATIO} times its size: "
        f"if it is what you meant to give, {remedy}."
    )
