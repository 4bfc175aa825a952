"""Score one system's predictions, given as lists, as a table or as files of lines."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipelines.benchmark.intervals import RESAMPLES, interval, mean, resampled_means
from pipelines.config import as_names, check_choice
from pipelines.console import log
from pipelines.errors import NewssumError
from pipelines.example import divided, marks_as_lines
from pipelines.metrics import FAMILIES, Scores, Scoring, score_family, signature
from pipelines.metrics.metric import MULTILINGUAL_BERT
from pipelines.tables import BadRow, Column, read_table
from pipelines.tables.formats import keep_line_ends, open_text
from pipelines.tables.rows import items_of

Texts = Iterable[str | Sequence[str]]


class Estimate(NamedTuple):
    """A mean and its 95% interval over the examples where it is defined. One has no interval."""

    value: float | None
    low: float | None
    high: float | None
    examples: int


@dataclass(frozen=True)
class Scored:
    signature: str
    metrics: dict[str, Estimate]
    per_example: Scores

    def rows(self) -> Iterator[dict[str, float | None]]:
        for values in zip(*self.per_example.values(), strict=True):
            yield dict(zip(self.per_example, map(_number, values), strict=True))

    def by_group(self, groups: Sequence[str], seed: int) -> dict[str, dict[str, Estimate]]:
        """Each group's own metrics, given each example's group. Empty unless there are several."""
        names, labels = sorted(set(groups)), np.array(groups)
        return {
            name: _estimates({m: v[labels == name] for m, v in self.per_example.items()}, seed)
            for name in (names if len(names) > 1 else ())
        }

    def as_json(self) -> dict[str, Any]:
        return {"signature": self.signature, "metrics": as_json(self.metrics)}


def as_json(metrics: dict[str, Estimate]) -> dict[str, Any]:
    return {name: estimate._asdict() for name, estimate in metrics.items()}


def score(
    predictions: Iterable[str],
    references: Texts,
    documents: Texts | None = None,
    languages: str | Iterable[str] | None = None,
    *,
    metrics: str | list[str] | tuple[str, ...] | None = None,
    preset: str = "default",
    stem: bool = False,
    bertscore_model: str = MULTILINGUAL_BERT,
    bertscore_layer: int | None = None,
    device: str | None = None,
    seed: int = 0,
) -> Scored:
    """Each example has a prediction, and one text or a list as its references and its documents.

    The metrics are by default ROUGE and, given documents, abstractivity.
    """
    scoring = Scoring(preset, stem, preset != "paper", bertscore_model, bertscore_layer, device)
    predicted = _column("prediction", predictions)
    targets = [list(map(marks_as_lines, texts)) for texts in _lists("reference", references)]
    sources = None if documents is None else list(map(divided, _lists("document", documents)))
    if not targets:
        raise NewssumError("There is nothing to score: give at least one example.")
    for number, text in enumerate(predicted, 1):
        if not isinstance(text, str):
            raise NewssumError(f"Prediction {number} is no text: give a string, even an empty one.")
    predicted = list(map(marks_as_lines, predicted))
    families = as_names(metrics) or ["rouge", *(["abstractivity"] if sources else [])]
    for family in families:
        check_choice("metric", family, FAMILIES)
    codes = _languages(languages, targets, detect=stem and not scoring.paper)
    values: Scores = {}
    for family in sorted(families, key=FAMILIES.index):  # the quick ones fail first
        values |= score_family(family, [predicted], targets, sources, codes, scoring)[0]
    if empty := sum(not text.strip() for text in predicted):
        log.warning("Empty predictions: %d. They score 0, and have no abstractivity.", empty)
    counts = {len(texts) for texts in targets}
    fields = [
        signature(families, scoring),
        f"lang:{'+'.join(sorted({code or 'und' for code in codes}))}",
        f"nrefs:{counts.pop() if len(counts) == 1 else 'var'}",
        f"bs:{RESAMPLES}|seed:{seed}",
    ]
    return Scored("|".join(fields), _estimates(values, seed), values)


def _estimates(values: Scores, seed: int) -> dict[str, Estimate]:
    resampled = resampled_means(list(values.values()), seed)
    return dict(zip(values, map(_estimate, values.values(), resampled), strict=True))


def _column(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | bytes | dict | set):
        raise NewssumError(f"The {name}s are not a list: give one item for each example.")
    return list(values)


def _lists(name: str, values: Texts) -> list[list[str]]:
    lists = []
    for number, value in enumerate(_column(name, values), 1):
        texts = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
        if not all(isinstance(text, str) for text in texts):
            raise NewssumError(f"The {name} of example {number} is no text: give it as a string.")
        lists.append([text for text in texts if text.strip()])
    return lists


def _languages(
    given: str | Iterable[str] | None, references: list[list[str]], detect: bool
) -> list[str]:
    if given is None or isinstance(given, str):
        given = [given or ""] * len(references)
    codes = [code if isinstance(code, str) else "" for code in given]
    if detect and not all(codes) and len(codes) == len(references):
        from pipelines.text.language import detect_language

        pairs = zip(codes, references, strict=True)
        return [code or detect_language(" ".join(texts)) for code, texts in pairs]
    return codes


def _estimate(values: np.ndarray, means: np.ndarray) -> Estimate:
    defined = values[~np.isnan(values)]
    low, high = interval(means, defined.size) if defined.size > 1 else (None, None)
    return Estimate(_number(mean(defined)), low, high, defined.size)


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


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
