"""Extracting many pages, of which none can stop the others."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from pipelines.console import log
from pipelines.errors import NewssumError
from pipelines.files import PathLike, as_paths
from pipelines.web.extract.article import extract_article
from pipelines.web.extract.isolation import Died, isolated
from pipelines.web.extract.records import Extracted, Rules

if TYPE_CHECKING:
    from pipelines.web.extract.page_files import PageFile

Row = dict[str, str | None]
SECONDS = 60.0
# Starting a process takes as long as some dozens of pages, so each must be earned.
_PAGES_PER_PROCESS = 32


def extract_safely(
    body: bytes,
    url: str = "",
    content_type: str = "",
    rules: Rules | None = None,
    seconds: float = SECONDS,
) -> Extracted:
    """`extract_article` in a child process: a page that hangs or crashes it gets a `problem`."""
    try:
        return isolated(extract_article, body, url, content_type, rules, seconds=seconds)
    except Died as death:
        return Extracted(problem=str(death), url=url)
    except (NewssumError, ImportError, OSError):
        # These would befall every page alike.
        raise
    except Exception as error:
        log.warning("The extractor failed on %r: %r", url or "a page", error)
        return Extracted(problem="crashed", url=url)


def extract_files(
    paths: PathLike | Iterable[PathLike], jobs: int | None = None, rules: Rules | None = None
) -> Iterator[Row]:
    """A row for each page in HTML, PDF and WARC files and in folders of them, in input order."""
    from pipelines.corpus.pool import job_count
    from pipelines.web.extract.page_files import read_pages

    count = job_count(jobs)
    pages = read_pages(as_paths(paths))
    waiting: deque[Future[Row]] = deque()
    # The threads only wait, each for its own child process.
    with ThreadPoolExecutor(count) as pool:
        try:
            for number, page in enumerate(pages):
                waiting.append(pool.submit(_row, page, rules))
                earned = number // _PAGES_PER_PROCESS
                while len(waiting) > (earned if earned < count else 4 * count):
                    yield waiting.popleft().result()
        except NewssumError:
            yield from (future.result() for future in waiting)
            raise
        yield from (future.result() for future in waiting)


def _row(page: "PageFile", rules: Rules | None) -> Row:
    found = (
        Extracted(problem=page.problem, url=page.url)
        if page.problem
        else extract_safely(page.body, page.url, page.content_type, rules)
    )
    return {"file": page.name, "url": found.url} | vars(found)
