"""The release of a dataset. By default it has addresses and hashes in place of publishers' text."""

import shutil
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipelines.corpus.folder import KNOWN_SPLITS, LEDGER, REJECTED, STATISTICS, Dataset
from pipelines.corpus.ledger import REJECTED_ROW
from pipelines.corpus.shards import Row
from pipelines.errors import NewssumError
from pipelines.files import read_json, write_json
from pipelines.release.rewriting import pages_of, rewrite_files, row_groups
from pipelines.report.dataset import write_release_description

_RISKS = {
    "live": "were fetched live and have no pinned capture, so a rebuild may find them changed. "
    "Build with --prefer archive to pin them.",
    "given": "came as text, not through newssum's extractor, so a rebuild will find most changed.",
    "no_address": "have no address, so a rebuild cannot find them.",
}


def write_release(dataset: Dataset, folder: Path, with_text: bool, repo: str | None) -> list[str]:
    """Fill the empty `folder`, and return what the user should know of the release."""
    if with_text and not dataset.ledger["with_text"]:
        raise NewssumError(f"{dataset.folder} has no text to add: run `newssum rebuild` on it.")
    dataset.verify()
    texts = dataset.ledger["texts"]
    kinds: Counter[str] = Counter()

    def strip(rows: list[Row]) -> None:
        for _, page in pages_of(rows, texts):
            kinds[_kind(page, dataset)] += 1
            page.update(dict.fromkeys(texts["columns"]))

    folder.mkdir(parents=True, exist_ok=True)
    ledger: dict[str, Any] = dataset.ledger | {"with_text": with_text, "other_files": []}
    if with_text:
        for name in (REJECTED, *(file["path"] for file in ledger["files"])):
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(dataset.folder / name, folder / name)
    else:
        ledger["files"] = rewrite_files(dataset, folder, strip)
        _copy_rejected(dataset.folder / REJECTED, folder / REJECTED)
    shutil.copyfile(dataset.folder / KNOWN_SPLITS, folder / KNOWN_SPLITS)
    write_json(folder / LEDGER, ledger)
    statistics = read_json(dataset.folder / STATISTICS)
    write_json(folder / STATISTICS, statistics)
    write_release_description(folder, ledger, statistics, repo)
    return [
        f"{kinds[kind]:,} of {kinds.total():,} pages ({kinds[kind] / kinds.total():.0%}) {said}"
        for kind, said in _RISKS.items()
        if kinds[kind]
    ]


def _kind(page: Row, dataset: Dataset) -> str:
    if not page["url"]:
        return "no_address"
    if not (dataset.ledger["extractor"] and page["captured_at"]):
        return "given"
    return "pinned" if page["archive_url"] else "live"


def _copy_rejected(source: Path, target: Path) -> None:
    """A pair's title is its publisher's headline; the other titles are Wikinews's."""
    with pq.ParquetWriter(target, REJECTED_ROW, compression="zstd") as writer:
        for table in row_groups(source):
            titles = pc.if_else(pc.equal(table["kind"], "pair"), pa.scalar(""), table["title"])
            writer.write_table(table.set_column(table.column_names.index("title"), "title", titles))
