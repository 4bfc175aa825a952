"""`newssum publish`: a dataset or a model to the Hugging Face Hub."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from pipelines.cli import options
from pipelines.cli.show import show_json, show_table
from pipelines.console import log

if TYPE_CHECKING:
    from pipelines.release.sending import Plan


def publish(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="A dataset's or a trained model's folder.")],
    repo: Annotated[str | None, Option(help="The Hub repository, as OWNER/NAME.")] = None,
    public: Annotated[
        bool, Option("--public", help="Make the repository public, or write to a public one.")
    ] = False,
    with_text: Annotated[
        bool, Option("--with-text", help="Add the publishers' text to a dataset's release.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and send nothing.")] = False,
    save: Annotated[
        Path | None, Option(help="Write the release to this folder, and upload nothing.")
    ] = None,
    results: Annotated[
        Path | None, Option(help="A benchmark's folder, for the scores on a model's card.")
    ] = None,
    allow_incomplete: Annotated[
        bool, Option("--allow-incomplete", help="Publish a build that has fetches to retry.")
    ] = False,
    timeout: Annotated[float, Option(min=0.1, help="Seconds to wait for a silent Hub.")] = 120,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Publish a dataset or a model to the Hugging Face Hub, privately unless asked."""
    from pipelines.release import publishing

    options.configured(context)
    plan = publishing.publish(
        folder,
        repo,
        public=public,
        with_text=with_text,
        dry_run=dry_run,
        save=save,
        results=results,
        allow_incomplete=allow_incomplete,
        timeout=timeout,
        show=(lambda plan: log.info(_summary(plan))) if as_json else _show,
    )
    if as_json:
        show_json(asdict(plan))


def _show(plan: "Plan") -> None:
    rows = ([f.action, f.path, "" if f.action == "delete" else f.size] for f in plan.files)
    show_table(["action", "file", "bytes"], rows)
    print(_summary(plan))
    # Also in a pipe, the plan comes before the upload.
    sys.stdout.flush()


def _summary(plan: "Plan") -> str:
    going = [file.size for file in plan.files if file.action in ("upload", "write")]
    lines = [
        f"Files: {len(going)} to go, {sum(going):,} bytes; {len(plan.paths('delete'))} to delete"
    ]
    if plan.kind == "dataset":
        lines.append(f"Publishers' text: {'INCLUDED' if plan.text else 'left out'}")
    if plan.repo:
        lines.append(f"Repository {plan.repo}: {plan.visibility}")
    return "\n".join(lines)
