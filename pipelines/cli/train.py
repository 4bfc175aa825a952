"""`newssum train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import pipelines.models.training
from pipelines.cli import options, training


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
    limit: Annotated[int | None, Option(min=1, help="Examples per split and language.")] = None,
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
    max_steps: training.MaxSteps = None,
    batch_size: training.BatchSize = None,
    micro_batch: training.MicroBatch = None,
    learning_rate: training.LearningRate = None,
    warmup_steps: training.WarmupSteps = None,
    weight_decay: training.WeightDecay = None,
    max_grad_norm: Annotated[float | None, Option(help="Gradients are clipped to it.")] = None,
    validate_every: training.ValidateEvery = None,
    save_every: training.SaveEvery = None,
    precision: training.Precision = "auto",
    compile: training.Compile = "auto",
    device: options.Device = None,
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Fine-tune a model on a dataset. The same command resumes it."""
    options.configured(context)
    given = {k: v for k, v in context.params.items() if k not in ("config", "as_json")}
    training.show_outcomes(pipelines.models.training.train(**given), as_json)
