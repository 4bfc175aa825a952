"""Whether a work folder's crawl is a trial: one that --limit has cut short for every outlet."""

from collections.abc import Iterable
from pathlib import Path

from pipelines.files import read_json, write_json

FILE = "limits.json"


def note_limit(work: Path, outlet: str, limit: int | None, is_new: bool) -> None:
    """An outlet is on trial from a first crawl with a limit until a crawl without one."""
    limited = _limited(work)
    on_trial = bool(limit) and limited.get(outlet, is_new)
    if on_trial != limited.get(outlet, False):
        write_json(work / FILE, limited | {outlet: on_trial})


def is_trial(work: Path, outlets: Iterable[str]) -> bool:
    limited, names = _limited(work), list(outlets)
    return bool(names) and all(limited.get(name) for name in names)


def _limited(work: Path) -> dict[str, bool]:
    return read_json(work / FILE) if (work / FILE).exists() else {}
