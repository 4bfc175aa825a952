"""Deduplication, among all newspapers and against the rows of earlier datasets."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dacsa.keys import Pairs, look_up, read_keys, without_suffix
from dacsa.measures import EARLIER, measure_earlier, short_digest
from dacsa.schema import BALANCED, LEVELS, NO_SOURCE, PAIRS_PER_SHARD, SPLITS
from pipelines.corpus.folder import KNOWN_SPLITS, Dataset
from pipelines.corpus.writer import DatasetWriter
from pipelines.errors import NewssumError
from pipelines.stages.runner import Runner
from pipelines.stages.shards import Shard
from pipelines.text.duplicates import Signatures, connected_groups, near_copies

# The share of four-word runs in common. A short article with another last paragraph has 0.5, and a
# follow-up story that reuses its background paragraphs has up to 0.38.
_COPY = 0.4
# The same share in the first hundred words, of which a new byline leaves 0.85.
_SAME_OPENING = 0.6
# Cuts of one text that are too far apart to be copies as wholes are few. More articles than this
# with one opening begin with a notice.
_MOST_CUTS = 6
_COMPARED = ["id", "source", "known", "digest", "address", "article_key", "length"]


def drop_duplicates(pairs: Pairs) -> None:
    """Keep one of each set of copies, and none that an earlier dataset has in another split."""
    if not pairs.refilter and pairs.kept()["fixed"].notna().all():
        return
    rows = _ranked(pairs)
    addressed = rows[rows["address"] != 0]
    _follow_settled(pairs, addressed, addressed["address"], "same_address", True)
    rows = _keep_one(pairs, rows, rows["digest"], "duplicate", _renamed(pairs, rows))
    # Rows of a release without text have no words to compare.
    rows = rows[rows["length"] > 0]
    rows = _keep_one(pairs, rows, rows["article_key"], "duplicate")
    signatures = pairs.sketches("signature")
    for find in (_alike, _cut_from_one_text):
        groups = connected_groups(len(rows), find(pairs, rows, signatures))
        rows = _keep_one(pairs, rows, pd.Series(groups, rows.index), "near_duplicate")

    # A summary that stands over different articles is a slogan, and describes none of them.
    summaries = pairs.kept()["summary_key"]
    slogans = summaries.index[summaries.duplicated(keep=False)]
    pairs.drop_leaks(slogans, "duplicates", "recurring_summary")
    _keep_addresses_together(pairs, rows.index[_is_kept(pairs, rows)])


def recognise_articles(pairs: Pairs) -> None:
    """Under the paper's rules copies stay, and a known article keeps its split under a new id."""
    frame = pairs.frame
    settled = pd.concat([frame.loc[frame["settled"], _COMPARED], pairs.earlier[_COMPARED]])
    splits = settled.drop_duplicates("digest").set_index("digest")["known"].astype(object)
    frame["known"] = frame["known"].where(frame["known"].notna(), frame["digest"].map(splits))


def _ranked(pairs: Pairs) -> pd.DataFrame:
    """Kept and earlier rows. Of copies the first stays: a settled row, then the most held out."""
    kept = pairs.kept()[[*_COMPARED, "settled", "content", "details"]]
    none = np.uint64(0)
    earlier = pairs.earlier[_COMPARED].assign(settled=True, content=none, details=none)
    rows = pd.concat([kept, earlier.astype({"known": object})]) if len(earlier) else kept
    rows = rows.assign(level=rows["known"].map(LEVELS).astype(float)).drop(columns="known")
    # The rest of the order only has to be the same in whatever order the rows came.
    order = ["settled", "level", "content", "id", "source", "details"]
    return rows.sort_values(order, ascending=[False, False, True, True, True, True])


def _is_kept(pairs: Pairs, rows: pd.DataFrame) -> pd.Series:
    return pairs.frame["reason"].isna().reindex(rows.index, fill_value=False)


def _renamed(pairs: Pairs, rows: pd.DataFrame) -> pd.Series:
    """Rows of a new source whose very article an earlier dataset has under a name now gone."""
    earlier = pairs.earlier
    gone = earlier.loc[~earlier["source"].isin(pairs.kept()["source"].unique()), "digest"]
    names = [source for source, _ in pairs.earlier_sources]
    return rows["digest"].isin(gone) & ~rows["source"].isin(names)


def _keep_one(
    pairs: Pairs,
    rows: pd.DataFrame,
    groups: pd.Series,
    reason: str,
    heirs: pd.Series | bool = False,
) -> pd.DataFrame:
    """The rows still to compare. Settled ones remain: an earlier dataset has them for good."""
    _follow_settled(pairs, rows, groups, reason, heirs)
    left = groups[_is_kept(pairs, rows)]
    pairs.drop_leaks(left.index[left.duplicated()], "duplicates", reason)
    return rows[_is_kept(pairs, rows) | rows["settled"]]


def _follow_settled(
    pairs: Pairs, rows: pd.DataFrame, groups: pd.Series, reason: str, heirs: pd.Series | bool
) -> None:
    """A row takes the split of a settled row of its group if it is a new version of it, or goes.

    It is a new version if it has the same source, or is among the `heirs`.
    """
    chosen = groups.isin(groups[rows["settled"]]) & groups.duplicated(keep=False)
    near = rows.assign(group=groups, heir=heirs)[chosen]
    if near.empty:
        return
    settled, kept = near["settled"], _is_kept(pairs, near)
    levels = near["level"].where(settled).groupby(near["group"])
    top, agreed = levels.transform("max"), levels.transform("nunique") == 1
    own = settled.groupby([near["group"], near["source"]]).transform("any")
    unnamed = (settled & (near["source"] == NO_SOURCE)).groupby(near["group"]).transform("any")
    level = pairs.frame["known"].reindex(near.index).map(LEVELS).astype(float)
    inherits = kept & level.isna() & agreed & (own | unnamed | near["heir"])
    pairs.frame.loc[near.index[inherits], "known"] = np.take(SPLITS, top[inherits].astype(int))

    stays = inherits | ((level == top) & (settled | agreed))
    present = (settled & kept).groupby(near["group"]).transform("any")
    pairs.drop_leaks(near.index[kept & ~stays & present], "duplicates", reason)
    pairs.drop_leaks(near.index[kept & ~stays & ~present], "duplicates", "copy_of_earlier_row")


def _keep_addresses_together(pairs: Pairs, ranked: pd.Index) -> None:
    """Different texts under one address follow the first, and a test set gets only one of them."""
    rows = pairs.frame.loc[ranked, ["address", "source", "known", "settled", "given"]]
    rows = rows[(rows["address"] != 0) & rows["address"].duplicated(keep=False)]
    if rows.empty:
        return
    first = rows.drop_duplicates("address").set_index("address")
    source, split = (rows["address"].map(first[name]) for name in ("source", "known"))
    stated = (rows["settled"] | rows["given"].notna()) & (rows["known"] == split)
    follows = (rows["source"] == source) & (rows["known"].isna() | (rows["known"] == split))
    stays = ~rows["address"].duplicated() | stated | (follows & ~split.isin(BALANCED))
    pairs.frame.loc[rows.index[stays], "known"] = split[stays].astype(object)
    pairs.drop_leaks(rows.index[~stays], "duplicates", "same_address")


def _alike(pairs: Pairs, kept: pd.DataFrame, signatures: Signatures) -> Iterator[tuple[int, int]]:
    return near_copies(signatures, _COPY, kept.index.to_numpy())


def _cut_from_one_text(
    pairs: Pairs, kept: pd.DataFrame, signatures: Signatures
) -> Iterator[tuple[int, int]]:
    """Each paper cuts agency copy from the end, which may leave little of the whole in common."""
    rows, lengths = kept.index.to_numpy(), kept["length"].to_numpy()
    links = near_copies(pairs.sketches("opening"), _SAME_OPENING, rows)
    openings = pd.Series(connected_groups(len(kept), links))
    shared = openings[openings.map(openings.value_counts()).between(2, _MOST_CUTS)]
    for group in shared.groupby(shared).groups.values():
        for first, second in combinations(group, 2):
            short, long = sorted((lengths[first], lengths[second]))
            common = (signatures[rows[first]] == signatures[rows[second]]).mean()
            # The share in common if the longer text holds half of the shorter.
            if common * (short + 2 * long) >= short:
                yield first, second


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

    def recognise(self, pairs: Pairs) -> None:
        """Mark the pairs that are earlier rows unchanged, and give `pairs` the other ones."""
        if self._rows.empty:
            return
        level = self._rows["known"].map(LEVELS)
        rows = self._rows.loc[level.sort_values(kind="stable").index]
        kept = pairs.kept()
        before = _joined(kept, rows.drop_duplicates(_SAME, keep="last"), "known")
        _refuse_moves(kept, before)
        same = before.notna() & kept["fixed"].isna() & (kept["given"].fillna(before) == before)
        pairs.frame.loc[kept.index[same], "known"] = before[same]
        pairs.frame.loc[kept.index[same], "settled"] = True

        # A release is imported as it is, whatever the folder held.
        released = _joined(rows, kept[kept["fixed"].notna()], "fixed")
        self._rows = rows[released.isna() | (released == rows["known"])].sort_index()
        sources = self._rows[["source", "known"]].drop_duplicates()
        pairs.earlier_sources = set(sources.itertuples(index=False, name=None))
        shards = self._lacking(kept)
        pairs.earlier = read_keys(shards, EARLIER)
        pairs.earlier.index += len(pairs.frame)
        pairs.shards += shards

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


def _listed(donor: Dataset, file: dict[str, str]) -> pa.Table:
    with pq.ParquetFile(donor.folder / file["path"]) as parquet:
        table = parquet.read(["id", "sha256", "source"])
    digests = np.fromiter(map(short_digest, table["sha256"].to_pylist()), np.uint64)
    columns = [table["id"], digests, table["source"], pa.repeat(file["split"], len(table))]
    return pa.table(columns, schema=_LISTED)


def _texts(donor: Dataset, file: dict[str, str], wanted: np.ndarray) -> Iterator[pa.Table]:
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
