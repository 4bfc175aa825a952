"""Options and output that `train` and `pretrain` share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pipelines.cli.show import show_json, show_table
from pipelines.models.training.launcher import is_main_process

if TYPE_CHECKING:
    from pipelines.models.training.outcome import Outcome

MaxSteps = Annotated[int | None, Option(min=1, help="The number of updates.")]
BatchSize = Annotated[int | None, Option(min=1, help="Examples per update, over all processes.")]
MicroBatch = Annotated[int | None, Option(min=1, help="Examples on a device at once.")]
LearningRate = Annotated[float | None, Option(help="The peak learning rate.")]
WarmupSteps = Annotated[int | None, Option(min=0, help="Updates until the peak rate.")]
WeightDecay = Annotated[float | None, Option(min=0, help="AdamW's weight decay.")]
ValidateEvery = Annotated[int | None, Option(min=1, help="Updates between validations.")]
SaveEvery = Annotated[int | None, Option(min=1, help="Updates between saves for resuming.")]
Precision = Annotated[str, Option(help="bf16, fp32, or auto: bf16 on a GPU that has it.")]
Compile = Annotated[str, Option(help="on, off, or auto: on a GPU, from 2,000 updates.")]


def show_outcomes(outcomes: Sequence["Outcome"], as_json: bool = False) -> None:
    if not is_main_process():
        return
    if as_json:
        show_json({"models": [outcome.as_json() for outcome in outcomes]})
        return
    show_table(
        ["model", "steps", "best step", "validation loss before", "after"],
        (
            [o.folder, o.steps, o.best_step, f"{o.initial_loss:.4f}", f"{o.best_loss:.4f}"]
            for o in outcomes
        ),
    )
