"""`newssum pretrain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import pipelines.models.pretraining
from pipelines.cli import options, training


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
    max_steps: training.MaxSteps = None,
    lang: Annotated[list[str] | None, Option(help="Languages to read.  [default: all]")] = None,
    document: Annotated[
        str, Option(help="A document of a text file: line, block (up to a blank line), file, auto.")
    ] = "auto",
    vocab_size: Annotated[int | None, Option(help="Tokens in the vocabulary.")] = None,
    max_length: Annotated[int | None, Option(help="The model's positions.")] = None,
    batch_size: training.BatchSize = None,
    micro_batch: training.MicroBatch = None,
    learning_rate: training.LearningRate = None,
    warmup_steps: training.WarmupSteps = None,
    weight_decay: training.WeightDecay = None,
    validate_every: training.ValidateEvery = None,
    save_every: training.SaveEvery = None,
    precision: training.Precision = "auto",
    compile: training.Compile = "auto",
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
    training.show_outcomes([pipelines.models.pretraining.pretrain(**given)], as_json)
