"""Lines of bounded length, so that a file without line ends cannot fill memory."""

import io
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TextIO


class TooLong(Exception):
    def __init__(self, what: str, limit: int) -> None:
        super().__init__(f"{what} of over {limit:,} characters")


def keep_line_ends(file: TextIO) -> None:
    """Python turns every carriage return into a line feed, unless told before the first read."""
    if isinstance(file, io.TextIOWrapper):
        with suppress(io.UnsupportedOperation):
            file.reconfigure(newline="")


def lines_of(file: TextIO, limit: int) -> Iterator[str]:
    """Where the first row ends in a line feed, a bare carriage return outside quotes is a space."""
    keep_line_ends(file)
    held: list[str] = []
    size, quoted, by_line_feeds = 0, False, None
    for piece in iter(partial(file.readline, limit + 1), ""):
        if (size := size + len(piece)) > limit:
            raise TooLong("a line", limit)
        quoted ^= piece.count('"') % 2 == 1
        if by_line_feeds is None and not quoted:
            by_line_feeds = piece.endswith("\n")
        if text := piece.rstrip("\r\n"):
            held.append(text)
        if quoted or not (by_line_feeds and piece.endswith("\r")):
            yield " ".join(held) + "\n" * (text != piece)
            held, size = [], 0
    if held:
        yield " ".join(held)
