"""`newssum dacsa crawl`. The work is imported when the command runs, so that help is quick."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from pipelines.cli import options
from pipelines.cli.show import counts_line, show_json, show_table
from pipelines.defaults import WORK
from pipelines.errors import NewssumError


def crawl(
    context: Context,
    outlets: Annotated[
        list[str] | None,
        Argument(help="Outlet names, a language (ca, es), or addresses of sites, sitemaps, feeds."),
    ] = None,
    since: Annotated[
        str | None, Option(help="First day, month or year. Also searches the Wayback index.")
    ] = None,
    until: Annotated[
        str | None, Option(help="Last day, month or year. Also searches the Wayback index.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Articles to try per outlet.")] = None,
    outlets_file: Annotated[
        Path | None, Option(help="A TOML file of more outlets and CSS rules.")
    ] = None,
    show_list: Annotated[bool, Option("--list", help="Print the known outlets.")] = False,
    contact: options.Contact = None,
    offline: options.Offline = False,
    allow_private: options.AllowPrivate = False,
    wayback_url: options.WaybackUrl = None,
    retry: options.Retry = None,
    work: options.Work = WORK,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Find newspapers' articles and fetch them into the work folder."""
    from dacsa.crawling import run
    from dacsa.outlets import load_outlets
    from pipelines.web.settings import Network

    if show_list:
        columns = ["name", "language", "address"]
        rows = [[o.name, o.language, o.url] for o in load_outlets(outlets_file)]
        if as_json:
            show_json([dict(zip(columns, row, strict=True)) for row in rows])
        else:
            show_table(columns, rows)
        return
    (network,) = options.configured(context, network=Network())
    reports = run.crawl(
        outlets or [],
        since=since,
        until=until,
        limit=limit,
        outlets_file=outlets_file,
        network=options.with_flags(network, context),
        work=work,
        jobs=jobs,
        scheduler=scheduler,
    )
    if as_json:
        show_json([asdict(report) for report in reports])
    else:
        show_table(
            ["outlet", "addresses", "new", "articles", "to retry", "lost"],
            (
                [r.outlet, r.addresses, r.new, r.articles, r.to_retry, counts_line(r.problems)]
                for r in reports
            ),
        )
        for report in reports:
            if report.skipped:
                print(f"Addresses passed over for {report.outlet}: {counts_line(report.skipped)}")
    if not any(report.articles for report in reports):
        raise NewssumError(
            "No outlet gave an article: see the warnings above for each one's cause."
        )
