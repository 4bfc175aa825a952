import random

import pytest

from dacsa.plan import TOY, choose_held_out, choose_quota

# Tables 1 and 2 of Ahuir et al. 2021.
CATALAN = [238233, 194697, 137447, 56827, 44381, 35763, 7104, 5882, 4850]
SPANISH = [550148, 342045, 196410, 168065, 148053, 116561, 107162, 99098, 81947, 74024, 70193]
SPANISH += [57235, 35163, 35112, 17379, 16965, 2450, 1374, 643, 467, 155]


def named(sizes):
    return {f"#{number}": size for number, size in enumerate(sizes, 1)}


def plan(sizes, held=(), asked=None, trained=()):
    held = choose_held_out({"ca": sizes}, held, trained, {"ca": asked})
    training = {source: size for source, size in sizes.items() if source not in held}
    return held, choose_quota(training, sum(sizes[source] for source in held), asked)


def split_sizes(sizes, *options):
    held, quota = plan(named(sizes), *options)
    unseen = sum(named(sizes)[source] for source in held)
    return sum(sizes) - 2 * quota.size - unseen, quota.size, quota.size, unseen


def test_tables_3_and_4_of_the_paper():
    assert split_sizes(CATALAN, [], 5896) == (636_596, 35_376, 35_376, 17_836)
    assert split_sizes(SPANISH, ["#11"], 8004) == (1_802_919, 104_052, 104_052, 109_626)


def test_default_holds_out_the_papers_catalan_sources():
    assert plan(named(CATALAN))[0] == {"#7", "#8", "#9"}
    assert plan(named(SPANISH))[0] == {f"#{number}" for number in range(15, 22)}


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([1000] * 4, (2802, 99, 99, 1000)),
        ([1000] * 3, (2700, 150, 150, 0)),
        ([25] * 200, (4554, 198, 198, 50)),
        ([100] * 30, (2610, 145, 145, 100)),
        ([10_000, 200, 150, 2], (10_000, 100, 100, 152)),
        ([1000, 1000], (1800, 100, 100, 0)),
        ([1000], (900, 50, 50, 0)),
        ([1000, 1], (900, 50, 50, 1)),
        ([4, 4, 2], (4, 2, 2, 2)),
        ([2], (2, 0, 0, 0)),
    ],
)
def test_equal_lopsided_and_tiny_corpora(sizes, expected):
    assert split_sizes(sizes) == expected


def test_train_keeps_its_share_whatever_the_sources():
    rng = random.Random(0)
    for _ in range(1500):
        count, spread = int(10 ** rng.uniform(0, 2.7)), rng.uniform(0, 5)
        least = rng.choice([1, 1, 3, 25, 1000])
        sizes = named(int(least * 10 ** rng.uniform(0, spread)) for _ in range(count))
        trained = rng.sample(sorted(sizes), rng.choice([0, 0, 1]))
        held, quota = plan(sizes, trained=trained)
        assert held.isdisjoint([*trained, *quota.sources])
        assert all(sizes[source] > 2 * quota.each for source in quota.sources)
        total = sum(sizes.values())
        if total >= TOY:
            assert total - sum(sizes[source] for source in held) - 2 * quota.size >= 0.7 * total
            assert quota.size or max(sizes.values()) < 3
            assert quota.size >= 0.003 * total or max(sizes.values()) < 10


def test_a_number_that_the_user_asks_for_leaves_each_source_a_pair_to_train_on():
    assert split_sizes([1000, 1000, 1000], ["#3"], 600) == (4, 998, 998, 1000)
