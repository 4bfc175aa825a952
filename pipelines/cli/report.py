"""`newssum report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipelines.cli.options import Jobs, Json, Seed
from pipelines.cli.show import show_json, show_table
from pipelines.report.escaping import one_line


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="A dataset folder.")],
    selector: Annotated[
        list[str] | None,
        Option(help="Extractive systems, with commas: adds the recall after each."),
    ] = None,
    sentences: Annotated[
        int | None, Option(min=1, help="The sentences that a selector keeps.  [default: 3]")
    ] = None,
    tokens: Annotated[int | None, Option(min=1, help="Or so many tokens of --tokenizer.")] = None,
    tokenizer: Annotated[str | None, Option(help="A model's name or folder.")] = None,
    sample: Annotated[
        int | None, Option(min=1, help="Rows per language for ROUGE, abstractivity, near copies.")
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Print a dataset's statistics, and rewrite its report.html."""
    from pipelines.corpus.folder import REPORT
    from pipelines.report import dataset
    from pipelines.report import dataset_tables as tables

    statistics = dataset.report(folder, selector, sentences, tokens, tokenizer, sample, seed, jobs)
    if as_json:
        show_json(statistics)
        return
    counts = statistics["counts"]
    for table in [
        tables.overview(counts),
        *tables.sizes(counts, "split"),
        *tables.sizes(counts, "source"),
        *tables.measures(statistics["sample"]),
        tables.leaks(statistics, list(counts["leaks"]["id"])),
    ]:
        print(one_line(f"{table.title}. {table.note}".strip()))
        widths = [0, *(max(map(len, c)) for c in zip(table.header, *table.rows, strict=True))]
        del widths[1]  # names stay on the left
        show_table(table.header, [list(map(str.rjust, row, widths)) for row in table.rows])
    print(f"Report: {folder / REPORT}")
