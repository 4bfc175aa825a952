"""`newssum experiment`: from a dataset to a paper's result tables."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipelines.cli import options
from pipelines.cli.benchmark import show_results
from pipelines.cli.show import show_json
from pipelines.errors import NewssumError
from pipelines.models.training.launcher import is_main_process


def experiment(
    name: Annotated[str, Argument(help="wikinewssum, dacsa, or a TOML file of steps.")],
    dataset: Annotated[Path, Argument(help="A dataset folder or a Hub name.")],
    out: options.Out,
    texts: Annotated[
        list[str] | None, Option(help="More text to pretrain on, as LANG=PATH. Repeats.")
    ] = None,
    max_steps: Annotated[int | None, Option(min=1, help="Steps for each model.")] = None,
    limit: Annotated[
        int | None, Option(min=1, help="Test examples per split and language.")
    ] = None,
    device: options.Device = None,
    jobs: options.Jobs = None,
    seed: Annotated[int | None, Option(min=0, help="Seeds every step.")] = None,
    as_json: options.Json = False,
) -> None:
    """Pretrain, train and benchmark as a paper did. Run it again to resume."""
    from pipelines.experiments import run

    results = run(
        name,
        dataset,
        out=out,
        texts=_by_language(texts or []),
        max_steps=max_steps,
        limit=limit,
        device=device,
        jobs=jobs,
        seed=seed,
    )
    if not is_main_process():
        return
    if as_json:
        show_json({step: found.as_json() for step, found in results.items()})
        return
    for step, found in results.items():
        print(f"==> {step} <==")
        show_results(found)


def _by_language(values: list[str]) -> dict[str, list[Path]]:
    paths: dict[str, list[Path]] = {}
    for value in values:
        language, _, path = value.partition("=")
        if not (path and Path(path).exists()):
            raise NewssumError(f"--texts takes LANG=PATH, with a path that exists, not '{value}'.")
        paths.setdefault(language, []).append(Path(path))
    return paths
