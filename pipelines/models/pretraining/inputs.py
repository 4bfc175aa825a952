"""Which files and datasets the given paths stand for. Held-out splits are kept out here."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pipelines.console import log
from pipelines.corpus.fingerprint import fingerprint, input_fingerprint
from pipelines.corpus.folder import LEDGER, open_dataset
from pipelines.corpus.hub import download_dataset, is_hub_name
from pipelines.corpus.work import MARKER
from pipelines.errors import NewssumError
from pipelines.tables import is_table

Kind = Literal["dataset", "dump", "table", "text"]

_TEXT = re.compile(r".*\.te?xt(\.(gz|bz2|xz|zst))?", re.I)
# The parts of a large dump are named like ....xml-p1p41242.bz2.
_DUMP = re.compile(r".*\.xml(-p\d+p\d+)?(\.(gz|bz2))?", re.I)
_HELD_OUT = re.compile(r"(?<![a-z])(test(n?i)?|validation|valid|val|dev)(?![a-z])", re.I)


class Input(NamedTuple):
    kind: Kind
    path: Path
    in_folder: bool = False


def find_inputs(paths: Sequence[Path], out: Path) -> list[Input]:
    """In the order given, and by name inside a folder. What is named twice counts once."""
    if not paths:
        raise NewssumError("There is nothing to pretrain on: give text files, dumps or datasets.")
    found: dict[Path, Input] = {}
    for path in paths:
        for each in _named(path, out.resolve()):
            found.setdefault(each.path.resolve(), each)
    return list(found.values())


def input_digest(given: Input) -> str:
    """By content, so that moving the texts does not stop a run from resuming."""
    if given.kind != "dataset":
        return input_fingerprint(given.path)
    if (given.path / LEDGER).is_file():
        listed = open_dataset(given.path).ledger["files"]
        files = [given.path / file["path"] for file in listed if file["split"] == "train"]
    else:
        files = sorted(file for file in given.path.rglob("*") if file.is_file())
    return fingerprint([input_fingerprint(file) for file in files])


def _named(path: Path, out: Path) -> list[Input]:
    if path.is_file():
        if _HELD_OUT.search(path.name) or path.name == "rejected.parquet":
            if any((folder / LEDGER).is_file() for folder in path.resolve().parents[:2]):
                raise NewssumError(
                    f"{path} is not of its dataset's train split: give the dataset's folder."
                )
            raise NewssumError(
                f"{path} is named like a held-out split: leave it out, or rename it if no model "
                "is to be scored on it."
            )
        return [Input(_kind(path) or "text", path)]
    if is_hub_name(path):
        return [Input("dataset", download_dataset(path.as_posix()))]
    if not path.is_dir():
        raise NewssumError(f"{path} is missing: give a text file, a folder, a dump or a dataset.")
    if path.resolve() == out:
        raise NewssumError(f"{path} is both an input and the output: give another --out.")
    skipped: list[Path] = []
    found = list(_walk(path, out, skipped))
    if skipped:
        log.warning(
            "Left out of %s, as held-out splits or of no known kind: %d, such as %s.",
            *(path, len(skipped), skipped[0].relative_to(path)),
        )
    if not found:
        raise NewssumError(f"{path} holds no text: give .txt files, tables, dumps or datasets.")
    return found


def _walk(folder: Path, out: Path, skipped: list[Path]) -> Iterator[Input]:
    if (folder / LEDGER).is_file():
        yield Input("dataset", folder)
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.resolve() == out:
            continue
        # A work folder's stage outputs hold the rows of every split.
        if _HELD_OUT.search(path.name) or (path / MARKER).is_file():
            skipped.append(path)
        elif path.is_dir():
            yield from _walk(path, out, skipped)
        elif kind := _kind(path):
            yield Input(kind, path, in_folder=True)
        else:
            skipped.append(path)


def _kind(path: Path) -> Kind | None:
    if _DUMP.fullmatch(path.name):
        return "dump"
    if is_table(path):
        return "table"
    return "text" if _TEXT.fullmatch(path.name) else None
