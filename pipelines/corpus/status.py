"""Where the run in a work folder stands. The run keeps a small file up to date for this."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pipelines.config import WORK
from pipelines.console import log, watched
from pipelines.errors import NewssumError
from pipelines.files import PathLike, read_json, write_json
from pipelines.locks import is_held

LOCK = "lock"
_FILE = "status.json"
_WARNINGS_KEPT = 10
# A page from the archive takes a redirect to the nearest capture, then the capture.
_REQUESTS_PER_CAPTURE = 2


@contextmanager
def reporting(work: Path) -> Iterator[None]:
    state: dict[str, Any] = {"state": "running", "started": time.time(), "step": None}
    state["warnings"] = []

    def save(**changes: Any) -> None:
        state.update(changes, updated=time.time())
        # A full disk should be reported by the work that it stops, not by this.
        with suppress(OSError):
            write_json(work / _FILE, state)

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            save(warnings=[*state["warnings"], record.getMessage()][-_WARNINGS_KEPT:])
        return True

    save()
    # A filter, because any handler would silence the warnings that Python prints by default.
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


def status(work: PathLike = WORK) -> dict[str, Any]:
    """`state` is running, stopped, failed or finished. Times are in seconds."""
    folder = Path(work)
    if not (folder / _FILE).exists():
        raise NewssumError(f"No run has used the work folder {folder}: name another with --work.")
    running = is_held(folder / LOCK)
    found = read_json(folder / _FILE)
    if found["state"] == "running" and not running:
        found["state"] = "stopped"
    sizes = {
        part: _size(folder / part)
        for part in ("dumps", "pages", "stages")
        if (folder / part).exists()
    }
    return found | _time_left(found["step"] or {}) | {"bytes": sizes}


def _time_left(step: dict[str, Any]) -> dict[str, float | None]:
    """For this step, and for the archive round that the pages that failed live will need."""
    left = (step.get("total") or 0) - step.get("done", 0)
    at_this_rate = left * step["seconds"] / step["done"] if left > 0 and step["done"] else None
    fetch = step.get("facts")
    if not fetch:
        return {"seconds_left": at_this_rate, "archive_seconds_after": None}
    per_capture = _REQUESTS_PER_CAPTURE / fetch["archive_rate"]
    captures = fetch["playback_left"] + fetch["index_left"]
    at_archive_rates = max(captures * per_capture, fetch["index_left"] / fetch["index_rate"])
    tried = fetch["live"] - fetch["live_left"]
    expected = fetch["live_failed"] / tried * fetch["live"] if tried else 0
    return {
        "seconds_left": max(at_archive_rates, at_this_rate or 0) or None,
        "archive_seconds_after": expected * per_capture or None,
    }


def _size(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        # The run may rename a file meanwhile.
        with suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() else 0
    return total
