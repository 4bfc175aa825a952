"""Pages from the user's files: HTML and PDF, gzipped or not, WARC files, and folders of them."""

import gzip
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pipelines.console import log
from pipelines.errors import NewssumError
from pipelines.files import PathLike
from pipelines.web.extract.document import MAX_BYTES

_SUFFIXES = (".html", ".htm", ".xhtml", ".shtml", ".pdf", ".warc")


class PageFile(NamedTuple):
    """`url`, `content_type` and `captured_at` are known only for the pages of a WARC file."""

    name: str
    url: str = ""
    content_type: str = ""
    captured_at: str | None = None
    body: bytes = b""
    # Why this is no page to extract: `http_404` and the like, or `damaged_file`.
    problem: str | None = None


def page_suffix(path: Path) -> str | None:
    """The suffix of a file that is named as pages are, gzipped or not."""
    name = path.name.lower().removesuffix(".gz")
    return next(filter(name.endswith, _SUFFIXES), None)


def list_page_files(paths: Iterable[PathLike]) -> list[Path]:
    """The files as given, with each folder's pages in sorted order."""
    files: list[Path] = []
    for path in map(Path, paths):
        if not path.exists():
            raise NewssumError(f"{path} is missing: give an HTML, PDF or WARC file, or a folder.")
        files += _in_folder(path) if path.is_dir() else [path]
    return files


def read_pages(paths: Iterable[PathLike]) -> Iterator[PageFile]:
    for path in list_page_files(paths):
        yield from pages_of(path)


def pages_of(path: Path) -> Iterator[PageFile]:
    """The file's kind is told by its content, whatever its name."""
    name = os.fsencode(path).decode(errors="replace")
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            start = stream.read(5)
            # One byte over the limit is enough for the extractor to refuse it.
            body = b"" if start == b"WARC/" else start + stream.read(MAX_BYTES - 4)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        yield PageFile(name, problem="damaged_file")
        return
    yield from _archived(path, name) if start == b"WARC/" else [PageFile(name, body=body)]


def _in_folder(folder: Path) -> list[Path]:
    files = sorted(p for p in folder.rglob("*") if p.is_file() and not p.name.startswith("."))
    pages = [p for p in files if page_suffix(p)]
    if not pages:
        raise NewssumError(
            f"{folder} holds no .html, .pdf or .warc file: name the files themselves."
        )
    if others := len(files) - len(pages):
        log.warning("%s: passed over %d files not named as HTML, PDF or WARC.", folder, others)
    return pages


def _archived(path: Path, name: str) -> Iterator[PageFile]:
    from pipelines.web.warc import iter_responses

    for page in iter_responses(path):
        problem = None if page.status == 200 else f"http_{page.status}"
        kind = page.headers.get("content-type", "")
        yield PageFile(name, page.url, kind, page.date, page.body, problem)
