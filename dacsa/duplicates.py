"""Duplicates across all sources: agency copy runs in many papers, and must stand in one split."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from dacsa.keys import Pairs
from dacsa.schema import SPLITS
from pipelines.corpus.duplicates import connected_groups, near_copies

# The share of four-word runs in common. A short article with another last paragraph has 0.5, and a
# follow-up story that reuses its background paragraphs has up to 0.38.
_COPY = 0.4
# The same share in the first hundred words, of which a new byline leaves 0.85.
_SAME_OPENING = 0.6
# Cuts of one text that are too far apart to be copies as wholes are few. More articles than this
# with one opening begin with a notice.
_MOST_CUTS = 6


def drop_duplicates(pairs: Pairs, refilter: bool) -> None:
    """Keep one of each set of copies. Rows of a release go only with `refilter`."""
    kept = pairs.kept()
    if not refilter and kept["fixed"].notna().all():
        return
    # A known test row outlives its copies. The rest of the order only has to be repeatable.
    rank = kept["known"].map({split: -number for number, split in enumerate(SPLITS)}).fillna(1)
    kept = kept.assign(rank=rank - 0.5 * kept["known_by_id"]).sort_values(
        ["rank", "content", "id", "source"]
    )

    def drop(frame: pd.DataFrame, reason: str) -> None:
        droppable = frame if refilter else frame[frame["fixed"].isna()]
        pairs.drop(droppable.index, "duplicates", reason)

    repeated = kept["article_key"].duplicated()
    drop(kept[repeated], "duplicate")
    kept = kept[~repeated]

    for find in (_alike, _cut_from_one_text):
        copied = np.array(connected_groups(len(kept), find(pairs, kept))) != np.arange(len(kept))
        drop(kept[copied], "near_duplicate")
        kept = kept[~copied]

    # A summary that stands over different articles is a slogan, and describes none of them.
    drop(kept[kept["summary_key"].duplicated(keep=False)], "recurring_summary")


def _alike(pairs: Pairs, kept: pd.DataFrame) -> Iterator[tuple[int, int]]:
    return near_copies(pairs.signatures, _COPY, kept.index.to_numpy())


def _cut_from_one_text(pairs: Pairs, kept: pd.DataFrame) -> Iterator[tuple[int, int]]:
    """Each paper cuts agency copy from the end, which may leave little of the whole in common."""
    rows, lengths = kept.index.to_numpy(), kept["length"].to_numpy()
    links = near_copies(pairs.openings, _SAME_OPENING, rows)
    openings = pd.Series(connected_groups(len(kept), links))
    shared = openings[openings.map(openings.value_counts()).between(2, _MOST_CUTS)]
    for group in shared.groupby(shared).groups.values():
        for first, second in combinations(group, 2):
            short, long = sorted((lengths[first], lengths[second]))
            common = (pairs.signatures[rows[first]] == pairs.signatures[rows[second]]).mean()
            # The share in common if the longer text holds half of the shorter.
            if common * (short + 2 * long) >= short:
                yield first, second
