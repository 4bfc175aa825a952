"""The four tasks, on seeded windows in which every token can be traced."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

pytest.importorskip("torch")

from pipelines.models.pretraining.tasks import (
    END,
    MASK,
    SENTENCE_MASK,
    START,
    TASKS,
    Batches,
    Window,
    Windows,
    cut_windows,
    validation_pairs,
    writing_windows,
)


def window_of(seed, kinds=None, longest=30):
    """Its tokens count up, unless they are drawn from so many `kinds`."""
    rng = np.random.default_rng(seed)
    bounds = [0, *rng.integers(1, longest + 1, rng.integers(2, 18)).cumsum().tolist()]
    tokens = rng.integers(kinds, size=bounds[-1]) if kinds else np.arange(bounds[-1])
    return Window((tokens + 10 + (0 if kinds else 50 * seed)).astype(np.uint16), bounds)


def cases(task, count=300, **shape):
    for seed in range(count):
        window = window_of(seed, **shape)
        source, target = TASKS[task](window, np.random.default_rng(seed))
        yield [s.tolist() for s in window.sentences()], source.tolist(), target.tolist()


def flat(sentences):
    return [token for sentence in sentences for token in sentence]


def test_permutation_moves_whole_sentences_and_asks_for_the_original():
    for sentences, source, target in cases("permutation"):
        assert source != target == flat(sentences)
        assert source == flat(sorted(sentences, key=lambda sentence: source.index(sentence[0])))


def spans(source, target):
    """How many tokens each mask stands for. Nothing else may be missing, added or moved."""
    lengths = []
    marked = [target[0] - 1, *source, target[-1] + 1]
    for place, (left, right) in enumerate(pairwise(marked)):
        if right == MASK:
            assert MASK not in (left, marked[place + 2])
            lengths.append(marked[place + 2] - left - 1)
        elif left != MASK:
            assert right == left + 1
    return lengths


@pytest.mark.parametrize("longest", [1, 3, 30])
def test_infilling_hides_three_tokens_in_ten_and_never_lengthens(longest):
    for sentences, source, target in cases("infilling", longest=longest):
        assert target == flat(sentences)
        assert sum(spans(source, target)) == max(1, round(0.3 * len(target)))
        assert len(source) <= len(target)


def test_infilling_spans_are_poisson_and_fall_anywhere():
    drawn = list(cases("infilling", longest=200))
    lengths = np.array(flat(spans(source, target) for _, source, target in drawn))
    assert lengths.mean() == pytest.approx(3, abs=0.08)
    assert lengths.var() == pytest.approx(3, abs=0.15)
    assert (lengths == 0).mean() == pytest.approx(np.exp(-3), abs=0.007)
    hidden = np.concatenate([(np.setdiff1d(t, s) - t[0]) / len(t) for _, s, t in drawn])
    assert np.histogram(hidden, 5, (0, 1))[0] / len(hidden) == pytest.approx([0.2] * 5, abs=0.015)


def test_gap_sentences_are_the_best_by_rouge_against_the_rest():
    from rouge_score.rouge_scorer import RougeScorer

    scorer = RougeScorer(["rouge1"])
    for sentences, source, target in cases("gap-sentences", 60, kinds=150):
        texts = [" ".join(map(str, sentence)) for sentence in sentences]
        scores = [
            round(scorer.score(" ".join(texts[:n] + texts[n + 1 :]), text)["rouge1"].fmeasure, 9)
            for n, text in enumerate(texts)
        ]
        count = max(1, (3 * len(texts) + 5) // 10)
        best = sorted(sorted(range(len(texts)), key=lambda n: -scores[n])[:count])
        assert target == flat(sentences[n] for n in best)
        assert source == flat([SENTENCE_MASK] if n in best else s for n, s in enumerate(sentences))


def test_next_segment_continues_from_any_sentence_but_the_first():
    cuts = set()
    for sentences, source, target in cases("next-segment"):
        assert source + target == flat(sentences)
        cuts.add([sentence[0] for sentence in sentences].index(target[0]))
    assert min(cuts) == 1
    assert cuts >= set(range(1, 12))


def test_windows_hold_whole_sentences_and_skip_one_that_fits_with_no_other():
    sentences = [[n] * length for n, length in enumerate([4, 6, 1, 2, 11, 5, 0, 5, 3])]
    cut = [[sentence[0] for sentence in window] for window in cut_windows(sentences, 10)]
    assert cut == [[0, 1], [2, 3], [5, 7]]


def stored(folder, windows, vocab_size=60_000):
    with writing_windows(folder / "some", vocab_size) as writer:
        for window in windows:
            writer.add([sentence.tolist() for sentence in window.sentences()])
    return Windows(folder / "some", vocab_size)


def test_a_large_vocabulary_keeps_its_ids(tmp_path):
    window = stored(tmp_path, [Window(np.array([70_000, 9, 65_536]), [0, 1, 3])], 70_001)[0]
    assert (window.tokens.tolist(), window.bounds) == ([70_000, 9, 65_536], [0, 1, 3])


def task_of(pair):
    source, target = pair
    if MASK in source or SENTENCE_MASK in source:
        return "infilling" if MASK in source else "gap-sentences"
    return "permutation" if sorted(source) == sorted(target) else "next-segment"


def test_each_batch_has_one_task_drawn_uniformly_from_the_seed_and_step(tmp_path):
    windows = stored(tmp_path, map(window_of, range(20)))
    batches = list(map(Batches(windows, list(TASKS), 3, seed=1), range(800)))
    drawn = Counter(tuple({task_of(pair) for pair in batch}) for batch in batches)
    assert drawn == pytest.approx({(task,): 200 for task in TASKS}, abs=40)
    assert {(ids[0], ids[-1]) for pair in flat(batches) for ids in pair} == {(START, END)}
    for step in (799, 6, 0):
        assert Batches(windows, list(TASKS), 3, seed=1)(step) == batches[step]
        assert Batches(windows, list(TASKS), 3, seed=2)(step) != batches[step]


def test_each_pass_takes_every_window_once_in_a_new_order(tmp_path):
    batches = Batches(stored(tmp_path, map(window_of, range(20))), ["infilling"], 8, seed=0)
    seen = [(target[1] - 10) // 50 for step in range(5) for _, target in batches(step)]
    assert sorted(seen[:20]) == sorted(seen[20:]) == list(range(20))
    assert seen[:20] != seen[20:]


def test_validation_covers_the_chosen_tasks_with_fixed_pairs(tmp_path):
    windows = stored(tmp_path, map(window_of, range(5)))
    pairs = validation_pairs(windows, list(TASKS))
    assert Counter(map(task_of, pairs)) == dict.fromkeys(TASKS, 5)
    assert validation_pairs(windows, ["infilling"]) == pairs[5:10]
