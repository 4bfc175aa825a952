"""A finished release, official or built here, with its rows and splits as they are."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

import pyarrow as pa

from dacsa.schema import PAIR, PAIRS_PER_SHARD, ROW, SPLITS
from dacsa.tables import place_of
from pipelines.console import log
from pipelines.corpus.folder import LEDGER, Dataset, open_dataset
from pipelines.corpus.hub import download_dataset, is_hub_name
from pipelines.errors import NewssumError
from pipelines.stages.runner import Runner
from pipelines.stages.shards import Shard, tables_of
from pipelines.tables import BadRow, Column, Row, is_table, read_table
from pipelines.tables.columns import language_code

_SPLIT = re.compile(
    r"(?<![a-z])(?:(train)|(val(?:id(?:ation)?)?|dev)|test[._-]?(?:(i)|(ni)))(?![a-z])"
)
_CONFIGS = {"catalan": "ca", "spanish": "es", "ca": "ca", "es": "es"}
_WANTED = [
    Column(name, (name,), required=name in ("id", "summary", "article"))
    for name in ROW.names
    if name in PAIR.names and name != "language"
]


def is_release(input: str | Path) -> bool:
    path = Path(input)
    if path.is_dir():
        # Someone's own es/train.csv is no release, and must not skip the filters.
        splits = {split for _, split in _files(path)}
        return bool(splits) and ((path / LEDGER).exists() or not splits <= set(SPLITS[:2]))
    return is_hub_name(path)


def read_release(runner: Runner, input: str | Path, offline: bool) -> list[Shard]:
    folder = _folder(runner, Path(input), offline)
    if (folder / LEDGER).exists():
        open_dataset(folder).require_text(input)
    files = _files(folder)
    if not files:
        raise NewssumError(
            f"{input} has no files such as catalan/test.ni.jsonl or es/train-00000.parquet: "
            "give its tables as files."
        )
    used = {path for paths in files.values() for path in paths}
    for parent in sorted({path.parent for path in used} - {folder}):
        for path in sorted(set(filter(is_table, parent.iterdir())) - used):
            log.warning("%s is left out: its name gives none of DACSA's splits.", path)
    shards = []
    for language, split in sorted(files, key=lambda key: (key[0], SPLITS.index(key[1]))):
        paths = files[language, split]
        if len({path.suffix for path in paths}) > 1:
            names = ", ".join(path.name for path in paths)
            raise NewssumError(f"{input} has one split in two formats ({names}): keep one.")
        shards += [s for part in runner.read(read_split, paths, language, split) for s in part]
    return shards


def built_here(runner: Runner, inputs: Iterable[Path]) -> list[Dataset]:
    """The inputs that newssum built, once they have been read."""
    folders = (_folder(runner, path, offline=True) for path in inputs if is_release(path))
    return [open_dataset(folder) for folder in folders if (folder / LEDGER).exists()]


def _folder(runner: Runner, path: Path, offline: bool) -> Path:
    if path.is_dir():
        return path
    return download_dataset(path.as_posix(), runner.work / "hub", offline)


def read_split(path: Path, language: str, split: str) -> Iterator[pa.Table]:
    common = {"language": language, "split": split}
    rows = (_pair(r) | common | {"place": place_of(path, r)} for r in read_table(path, _WANTED))
    return tables_of(rows, PAIR, PAIRS_PER_SHARD)


def _pair(row: Row | BadRow) -> dict[str, str | None]:
    if isinstance(row, BadRow):
        return {"problem": row.problem}
    if not all(isinstance(row.cells[key], str) for key in ("article", "summary")):
        return {"problem": "not_text"}
    return {key: None if cell is None else str(cell) for key, cell in row.cells.items()}


def _files(folder: Path) -> dict[tuple[str, str], list[Path]]:
    files: dict[tuple[str, str], list[Path]] = {}
    for path in sorted(p for depth in range(4) for p in folder.glob("*/" * depth + "*.*")):
        if key := _language_and_split(path.relative_to(folder)):
            files.setdefault(key, []).append(path)
    return files


def _language_and_split(name: PurePath) -> tuple[str, str] | None:
    if not is_table(Path(name)) or any(part.startswith(".") for part in name.parts):
        return None
    text = name.as_posix().lower()
    languages = {_CONFIGS[word] for word in re.split("[^a-z]+", text) if word in _CONFIGS}
    if len(name.parts) == 2 and language_code(name.parts[0]) == name.parts[0]:
        languages = {name.parts[0]}
    splits = {SPLITS[(found.lastindex or 1) - 1] for found in _SPLIT.finditer(text)}
    return (languages.pop(), splits.pop()) if len(languages) == len(splits) == 1 else None
