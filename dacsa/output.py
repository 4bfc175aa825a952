"""Hand the kept pairs to the dataset writer, and the dropped ones to its ledger."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dacsa.keys import Pairs
from dacsa.schema import ROW, SPLITS
from pipelines.corpus.shards import Shard
from pipelines.corpus.writer import Corpus, DatasetWriter
from pipelines.files import text_digest

_TEXTS: dict[str, Any] = {
    "within": None,
    "columns": {"article": "text", "summary": "summary", "title": "title"},
    "hashes": {"article": "sha256", "summary": "summary_sha256"},
}
_CITATION = """@article{ahuir2021nasca,
  title = {{NASCA} and {NASES}: Two Monolingual Pre-Trained Models for Abstractive Summarization
           in {Catalan} and {Spanish}},
  author = {Ahuir, Vicent and Hurtado, Lluís-F. and González, José Ángel and Segarra, Encarna},
  journal = {Applied Sciences},
  year = {2021}
}"""
DACSA = Corpus(
    "DACSA",
    "pair",
    ROW,
    SPLITS,
    _TEXTS,
    (_CITATION,),
    split_settings=("seed", "hold_out", "per_source"),
)


def write_pairs(shards: Sequence[Shard], pairs: Pairs, writer: DatasetWriter) -> None:
    writer.ledger.declare("pair", "read", "filter", "language", "duplicates")
    writer.ledger.enter("pair", len(pairs.frame))
    start = 0
    for shard in shards:
        table, keys = shard.read(), pairs.frame.iloc[start : start + shard.rows]
        start += shard.rows
        keep = keys["reason"].isna().to_numpy()
        _count_pages(table, writer)
        lost = table.select(["title", "url", "place"]).filter(~keep).to_pylist()
        for row, stage, reason in zip(
            lost, keys["stage"][~keep], keys["reason"][~keep], strict=True
        ):
            writer.ledger.drop(stage, reason, row["title"], row["url"], row["place"])
        table, keys = table.filter(keep), keys[keep]
        columns = {name: table[name] for name in table.column_names}
        columns |= {
            name: pa.array(keys[name], pa.string()) for name in ("id", "source", "language")
        }
        for column, name in _TEXTS["hashes"].items():
            columns[name] = pa.array(map(text_digest, table[column].to_pylist()), pa.string())
        columns["changed"] = pc.equal(table["changed"], "True").fill_null(False)
        writer.add(pa.table(columns), keys["split"].tolist())
    sizes: dict[str, dict[str, dict[str, int]]] = {}
    counts = pairs.kept()[["language", "source", "split"]].value_counts().sort_index()
    for (language, source, split), count in counts.items():
        sizes.setdefault(language, {}).setdefault(source, {})[split] = count
    writer.notes["sources"] = sizes


def _count_pages(table: pa.Table, writer: DatasetWriter) -> None:
    """Rows of tables are no pages: they have no capture time, and a file as their place."""
    pages = pc.or_kleene(table["captured_at"].is_valid(), pc.starts_with(table["place"], "http"))
    for row in table.select(["date", "archive_url", "problem"]).filter(pages).to_pylist():
        origin = "lost" if row["problem"] else "archived" if row["archive_url"] else "live"
        writer.count_page(row["date"], origin)
