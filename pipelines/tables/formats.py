"""Tell a table's format from its name, open it, and read lines of bounded length."""

import io
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import IO, TextIO

from pipelines.capped import open_unpacked
from pipelines.console import log

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_FORMATS = {
    ".json": "json",
    **dict.fromkeys((".jsonl", ".ndjson"), "json_lines"),
    **dict.fromkeys((".csv", ".tsv", ".tab"), "delimited"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
# What spreadsheets and editors write. Look-alike code pages would only misread accents.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_LEGACY = ("ascii", "mac-roman", "cp1251")
_SAMPLE_BYTES = 1 << 20


def is_table(path: Path) -> bool:
    return format_of(path) is not None


def format_of(path: Path) -> str | None:
    return _FORMATS.get(_uncompressed(path).suffix.lower())


def table_stem(path: Path) -> str:
    return _uncompressed(path).stem


def open_seekable(path: Path) -> IO[bytes]:
    """Workbooks and Parquet files are read from their end, which a compressed stream forbids."""
    if _uncompressed(path) == path:
        return path.open("rb")
    import shutil
    import tempfile

    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with open_unpacked(path) as file:
        shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


def open_text(path: Path) -> TextIO:
    """Undecodable bytes become lone surrogates, so that they cost their row and not the file."""
    import chardet

    with open_unpacked(path) as file:
        sample = file.read(_SAMPLE_BYTES)
    found = chardet.detect(
        sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS + _LEGACY, compat_names=False
    )
    # Accents may yet follow a sample that has none.
    encoding = (found["encoding"] or "utf-8").replace("ascii", "utf-8")
    _announce(path, encoding)
    return io.TextIOWrapper(open_unpacked(path), encoding, "surrogateescape")


@cache
def _announce(path: Path, encoding: str) -> None:
    """A code page is only ever a guess, which the user should know of, once."""
    if not encoding.lower().startswith("utf"):
        log.warning("%s is not valid UTF-8, and is read as %s: check its accents.", path, encoding)


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path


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
