"""Where the run in a work folder stands."""

from contextlib import suppress
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from pipelines.config import WORK
from pipelines.console import Step
from pipelines.errors import NewssumError
from pipelines.files import PathLike, read_json
from pipelines.locks import is_held
from pipelines.stages.work import LOCK, STATUS_FILE

# A page from the archive takes a redirect to the nearest capture, then the capture.
_REQUESTS_PER_CAPTURE = 2


class Status(TypedDict):
    """Where a run stands. Moments are Unix times, and durations are in seconds."""

    state: Literal["running", "stopped", "failed", "finished"]
    started: float
    updated: float
    #: The step in progress, or the one at which the run ended early.
    step: Step | None
    #: The last ten warnings.
    warnings: list[str]
    #: Only in a run that failed or was interrupted.
    error: NotRequired[str | None]
    #: An estimate for the current step, if there is one yet.
    seconds_left: float | None
    #: An estimate for fetching from the archive, afterwards, the pages that fail on their sites.
    archive_seconds_after: float | None
    #: The size on disk of the work folder's `dumps`, `pages` and `stages`.
    bytes: dict[str, int]


def status(work: PathLike = WORK) -> Status:
    """Tell where the current or last run in a work folder stands, without disturbing it.

    Args:
        work: The work folder of a build, a crawl or a rebuild.

    Returns:
        A `Status` dict with the run's state, its current step, the time left and its warnings.

    Example:
        >>> newssum.status("work")["state"]
        'running'
    """
    folder = Path(work)
    if not (folder / STATUS_FILE).exists():
        raise NewssumError(f"No run has used the work folder {folder}: name another with --work.")
    running = is_held(folder / LOCK)
    found: Status = read_json(folder / STATUS_FILE)
    if found["state"] == "running" and not running:
        found["state"] = "stopped"
    parts = [part for part in ("dumps", "pages", "stages") if (folder / part).exists()]
    found["seconds_left"], found["archive_seconds_after"] = _time_left(found["step"])
    found["bytes"] = {part: _size(folder / part) for part in parts}
    return found


def _time_left(step: Step | None) -> tuple[float | None, float | None]:
    """For this step, and for the archive round that the pages that failed live will need."""
    if not step:
        return None, None
    left = (step["total"] or 0) - step["done"]
    at_this_rate = left * step["seconds"] / step["done"] if left > 0 and step["done"] else None
    if not (fetch := step["facts"]):
        return at_this_rate, None
    per_capture = _REQUESTS_PER_CAPTURE / fetch["archive_rate"]
    captures = fetch["playback_left"] + fetch["index_left"]
    at_archive_rates = max(captures * per_capture, fetch["index_left"] / fetch["index_rate"])
    tried = fetch["live"] - fetch["live_left"]
    expected = fetch["live_failed"] / tried * fetch["live"] if tried else 0
    return max(at_archive_rates, at_this_rate or 0) or None, expected * per_capture or None


def _size(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        # The run may rename a file meanwhile.
        with suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() else 0
    return total
