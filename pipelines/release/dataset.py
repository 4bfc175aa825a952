"""The release of a dataset. By default it has addresses and hashes in place of publishers' text."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipelines.corpus.destination import rows_writer
from pipelines.corpus.folder import KNOWN_SPLITS, LEDGER, REJECTED, STATISTICS, Dataset
from pipelines.corpus.ledger import REJECTED_ROW
from pipelines.errors import NewssumError
from pipelines.files import file_digest, read_json, text_digest, write_json
from pipelines.release.contents import strings_in
from pipelines.release.secrets import shareable
from pipelines.report.dataset import write_release_description
from pipelines.stages.shards import Row


def row_groups(path: Path) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            yield file.read_row_group(group)


def rewrite_files(
    dataset: Dataset, folder: Path, change: Callable[[list[Row]], None]
) -> list[dict[str, Any]]:
    """`change` edits each group of rows in place, in order. Returns the ledger's new `files`."""
    files = []
    for file in dataset.ledger["files"]:
        source, target = dataset.folder / file["path"], folder / file["path"]
        schema = pq.read_schema(source)
        with rows_writer(target, schema) as writer:
            for table in row_groups(source):
                rows = table.to_pylist()
                change(rows)
                writer.write_table(pa.Table.from_pylist(rows, schema))
        files.append(file | {"sha256": file_digest(target)})
    return files


def pages_of(rows: Iterable[Row], texts: dict[str, Any]) -> Iterator[tuple[Row, Row]]:
    """Each row with each of its publishers' pages: its sources, or the row itself."""
    for row in rows:
        for page in row[texts["within"]] if texts["within"] else [row]:
            yield row, page


_RISKS = {
    "live": "were fetched live and have no pinned capture, so a rebuild may find them changed. "
    "Build with --prefer archive to pin them.",
    "given": "came as text, not through newssum's extractor, so a rebuild will find most changed.",
    "no_address": "have no address, so a rebuild cannot find them.",
}
_CLEANED = {
    "url": "addresses lost a password, a token or an archive's name. A rebuild asks for those "
    "pages without it.",
    "text": "texts had a password or a token in a link. It is left out, and `changed` is set.",
}


def write_release(dataset: Dataset, folder: Path, with_text: bool, repo: str | None) -> list[str]:
    """Fill the empty `folder`, and return what the user should know of the release."""
    if with_text and not dataset.ledger["with_text"]:
        raise NewssumError(f"{dataset.folder} has no text to add: run `newssum rebuild` on it.")
    dataset.verify()
    texts = dataset.ledger["texts"]
    kinds: Counter[str] = Counter()
    cleaned: Counter[str] = Counter()

    def prepare(rows: list[Row]) -> None:
        for row in rows:
            pages = [page for _, page in pages_of([row], texts)]
            for page in () if with_text else pages:
                kinds[_kind(page, dataset)] += 1
                page.update(dict.fromkeys(texts["columns"]))
            if (clean := shareable(row)) != row:
                for old, (_, page) in zip(pages, pages_of([clean], texts), strict=True):
                    cleaned["url"] += page["url"] != old["url"]
                    cleaned["text"] += _mark_changed_text(clean, page, old, texts)
                row.update(clean)

    folder.mkdir(parents=True, exist_ok=True)
    _check_ids(dataset)
    shutil.copyfile(dataset.folder / KNOWN_SPLITS, folder / KNOWN_SPLITS)
    ledger = shareable(dataset.ledger) | {"with_text": with_text, "other_files": []}
    ledger["files"] = rewrite_files(dataset, folder, prepare)
    _copy_rejected(dataset.folder / REJECTED, folder / REJECTED, with_text)
    write_json(folder / LEDGER, ledger)
    statistics = shareable(read_json(dataset.folder / STATISTICS))
    write_json(folder / STATISTICS, statistics)
    write_release_description(folder, ledger, statistics, repo)
    risks = [
        f"{kinds[kind]:,} of {kinds.total():,} pages ({kinds[kind] / kinds.total():.0%}) {said}"
        for kind, said in _RISKS.items()
        if kinds[kind]
    ]
    return risks + [f"{cleaned[kind]:,} {said}" for kind, said in _CLEANED.items() if cleaned[kind]]


def _mark_changed_text(row: Row, page: Row, old: Row, texts: dict[str, Any]) -> bool:
    """A text that lost a token gets its own hash, or a rebuild would take it for missing."""
    changed = [column for column in texts["hashes"] if page[column] != old[column]]
    for column in changed:
        page[texts["hashes"][column]] = text_digest(page[column])
        row["changed"] = page["changed"] = True
    return bool(changed)


def _check_ids(dataset: Dataset) -> None:
    """An imported id may be an address. It cannot be cleaned, since predictions go by it."""
    for _, ids in strings_in(dataset.folder / KNOWN_SPLITS):
        addresses = ids.filter(pc.match_substring(ids, "/")).to_pylist()
        if shareable(addresses, "url") != addresses:
            raise NewssumError(
                f"Ids in {dataset.folder} would give away a password, a token or a private "
                "archive: give the input's rows other ids, and build into a new folder."
            )


def _kind(page: Row, dataset: Dataset) -> str:
    if not page["url"]:
        return "no_address"
    if not (dataset.ledger["extractor"] and page["captured_at"]):
        return "given"
    return "pinned" if page["archive_url"] else "live"


def _copy_rejected(source: Path, target: Path, with_text: bool) -> None:
    with pq.ParquetWriter(target, REJECTED_ROW, compression="zstd") as writer:
        for table in row_groups(source):
            columns = table.to_pydict()
            if not with_text:
                # A pair's title is its publisher's headline; the other titles are Wikinews's.
                titled = zip(columns["kind"], columns["title"], strict=True)
                columns["title"] = ["" if kind == "pair" else title for kind, title in titled]
            writer.write_table(pa.table(shareable(columns), REJECTED_ROW))
