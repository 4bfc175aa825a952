"""`newssum status`."""

import time
from datetime import timedelta

from pipelines.cli import options
from pipelines.cli.show import show_json
from pipelines.defaults import WORK
from pipelines.report.escaping import one_line

_STATES = {
    "running": "Running",
    "stopped": "Stopped; the same command goes on from here",
    "failed": "Failed; the same command goes on from here",
    "finished": "Finished",
}


def status(work: options.Work = WORK, as_json: options.Json = False) -> None:
    """Show where the run in a work folder stands, and what the rest should take."""
    from pipelines.corpus.status import status as read_status

    found = read_status(work)
    if as_json:
        show_json(found)
        return
    ran, idle = found["updated"] - found["started"], time.time() - found["updated"]
    print(f"{_STATES[found['state']]}. It ran for {_span(ran)}, until {_span(idle)} ago.")
    if found.get("error"):
        print(f"Cause: {found['error']}")
    for warning in found.get("warnings", ()):
        print(f"Warning: {one_line(warning)}")
    if step := found["step"]:
        total = f" of {step['total']:,}" if step["total"] else ""
        note = f" ({step['note']})" if step["note"] else ""
        print(f"{step['label'].capitalize()}: {step['done']:,}{total} {step['unit']}{note}")
    if found["seconds_left"]:
        print(f"This step should take {_span(found['seconds_left'])} more.")
    if found["archive_seconds_after"]:
        after = _span(found["archive_seconds_after"])
        print(f"Asking the archive for the pages that fail live should then take {after}.")
    for part, size in found["bytes"].items():
        print(f"{part}: {size / 1e6:,.0f} MB")


def _span(seconds: float) -> timedelta:
    return timedelta(seconds=round(max(seconds, 0)))
