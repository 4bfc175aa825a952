"""Summaries of a user's own files."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pipelines.capped import open_unpacked
from pipelines.console import log
from pipelines.corpus.view import read_training
from pipelines.errors import NewssumError, cause_of
from pipelines.example import Example, divided, is_multi_document
from pipelines.files import PathLike, as_paths
from pipelines.models.registry import check_name, load_system
from pipelines.models.system import Budget, Generation, Setup
from pipelines.tables.formats import is_table, open_text
from pipelines.text.language import detect_language

_PAGE_NAME = re.compile(r"\.(?:[sx]?html?|pdf|warc)(?:\.gz)?$", re.IGNORECASE)
_PAGE_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<[!?a-zA-Z]|%PDF-|WARC/)")
_WRAP_WIDTHS = range(30, 133)


class Summary(NamedTuple):
    files: list[str]
    language: str
    summary: str


def summarize(
    files: PathLike | Iterable[PathLike],
    system: str = "centroid",
    *,
    sentences: int = 3,
    together: bool = False,
    train: PathLike | None = None,
    language: str | None = None,
    preset: str = "default",
    device: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    generation: Generation | None = None,
) -> list[Summary]:
    """A summary of each text or page or, with `together`, one of them all as a single story."""
    check_name(system)
    found = list(_read(as_paths(files), jobs))
    if not found:
        raise NewssumError("There is no text to summarise: give text or HTML files of articles.")
    stories = [found] if together else [[document] for document in found]
    texts = [divided(text for _, text in story) for story in stories]
    examples = [
        Example(str(number), language or detect_language("\n".join(documents)), documents)
        for number, documents in enumerate(texts)
    ]
    training = partial(read_training, train, seed) if train else None
    options = generation or Generation()
    several = together or is_multi_document(examples)
    setup = Setup(Budget(sentences), training, preset, device, seed, jobs, options, several)
    loaded = load_system(system, setup)
    if loaded.reads_reference:
        raise NewssumError(f"{system} needs reference summaries: use it in `newssum benchmark`.")
    return [
        Summary([name for name, _ in story], example.language, text)
        for story, example, text in zip(stories, examples, loaded.summarize(examples), strict=True)
    ]


def _read(paths: list[Path], jobs: int | None) -> Iterator[tuple[str, str]]:
    """The name and the text of each document."""
    for path in paths:
        name = os.fsencode(path).decode(errors="replace")
        if not path.exists():
            raise NewssumError(f"{name} is missing: give a text or HTML file.")
        try:
            if path.is_dir() or _is_page(path):
                yield from _articles(path, jobs)
            else:
                yield name, _plain_text(path, name)
        except (OSError, EOFError) as error:
            cause = cause_of(error)
            raise NewssumError(f"{name} cannot be read ({cause}): copy it again.") from None


def _is_page(path: Path) -> bool:
    with open_unpacked(path) as file:
        return bool(_PAGE_NAME.search(path.name) or _PAGE_START.match(file.read(1024)))


def _articles(path: Path, jobs: int | None) -> Iterator[tuple[str, str]]:
    from pipelines.web.extract import extract_files

    for row in extract_files(path, jobs):
        if text := (row["text"] or "").strip():
            yield str(row["file"]), text
        else:
            log.warning("%s has no article (%s), and is left out.", row["file"], row["problem"])


def _plain_text(path: Path, name: str) -> str:
    if is_table(path) and ".txt" not in path.name.lower():
        raise NewssumError(f"{name} is a table: run `newssum benchmark` on it, or give text files.")
    with open_text(path) as file:
        text = file.read().encode(errors="replace").decode().removeprefix("\ufeff")
    if "\0" in text or not text.strip():
        raise NewssumError(f"{name} holds no text: give a text or HTML file of an article.")
    return _unwrapped(text)


def _unwrapped(text: str) -> str:
    """A line break ends a sentence, so those that only keep the lines to a width are undone."""
    lines = [line.rstrip() for line in text.split("\n")]
    # An address cannot be wrapped, and says nothing of the width.
    width = max((len(line) for line in lines if " " in line.lstrip()), default=0)
    breaks = [(line, after.lstrip()) for line, after in pairwise(lines)]
    # Whether the next word had no room, or barely any: not every editor fills its lines.
    full = [bool(a and b) and len(a) + 1 + len(b.split()[0]) > 0.9 * width for a, b in breaks]
    goes_on = (b[0].islower() for (_, b), wrapped in zip(breaks, full, strict=True) if wrapped)
    if width not in _WRAP_WIDTHS or not any(goes_on):
        return text
    rest = ((" " if wrapped else "\n") + b for (_, b), wrapped in zip(breaks, full, strict=True))
    return lines[0] + "".join(rest)
