"""Reading a table of summaries that people rated."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from reprlib import repr as shortened
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from pipelines.benchmark.scoring import USUAL_NAMES, Inputs, texts_of
from pipelines.config import check_choice
from pipelines.errors import NewssumError
from pipelines.stages.fingerprint import fingerprint
from pipelines.tables import BadRow, Column, read_table
from pipelines.tables.columns import plain

NAMES = {
    **USUAL_NAMES,
    "prediction": (*USUAL_NAMES["prediction"], "summary", "claim"),
    "system": ("system", "system_id system_name model model_id model_name"),
    "doc_id": ("doc_id", "document_id article_id"),
}
_VERDICTS = {
    **dict.fromkeys(("yes", "y", "true", "t", "si", "verdadero", "cert", "oui", "vrai"), 1.0),
    **dict.fromkeys(("no", "n", "false", "f", "falso", "fals", "non", "faux"), 0.0),
    "ja": 1.0,
    "wahr": 1.0,
    "nein": 0.0,
    "falsch": 0.0,
}
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "–", "—", "?"}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class Rated(NamedTuple):
    """The rated rows as columns, in an order of their own. Documents and systems are numbered."""

    ratings: np.ndarray
    scores: dict[str, np.ndarray]
    documents: np.ndarray
    systems: np.ndarray
    texts: Inputs
    notes: list[str]


def read_rated(
    path: Path,
    human: str,
    positive: Sequence[str],
    scores: Sequence[str],
    choices: Mapping[str, str | None],
    language: str,
    needs_texts: bool,
) -> Rated:
    for key in choices:
        check_choice("column", key, tuple(NAMES))
    # Chosen but not required: the table must have these, and a row of JSON may leave them out.
    wanted = [Column("rating", (), False, human, "--human")]
    wanted += [Column(f"score {name}", (), False, name, "--scores") for name in scores]
    for key, names in NAMES.items():
        required, option = needs_texts and key == "prediction", f"--{key.replace('_', '-')}-column"
        wanted.append(Column(key, names, required, choices.get(key), option))
    wanted.append(Column("id", ("id",)))
    places: list[str] = []
    cells: dict[str, list[Any]] = {column.key: [] for column in wanted}
    # A document comes once for each system, and is kept once.
    shared: dict[str, str] = {}
    for row in read_table(path, wanted):
        places.append(f"{path}{f'[{row.sheet}]' if row.sheet else ''}, line {row.line}")
        if isinstance(row, BadRow):
            raise NewssumError(f"{places[-1]}: {row.cause}. Mend or remove that row.")
        for key, cell in row.cells.items():
            if key in NAMES or key == "id":
                texts = () if cell is None else texts_of(cell, key, places[-1])
                cell = tuple(shared.setdefault(text, text) for text in texts if text.strip())
            cells[key].append(cell)

    if positive:
        ratings = _labels(cells["rating"], positive, human)
    else:
        remedy = "give a number, yes or no, or name the label that means yes with --positive"
        ratings = _numbers(cells["rating"], places, human, remedy)
    rated = np.flatnonzero(~np.isnan(ratings))
    if len(np.unique(ratings[rated])) < 2:
        cause = "the same rating in every rated row" if len(rated) else "no rating"
        raise NewssumError(f"The column {human} has {cause}: choose another with --human.")
    notes = []
    if unrated := len(ratings) - len(rated):
        notes.append(f"Rows without a rating are left out: {unrated:,}.")
    ratings, places = ratings[rated], [places[n] for n in rated]
    cells = {key: [column[n] for n in rated] for key, column in cells.items()}
    remedy = "give a number without thousands separators, or leave the cell empty"
    given = {name: _numbers(cells[f"score {name}"], places, name, remedy) for name in scores}

    systems = _numbered(cells["system"], places, "system")
    source = next((key for key in ("doc_id", "document", "reference") if any(cells[key])), "")
    documents = _numbered(cells[source or "doc_id"], places, source)
    keys = [*given.values(), ratings, systems, documents]
    if needs_texts:
        content = zip(*(cells[key] for key in USUAL_NAMES), strict=True)
        keys.insert(0, np.array([fingerprint(*row) for row in content]))
    order = np.lexsort(keys)
    if not source:
        notes.append(
            "Each row counts as a document of its own. If some summarise the same one, the "
            "intervals are too narrow: give --doc-id-column."
        )

    def column(key: str) -> list[Any]:
        return [cells[key][n] for n in order]

    inputs = Inputs(
        ["\n".join(parts) for parts in column("prediction")],
        column("reference") if any(cells["reference"]) else None,
        column("document") if any(cells["document"]) else None,
        ["".join(codes[:1]).strip() or language for codes in column("language")],
        ids=["".join(cells["id"][n]) or str(rated[n] + 1) for n in order],
    )
    given = {name: values[order] for name, values in given.items()}
    documents = documents[order] if source else np.arange(len(order))
    return Rated(ratings[order], given, documents, systems[order], inputs, notes)


def _numbered(cells: list[tuple[str, ...]], places: list[str], what: str) -> np.ndarray:
    if any(cells) and not all(cells):
        raise NewssumError(
            f"{places[cells.index(())]} has no {what}, and other rows have one: fill it in."
        )
    names = {cell: tuple(map(str.strip, cell)) for cell in set(cells)}
    numbers = {name: number for number, name in enumerate(sorted(set(names.values())))}
    return np.array([numbers[names[cell]] for cell in cells])


def _spelling(cell: Any) -> str:
    return str(cell).strip().casefold().replace("−", "-")


def _labels(cells: list[Any], positive: Sequence[str], name: str) -> np.ndarray:
    # pandas writes a column of whole numbers as 5.0 once it has a gap.
    labels = [_spelling("" if cell is None else cell).removesuffix(".0") for cell in cells]
    yes = {_spelling(label).removesuffix(".0") for label in positive}
    if absent := yes.difference(labels):
        raise NewssumError(
            f"The column {name} has no label {min(absent)!r}: give --positive one of "
            f"{shortened(sorted(set(labels)))}."
        )
    # "none" may be a label here, as of a summary's errors.
    missing = _MISSING - yes - {"none"}
    return np.array([math.nan if label in missing else label in yes for label in labels], float)


def _numbers(cells: list[Any], places: list[str], name: str, remedy: str) -> np.ndarray:
    """Yes is 1, no is 0, and a gap is NaN. A list, of several raters' values, gives its mean."""
    lists = [cell if isinstance(cell, list) else [cell] for cell in cells]
    spellings = {_spelling(item) for items in lists for item in items if isinstance(item, str)}
    numerals = set(filter(_NUMBER.fullmatch, spellings))
    marks = {m for s in numerals if not _MAYBE_THOUSANDS.fullmatch(s) for m in ".," if m in s}
    words_fit = all(float(numeral.replace(",", ".")) in (0, 1) for numeral in numerals)

    def number(item: Any, place: str) -> float:
        if item is None or (isinstance(item, int | float) and not math.isinf(item)):
            return math.nan if item is None else float(item)
        text = _spelling(item)
        if text in _MISSING:
            return math.nan
        if text in numerals and math.isfinite(value := float(text.replace(",", "."))):
            # 1,234 is a decimal only where the column's other numbers show it, and 1.234 is
            # one unless they have decimal commas.
            clear = marks == {","} if "," in text else "," not in marks
            if clear or not _MAYBE_THOUSANDS.fullmatch(text):
                return value
            raise NewssumError(
                f"{place}: in the column {name}, {text} could be a decimal or thousands. Save the "
                "numbers with decimal points, and no thousands separators."
            )
        if words_fit and plain(text) in _VERDICTS:
            return _VERDICTS[plain(text)]
        raise NewssumError(f"{place}: the column {name} has {shortened(item)}: {remedy}.")

    found = []
    for items, place in zip(lists, places, strict=True):
        values = [value for item in items if not math.isnan(value := number(item, place))]
        found.append(fmean(values) if values else math.nan)
    return np.array(found)
