"""The user's own pages: HTML in memory, HTML, PDF and WARC files, and folders of them."""

import gzip
import os
import re
import reprlib
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypedDict, cast

from pipelines.console import log
from pipelines.errors import NewssumError
from pipelines.files import PathLike
from pipelines.web.extract import MAX_BYTES
from pipelines.web.extract.isolation import extract_safely
from pipelines.web.extract.records import Extracted, Rules

_SUFFIXES = (".html", ".htm", ".xhtml", ".shtml", ".pdf", ".warc")
_TAG = re.compile(r"<[a-zA-Z!?]")
# Starting a process takes as long as some dozens of pages, so one more starts after each so many.
_PAGES_PER_PROCESS = 32
# A read sets aside all the memory that it may need, so files are read in small pieces.
_PIECE = 1 << 16

Source = PathLike | bytes


class ExtractedRow(TypedDict):
    """One page's article. If it has none, `problem` says why."""

    #: Empty for a page that was given in memory.
    file: str
    url: str
    title: str
    #: The day of publication, as YYYY-MM-DD.
    date: str | None
    language: str
    summary: str
    #: "page" for a standfirst that the page shows, "meta" for a description in its metadata.
    summary_origin: str | None
    text: str
    problem: str | None


class PageFile(NamedTuple):
    """`url`, `content_type` and `captured_at` are known only for the pages of a WARC file."""

    name: str
    url: str = ""
    content_type: str = ""
    captured_at: str | None = None
    body: bytes = b""
    # Why this is no page to extract: `http_404` and the like, or `damaged_file`.
    problem: str | None = None


def extract_files(
    paths: Source | Iterable[Source], jobs: int | None = None, rules: Rules | None = None
) -> Iterator[ExtractedRow]:
    """Extract the title, date, standfirst and text of news pages. Nothing is fetched.

    Args:
        paths: One input or a list of them. Each is an HTML, PDF or WARC file (gzipped or not), a
            folder of them, a page's HTML as a string, or the bytes of an HTML or PDF file.
        jobs: The most processes to use. The default is one for each core.
        rules: CSS selectors for the parts of an outlet's pages that are not found without them.

    Yields:
        An `ExtractedRow` dict for each page, in input order. A page that has no article, or that
        hangs or crashes the parser, gives a row with a `problem`.

    Example:
        >>> for row in newssum.extract(["saved/", "<html><h1>Floods in Girona</h1>...</html>"]):
        ...     print(row["title"], row["problem"])
    """
    from pipelines.stages.workers import job_count

    count = job_count(jobs)
    given = [paths] if isinstance(paths, str | bytes | os.PathLike) else paths
    sources = [source for each in given for source in _expanded(each)]
    pages = (page for source in sources for page in _pages_in(source))
    waiting: deque[Future[ExtractedRow]] = deque()
    # The threads only wait, each for its own child process.
    with ThreadPoolExecutor(count) as pool:
        try:
            for number, page in enumerate(pages):
                waiting.append(pool.submit(_row, page, rules))
                processes = 1 + number // _PAGES_PER_PROCESS
                while len(waiting) > (processes - 1 if processes < count else 4 * count):
                    yield waiting.popleft().result()
        except NewssumError:
            yield from (future.result() for future in waiting)
            raise
        yield from (future.result() for future in waiting)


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


def pages_of(path: Path) -> Iterator[PageFile]:
    """The file's kind is told by its content, whatever its name."""
    name = os.fsencode(path).decode(errors="replace")
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            start = stream.read(5)
            # A few bytes over the limit are enough for the extractor to refuse it.
            pieces = islice(iter(lambda: stream.read(_PIECE), b""), MAX_BYTES // _PIECE)
            body = b"" if start == b"WARC/" else b"".join([start, *pieces])
    except (gzip.BadGzipFile, EOFError, zlib.error):
        yield PageFile(name, problem="damaged_file")
        return
    yield from _archived(path, name) if start == b"WARC/" else [PageFile(name, body=body)]


def _expanded(given: object) -> Sequence[Path | str | bytes]:
    """The files that a path names, or else the page itself."""
    if isinstance(given, bytes):
        return [given]
    if not isinstance(given, str | os.PathLike):
        raise NewssumError(f"{reprlib.repr(given)} is no page: give a path, or HTML as a string.")
    # Unlike `Path.exists`, this does not fail on a name that is too long.
    if isinstance(given, str) and not os.path.exists(given):  # noqa: PTH110
        if _TAG.search(given) or not given.strip():
            return [given]
        if len(given) > 200 or "\n" in given:
            raise NewssumError(f"{reprlib.repr(given)} is neither a file nor HTML: give either.")
    return list_page_files([given])


def _pages_in(source: Path | str | bytes) -> Iterable[PageFile]:
    if isinstance(source, str):
        # The byte order mark overrules a <meta charset> that the text still has.
        source = source.removeprefix("\ufeff").encode("utf-8-sig", "replace")
    return pages_of(source) if isinstance(source, Path) else [PageFile("", body=source)]


def _row(page: PageFile, rules: Rules | None) -> ExtractedRow:
    if page.problem:
        found = Extracted(problem=page.problem, url=page.url)
    else:
        found = extract_safely(page.body, page.url, page.content_type, rules)
    return cast(ExtractedRow, {"file": page.name, "url": found.url} | vars(found))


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
