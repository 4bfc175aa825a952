"""Replace the dataset in an output folder: wholly or not at all, and nothing else that is there."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipelines.corpus.folder import CARD, FIXED_FILES, LEDGER, Dataset, open_dataset
from pipelines.errors import NewssumError
from pipelines.files import read_json, remove_temporaries, stays_inside, write_json
from pipelines.locks import holding

_SCRATCH, _LOCK = ".newssum", "lock"


@contextmanager
def staged(out: Path) -> Iterator[tuple[Path, Dataset | None]]:
    """Yield a folder to fill, and the dataset that it will replace when the block ends well."""
    if out.exists() and not out.is_dir():
        raise NewssumError(f"{out} is a file: give --out a folder.")
    created = not out.exists()
    scratch = out / _SCRATCH
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        with holding(scratch / _LOCK, out, "--out"), _replacing_dataset(out, scratch) as both:
            yield both
    finally:
        # Only now: on a network file system, the lock's file lingers for as long as it is open.
        _remove_if_empty(scratch)
        if created:
            _remove_if_empty(out)


@contextmanager
def _replacing_dataset(out: Path, scratch: Path) -> Iterator[tuple[Path, Dataset | None]]:
    staging, plan = scratch / "staging", scratch / "plan.json"
    try:
        if plan.exists():
            _carry_out(plan, staging, out)
        earlier = open_dataset(out) if (out / LEDGER).exists() else None
        owned = {*FIXED_FILES, *earlier.own_files} if earlier else set()
        _refuse_foreign(out, set(FIXED_FILES) - owned)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        yield staging, earlier
        new = {p.relative_to(staging).as_posix() for p in staging.rglob("*") if p.is_file()}
        _refuse_foreign(out, new - owned)
        write_json(plan, {"new": sorted(new), "stale": sorted(owned - new)})
        _carry_out(plan, staging, out)
    finally:
        if not plan.exists():
            shutil.rmtree(staging, ignore_errors=True)
            remove_temporaries(scratch)
            # Last, because the next run may begin as soon as this file is gone.
            with suppress(OSError):
                (scratch / _LOCK).unlink()


def _refuse_foreign(out: Path, names: set[str]) -> None:
    for name in sorted(names):
        if (out / name).exists():
            raise NewssumError(
                f"{out / name} is not part of a newssum dataset and would be overwritten: "
                "move it, or give another --out."
            )


def _carry_out(plan: Path, staging: Path, out: Path) -> None:
    """Move the new files in. After a crash here, the next run finishes the job from the plan.

    The card and the ledger go first and return last, so that a half-replaced folder fails to
    open instead of mixing two builds.
    """
    steps = _read_plan(plan)
    entry_points = [name for name in (CARD, LEDGER) if (staging / name).exists()]
    for name in [*entry_points, *steps["stale"]]:
        (out / name).unlink(missing_ok=True)
        _remove_if_empty((out / name).parent)
    for name in sorted(steps["new"], key=lambda name: name in entry_points):
        if (staging / name).exists():
            (out / name).parent.mkdir(exist_ok=True)
            (staging / name).replace(out / name)
    plan.unlink()


def _read_plan(plan: Path) -> dict[str, list[str]]:
    match read_json(plan):
        case {"new": [*new], "stale": [*stale]} if all(map(stays_inside, new + stale)):
            return {"new": new, "stale": stale}
    raise NewssumError(f"{plan} is damaged: delete {plan.parent} and run again.")


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
