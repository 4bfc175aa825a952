"""The documents of each kind of input, as a stream."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from pipelines.corpus.mediawiki import read_header, read_pages
from pipelines.corpus.view import open_view
from pipelines.errors import NewssumError, cause_of
from pipelines.models.pretraining.inputs import Input
from pipelines.models.pretraining.wikipedia import hidden_prefixes, prose_sentences
from pipelines.models.training.data import warn_of_gone
from pipelines.tables import BadRow, Column, read_table
from pipelines.tables.formats import open_text
from pipelines.tables.languages import language_code
from pipelines.text.sentences import sentences

UNITS = ("auto", "line", "block", "file")

# In characters. A longer document goes on as another, which bounds memory.
_LONGEST = 200_000
_LINES_TO_JUDGE = 200
_SURROGATE = re.compile("[\ud800-\udfff]")
# A line break within a paragraph, with the characters before and after it.
_INNER_BREAK = re.compile(r"(\S)[ \t\r]*\n[ \t]*(?=(\S))")
_COLUMNS = [
    Column("text", ("text", "article", "body", "content", "document", "documents sources"), True),
    Column("language", ("language", "lang")),
    Column("split", ("split",)),
]


class Document(NamedTuple):
    text: str
    language: str
    # Only wikitext has these: the prefixes of the links that show no words.
    hidden: frozenset[str] | None = None


def read_documents(given: Input, languages: Sequence[str], unit: str) -> Iterator[Document]:
    """`languages` leaves out what is declared to be in another; plain text declares none."""
    assumed = languages[0] if len(languages) == 1 else ""
    if given.kind == "dataset":
        return _dataset(given, languages)
    if given.kind == "dump":
        return _dump(given, languages)
    if given.kind == "table":
        return _table(given, languages, assumed)
    return (Document(text, assumed) for text in _plain_text(given, unit))


def sentences_of(document: Document) -> list[str]:
    text = _SURROGATE.sub("", document.text)
    if document.hidden is None:
        return sentences(text, document.language)
    return prose_sentences(text, document.language, document.hidden)


def _dataset(given: Input, languages: Sequence[str]) -> Iterator[Document]:
    view = open_view(given.path)
    if "train" not in view.splits:
        raise NewssumError(f"{given.path} has no train split, and only that is read: leave it out.")
    for example in view.examples("train", languages):
        language = "" if example.cross_lingual else example.language
        yield from (Document(text, language) for text in example.documents)
    warn_of_gone(len(view.gone), view.name)


def _dump(given: Input, languages: Sequence[str]) -> Iterator[Document]:
    header = read_header(given.path)
    if languages and header.language not in languages:
        raise NewssumError(
            f"{given.path} is in '{header.language}': add that to --lang, or leave the dump out."
        )
    hidden = hidden_prefixes(header)
    for page in read_pages(given.path):
        if page.namespace == 0 and page.redirect is None:
            yield Document(page.text, header.language, hidden)


def _table(given: Input, languages: Sequence[str], assumed: str) -> Iterator[Document]:
    for row in read_table(given.path, _COLUMNS):
        if isinstance(row, BadRow):
            raise NewssumError(
                f"{given.path}, line {row.line}: {row.cause}. Mend or remove that row."
            )
        language = language_code(str(row.cells["language"] or ""))
        if language and languages and language not in languages:
            continue
        if not str(row.cells["split"] or "train").strip().lower().startswith("train"):
            continue
        cell = row.cells["text"]
        for item in cell if isinstance(cell, list) else [cell]:
            text = item.get("text") if isinstance(item, dict) else item
            if isinstance(text, str):
                yield Document(text, language or assumed)


def _plain_text(given: Input, unit: str) -> Iterator[str]:
    try:
        with open_text(given.path) as file:
            lines = iter(partial(file.readline, _LONGEST), "")
            first = list(islice(lines, _LINES_TO_JUDGE))
            if any("\0" in line for line in first):
                raise ValueError("it is not text")
            unit = _likely_unit(first, given.in_folder) if unit == "auto" else unit
            yield from _joined(chain(first, lines), unit)
    except (OSError, ValueError, EOFError) as error:
        cause = cause_of(error)
        raise NewssumError(
            f"{given.path} cannot be read ({cause}): copy it again, or leave it out."
        ) from None


def _likely_unit(first: list[str], in_folder: bool) -> str:
    if in_folder and len(first) < _LINES_TO_JUDGE:
        return "file"
    return "block" if "\n\n" in "".join(line.strip() + "\n" for line in first).strip() else "line"


def _joined(lines: Iterator[str], unit: str) -> Iterator[str]:
    held: list[str] = []
    size = 0
    for line in lines:
        held.append(line)
        size += len(line)
        if unit == "line" or size >= _LONGEST or (unit == "block" and line.isspace()):
            yield _unwrapped("".join(held))
            held, size = [], 0
    yield _unwrapped("".join(held))


def _unwrapped(text: str) -> str:
    """Hard-wrapped text, where many lines go on in lower case, with each paragraph on one line."""
    breaks = _INNER_BREAK.findall(text)
    within_sentences = sum(last not in ".!?…" and first.islower() for last, first in breaks)
    return _INNER_BREAK.sub(r"\1 ", text) if 3 * within_sentences > len(breaks) else text
