"""What a metric is, and how one is found by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version

import numpy as np

from pipelines.config import PRESETS, check_choice
from pipelines.errors import NewssumError

Scores = dict[str, np.ndarray]


def _with_parts(*names: str) -> tuple[str, ...]:
    return tuple(name + part for name in names for part in ("", "_precision", "_recall"))


NAMES = {
    "rouge": _with_parts("rouge1", "rouge2", "rougeL", "rougeLsum"),
    "abstractivity": (
        *("coverage", "density", "compression", "abstractivity", "reordering"),
        *("novel1", "novel2", "novel3", "novel4"),
    ),
    "bertscore": _with_parts("bertscore"),
}
FAMILIES = tuple(NAMES)

MULTILINGUAL_BERT = "google-bert/bert-base-multilingual-cased"
# The layers that BERTScore's authors tuned, by the models' names with and without their owners.
_LAYERS = {
    spelling: layer
    for name, layer in {
        MULTILINGUAL_BERT: 9,
        "google-bert/bert-base-uncased": 9,
        "distilbert/distilbert-base-uncased": 5,
        "distilbert/distilbert-base-multilingual-cased": 5,
        "FacebookAI/roberta-base": 10,
        "FacebookAI/roberta-large": 17,
        "FacebookAI/xlm-roberta-base": 9,
        "FacebookAI/xlm-roberta-large": 17,
    }.items()
    for spelling in (name, name.partition("/")[2])
}


@dataclass(frozen=True)
class Scoring:
    """With `split_lines`, ROUGE-Lsum splits a text that has no line break into sentences."""

    preset: str = "default"
    stem: bool = False
    split_lines: bool = True
    bertscore_model: str = MULTILINGUAL_BERT
    bertscore_layer: int | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        check_choice("preset", self.preset, PRESETS)

    @property
    def paper(self) -> bool:
        return self.preset == "paper"

    def layer(self) -> int:
        layer = self.bertscore_layer
        if layer is None:
            layer = _LAYERS.get(self.bertscore_model)
        if layer is None or layer < 1:
            raise NewssumError(
                f"BERTScore needs a layer of {self.bertscore_model}, counted from 1: "
                "choose it with --bertscore-layer."
            )
        return layer


def score_family(
    family: str,
    systems: Sequence[Sequence[str]],
    references: Sequence[Sequence[str]],
    documents: Sequence[Sequence[str]] | None,
    languages: Sequence[str],
    scoring: Scoring,
) -> list[Scores]:
    """For each system, an array of per-example values for each of the family's `NAMES`.

    `references` and `documents` hold a list for each example. NaN marks an undefined value.
    """
    check_choice("metric", family, FAMILIES)
    others = [("languages", languages), *(("predictions", system) for system in systems)]
    for name, column in others + ([] if documents is None else [("documents", documents)]):
        if len(column) != len(references):
            raise NewssumError(
                f"There are {len(column):,} {name} for {len(references):,} references: "
                "give one for each example, in the same order."
            )
    name, targets = ("reference", references)
    if family == "abstractivity":
        if documents is None:
            raise NewssumError("Abstractivity needs the documents: give them, or leave it out.")
        name, targets = ("document", documents)
    # A bare string would otherwise pass for a list of one-letter texts.
    lists = [[texts] if isinstance(texts, str) else texts for texts in targets]
    for number, texts in enumerate(lists, 1):
        if not any(text.strip() for text in texts):
            raise NewssumError(f"Example {number} has no {name}: fill it in or remove the example.")
    if not systems:
        return []
    table = import_module(f"{__package__}.{family}").score(systems, lists, languages, scoring)
    return [dict(zip(NAMES[family], rows.T.copy(), strict=True)) for rows in table]


def signature(families: Sequence[str], scoring: Scoring) -> str:
    """Every setting that shapes the families' scores, as `key:value|key:value`."""
    fields = {"newssum": version("newssum"), "preset": scoring.preset}
    for family in sorted(families, key=FAMILIES.index):
        fields |= _settings(family, scoring)
    return "|".join(f"{key}:{value}" for key, value in fields.items())


def family_fingerprint(family: str, scoring: Scoring) -> str:
    """Changes with the family's code, libraries, weights and settings."""
    from pipelines.stages.fingerprint import code_fingerprint, fingerprint

    check_choice("metric", family, FAMILIES)
    parts = [code_fingerprint(__name__), code_fingerprint(f"{__package__}.{family}")]
    if family == "bertscore":
        from pipelines.pretrained import weights_fingerprint

        parts.append(weights_fingerprint(scoring.bertscore_model))
    return fingerprint(parts, _settings(family, scoring))


def _settings(family: str, scoring: Scoring) -> dict[str, str]:
    if family == "rouge":
        return {
            "tok": "ascii" if scoring.paper else "unicode",
            "stem": ("porter" if scoring.paper else "snowball") if scoring.stem else "no",
            "lsum": "sentences" if scoring.split_lines else "lines",
        }
    if family == "abstractivity":
        return {"fragments": "greedy", "p": "2"}
    return {
        "bert": scoring.bertscore_model,
        "layer": str(scoring.layer()),
        "idf": "no",
        "rescale": "no",
        "long": "cut" if scoring.paper else "whole",
    }
