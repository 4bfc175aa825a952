"""`newssum benchmark` and `newssum export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import pipelines.benchmark
from pipelines.cli import options
from pipelines.cli.show import show_json, show_table
from pipelines.report.escaping import one_line

if TYPE_CHECKING:
    from pipelines.benchmark.results import Results

Dataset = Annotated[Path, Argument(help="A dataset folder, a Hub name, or one file.")]
Splits = Annotated[list[str] | None, Option(help="Splits to score.  [default: the test splits]")]
Languages = Annotated[list[str] | None, Option(help="Languages to score.  [default: all]")]
Limit = Annotated[int | None, Option(min=1, help="A sample of each split and language.")]


def benchmark(
    context: Context,
    dataset: Dataset,
    out: options.Out,
    systems: Annotated[
        list[str] | None,
        Option(help="lead, textrank, centroid, ranker, oracle, kmeans:, model:, llm:."),
    ] = None,
    predictions: Annotated[
        list[str] | None, Option(help="Your own, as [NAME=]FILE. Repeats.")
    ] = None,
    metrics: Annotated[
        list[str] | None,
        Option(help="Of rouge, abstractivity, bertscore.  [default: the first two]"),
    ] = None,
    split: Splits = None,
    lang: Languages = None,
    limit: Limit = None,
    train: Annotated[
        Path | None, Option(help="Examples for ranker.  [default: the train split]")
    ] = None,
    sentences: Annotated[int | None, Option(min=1, help="[default: the summaries' mean]")] = None,
    tokens: Annotated[int | None, Option(min=1, help="A budget in tokens instead.")] = None,
    tokenizer: Annotated[str | None, Option(help="The model whose tokens count.")] = None,
    preset: options.Preset = "default",
    stem: Annotated[bool, Option("--stem", help="Stem words for ROUGE.")] = False,
    bertscore_model: Annotated[str | None, Option(help="[default: multilingual BERT]")] = None,
    bertscore_layer: Annotated[int | None, Option(min=1, help="The layer to compare.")] = None,
    selector: options.Selector = None,
    batch_size: options.DecodingBatch = None,
    beams: options.Beams = None,
    min_tokens: options.MinTokens = None,
    max_tokens: options.MaxTokens = None,
    source_tokens: options.SourceTokens = None,
    precision: options.DecodingPrecision = None,
    llm_prompt: options.LlmPrompt = None,
    device: options.Device = None,
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Run and score systems on a dataset, and write tables and a report."""
    options.configured(context)
    results = pipelines.benchmark.run(
        dataset,
        systems,
        out=out,
        predictions=predictions,
        metrics=metrics,
        split=split,
        lang=lang,
        limit=limit,
        train=train,
        sentences=sentences,
        tokens=tokens,
        tokenizer=tokenizer,
        preset=preset,
        stem=stem,
        bertscore_model=bertscore_model,
        bertscore_layer=bertscore_layer,
        generation=options.generation(context),
        device=device,
        jobs=jobs,
        seed=seed,
    )
    show_results(results, as_json)


def export(
    context: Context,
    dataset: Dataset,
    out: Annotated[Path, Option(help="The .jsonl file to write.")],
    split: Splits = None,
    lang: Languages = None,
    limit: Limit = None,
    config: options.Config = None,
) -> None:
    """Write a test set with its ids, to make predictions for with your own code."""
    options.configured(context)
    count = pipelines.benchmark.export_test_set(dataset, out, split=split, lang=lang, limit=limit)
    print(f"Wrote {count:,} examples to {out}. Add a prediction to each, and keep its id.")


def show_results(results: "Results", as_json: bool = False) -> None:
    from pipelines.benchmark.export import line_cells
    from pipelines.benchmark.tables import LEGEND, result_tables, table_notes

    if as_json:
        show_json(results.as_json())
        return
    for table in result_tables(results):
        if not table.detail:
            print(table.title)
            show_table(table.header, (line_cells(x, str, "{}*", "{}~") for x in table.lines))
    print(
        f"With 95% intervals. * and ~ mark {LEGEND}.",
    )
    print(*map(one_line, table_notes(results)), sep="\n")
    print(f"Signature: {results.signature}\nReport: {results.folder / 'report.html'}")
