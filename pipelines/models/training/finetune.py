"""Fine-tuning: which models a dataset and the options call for, and with which settings."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pipelines.config import PRESETS, check_choice
from pipelines.errors import NewssumError
from pipelines.files import PathLike
from pipelines.models.checkpoint import read_recipe
from pipelines.models.training.data import Survey, data_for, open_splits
from pipelines.models.training.folder import Outcome
from pipelines.models.training.settings import (
    SCENARIOS,
    against_paper,
    choose_settings,
    given_settings,
    named_languages,
)
from pipelines.pretrained import require_models, weights_fingerprint


def train(
    dataset: PathLike,
    model: PathLike,
    out: PathLike,
    *,
    scenario: str | None = None,
    lang: str | list[str] | None = None,
    validation: PathLike | None = None,
    limit: int | None = None,
    preset: str = "default",
    device: str | None = None,
    jobs: int | None = None,
    seed: int = 0,
    **settings: Any,
) -> list[Outcome]:
    """Trains or resumes one model, or one for each language. `settings` are `Settings`' fields."""
    check_choice("preset", preset, PRESETS)
    check_choice("scenario", scenario or "joint", SCENARIOS)
    given = given_settings(settings)
    require_models()
    from pipelines.models.training.job import Job, train_job
    from pipelines.models.training.processes import processes
    from pipelines.models.training.run import Run

    name, out, asked = str(model), Path(out), _asked_languages(lang, scenario)
    with processes() as team:
        team.device(device)  # a wrong name must not wait for a whole corpus to be read
        base = read_recipe(name)
        origin = {
            "name": Path(name).resolve().name if Path(name).is_dir() else name,
            "weights": team.on_main(partial(weights_fingerprint, name)),
        }
        splits = open_splits(dataset, validation, limit)
        surveys = team.on_main(lambda: [split.survey(asked) for split in splits])
        languages = _found_languages(surveys[0], asked, dataset)
        selects = surveys[0].multi_document
        paper = ("WikinewsSum" if selects else "DACSA") if preset == "paper" else None
        scenario = scenario or ("per-language" if paper == "DACSA" and languages[1:] else "joint")
        planned = []
        for place, group in _places(out, languages, scenario).items():
            data = data_for(group, splits, surveys, seed)
            if validation is not None and data.about["held_out"]:
                raise NewssumError(
                    f"{validation} has no validation example in {', '.join(group)}: add some, "
                    "or leave --validation out."
                )
            several = len(group) > 1 or scenario == "zero-shot"
            chosen = choose_settings(given, paper, base, several, selects)
            schedule = chosen.schedule(data.training.count, seed)
            identity = {
                "model": origin,
                "dataset": data.about,
                "scenario": scenario,
                "batch_size": chosen.batch_size,
                "paper": paper and against_paper(chosen, given, paper),
            }
            run = Run(place, identity, schedule, chosen.recipe(group))
            planned.append(Job(run, name, data, chosen.batch_size, paper))
        return [train_job(job, team, device, jobs) for job in planned]


def _asked_languages(lang: str | list[str] | None, scenario: str | None) -> list[str]:
    asked = named_languages(lang)
    if scenario == "zero-shot" and asked not in ([], ["en"]):
        raise NewssumError("The zero-shot scenario trains on English alone: leave --lang out.")
    return ["en"] if scenario == "zero-shot" else asked


def _found_languages(survey: Survey, asked: Sequence[str], dataset: PathLike) -> tuple[str, ...]:
    missing = [language for language in asked if language not in survey.counts]
    if missing or not survey.counts:
        where = f" in {', '.join(missing)}" if missing else ""
        raise NewssumError(
            f"{dataset} has no training example{where}: check the dataset, --lang and --scenario."
        )
    return tuple(sorted(survey.counts))


def _places(out: Path, languages: tuple[str, ...], scenario: str) -> dict[Path, tuple[str, ...]]:
    """The folder of each model, and its languages."""
    apart = scenario == "per-language"
    # The benchmark could not tell which of the two kinds such a folder stands for.
    other_kind = ("config.json", "resume/run.json") if apart else ("*/resume/run.json",)
    if any(any(out.glob(pattern)) for pattern in other_kind):
        raise NewssumError(
            f"{out} holds {'a model' if apart else 'models in subfolders'}: give another --out."
        )
    if not apart:
        return {out: languages}
    for language in languages:
        if not re.fullmatch(r"[\w-]+", language):
            raise NewssumError(f"'{language}' is no language code: mend the dataset.")
    return {out / language: (language,) for language in languages}
