"""Files of predictions: those that the user gives, and those in a results folder."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pipelines.benchmark.cache import Cache
from pipelines.benchmark.predictions import Run
from pipelines.corpus.example import Example
from pipelines.corpus.fingerprint import input_fingerprint
from pipelines.errors import NewssumError
from pipelines.files import PathLike, replacing

_FOLDER = "predictions"
_UNFIT_IN_A_NAME = re.compile(r"[^\w.+=@-]" if os.name == "nt" else r"[^\w.+=@:-]")


def named_files(
    given: Mapping[str, PathLike] | PathLike | Iterable[PathLike] | None,
) -> dict[str, Path]:
    """The user's files by system: from a mapping, or each given as FILE or NAME=FILE."""
    if isinstance(given, Mapping):
        return {name: Path(path) for name, path in given.items()}
    files = {}
    for value in map(str, [given] if isinstance(given, str | os.PathLike) else given or ()):
        # At the first sign, as paths such as runs/lr=3e-5 have them too.
        named = "=" in value and not Path(value).exists()
        name, path = value.split("=", 1) if named else ("", value)
        name = name or Path(path).name.partition(".")[0]
        if name in files:
            raise NewssumError(f"Two prediction files are named {name}: give them as NAME=FILE.")
        files[name] = Path(path)
    return files


def files_to_write(out: Path, systems: Sequence[str], given: Mapping[str, Path]) -> dict[str, Path]:
    """By system. A file that the user gives is never written, even if it lies in `out`."""
    names = [*systems, *given]
    stems = [_UNFIT_IN_A_NAME.sub("_", name).lstrip(".")[-150:] for name in names]
    if len({stem.lower() for stem in stems}) < len(names):
        raise NewssumError(f"Two systems would share a name: {', '.join(names)}. Use NAME=FILE.")
    inputs = {path.resolve() for path in given.values()}
    files = {}
    for name, stem in zip(names, stems, strict=True):
        path = out / _FOLDER / f"{stem}.jsonl"
        if path.resolve() not in inputs:
            files[name] = path
        elif name not in given or path.resolve() != given[name].resolve():
            raise NewssumError(
                f"{path} is to be scored, and {name} would overwrite it: move it first."
            )
    return files


def write_predictions(
    path: Path, run: Run, examples: Sequence[Example], test: str, cache: Cache
) -> None:
    """`test` names the test set and the budget."""
    with replacing(path) as temporary:
        with temporary.open("w", encoding="utf-8") as file:
            for example, prediction in zip(examples, run.predictions, strict=True):
                row = {"id": example.id, "split": example.split, "language": example.language}
                row |= {"prediction": prediction, "reference": example.summary}
                file.write(json.dumps(row, ensure_ascii=False) + "\n")
        cache.put(_key(path), {"test": test, "content": input_fingerprint(temporary)})
        cache.commit()


def remove_stale(out: Path, test: str, given: Mapping[str, Path], cache: Cache) -> None:
    """An earlier run's files for another test would pass for this run's. The user's own stay."""
    inputs = {path.resolve() for path in given.values()}
    paths = [path for path in (out / _FOLDER).glob("*.jsonl") if path.resolve() not in inputs]
    for path, written in zip(paths, cache.get(list(map(_key, paths))), strict=True):
        if written and written["test"] != test and written["content"] == input_fingerprint(path):
            path.unlink()


def _key(path: Path) -> str:
    return f"{_FOLDER}/{path.name}"
