"""The keys of every pair, in one process: some 350 bytes a pair, and none of its text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from dacsa.measures import KEYS, short_digest
from pipelines.corpus.duplicates import Signatures, signature_matrix
from pipelines.corpus.folder import Dataset
from pipelines.corpus.shards import Shard


@dataclass
class Pairs:
    """`frame` is indexed by a pair's position in the shards. `known` is its earlier split."""

    frame: pd.DataFrame
    signatures: Signatures
    openings: Signatures

    def kept(self) -> pd.DataFrame:
        return self.frame[self.frame["reason"].isna()]

    def drop(self, positions: pd.Index, stage: str, reason: str) -> None:
        self.frame.loc[positions, ["stage", "reason"]] = stage, reason


def load_keys(shards: Sequence[Shard], known: Mapping[str, str], resplit: bool) -> Pairs:
    names = [name for name in KEYS.names if name not in ("signature", "opening")]
    tables = [KEYS.empty_table().select(names), *(shard.read(names) for shard in shards)]
    frame = pa.concat_tables(tables).to_pandas()
    frame = frame.astype({"stage": object, "reason": object, "fixed": object})
    if resplit:
        frame["fixed"] = None
    frame["known"] = frame["fixed"].where(frame["fixed"].notna(), _look_up(frame["id"], known))
    frame["known_by_id"] = frame["known"].notna()
    return Pairs(frame, _matrix(shards, "signature"), _matrix(shards, "opening"))


def recognise_articles(pairs: Pairs, earlier: Sequence[Dataset]) -> None:
    """A known article keeps its split under a new id too, as when its table gains addresses."""
    frame = pairs.frame
    for dataset in map(Dataset.intact, reversed(earlier)):
        for split in reversed(dataset.ledger["splits"]):
            batches = dataset.batches(split=split, columns=["sha256"])
            digests = (short_digest(each) for batch in batches for each in batch[0].to_pylist())
            found = frame["digest"].isin(np.fromiter(digests, np.uint64))
            frame.loc[found & frame["known"].isna(), "known"] = split


def make_ids_unique(pairs: Pairs, known: Mapping[str, str]) -> None:
    """Different texts under one address each get a suffix, and that address's known split."""
    kept = pairs.kept()
    shared = kept[kept["id"].duplicated(keep=False) & kept["fixed"].isna()].sort_values("content")
    if len(shared):
        ids = shared["id"].astype(object) + shared["content"].map("-{:016x}".format)
        copies = ids.groupby(ids).cumcount()
        ids = ids.where(copies == 0, ids + copies.map("-{}".format))
        earlier = _look_up(ids, known)
        pairs.frame.loc[ids.index, "id"] = ids
        pairs.frame.loc[ids.index, "known"] = shared["known"].where(earlier.isna(), earlier)


def _matrix(shards: Sequence[Shard], column: str) -> Signatures:
    """Filled in place: joining the shards' parts would take twice the memory."""
    kind = KEYS.field(column).type
    matrix = signature_matrix(bytearray(sum(s.rows for s in shards) * kind.byte_width), kind)
    start = 0
    for shard in shards:
        joined = b"".join(shard.read([column])[column].to_pylist())
        matrix[start : start + shard.rows] = signature_matrix(joined, kind)
        start += shard.rows
    return matrix


def _look_up(ids: pd.Series, known: Mapping[str, str]) -> pd.Series:
    found = [known.get(id_) for id_ in ids] if known else np.full(len(ids), None)
    return pd.Series(found, ids.index, dtype=object)
