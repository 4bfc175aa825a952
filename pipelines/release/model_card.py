"""The card of a released model: how it was trained, and its scores."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import yaml

from pipelines.benchmark.results import RESULTS, RESULTS_FORMAT
from pipelines.corpus.folder import CARD
from pipelines.errors import NewssumError
from pipelines.files import check_format, read_json, write_text
from pipelines.models.checkpoint import Recipe
from pipelines.models.loading import weights_fingerprint
from pipelines.release.secrets import scrubbed
from pipelines.report.page import render

_HUB_NAME = re.compile(r"[\w.-]+/[\w.-]+")
_HEADLINE = ("rouge1", "rouge2", "rougeL", "rougeLsum", "bertscore", "abstractivity")


@dataclass(frozen=True)
class Scores:
    dataset: str
    signature: str
    oracle: bool
    rows: list[dict[str, Any]]


@dataclass(frozen=True)
class Model:
    """`place` is its folder in the release, and empty for the top."""

    place: str
    recipe: Recipe
    record: dict[str, Any]
    scores: list[Scores]

    @property
    def settings(self) -> list[tuple[str, Any]]:
        record = {k: v for k, v in self.record.items() if k not in ("format", "losses")}
        return list(_flat(record | asdict(self.recipe)))


def write_model_card(folder: Path, models: list[Model], name: str) -> None:
    metadata = yaml.safe_dump(_metadata(models, name), allow_unicode=True, sort_keys=False)
    write_text(folder / CARD, render("model_card.md", metadata=metadata, name=name, models=models))


def read_results(path: Path) -> dict[str, Any]:
    file = path / RESULTS if path.is_dir() else path
    results = read_json(file) if file.is_file() else None
    if not (isinstance(results, dict) and {"systems", "rows", "dataset"} <= results.keys()):
        raise NewssumError(f"{path} holds no results: give the --out of `newssum benchmark`.")
    check_format(results.get("format"), RESULTS_FORMAT, str(file))
    return results


def scores_of(results: dict[str, Any], checkpoint: Path) -> list[Scores]:
    """By the digest of the files: a system's label may be a path, or another model's by now."""
    weights = weights_fingerprint(str(checkpoint))
    shown = [r for r in results["rows"] if r["metric"] in _HEADLINE and r["value"] is not None]
    signature = "|".join(scrubbed(results["signature"].split("|")))
    return [
        Scores(
            results["dataset"],
            signature,
            system["oracle"],
            [row for row in shown if row["system"] == label],
        )
        for label, system in results["systems"].items()
        if system.get("weights") == weights
    ]


def _metadata(models: list[Model], name: str) -> dict[str, Any]:
    def hub_names(key: str) -> list[str]:
        names = {str((model.record.get(key) or {}).get("name")) for model in models}
        return sorted(filter(_HUB_NAME.fullmatch, names))

    results = [result for model in models for result in _indexed(model)]
    metadata = {
        "library_name": "transformers",
        "pipeline_tag": "summarization",
        "tags": ["summarization", "news", "newssum"],
        "language": sorted({code for model in models for code in model.recipe.languages}),
        "base_model": hub_names("model"),
        "datasets": hub_names("dataset"),
        "model-index": results and [{"name": name.rpartition("/")[2], "results": results}],
    }
    return {key: value for key, value in metadata.items() if value}


def _indexed(model: Model) -> Iterator[dict[str, Any]]:
    # The index has no room to say that a selector read the references.
    for scores in (scores for scores in model.scores if not scores.oracle):
        parts: dict[tuple[str, str], list[dict[str, Any]]] = {}
        for row in scores.rows:
            # Nor to say which of several models a score is from, so each gives its own language's.
            if model.place in ("", row["language"]):
                metric = {"type": row["metric"], "value": round(row["value"], 2)}
                parts.setdefault((row["language"], row["split"]), []).append(metric)
        for (language, split), metrics in parts.items():
            dataset = {"name": scores.dataset, "type": scores.dataset}
            yield {
                "task": {"type": "summarization"},
                "dataset": dataset | {"config": language, "split": split},
                "metrics": metrics,
            }


def _flat(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key} ")
        elif value not in (None, "", [], ()):
            shown = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
            yield f"{prefix}{key}".replace("_", " "), shown
