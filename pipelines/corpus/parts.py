"""The rows of one file, a dataset of ours or another's, in parts that are read on demand."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pipelines.console import log
from pipelines.errors import NewssumError, cause_of
from pipelines.files import PathLike
from pipelines.tables import BadRow, Column, read_table
from pipelines.tables.columns import locate
from pipelines.tables.languages import language_code

_BODY = ("text", "body", "content", "articulo", "cuerpo", "texto", "cos")
_STANDFIRST = ("resumen", "resum", "entradilla", "entradeta")
_COLUMNS = [
    Column("documents", ("documents", "sources", "article", "document", *_BODY), True),
    Column(
        "summary", ("summary", "news", "reference", "highlights", "abstract", *_STANDFIRST), True
    ),
    *(
        Column(name, (name,))
        for name in ("id", "language", "source", "cross_lingual", "changed", "split")
    ),
]

# By the keys of `_COLUMNS`. It always has an id.
Row = dict[str, Any]


@dataclass(frozen=True)
class Part:
    """Some rows of one split. `language` is None where only the rows can tell."""

    split: str
    language: str | None
    rows: Callable[[], Iterable[Row]]
    # Of a dataset that newssum built, whose documents are apart already.
    own: bool = False


def names_splits(path: Path) -> bool:
    return bool(next(_file_rows(path))["split"])


def file_parts(path: Path, unsplit: bool) -> list[Part]:
    """One file is a test split if it is `unsplit`: if its rows name none of their own."""

    def rows(split: str) -> Iterator[Row]:
        return (row for row in _file_rows(path) if row["split"] == split)

    splits = [""] if unsplit else (row["split"] for row in _file_rows(path))
    return [Part(split or "test", None, partial(rows, split)) for split in dict.fromkeys(splits)]


def folder_parts(folder: Path, name: PathLike) -> list[Part]:
    # Here, as this loads pyarrow, which a plain file may not need.
    from pipelines.corpus.folder import LEDGER

    return list(_own_parts(folder, name) if (folder / LEDGER).exists() else _other_parts(folder))


def _file_rows(path: Path) -> Iterator[Row]:
    named = None
    for number, row in enumerate(read_table(path, _COLUMNS), 1):
        if isinstance(row, BadRow):
            raise NewssumError(f"{path}, line {row.line}: {row.cause}. Mend or remove that row.")
        split = str(row.cells["split"] or "").strip().lower()
        named = bool(split) if named is None else named
        if bool(split) != named:
            # Else training rows would be scored as test rows.
            raise NewssumError(
                f"{path}, line {row.line}: only some rows name a split. Give every row one."
            )
        yield _numbered(row.cells, number) | {"split": split}


def _own_parts(folder: Path, name: PathLike) -> Iterator[Part]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from pipelines.corpus.folder import open_dataset

    dataset = open_dataset(folder)
    dataset.require_text(name)

    def rows(path: Path, group: int) -> Iterator[Row]:
        try:
            with pq.ParquetFile(path) as file:
                names = _names(file.schema_arrow.names, path)
                found = file.read_row_group(group, names.values()).to_pylist()
        except (OSError, pa.ArrowInvalid, UnicodeDecodeError):
            raise _damaged(path) from None
        return ({key: row[name] for key, name in names.items()} for row in found)

    for file in dataset.ledger["files"]:
        path = folder / file["path"]
        try:
            metadata = pq.read_metadata(path)
        except (OSError, pa.ArrowInvalid):
            raise _damaged(path) from None
        for group in range(metadata.num_row_groups):
            yield Part(file["split"], file["language"], partial(rows, path, group), own=True)


def _damaged(path: Path) -> NewssumError:
    return NewssumError(f"{path} is missing or damaged: restore it, or build again.")


def _other_parts(folder: Path) -> Iterator[Part]:
    import datasets

    def rows(config: str, split: str) -> Iterator[Row]:
        table = datasets.load_dataset(str(folder), config, split=split, streaming=True)
        names: dict[str, str] = {}
        for number, row in enumerate(table, 1):
            names = names or _names(list(row), folder)
            yield _numbered({key: row.get(name) for key, name in names.items()}, number)

    try:
        configs = datasets.get_dataset_config_names(str(folder))
        splits = {name: datasets.get_dataset_split_names(str(folder), name) for name in configs}
    except (FileNotFoundError, ValueError, RuntimeError) as error:
        cause = cause_of(error)[:200]
        raise NewssumError(f"{folder} is no dataset ({cause}): give one of its files.") from None
    languages = {config: language_code(config) for config in configs if config != "all"}
    # Configs that are no languages are versions or unions of each other, and must not be pooled.
    chosen = [config for config in configs if languages.get(config)] or configs[:1]
    if unread := [config for config in languages if config not in chosen]:
        log.warning("These configs name no language, and are left out: %s.", ", ".join(unread))
    for config in chosen:
        for split in splits[config]:
            yield Part(split, languages.get(config), partial(rows, config, split))


def _names(header: Sequence[str], table: Path) -> dict[str, str]:
    return {key: header[place] for key, place in locate(_COLUMNS, header, [], str(table)).items()}


def _numbered(row: Row, number: int) -> Row:
    return row | {"id": number} if row.get("id") in (None, "") else row
