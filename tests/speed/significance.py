"""How often the paired test rejects equal systems, how often intervals hold the mean, and the cost.

python -m tests.speed.significance
"""

import time
from itertools import combinations

import numpy as np

from pipelines.benchmark.intervals import holm, interval, paired_p, resampled_means

TRIALS, BATCH = 40_000, 400
MEAN = 30


def scores(random, systems, size):
    """Skewed scores of equal systems, which share each example's difficulty."""
    shared = random.gamma(4, MEAN / 8, (BATCH, size))
    return shared + random.gamma(2, MEAN / 4, (systems, BATCH, size))


def rejection_rate(systems, size, trials):
    """The share of trials in which any pair is told apart."""
    random, rejected = np.random.default_rng(size), 0
    for seed in range(trials // BATCH):
        pairs = combinations(scores(random, systems, size), 2)
        p = np.array([paired_p(first - second, seed) for first, second in pairs])
        rejected += sum(holm(family).min() < 0.05 for family in p.T)
    return rejected / trials


def coverage(size):
    random = np.random.default_rng(size)
    means = [resampled_means(scores(random, 1, size)[0], seed) for seed in range(10)]
    ends = [interval(each, size) for each in np.concatenate(means)]
    return np.mean([low <= MEAN <= high for low, high in ends])


def main():
    for size in (3, 10, 30, 100):
        print(
            f"n = {size}: rejected {rejection_rate(2, size, TRIALS):.2%} with two systems and "
            f"{rejection_rate(5, size, TRIALS // 10):.2%} with five; "
            f"intervals hold the mean in {coverage(size):.0%}"
        )
    differences = np.random.default_rng(0).normal(size=(100, 100_000))
    start = time.process_time()
    paired_p(differences)
    print(f"100 tests of 100,000 examples: {time.process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    main()
