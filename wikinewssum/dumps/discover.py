"""Find the newest complete dump of an edition, in the legacy layout or the file exports."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

from bs4 import BeautifulSoup

from pipelines.errors import NewssumError

# Takes a path below the server's root; gives the text there, or None if there is none.
Read = Callable[[str], str | None]

# Each job holds every page once, so exactly one is taken. The plain files are the smallest.
_JOBS = (
    "articlesdumprecombine",
    "articlesdump",
    "articlesmultistreamdumprecombine",
    "articlesmultistreamdump",
)
_DATED_LINK = re.compile(r"(?:^|/)(\d{4}-?\d\d-?\d\d)/?$")
_PAGE_RANGE = re.compile(r"-p(\d+)(?:p\d+)?\.")
_XML_FILE = re.compile(r"\.xml(?:-p\d+p\d+)?\.bz2$")


@dataclass(frozen=True)
class Release:
    """A dump on the server: its ISO day, its folder, and each file's `algorithm:digest`."""

    date: str
    directory: str
    checksums: dict[str, str]

    def __post_init__(self) -> None:
        if not self.checksums:
            raise ValueError("it names no XML file")
        for name, checksum in self.checksums.items():
            # The name becomes a local path.
            if not re.fullmatch(r"\w[\w.-]*\.bz2", name, re.ASCII):
                raise ValueError(f"{name!r} is not a plain file name")
            if not re.fullmatch(r"sha1:[0-9a-f]{40}|sha256:[0-9a-f]{64}", checksum):
                raise ValueError(f"{name} has no valid checksum")


def newest_release(database: str, read: Read) -> Release | None:
    layouts = {f"{database}/": _legacy, f"other/mediawiki_content_current/{database}/": _export}
    runs = [
        (re.sub(r"(\d{4})-?(\d\d)-?", r"\1-\2-", link, count=1), f"{root}{link}/", describe)
        for root, describe in layouts.items()
        for link in _dated_folders(read(root) or "")
    ]
    # The sort is stable: on one day the legacy dump wins, which leaves out the talk pages.
    for date, directory, describe in sorted(runs, key=lambda run: run[0], reverse=True):
        try:
            release = describe(date, directory, read)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise NewssumError(
                f"The dump server's list of files for {directory} is unusable ({error}): "
                "try again later, or give a downloaded file with --dump."
            ) from error
        if release:
            return release
    return None


def _legacy(date: str, directory: str, read: Read) -> Release | None:
    status = read(f"{directory}dumpstatus.json")
    jobs = json.loads(status)["jobs"] if status else {}
    for name in _JOBS:
        job = jobs.get(name, {})
        if job.get("status") == "done" and job.get("files"):
            checksums = {file: f"sha1:{facts.get('sha1')}" for file, facts in job["files"].items()}
            return Release(date, directory, _each_page_once(checksums))
    return None


def _export(date: str, directory: str, read: Read) -> Release | None:
    directory += "xml/bzip2/"
    # The list appears only once the run is complete.
    sums = read(f"{directory}SHA256SUMS")
    if not sums:
        return None
    lines = (line.split() for line in sums.splitlines() if line.strip())
    checksums = {PurePosixPath(name.lstrip("*")).name: f"sha256:{digest}" for digest, name in lines}
    return Release(date, directory, _each_page_once(checksums))


def _each_page_once(checksums: dict[str, str]) -> dict[str, str]:
    """Keep the combined file or else the parts in page order, and never an index."""
    names = [name for name in checksums if _XML_FILE.search(name)]
    combined = [name for name in names if re.search(r"-articles(-multistream)?\.xml\.bz2$", name)]
    return {name: checksums[name] for name in combined[:1] or sorted(names, key=_first_page)}


def _first_page(name: str) -> tuple[int, str]:
    pages = _PAGE_RANGE.search(name)
    return int(pages[1]) if pages else 0, name


def _dated_folders(listing: str) -> set[str]:
    links = BeautifulSoup(listing, "lxml").find_all("a", href=True)
    return {dated[1] for link in links if (dated := _DATED_LINK.search(str(link["href"])))}
