"""The `newssum` command."""

import io
import logging
import os
import signal
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from pipelines.cli.benchmark import benchmark, export
from pipelines.cli.corpora import corpora
from pipelines.cli.demo import demo
from pipelines.cli.experiment import experiment
from pipelines.cli.extract import extract
from pipelines.cli.options import new_app
from pipelines.cli.pretrain import pretrain
from pipelines.cli.publish import publish
from pipelines.cli.rebuild import rebuild
from pipelines.cli.report import report
from pipelines.cli.score import score
from pipelines.cli.status import status
from pipelines.cli.summarize import summarize
from pipelines.cli.train import train
from pipelines.console import log
from pipelines.errors import NewssumError


def main() -> None:
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        build_app()(prog_name="newssum")
    except SystemExit as ending:
        if ending.code == 128 + signal.SIGINT:
            log.info("Stopped. The same command goes on from the work that was saved.")
        raise
    except NewssumError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        # A full disk, a missing file or a missing permission: the system's words name the cause.
        cause = os.strerror(error.errno) if error.errno else error
        sys.exit(f"error: {cause}{f': {error.filename}' if error.filename else ''}")


def build_app() -> typer.Typer:
    app = new_app("Build news summarisation datasets, and benchmark models on them.")
    app.callback()(_root)
    for_data = demo, status, extract, report, publish, rebuild
    for_systems = score, benchmark, export, summarize, train, pretrain, experiment
    for command in (*for_data, *for_systems):
        app.command()(command)
    for name, corpus in corpora().items():
        app.add_typer(corpus.app, name=name)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"newssum {version('newssum')}")
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Holds the options that come before any command."""
