"""`newssum dacsa`. The work is imported when a command runs, so that help is quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import dacsa
from dacsa.crawling.cli import crawl
from pipelines.cli import options
from pipelines.cli.show import show_dataset, show_table
from pipelines.defaults import WORK
from pipelines.errors import NewssumError

if TYPE_CHECKING:
    from pipelines.corpus.folder import Dataset

app = options.new_app("DACSA: newspaper articles and their standfirsts.")
app.command()(crawl)

Column = Annotated[str | None, Option(help="Its name, or its position from 1.")]


@app.command()
def build(
    context: Context,
    out: options.Out,
    inputs: Annotated[
        list[Path] | None,
        Argument(help="Tables, WARC files, HTML, folders or a release. None reads the crawl."),
    ] = None,
    lang: Annotated[list[str] | None, Option(help="Keep only these languages: ca,es.")] = None,
    hold_out: Annotated[list[str] | None, Option(help="A source for test.ni. Repeats.")] = None,
    per_source: Annotated[
        list[str] | None, Option(help="N or LANG=N: each source's pairs in validation and test.i.")
    ] = None,
    preset: options.Preset = "default",
    article_column: Column = None,
    summary_column: Column = None,
    source_column: Column = None,
    url_column: Column = None,
    outlets_file: Annotated[Path | None, Option(help="Your own outlets and CSS rules.")] = None,
    with_crawl: Annotated[
        bool, Option("--with-crawl", help="Add the crawl to the inputs.")
    ] = False,
    refilter: Annotated[bool, Option("--refilter", help="Filter a release's rows too.")] = False,
    resplit: Annotated[
        bool, Option("--resplit", help="Ignore the splits that a release or a table names.")
    ] = False,
    allow_uneven: Annotated[
        bool, Option("--allow-uneven", help="Keep earlier splits even if far from the rule.")
    ] = False,
    keep_splits: options.KeepSplits = None,
    offline: options.Offline = False,
    work: options.Work = WORK,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Filter pairs, remove duplicates, and split them into train, validation, TESTI and TESTNI."""
    (filters,) = options.configured(context, filters=dacsa.Filters())
    dataset = dacsa.build(
        out,
        inputs,
        lang=lang,
        hold_out=hold_out or (),
        per_source=dict(map(_language_and_number, per_source or ())),
        preset=preset,
        filters=filters,
        article_column=article_column,
        summary_column=summary_column,
        source_column=source_column,
        url_column=url_column,
        outlets_file=outlets_file,
        with_crawl=with_crawl,
        refilter=refilter,
        resplit=resplit,
        allow_uneven=allow_uneven,
        offline=offline,
        keep_splits=keep_splits,
        work=work,
        jobs=jobs,
        scheduler=scheduler,
        seed=seed,
    )
    _show(dataset, as_json)


def demo(out: Path) -> "Dataset":
    from dacsa.demo import build_sample

    dataset = build_sample(out / "dacsa", out / "work")
    _show(dataset)
    return dataset


def _language_and_number(text: str) -> tuple[str | None, int]:
    language, _, number = text.rpartition("=")
    if not number.strip().isdecimal():
        raise NewssumError(f"--per-source takes a number, or LANG=NUMBER, not {text!r}.")
    return language.strip().lower() or None, int(number)


def _show(dataset: "Dataset", as_json: bool = False) -> None:
    if not as_json:
        splits = dataset.ledger["splits"]
        rows = (
            [language, source, *(sizes.get(split, 0) for split in splits)]
            for language, sources in dataset.ledger["sources"].items()
            for source, sizes in sources.items()
        )
        show_table(["language", "source", *splits], rows)
    show_dataset(dataset, as_json)
