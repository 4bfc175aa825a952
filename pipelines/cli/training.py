"""`newssum train` and `newssum pretrain`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import pipelines.models.pretraining
import pipelines.models.training
from pipelines.cli import options
from pipelines.cli.show import show_json, show_table
from pipelines.models.training.launcher import is_main_process

if TYPE_CHECKING:
    from pipelines.models.training.folder import Outcome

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


def _show(outcomes: Sequence["Outcome"], as_json: bool) -> None:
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


def train(
    context: Context,
    dataset: Annotated[Path, Argument(help="A dataset folder, a Hub name, or one file.")],
    model: Annotated[str, Option(help="A sequence-to-sequence model's folder or Hub name.")],
    out: options.Out,
    scenario: Annotated[
        str | None, Option(help="joint, per-language or zero-shot.  [default: joint]")
    ] = None,
    lang: Annotated[list[str] | None, Option(help="Languages to train on.  [default: all]")] = None,
    validation: Annotated[
        Path | None, Option(help="[default: the validation split, or 5% held out]")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="A sample of each split and language.")] = None,
    selector: Annotated[
        str | None,
        Option(help="An extractive system, or none.  [default: oracle for several documents]"),
    ] = None,
    prompt: Annotated[
        str | None, Option(help="Goes before each text; may hold {language}.")
    ] = None,
    source_tokens: Annotated[int | None, Option(min=1, help="The longest input.")] = None,
    target_tokens: Annotated[int | None, Option(min=1, help="The longest summary.")] = None,
    preset: options.Preset = "default",
    epochs: Annotated[int | None, Option(min=1, help="Passes; --max-steps overrides it.")] = None,
    max_steps: MaxSteps = None,
    batch_size: BatchSize = None,
    micro_batch: MicroBatch = None,
    learning_rate: LearningRate = None,
    warmup_steps: WarmupSteps = None,
    weight_decay: WeightDecay = None,
    max_grad_norm: Annotated[float | None, Option(help="Gradients are clipped to it.")] = None,
    validate_every: ValidateEvery = None,
    save_every: SaveEvery = None,
    precision: Precision = "auto",
    compile: Compile = "auto",
    device: options.Device = None,
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Fine-tune a model on a dataset. The same command resumes it."""
    options.configured(context)
    given = {k: v for k, v in context.params.items() if k not in ("config", "as_json")}
    _show(pipelines.models.training.train(**given), as_json)


def pretrain(
    context: Context,
    inputs: Annotated[
        list[Path], Argument(help="Text files, tables, folders, Wikipedia dumps or datasets.")
    ],
    out: options.Out,
    size: Annotated[
        str | None, Option(help="tiny, small, base or large (NASCA's).  [default: small]")
    ] = None,
    tasks: Annotated[
        list[str] | None,
        Option(help="Of permutation, infilling, gap-sentences, next-segment.  [default: all]"),
    ] = None,
    max_steps: MaxSteps = None,
    lang: Annotated[list[str] | None, Option(help="Languages to read.  [default: all]")] = None,
    document: Annotated[
        str, Option(help="A document of a text file: line, block (up to a blank line), file, auto.")
    ] = "auto",
    vocab_size: Annotated[int | None, Option(help="Tokens in the vocabulary.")] = None,
    max_length: Annotated[int | None, Option(help="The model's positions.")] = None,
    batch_size: BatchSize = None,
    micro_batch: MicroBatch = None,
    learning_rate: LearningRate = None,
    warmup_steps: WarmupSteps = None,
    weight_decay: WeightDecay = None,
    validate_every: ValidateEvery = None,
    save_every: SaveEvery = None,
    precision: Precision = "auto",
    compile: Compile = "auto",
    preset: options.Preset = "default",
    device: options.Device = None,
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Train a tokeniser and a BART from scratch. Run it again to resume."""
    options.configured(context)
    given = {k: v for k, v in context.params.items() if k not in ("config", "as_json")}
    _show([pipelines.models.pretraining.pretrain(**given)], as_json)
