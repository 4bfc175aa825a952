"""How far scores agree with ratings, in the data and in resamples of its documents.

A resample is a weight for each row: the number of times that its document was drawn. So all the
sorting is done once. Every function gives NaN where a statistic is undefined.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pipelines.benchmark.intervals import RESAMPLES, interval

CORRELATIONS = ("spearman", "kendall")
LEAST_SYSTEMS = 3
_LEAST_RESAMPLES = 200
_RESAMPLED_ROWS = 10_000_000
_BLOCK_CELLS = 100_000
_MOST_PAIRWISE = 300


class Drawn(NamedTuple):
    """A statistic in the data and then in each resample, and how much data it rests on."""

    values: np.ndarray
    rows: int
    documents: int


# By level and statistic.
Draws = dict[tuple[str, str], Drawn]


def resample_count(rows: int) -> int:
    return int(np.clip(_RESAMPLED_ROWS // rows, _LEAST_RESAMPLES, RESAMPLES))


@np.errstate(invalid="ignore", divide="ignore")
def agreement(
    scores: np.ndarray,
    ratings: np.ndarray,
    documents: np.ndarray,
    systems: np.ndarray,
    *,
    yes_no: bool,
    threshold: float | None,
    resamples: int,
    seed: int,
) -> Draws:
    """The same documents and seed give the same resamples, so two scores' draws are paired."""
    documents, systems = _codes(documents), _codes(systems)
    count = documents.max() + 1
    halves = np.random.default_rng([seed, 1]).permutation(count)[documents] % 2
    ranked, within = _Ranked(scores, ratings), _within(scores, ratings, documents)
    defined = ~np.isnan(within[0])
    blocks = []
    for drawn in _drawn(count, len(scores), resamples, seed):
        weights = drawn.take(documents, axis=1)
        found = {"summary": ranked.correlations(weights)}
        if count > 1 and defined.any():
            found["document"] = within[:, defined] @ drawn[:, defined].T / (drawn @ defined)
        if systems.max() + 1 >= LEAST_SYSTEMS:
            found["system"] = _by_row(*(_means(v, systems, weights) for v in (scores, ratings)))
        block = {(k, name): v[n] for k, v in found.items() for n, name in enumerate(CORRELATIONS)}
        if yes_no:
            yes, no = weights * ratings, weights * (1 - ratings)
            block["summary", "auc"] = _auc(_sums(ranked.x, yes), _sums(ranked.x, no))
            if threshold is None:
                said = _fitted_verdicts(ranked.x, yes, no, halves)
            else:
                said = scores >= threshold
            recalls = (yes * said).sum(1) / yes.sum(1) + (no * ~said).sum(1) / no.sum(1)
            block["summary", "balanced_accuracy"] = recalls / 2
        blocks.append(block)
    draws = {}
    for key in blocks[0]:
        used = defined if key[0] == "document" else np.ones(count, bool)
        values = np.concatenate([block[key] for block in blocks])
        draws[key] = Drawn(values, int(used[documents].sum()), int(used.sum()))
    return draws


def bounds(drawn: Drawn, level: str, statistic: str) -> tuple[float, float]:
    """The 95% interval."""
    # As percentages of the statistic's range, within which an interval stays.
    least = -1 if statistic in CORRELATIONS else 0
    percents = 100 * (drawn.values - least) / (1 - least)
    ends = list(interval(percents[1:], drawn.documents))
    if level == "system":
        # Noise in the systems' means pulls their correlation towards 0, and resampling adds more.
        # So the truth tends to lie on the side where the resamples do not.
        ends += [2 * percents[0] - end for end in ends]
    low, high = least + np.clip([min(ends), max(ends)], 0, 100) * (1 - least) / 100
    return float(low), float(high)


def difference_p(differences: np.ndarray, documents: int) -> float:
    """Two-sided: the data's difference over its standard error in the resamples, as Student's t."""
    seen, resampled = differences[0], differences[1:][~np.isnan(differences[1:])]
    if abs(seen) < 1e-12:
        return 1.0
    error = resampled.std(ddof=1) * np.sqrt(documents / (documents - 1))
    # The error is itself uncertain, from few documents and from few resamples.
    freedom = max(1 / (1 / (documents - 1) + 1 / (len(resampled) - 1)), 1)

    def tail(angle: float) -> float:
        """With t = sqrt(freedom) * tan(angle), its density is a power of the angle's cosine."""
        angles = np.linspace(angle, np.pi / 2, 4001)
        return float(np.trapezoid(np.cos(angles) ** (freedom - 1), angles))

    return tail(np.arctan2(abs(seen), error * np.sqrt(freedom))) / tail(0)


class _Ranked:
    """Spearman's rho and Kendall's tau-b of two columns, for any weights of their rows."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self.x, self.y = _codes(x), _codes(y)
        many, few = sorted((self.x, self.y), key=lambda codes: -codes.max())
        self._both = _codes(many * (few.max() + 1) + few)
        # In this order, a pair is discordant if `few` falls. Each such pair is counted at the
        # highest bit in which it differs: a row with a 0 there, after one with a 1.
        order = np.argsort(self._both, kind="stable")
        self._bits = []
        for bit in range(int(few.max()).bit_length()):
            rows = order[np.argsort(few[order] >> bit + 1, kind="stable")]
            higher, one = few[rows] >> bit + 1, (few[rows] >> bit & 1).astype(bool)
            first, last = np.searchsorted(higher[one], higher[~one]), np.cumsum(one)[~one]
            self._bits.append((rows[one], rows[~one], first, last))

    def correlations(self, weights: np.ndarray) -> np.ndarray:
        """[resamples, rows] to [2, resamples]."""
        x, y, both = (_sums(codes, weights) for codes in (self.x, self.y, self._both))
        size = weights.sum(1)
        x_ranks, y_ranks = (t.cumsum(1) - (t + size[:, None]) / 2 for t in (x, y))
        together = np.vecdot(weights * x_ranks.take(self.x, 1), y_ranks.take(self.y, 1))
        rho = together / np.sqrt(np.vecdot(x, x_ranks**2) * np.vecdot(y, y_ranks**2))
        discordant = np.zeros(len(weights))
        for ones, zeros, first, last in self._bits:
            before = np.pad(weights.take(ones, 1).cumsum(1), [(0, 0), (1, 0)])
            between = before.take(last, 1) - before.take(first, 1)
            discordant += np.vecdot(weights.take(zeros, 1), between)
        x_pairs, y_pairs, either = ((size**2 - np.vecdot(t, t)) / 2 for t in (x, y, both))
        tau = (x_pairs + y_pairs - either - 2 * discordant) / np.sqrt(x_pairs * y_pairs)
        return np.array([rho, tau])


def _by_row(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Both correlations of each row of x with that row of y, less the places that are NaN."""
    if x.shape[1] > _MOST_PAIRWISE:
        rows = ((a[~np.isnan(a)], b[~np.isnan(a)]) for a, b in zip(x, y, strict=True))
        return np.hstack([_Ranked(a, b).correlations(np.ones((1, len(a)))) for a, b in rows])
    sums = np.zeros((3, 2, len(x)))
    for place in range(x.shape[1]):
        a, b = (1.0 * (v < v[:, [place]]) - (v > v[:, [place]]) for v in (x, y))
        # A value's signs against all the others add up to its centred rank, twice over.
        sums += [(u.sum(1) * v.sum(1), np.vecdot(u, v)) for u, v in [(a, b), (a, a), (b, b)]]
    return sums[0] / np.sqrt(sums[1] * sums[2])


def _within(scores: np.ndarray, ratings: np.ndarray, documents: np.ndarray) -> np.ndarray:
    """Both correlations among each document's own summaries."""
    order, sizes = np.argsort(documents, kind="stable"), np.bincount(documents)
    found = np.full((2, len(sizes)), np.nan)
    for size in np.unique(sizes[sizes > 1]):
        rows = order[sizes[documents[order]] == size].reshape(-1, size)
        found[:, sizes == size] = _by_row(scores[rows], ratings[rows])
    return found


def _means(values: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Scaled, and rounded so that equal means tie however their sums were rounded."""
    means = _sums(groups, weights * values) / _sums(groups, weights)
    return np.round(means / (np.abs(values).max() or 1), 11)


def _auc(yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    """From the weight of each label at each score, lowest first."""
    return np.vecdot(yes, no.cumsum(1) - no / 2) / (yes.sum(1) * no.sum(1))


def _fitted_verdicts(
    codes: np.ndarray, yes: np.ndarray, no: np.ndarray, halves: np.ndarray
) -> np.ndarray:
    """Whether each score passes the threshold that is best on the other half of the documents."""
    best = []
    for other in (halves == 1, halves == 0):
        ayes, noes = (_sums(codes, label * other).cumsum(1) for label in (yes, no))
        best.append((noes * ayes[:, -1:] - ayes * noes[:, -1:]).argmax(1))
    return codes > np.transpose(best).take(halves, 1)


def _drawn(documents: int, rows: int, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """Blocks of [resamples, documents], after one that has each document once."""
    yield np.ones((1, documents))
    random, step = np.random.default_rng(seed), max(_BLOCK_CELLS // rows, 1)
    for start in range(0, resamples, step):
        picks = random.integers(documents, size=(min(step, resamples - start), documents))
        yield np.array([np.bincount(row, minlength=documents) for row in picks], float)


def _codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _sums(groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(groups, row) for row in weights])
