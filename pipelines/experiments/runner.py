"""Runs an experiment's steps. Each resumes by itself, so the experiment does too."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipelines.benchmark.results import Results
from pipelines.benchmark.runner import Systems
from pipelines.console import log
from pipelines.corpus.view import open_view
from pipelines.errors import NewssumError
from pipelines.experiments.plan import (
    REFERENCE,
    Step,
    benchmark_keywords,
    function_of,
    options_of,
    read_plan,
)
from pipelines.files import PathLike, as_paths
from pipelines.metrics import DEFAULT_METRICS
from pipelines.metrics.chosen import Metrics, labelled, load_metrics
from pipelines.models.registry import check_name
from pipelines.models.training import is_main_process
from pipelines.models.training.settings import named_languages
from pipelines.tables.memory import Data, on_disk


def run(
    experiment: PathLike,
    dataset: Data,
    *,
    out: PathLike,
    systems: Systems | None = None,
    metrics: Metrics | None = None,
    texts: Mapping[str, PathLike | Sequence[PathLike]] | None = None,
    max_steps: int | None = None,
    limit: int | None = None,
    device: str | None = None,
    jobs: int | None = None,
    seed: int | None = None,
) -> dict[str, Results]:
    """Pretrain, train and benchmark as a paper did. Run it again to resume.

    Args:
        experiment: "wikinewssum", "dacsa", or a TOML file of steps.
        dataset: A dataset folder, a Hub name, or a table in memory with a train split.
        out: The folder for the models and the results.
        systems: More systems for every benchmark, given as to `benchmark`.
        metrics: More metrics for every benchmark, given as to `benchmark`.
        texts: More text to pretrain on: files or folders, by language.
        max_steps: The steps for each model.
        limit: Test a sample of this many examples of each split and language.
        device: cpu, cuda or cuda:N. By default, a GPU if there is one.
        jobs: Worker processes. By default, one for each core.
        seed: Seeds every step.

    Returns:
        The results of each benchmark, by the name of its step.

    Example:
        results = newssum.experiment("dacsa", "catalan", out="runs", max_steps=100)
    """
    more = labelled(systems, "system"), labelled(metrics, "metric")
    models = Path(out) / "models"
    steps = [
        replace(step, options=_benchmarking(step.options, models, *more))
        if step.kind == "benchmark"
        else step
        for step in read_plan(experiment)
    ]
    paths = {language: as_paths(given) for language, given in (texts or {}).items()}
    if paths and not any(step.kind == "pretrain" for step in steps):
        raise NewssumError(f"{experiment} pretrains nothing: leave --texts out.")
    given = {"max_steps": max_steps, "limit": limit, "device": device, "jobs": jobs, "seed": seed}
    with on_disk(dataset) as path:
        return _run_steps(steps, path, Path(out), paths, given)


def _run_steps(
    steps: list[Step],
    dataset: PathLike,
    out: Path,
    paths: Mapping[str, list[Path]],
    given: Mapping[str, Any],
) -> dict[str, Results]:
    models, languages = out / "models", _training_languages(dataset, steps, bool(paths))
    for language in paths.keys() - set(languages):
        raise NewssumError(f"--texts names '{language}': use one of {', '.join(languages)}.")
    by_language = {step.name for step in steps if step.each_language}
    results = {}
    for number, step in enumerate(steps, 1):
        if is_main_process():
            log.info("Step %d of %d: %s %s", number, len(steps), step.kind, step.name)
        function, options = function_of(step.kind), _options(step, given)
        if step.kind == "benchmark":
            # Under torchrun every process trains, and the first alone scores.
            if is_main_process():
                results[step.name] = function(dataset, out=out / "results" / step.name, **options)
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


def _benchmarking(
    options: Mapping[str, Any], models: Path, systems: dict[str, Any], metrics: dict[str, Any]
) -> dict[str, Any]:
    """The benchmark's keywords, with the caller's systems and metrics checked and added."""
    keywords = benchmark_keywords(options)
    own = labelled(options.get("systems"), "system").items()
    filled = {_filled(label, models, {}): _filled(name, models, {}) for label, name in own}
    keywords["systems"] = labelled([filled, systems], "system")
    keywords["metrics"] = [options.get("metrics") or DEFAULT_METRICS, metrics]
    for system in systems.values():
        check_name(system)
    load_metrics(keywords["metrics"], keywords["scoring"])
    return keywords


def _filled(text: str, models: Path, languages: Mapping[str, str]) -> str:
    return REFERENCE.sub(lambda name: str(models / name[1] / languages.get(name[1], "")), text)
