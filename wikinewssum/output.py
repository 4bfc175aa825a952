"""Hand the filtered stories to the dataset writer, and the dropped ones to its ledger."""

from collections.abc import Sequence

import pyarrow.compute as pc

from pipelines.corpus.writer import Corpus, DatasetWriter
from pipelines.stages.shards import Shard
from wikinewssum.schema import ROW, SPLITS

_TEXTS = {
    "within": "sources",
    "columns": {"text": "full_text", "title": "title"},
    "hashes": {"text": "sha256"},
}
_CITATION = """@inproceedings{calizzano2022generating,
  title = {Generating Extended and Multilingual Summaries with Pre-trained Transformers},
  author = {Calizzano, Rémi and Ostendorff, Malte and Ruan, Qian and Rehm, Georg},
  booktitle = {Proceedings of the Thirteenth Language Resources and Evaluation Conference},
  year = {2022}
}"""
WIKINEWSSUM = Corpus(
    "WikinewsSum", "article", ROW, SPLITS, _TEXTS, (_CITATION,), pooled_config=True
)


def declare_stages(writer: DatasetWriter) -> None:
    writer.ledger.declare("article", "articles", "split", "filter")
    writer.ledger.declare("source", "fetch", "extract", "guard", "source_length", "story")


def write_stories(shards: Sequence[Shard], writer: DatasetWriter) -> None:
    ledger = writer.ledger
    for shard in shards:
        table = shard.read()
        ledger.enter("source", len(pc.list_flatten(table["citations"])))
        for story in table.select(["title", "date", "sources", "lost"]).to_pylist():
            for source in story["sources"]:
                writer.count_page(story["date"], "archived" if source["archive_url"] else "live")
            for lost in story["lost"]:
                writer.count_page(story["date"], "lost")
                ledger.drop(lost["stage"], lost["reason"], story["title"], lost["url"])
        for story in table.filter(table["skipped"].is_valid()).to_pylist():
            ledger.drop("filter", story["skipped"], story["title"], story["url"])
            for source in story["sources"]:
                ledger.drop("story", "story_dropped", story["title"], source["url"])
        kept = table.filter(table["skipped"].is_null())
        ledger.keep("source", len(pc.list_flatten(kept["sources"])))
        writer.add(kept, kept["split"].to_pylist())
