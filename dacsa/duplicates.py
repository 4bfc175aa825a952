"""Deduplication, among all newspapers and against earlier datasets' rows."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from dacsa.keys import Pairs
from dacsa.schema import BALANCED, LEVELS, NO_SOURCE, SPLITS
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


def drop_duplicates(pairs: Pairs) -> Pairs:
    """Keep one of each set of copies, and none that an earlier dataset has in another split."""
    if not pairs.refilter and pairs.kept()["fixed"].notna().all():
        return pairs
    rows = _ranked(pairs)
    addressed = rows[rows["address"] != 0]
    pairs = _follow_settled(pairs, addressed, addressed["address"], "same_address", True)
    pairs, rows = _keep_one(pairs, rows, rows["digest"], "duplicate", _renamed(pairs, rows))
    # Rows of a release without text have no words to compare.
    rows = rows[rows["length"] > 0]
    pairs, rows = _keep_one(pairs, rows, rows["article_key"], "duplicate")
    signatures = pairs.sketches("signature")
    for find in (_alike, _cut_from_one_text):
        groups = connected_groups(len(rows), find(pairs, rows, signatures))
        pairs, rows = _keep_one(pairs, rows, pd.Series(groups, rows.index), "near_duplicate")

    # A summary that stands over different articles is a slogan, and describes none of them.
    summaries = pairs.kept()["summary_key"]
    slogans = summaries.index[summaries.duplicated(keep=False)]
    pairs = pairs.without_leaks(slogans, "duplicates", "recurring_summary")
    return _keep_addresses_together(pairs, rows.index[_is_kept(pairs, rows)])


def recognise_articles(pairs: Pairs) -> Pairs:
    """Under the paper's rules copies stay, and a known article keeps its split under a new id."""
    frame = pairs.frame
    settled = pd.concat([frame.loc[frame["settled"], _COMPARED], pairs.earlier[_COMPARED]])
    splits = settled.drop_duplicates("digest").set_index("digest")["known"].astype(object)
    digests = frame.loc[frame["known"].isna(), "digest"]
    return pairs.changed(digests.index, known=digests.map(splits))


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
) -> tuple[Pairs, pd.DataFrame]:
    """Also returns the rows still to compare, which include all that an earlier dataset has."""
    pairs = _follow_settled(pairs, rows, groups, reason, heirs)
    left = groups[_is_kept(pairs, rows)]
    pairs = pairs.without_leaks(left.index[left.duplicated()], "duplicates", reason)
    return pairs, rows[_is_kept(pairs, rows) | rows["settled"]]


def _follow_settled(
    pairs: Pairs, rows: pd.DataFrame, groups: pd.Series, reason: str, heirs: pd.Series | bool
) -> Pairs:
    """A row takes the split of a settled row of its group if it is a new version of it, or goes.

    It is a new version if it has the same source, or is among the `heirs`.
    """
    chosen = groups.isin(groups[rows["settled"]]) & groups.duplicated(keep=False)
    near = rows.assign(group=groups, heir=heirs)[chosen]
    if near.empty:
        return pairs
    settled, kept = near["settled"], _is_kept(pairs, near)
    levels = near["level"].where(settled).groupby(near["group"])
    top, agreed = levels.transform("max"), levels.transform("nunique") == 1
    own = settled.groupby([near["group"], near["source"]]).transform("any")
    unnamed = (settled & (near["source"] == NO_SOURCE)).groupby(near["group"]).transform("any")
    level = pairs.frame["known"].reindex(near.index).map(LEVELS).astype(float)
    inherits = kept & level.isna() & agreed & (own | unnamed | near["heir"])
    pairs = pairs.changed(near.index[inherits], known=np.take(SPLITS, top[inherits].astype(int)))

    stays = inherits | ((level == top) & (settled | agreed))
    present = (settled & kept).groupby(near["group"]).transform("any")
    pairs = pairs.without_leaks(near.index[kept & ~stays & present], "duplicates", reason)
    return pairs.without_leaks(
        near.index[kept & ~stays & ~present], "duplicates", "copy_of_earlier_row"
    )


def _keep_addresses_together(pairs: Pairs, ranked: pd.Index) -> Pairs:
    """Different texts under one address follow the first, and a test set gets only one of them."""
    rows = pairs.frame.loc[ranked, ["address", "source", "known", "settled", "given"]]
    rows = rows[(rows["address"] != 0) & rows["address"].duplicated(keep=False)]
    if rows.empty:
        return pairs
    first = rows.drop_duplicates("address").set_index("address")
    source, split = (rows["address"].map(first[name]) for name in ("source", "known"))
    stated = (rows["settled"] | rows["given"].notna()) & (rows["known"] == split)
    follows = (rows["source"] == source) & (rows["known"].isna() | (rows["known"] == split))
    stays = ~rows["address"].duplicated() | stated | (follows & ~split.isin(BALANCED))
    pairs = pairs.changed(rows.index[stays], known=split[stays].astype(object))
    return pairs.without_leaks(rows.index[~stays], "duplicates", "same_address")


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
