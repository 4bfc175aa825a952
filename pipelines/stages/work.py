"""The work folder: downloads, fetched pages and stage outputs, held by one run at a time."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pipelines.console import log, watched
from pipelines.files import PathLike, claim_format, remove_temporaries, write_json
from pipelines.locks import holding

WORK_FORMAT = 1
MARKER = "work.json"
LOCK = "lock"
STATUS_FILE = "status.json"
_WARNINGS_KEPT = 10


@contextmanager
def open_work(work: PathLike) -> Iterator[Path]:
    folder = Path(work).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    # `newssum status` takes the lock for a moment, to see whether a run holds it.
    with holding(folder / LOCK, Path(work), "--work", patience=0.5):
        claim_format(folder / MARKER, WORK_FORMAT, f"The work folder {work}")
        remove_temporaries(folder)
        with _reporting(folder):
            yield folder


@contextmanager
def _reporting(work: Path) -> Iterator[None]:
    """Keep the status file up to date, for `newssum status` to read."""
    state: dict[str, Any] = {"state": "running", "started": time.time(), "step": None}
    state["warnings"] = []

    def save(**changes: Any) -> None:
        state.update(changes, updated=time.time())
        # A full disk should be reported by the work that it stops, not by this.
        with suppress(OSError):
            write_json(work / STATUS_FILE, state)

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            save(warnings=[*state["warnings"], record.getMessage()][-_WARNINGS_KEPT:])
        return True

    save()
    # A filter, not a handler: once a logger has a handler, Python stops printing its warnings.
    log.addFilter(note)
    try:
        with watched(lambda step: save(step=step)):
            yield
    except BaseException as error:
        failed = isinstance(error, Exception)
        save(state="failed" if failed else "stopped", error=str(error) or None)
        raise
    finally:
        log.removeFilter(note)
    save(state="finished", step=None)
