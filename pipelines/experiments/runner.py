"""Runs an experiment's steps. Each resumes by itself, so the experiment does too."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pipelines.benchmark.results import Results
from pipelines.config import as_names
from pipelines.console import log
from pipelines.corpus.view import open_view
from pipelines.errors import NewssumError
from pipelines.experiments.plan import (
    GENERATION,
    REFERENCE,
    Step,
    function_of,
    generation_of,
    options_of,
    read_plan,
)
from pipelines.files import PathLike, as_paths
from pipelines.models.training.launcher import is_main_process
from pipelines.models.training.settings import named_languages


def run(
    experiment: PathLike,
    dataset: PathLike,
    *,
    out: PathLike,
    texts: Mapping[str, PathLike | Sequence[PathLike]] | None = None,
    max_steps: int | None = None,
    limit: int | None = None,
    device: str | None = None,
    jobs: int | None = None,
    seed: int | None = None,
) -> dict[str, Results]:
    """The results of each benchmark. `texts` holds more pretraining inputs, by language."""
    steps, models = read_plan(experiment), Path(out) / "models"
    paths = {language: as_paths(given) for language, given in (texts or {}).items()}
    if "," in str(out):
        raise NewssumError("A comma in --out would split the systems' names: give another folder.")
    if paths and not any(step.kind == "pretrain" for step in steps):
        raise NewssumError(f"{experiment} pretrains nothing: leave --texts out.")
    languages = _training_languages(dataset, steps, bool(paths))
    for language in paths.keys() - set(languages):
        raise NewssumError(f"--texts names '{language}': use one of {', '.join(languages)}.")

    given = {"max_steps": max_steps, "limit": limit, "device": device, "jobs": jobs, "seed": seed}
    by_language = {step.name for step in steps if step.each_language}
    results = {}
    for number, step in enumerate(steps, 1):
        if is_main_process():
            log.info("Step %d of %d: %s %s", number, len(steps), step.kind, step.name)
        function, options = function_of(step.kind), _options(step, given)
        if step.kind == "benchmark":
            # Under torchrun every process trains, and the first alone scores.
            if is_main_process():
                folder = Path(out) / "results" / step.name
                results[step.name] = function(dataset, out=folder, **_benchmarking(options, models))
            continue
        asked = named_languages(options.get("lang"))
        for language in (asked or languages) if step.each_language else [""]:
            call = options | ({"lang": language} if language else {})
            call["out"] = models / step.name / language
            if step.kind == "pretrain":
                chosen = named_languages(call.get("lang")) or paths
                function([dataset, *(t for code in chosen for t in paths.get(code, ()))], **call)
            else:
                start = _filled(call.pop("model"), models, dict.fromkeys(by_language, language))
                function(dataset, start, **call)
    return results


def _training_languages(dataset: PathLike, steps: Sequence[Step], has_texts: bool) -> list[str]:
    """The train split's languages, if anything goes by language."""
    by_language = has_texts or any(step.each_language for step in steps)
    trains_and_scores = {step.kind == "benchmark" for step in steps} == {True, False}
    if not (by_language or trains_and_scores):
        return []
    view = open_view(dataset)
    # One file without splits would be both trained on and scored on.
    if "train" not in view.splits:
        raise NewssumError(
            f"{dataset} has no train split: give a dataset folder, a Hub name, or a file with a "
            "split column."
        )
    return view.languages("train") if by_language else []


def _options(step: Step, given: Mapping[str, Any]) -> dict[str, Any]:
    """The step's options under those of the command that apply to it."""
    # In training, a limit would mean training examples.
    taken = set(options_of(step.kind)) - (set() if step.kind == "benchmark" else {"limit"})
    return step.options | {k: v for k, v in given.items() if v is not None and k in taken}


def _benchmarking(options: Mapping[str, Any], models: Path) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in GENERATION} | {
        "systems": [_filled(system, models, {}) for system in as_names(options.get("systems"))],
        "generation": generation_of(options),
    }


def _filled(text: str, models: Path, languages: Mapping[str, str]) -> str:
    return REFERENCE.sub(lambda name: str(models / name[1] / languages.get(name[1], "")), text)
