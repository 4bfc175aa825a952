"""One training run: what makes it this very run, and the record that it leaves."""

import math
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pipelines.console import log
from pipelines.files import read_json
from pipelines.models.checkpoint import Recipe
from pipelines.models.training import folder
from pipelines.models.training.folder import Outcome
from pipelines.models.training.processes import Processes
from pipelines.models.training.settings import OPERATIONAL, Schedule


@dataclass(frozen=True)
class Run:
    out: Path
    # Names the data, the model and the settings. It is written to training.json.
    identity: dict[str, Any]
    schedule: Schedule
    recipe: Recipe


@dataclass
class History:
    step: int = 0
    best_step: int | None = None
    best_loss: float = math.inf
    # A row for each validation, and the training losses since the last one.
    losses: list[dict[str, Any]] = field(default_factory=list)
    recent: list[float] = field(default_factory=list)


def begin(run: Run, team: Processes) -> Outcome | None:
    """Gives the claimed folder to `run`, unless it holds another. The outcome if it has ended."""
    shaping = {key: value for key, value in asdict(run.schedule).items() if key not in OPERATIONAL}
    identity = {**run.identity, "schedule": shaping, "recipe": asdict(run.recipe)}

    def look() -> Outcome | None:
        folder.check_identity(run.out, identity)
        if not (run.out / folder.RECORD).exists():
            return None
        log.info(f"{run.out} is already trained.")
        return _ended(run.out)

    return team.on_main(look)


def end(run: Run, team: Processes, history: History, precision: str) -> Outcome:
    """Publishes the best checkpoint, with training.json."""
    best_step = history.best_step
    assert best_step is not None
    if history.best_loss >= history.losses[0]["validation"]:
        log.warning("Training did not lower the validation loss: try another --learning-rate.")
    record = {
        "format": folder.RUN_FORMAT,
        **run.identity,
        "schedule": asdict(run.schedule),
        "precision": precision,
        "processes": team.count,
        "versions": {name: version(name) for name in ("newssum", "torch", "transformers")},
        "best_step": best_step,
        "best_loss": history.best_loss,
        "losses": history.losses,
    }
    team.on_main(lambda: folder.publish(run.out, best_step, record))
    return team.on_main(lambda: _ended(run.out))


def _ended(out: Path) -> Outcome:
    folder.tidy(out)
    return Outcome(out, read_json(out / folder.RECORD))
