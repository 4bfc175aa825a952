"""Bootstrap intervals of means, and paired tests. Neither depends on the examples' order."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 1000
SIGN_FLIPS = 10_000
_BLOCK_CELLS = 4_000_000
_MOST_EXACT = 24
_MOST_GROUPS = 1024
_FLIPS_AT_ONCE = 1000
# Scores are about 0 to 100, and sums of them that are closer than this differ by rounding alone.
_ROUNDING = 1e-9


class Estimate(NamedTuple):
    """A mean and its 95% interval, over the `examples` for which the value is defined."""

    value: float | None
    low: float | None
    high: float | None
    examples: int


def estimates(table: np.ndarray, seed: int) -> list[Estimate]:
    """One for each row of per-example scores."""
    found = []
    for values, means in zip(table, resampled_means(table, seed), strict=True):
        # Sorted, so that even the mean's rounding is the same in any order.
        defined = np.sort(values[~np.isnan(values)])
        # One example resamples only to itself, which would pass for certainty.
        low, high = interval(means, defined.size) if defined.size > 1 else (None, None)
        mean = float(defined.mean()) if defined.size else None
        found.append(Estimate(mean, low, high, defined.size))
    return found


def resampled_means(values: ArrayLike, seed: int = 0) -> np.ndarray:
    """[columns, examples] to [columns, resamples], leaving NaN out of each mean.

    Each column is sorted first, so its resamples depend on the seed and its own values alone.
    """
    table = np.sort(np.atleast_2d(np.asarray(values, dtype=np.float64)))
    size = table.shape[1]
    means = np.full((len(table), RESAMPLES), np.nan)
    if not size:
        return means
    missing = np.isnan(table)
    gappy = missing.any(axis=1)
    filled, present = np.where(missing, 0.0, table), (~missing[gappy]).astype(np.float64)
    random = np.random.default_rng(seed)
    step = max(_BLOCK_CELLS // size, 1)
    for start in range(0, RESAMPLES, step):
        weights = np.empty((min(step, RESAMPLES - start), size))
        for row in weights:
            row[:] = np.bincount(random.integers(size, size=size), minlength=size)
        counts = np.full((len(table), len(weights)), float(size))
        counts[gappy] = present @ weights.T
        np.divide(filled @ weights.T, counts, out=means[:, start : start + step], where=counts > 0)
    return means


def interval(means: np.ndarray, examples: int) -> tuple[float, float]:
    """The 95% interval from the resampled means of two or more scores; NaN if none is defined.

    The percentile interval is too narrow for few examples, so it is widened as Student's t is.
    """
    defined = means[~np.isnan(means)]
    if not defined.size:
        return np.nan, np.nan
    middle, freedom = defined.mean(), examples - 1
    # The table, then a series in 1/freedom that is within 1% of it.
    t = {1: 12.706, 2: 4.303}.get(freedom) or np.polyval([2.556, 2.822, 2.372, 1.96], 1 / freedom)
    widening = t / 1.96 * np.sqrt(examples / freedom)
    ends = middle + widening * (np.percentile(defined, [2.5, 97.5]) - middle)
    # Widening must not carry a percentage out of its range.
    least, most = 0 if defined.min() >= 0 else -np.inf, 100 if defined.max() <= 100 else np.inf
    low, high = np.clip(ends, least, most)
    return float(low), float(high)


def paired_p(
    differences: Iterable[np.ndarray], seed: int = 0, flips: int = SIGN_FLIPS
) -> np.ndarray:
    """A two-sided sign-flip test for each pair of systems, given their per-example differences.

    Between equal systems, each difference is as likely to have the other sign. p is the share of
    sign patterns whose sum is as far from 0 as the real one: of all patterns, or of `flips`.
    """
    terms = [_terms(each, seed) for each in differences]
    exact = np.array([len(each) <= _MOST_EXACT for each in terms], dtype=bool)
    p = np.empty(len(terms))
    p[exact] = [_exact_p(terms[n]) for n in np.flatnonzero(exact)]
    if not exact.all():
        p[~exact] = _sampled_p([terms[n] for n in np.flatnonzero(~exact)], seed, flips)
    return p


def holm(p: np.ndarray) -> np.ndarray:
    """Adjusted p-values: the chance that any of a family's true nulls falls under a level."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def _terms(differences: np.ndarray, seed: int) -> np.ndarray:
    """What gets a sign: the differences or, if they are many, the sums of random groups of them.

    A group's sum is as symmetric as its members, so the test stays valid while its cost is bounded.
    """
    terms = np.sort(differences[np.abs(differences) > _ROUNDING])  # without NaN too
    if terms.sum() < 0:
        terms = -terms[::-1]  # the same p, whichever system was named first
    if len(terms) <= _MOST_GROUPS:
        return terms
    groups = np.random.default_rng([seed, 1]).permutation(len(terms)) % _MOST_GROUPS
    return np.bincount(groups, terms)


def _exact_p(terms: np.ndarray) -> float:
    reach = abs(terms.sum()) - _ROUNDING
    if reach <= 0:
        return 1.0
    # Every pattern is a pair of its halves' patterns, which can be counted without listing them.
    left, right = _all_sums(terms[::2]), np.sort(_all_sums(terms[1::2]))
    above = (len(right) - np.searchsorted(right, reach - left)).sum()
    return float(2 * above / 2 ** len(terms))


def _all_sums(terms: np.ndarray) -> np.ndarray:
    sums = np.zeros(1)
    for term in terms:
        sums = np.concatenate([sums - term, sums + term])
    return sums


def _sampled_p(terms: list[np.ndarray], seed: int, flips: int) -> np.ndarray:
    width = max(map(len, terms))
    table = np.array([np.pad(each, (0, width - len(each))) for each in terms])
    reach = np.abs(table.sum(axis=1)) - _ROUNDING
    random = np.random.default_rng(seed)
    # The real pattern counts as one of the flips, which keeps a sampled p valid.
    as_far = np.ones(len(terms))
    for done in range(1, flips, _FLIPS_AT_ONCE):
        shape = min(_FLIPS_AT_ONCE, flips - done), _MOST_GROUPS // 8
        bits = np.unpackbits(random.integers(256, size=shape, dtype=np.uint8), 1, width)
        as_far += (np.abs((2.0 * bits - 1) @ table.T) >= reach).sum(axis=0)
    return as_far / flips
