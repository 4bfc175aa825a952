"""`newssum rebuild`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context

import pipelines.release
from pipelines.cli import options
from pipelines.cli.show import counts_line, show_json, show_table
from pipelines.defaults import WORK


def rebuild(
    context: Context,
    release: Annotated[Path, Argument(help="A release: its folder, or its name on the Hub.")],
    out: options.Out,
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
    """Fetch a release's pages again, check each one's hash, and write the full dataset."""
    from pipelines.web.settings import Network

    (network,) = options.configured(context, network=Network())
    network = options.with_flags(network, context)
    dataset = pipelines.release.rebuild(
        release, out, network=network, work=work, jobs=jobs, scheduler=scheduler
    )
    counts = dataset.ledger["rebuild"]
    if as_json:
        show_json(counts | {"complete": dataset.complete})
        return
    total = sum(counts.values())
    show_table(["pages", "count", "share"], ([k, n, f"{n / total:.1%}"] for k, n in counts.items()))
    if gone := dataset.ledger["gone"]:
        print(f"Gone: {counts_line(gone)}")
    if counts["identical"] < total:
        print(f"The other pages are marked `changed`, and listed in {out / 'differences.jsonl'}")
