"""The rows of earlier datasets, whose splits a new build must keep."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dacsa.keys import Pairs, look_up, read_keys, without_suffix
from dacsa.measures import EARLIER, measure_earlier, short_digest
from dacsa.schema import LEVELS, PAIRS_PER_SHARD
from pipelines.corpus.folder import KNOWN_SPLITS, Dataset
from pipelines.corpus.ledger import DataFile
from pipelines.corpus.writer import DatasetWriter
from pipelines.errors import NewssumError
from pipelines.stages.runner import Runner
from pipelines.stages.shards import Shard

_SAME = ["id", "digest"]
_LISTED = pa.schema([EARLIER.field(name) for name in ("id", "digest", "source", "known")])


class EarlierRows:
    """Only rows that the build lacks are measured, so a corpus that just grows costs no more."""

    def __init__(self, writer: DatasetWriter, runner: Runner) -> None:
        self._writer, self._runner = writer, runner
        donors = [donor.intact() for donor in writer.split_donors]
        self._files = [(donor, file) for donor in donors for file in donor.ledger["files"]]
        # A trial's traces are all of the datasets before it.
        holders = filter(None, [writer.replaced_trial, *donors])
        self._carried = pa.concat_tables([EARLIER.empty_table(), *map(_carried, holders)])
        tables = [_listed(donor, file) for donor, file in self._files]
        rows = pa.concat_tables([*tables, self._carried.select(_LISTED.names)]).to_pandas()
        # Where --keep-splits and the output folder disagree, the first holds.
        rows = rows[look_up(rows["id"], writer.known_splits) == rows["known"]]
        self._rows = rows.assign(id=without_suffix(rows["id"]))

    def recognise(self, pairs: Pairs) -> Pairs:
        """Mark the pairs that are earlier rows unchanged, and add the keys of the other ones."""
        if self._rows.empty:
            return pairs
        kept = pairs.kept()
        self._rows = _before_cleaning(self._rows, kept)
        level = self._rows["known"].map(LEVELS)
        rows = self._rows.loc[level.sort_values(kind="stable").index]
        before = _joined(kept, rows.drop_duplicates(_SAME, keep="last"), "known")
        _refuse_moves(kept, before)
        same = before.notna() & kept["fixed"].isna() & (kept["given"].fillna(before) == before)
        pairs = pairs.changed(kept.index[same], known=before[same], settled=True)

        # A release is imported as it is, whatever the folder held.
        released = _joined(rows, kept[kept["fixed"].notna()], "fixed")
        self._rows = rows[released.isna() | (released == rows["known"])].sort_index()
        sources = self._rows[["source", "known"]].drop_duplicates()
        shards = self._lacking(kept)
        earlier = _before_cleaning(read_keys(shards, EARLIER), kept)
        earlier.index += len(pairs.frame)
        placed = set(sources.itertuples(index=False, name=None))
        return replace(pairs, keys=pairs.keys + shards, earlier=earlier, earlier_sources=placed)

    def carry_on(self, pairs: Pairs) -> None:
        """Store the keys that the next build of the chain will not get from this one's rows."""
        if self._rows.empty:
            return
        kept = pairs.kept()
        if shards := self._lacking(kept[:0] if self._writer.notes.get("trial") else kept):
            rows = pa.concat_tables(shard.read() for shard in shards).sort_by("id").combine_chunks()
            # An id may have had several texts.
            starts = np.flatnonzero(~rows["id"].to_pandas().duplicated())
            structs = rows.to_struct_array().combine_chunks()
            versions = pa.ListArray.from_arrays(np.append(starts, len(rows)), structs)
            self._writer.traces = pa.table({"id": rows["id"].take(starts), "versions": versions})

    def _lacking(self, kept: pd.DataFrame) -> list[Shard]:
        present = _joined(self._rows, kept, "settled").notna()
        lacking = self._rows[~present].drop_duplicates([*_SAME, "known"]).index.to_numpy()
        sizes = [file["rows"] for _, file in self._files] + [len(self._carried)]
        wanted = np.zeros(sum(sizes), bool)
        wanted[lacking] = True
        masks = np.split(wanted, np.cumsum(sizes)[:-1])
        texts = (
            table
            for (donor, file), mask in zip(self._files, masks, strict=False)
            for table in _texts(donor, file, mask)
        )
        carried = [self._carried.filter(masks[-1])] if masks[-1].any() else []
        measured = self._runner.map(measure_earlier, self._runner.store("earlier_rows", texts))
        return measured + self._runner.store("earlier_keys", carried)


def _before_cleaning(rows: pd.DataFrame, kept: pd.DataFrame) -> pd.DataFrame:
    """Earlier rows whose article is a cleaned one of this build get its digest as it came."""
    cleaned = kept.loc[kept["digest"] != kept["cleaned_digest"], [*_SAME, "cleaned_digest"]]
    found = rows.loc[rows["digest"].isin(cleaned["cleaned_digest"]), _SAME]
    # A digest that is also some row's as it came needs another only under its own id.
    taken = found["digest"].isin(kept["digest"])
    if taken.any():
        found = found[_joined(found, kept, "settled").isna()]
    if found.empty:
        return rows
    cleaned = cleaned.assign(id=without_suffix(cleaned["id"])).sort_values("digest")
    cleaned = cleaned.rename(columns={"digest": "given", "cleaned_digest": "digest"})
    found = found.assign(id=without_suffix(found["id"]), place=found.index)
    digests = rows["digest"].copy()
    for some, names in ((found[~taken[found.index]], ["digest"]), (found, _SAME)):
        met = some.merge(cleaned.drop_duplicates(names), on=names)
        digests.loc[met["place"]] = met["given"].to_numpy()
    return rows.assign(digest=digests)


def _joined(rows: pd.DataFrame, others: pd.DataFrame, column: str) -> pd.Series:
    """`column` of the row among `others` that has the same id and article."""
    left, right = (
        frame.assign(id=without_suffix(frame["id"]))
        for frame in (rows[_SAME], others[[*_SAME, column]])
    )
    found = left.merge(right.drop_duplicates(_SAME), "left", _SAME)[column]
    return found.astype(object).set_axis(rows.index)


def _refuse_moves(kept: pd.DataFrame, before: pd.Series) -> None:
    stated = kept.loc[kept["given"].notna() & before.notna(), [*_SAME, "given"]]
    # A table may have one row in two splits, of which the earlier build kept one.
    agrees = stated["given"] == before[stated.index]
    if moved := int((~agrees.groupby([stated[name] for name in _SAME]).any()).sum()):
        raise NewssumError(
            f"The tables give {moved:,} rows another split than an earlier dataset did. For the "
            "tables' splits, build into a new folder without --keep-splits; to keep the earlier "
            "ones, add --resplit."
        )


def _carried(dataset: Dataset) -> pa.Table:
    with pq.ParquetFile(dataset.folder / KNOWN_SPLITS) as file:
        if "trace" not in file.schema_arrow.names:
            return EARLIER.empty_table()
        (versions,) = file.read(["trace"])["trace"].combine_chunks().flatten()
    return pa.Table.from_struct_array(versions.flatten()).cast(EARLIER)


def _listed(donor: Dataset, file: DataFile) -> pa.Table:
    with pq.ParquetFile(donor.folder / file["path"]) as parquet:
        table = parquet.read(["id", "sha256", "source"])
    digests = np.fromiter(map(short_digest, table["sha256"].to_pylist()), np.uint64)
    columns = [table["id"], digests, table["source"], pa.repeat(file["split"], len(table))]
    return pa.table(columns, schema=_LISTED)


def _texts(donor: Dataset, file: DataFile, wanted: np.ndarray) -> Iterator[pa.Table]:
    if not wanted.any():
        return
    # A release without text is known by its addresses and digests alone.
    columns = ["id", "source", "url", "sha256", *["article"] * donor.ledger["with_text"]]
    with pq.ParquetFile(donor.folder / file["path"]) as parquet:
        for batch in parquet.iter_batches(PAIRS_PER_SHARD, columns=columns):
            mask, wanted = wanted[: len(batch)], wanted[len(batch) :]
            if mask.any():
                table = pa.table(batch.filter(mask))
                yield table.append_column("known", pa.repeat(file["split"], len(table)))
