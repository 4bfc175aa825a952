"""The texts to score, from a table or from files with an example on each line."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pipelines.errors import NewssumError
from pipelines.tables import BadRow, Column, read_table
from pipelines.tables.cells import items_of
from pipelines.tables.formats import open_text
from pipelines.tables.lines import keep_line_ends

USUAL_NAMES = {
    "prediction": (
        "prediction predictions",
        "generated_summary predicted_summary",
        "pred hypothesis hyp candidate generated output",
    ),
    "reference": ("reference references", "ref refs target gold", "summary"),
    "document": ("document documents", "article"),
    "language": ("language", "lang"),
}


class Inputs(NamedTuple):
    predictions: list[str]
    references: list[list[str]]
    documents: list[list[str]] | None
    languages: list[str]
    splits: Sequence[str] = ()


def from_table(path: Path, choices: Mapping[str, str | None]) -> Inputs:
    """`choices` has the user's own names for any of the columns."""
    wanted = [
        Column(key, names, key in ("prediction", "reference"), choices.get(key), f"--{key}-column")
        for key, names in USUAL_NAMES.items()
    ]
    predictions, references, documents, languages = [], [], [], []
    splits = []
    for row in read_table(path, [*wanted, Column("split", ("split",))]):
        place = f"{path}{f'[{row.sheet}]' if row.sheet else ''}:{row.line}"
        if isinstance(row, BadRow):
            raise NewssumError(f"{place} cannot be scored ({row.cause}): mend or remove the row.")
        splits.append(str(row.cells.pop("split") or ""))
        cells = {key: texts_of(cell, key, place) for key, cell in row.cells.items()}
        if not any(map(str.strip, cells["reference"])):
            raise NewssumError(f"{place} has no reference: fill it in or remove the row.")
        predictions.append("\n".join(cells["prediction"]))
        references.append(cells["reference"])
        documents.append(cells["document"])
        languages.append("".join(cells["language"][:1]).strip())
    sources = documents if any(documents) else None
    return Inputs(predictions, references, sources, languages, splits)


def from_lines(predictions: Path, references: Sequence[Path], documents: Sequence[Path]) -> Inputs:
    """Each further file adds a reference, or a document, to every example."""
    lines = {path: read_lines(path) for path in [predictions, *references, *documents]}
    size = len(lines[predictions])
    for path, found in lines.items():
        if len(found) != size:
            raise NewssumError(
                f"{predictions} has {size:,} lines and {path} has {len(found):,}: "
                "give one line for each example in every file."
            )

    def by_example(paths: Sequence[Path]) -> list[list[str]]:
        return [list(texts) for texts in zip(*(lines[path] for path in paths), strict=True)]

    sources = by_example(documents) or None
    return Inputs(lines[predictions], by_example(references), sources, [""] * size)


def read_lines(path: Path) -> list[str]:
    with open_text(path) as file:
        keep_line_ends(file)
        text = file.read()
    try:
        text.encode()
    except UnicodeEncodeError:
        raise NewssumError(f"{path} has damaged characters: save it again as UTF-8.") from None
    # Not splitlines(): a form feed, a Unicode separator or a bare carriage return inside a text
    # ends no example. Only a file without any line feed has the old Mac's line ends.
    end = "\n" if "\n" in text else "\r"
    lines = text.removesuffix(end).split(end) if text else []
    return [line.rstrip("\r").replace("\r", " ") for line in lines]


def texts_of(cell: Any, key: str, place: str) -> list[str]:
    items = [item for item in items_of(cell) if item is not None]
    if not all(type(item) in (str, int, float) for item in items):
        raise NewssumError(f"The {key} at {place} is no text: give a string or a list of strings.")
    return [str(item) for item in items if item == item and item != ""]  # NaN is a blank cell
