"""`newssum score`: the metrics of one system's predictions."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from pipelines.cli import options
from pipelines.cli.show import show_json, show_lines, show_table
from pipelines.console import log
from pipelines.errors import NewssumError

if TYPE_CHECKING:
    from pipelines.benchmark.scoring import Estimate

ColumnChoice = Annotated[str | None, Option(help="The column's name or position.")]


def score(
    context: typer.Context,
    file: Annotated[
        Path | None,
        typer.Argument(help="A table of prediction, reference and maybe document and language."),
    ] = None,
    predictions: Annotated[
        Path | None, Option(help="In place of a table: a text file, an example on each line.")
    ] = None,
    references: Annotated[
        list[Path] | None, Option(help="Lines up with --predictions. Repeat it for several.")
    ] = None,
    documents: Annotated[
        list[Path] | None, Option(help="Lines up with --predictions. Repeat it for several.")
    ] = None,
    metrics: Annotated[
        list[str] | None,
        Option(help="rouge,abstractivity,bertscore  [default: all but bertscore]"),
    ] = None,
    preset: options.Preset = "default",
    stem: Annotated[bool, Option("--stem", help="Stem words for ROUGE.")] = False,
    language: Annotated[str, Option(help="The language code of rows that have none.")] = "",
    per_example: Annotated[
        bool, Option("--per-example", help="Print a JSON line for each row.")
    ] = False,
    bertscore_model: Annotated[
        str | None, Option(help="A Hub name or a folder.  [default: multilingual BERT]")
    ] = None,
    bertscore_layer: Annotated[
        int | None, Option(min=1, help="[default: the model's tuned layer]")
    ] = None,
    prediction_column: ColumnChoice = None,
    reference_column: ColumnChoice = None,
    document_column: ColumnChoice = None,
    language_column: ColumnChoice = None,
    device: options.Device = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Score predictions with ROUGE, abstractivity and BERTScore, with 95% intervals."""
    from pipelines.benchmark import scoring
    from pipelines.benchmark.inputs import from_lines, from_table
    from pipelines.benchmark.metrics.settings import MULTILINGUAL_BERT

    options.configured(context)
    if file and not (predictions or references or documents):
        choices = {
            "prediction": prediction_column,
            "reference": reference_column,
            "document": document_column,
            "language": language_column,
        }
        inputs = from_table(file, choices)
    elif predictions and references and not file:
        inputs = from_lines(predictions, references, documents or [])
    else:
        raise NewssumError("Give either a table, or --predictions FILE with --references FILE.")
    scored = scoring.score(
        inputs.predictions,
        inputs.references,
        inputs.documents,
        [code or language for code in inputs.languages],
        metrics=metrics,
        preset=preset,
        stem=stem,
        bertscore_model=bertscore_model or MULTILINGUAL_BERT,
        bertscore_layer=bertscore_layer,
        device=device,
        seed=seed,
    )
    by_split = scored.by_group(inputs.splits, seed)
    if per_example:
        show_lines(scored.rows())
        log.info("%s", scored.signature)
        return
    if by_split:
        log.info("%s has rows of %d splits, and each is also scored apart.", file, len(by_split))
    if as_json:
        splits = {split: scoring.as_json(metrics) for split, metrics in by_split.items()}
        show_json(scored.as_json() | ({"splits": splits} if splits else {}))
        return
    for split, own in by_split.items():
        _show(f"split {split or '(none)'}", own)
    _show("all splits pooled" if by_split else "metric", scored.metrics)
    print(scored.signature)


def _show(title: str, metrics: dict[str, "Estimate"]) -> None:
    rows = ([name, *map(_figure, e[:3]), e.examples] for name, e in metrics.items())
    show_table([title, "  mean", "   low", "  high", "examples"], rows)


def _figure(value: float | None) -> str:
    return ("-" if value is None else f"{value:.2f}").rjust(6)
