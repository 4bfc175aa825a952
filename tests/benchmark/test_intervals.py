from itertools import product

import numpy as np
import pytest

from pipelines.benchmark.intervals import holm, interval, paired_p, resampled_means


def test_the_interval_is_that_of_the_normal_theory():
    values = np.random.default_rng(1).normal(30, 10, 9000)
    low, high = interval(resampled_means([values], 0)[0], 9000)
    assert (low + high) / 2 == pytest.approx(values.mean(), abs=0.03)
    assert high - low == pytest.approx(2 * 1.96 * 10 / 9000**0.5, rel=0.1)


@pytest.mark.parametrize("size", [3, 10])
def test_the_interval_of_few_examples_holds_the_mean(size):
    values = np.random.default_rng(size).normal(50, 5, (1000, size))
    ends = np.array([interval(means, size) for means in resampled_means(values)])
    assert np.mean((ends[:, 0] <= 50) & (ends[:, 1] >= 50)) > 0.92


def test_resamples_depend_on_the_seed_and_not_on_other_columns():
    values = np.random.default_rng(1).random((3, 50))
    np.testing.assert_allclose(resampled_means(values, 4)[2], resampled_means(values[2:], 4)[0])
    assert not np.allclose(resampled_means(values, 4), resampled_means(values, 5))


def test_undefined_values_are_left_out():
    some, none = resampled_means([[7, np.nan, np.nan], [np.nan] * 3], 0)
    assert interval(some, 3) == (7, 7)
    assert np.isnan(interval(none, 3)).all()


def test_three_examples_prove_nothing():
    assert paired_p([np.array([40.0, 55, 60]), np.zeros(3)]).tolist() == [0.25, 1]


@pytest.mark.parametrize("size", range(1, 13))
def test_few_examples_get_the_share_of_all_sign_patterns(size):
    differences = np.random.default_rng(size).integers(-3, 6, size) / 3  # with ties and zeros
    sums = np.array(list(product([-1, 1], repeat=size))) @ differences
    assert paired_p([differences]) == np.mean(np.abs(sums) >= abs(differences.sum()) - 1e-9)


@pytest.mark.parametrize("size", [500, 100_000])
def test_many_examples_get_the_p_of_the_normal_theory(size):
    noise = np.random.default_rng(1).normal(size=size)
    noise = (noise - noise.mean()) / noise.std()
    weak, strong = paired_p([noise + 1.96 / size**0.5, noise + 6 / size**0.5])
    assert weak == pytest.approx(0.05, abs=0.015)
    assert strong == 1 / 10_000


@pytest.mark.parametrize("size", [9, 80, 3000])
def test_p_depends_on_no_order_and_on_no_other_pair(size):
    random = np.random.default_rng(2)
    differences = random.normal(size=size)
    same = [differences, -differences, random.permutation(differences)]
    assert set(paired_p([*same, random.normal(size=700)])[:3]) == set(paired_p([differences]))


@pytest.mark.parametrize("size", [3, 10])
def test_equal_systems_are_rejected_at_most_one_time_in_twenty(size):
    """Every pattern of signs is as likely as any other, so this is the exact rate."""
    random = np.random.default_rng(size)
    for gaps in random.exponential(size=size), random.integers(1, 4, size), np.ones(size):
        outcomes = np.array(list(product([-1.0, 1.0], repeat=size))) * gaps
        assert np.mean(paired_p(outcomes) < 0.05) <= 0.05


@pytest.mark.parametrize(("size", "trials"), [(3, 4000), (10, 4000), (100, 8000), (3000, 1000)])
def test_the_rejection_rate_under_noise(size, trials):
    # Skewed, and often tied, as ROUGE is.
    first, second = np.random.default_rng(0).exponential(8, (2, trials, size)).round()
    p = [paired_p(batch, seed) for seed, batch in enumerate(np.split(first - second, 10))]
    sampling_error = (0.05 * 0.95 / trials) ** 0.5
    assert np.mean(np.concatenate(p) < 0.05) <= 0.05 + 2 * sampling_error


def test_holms_correction():
    adjusted = holm(np.array([0.04, 0.01, 0.6, 0.011, 0.9]))
    np.testing.assert_allclose(adjusted, [0.12, 0.05, 1, 0.05, 1])
