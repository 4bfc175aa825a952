"""How often `correlate`'s intervals and tests err on simulated ratings, and its speed.

python -m tests.speed.correlation
"""

import time
from collections import defaultdict

import numpy as np
import pandas

import newssum
from pipelines.benchmark.agreement import agreement, bounds, difference_p

SYSTEMS, TRIALS = 8, 300


def simulated(documents, seed):
    """Ratings from 1 to 5 and two equally good metrics, each with its own bias for a document."""
    random = np.random.default_rng(seed)

    def noise():
        return (
            random.normal(size=(documents, SYSTEMS)) + random.normal(size=(documents, 1))
        ).ravel()

    doc_id, system = np.divmod(np.arange(documents * SYSTEMS), SYSTEMS)
    truth = noise() + system / 5
    scores = {"a": truth + noise(), "b": 10 * (truth + noise())}
    human = np.clip(np.round(truth + 2), 1, 5)
    return pandas.DataFrame({"doc_id": doc_id, "system": system, "human": human, **scores})


def draws(frame, name, resamples):
    columns = frame[name], frame.human > 3, frame.doc_id, frame.system
    scores, labels, *groups = (column.to_numpy(float) for column in columns)
    keywords = {"threshold": None, "resamples": resamples, "seed": 0}
    found = agreement(scores, labels, *groups, yes_no=True, **keywords)
    return found | agreement(scores, frame.human.to_numpy(), *groups, yes_no=False, **keywords)


def errors(documents):
    truth = draws(simulated(30_000, TRIALS), "a", 0)
    covered, rejected = defaultdict(int), defaultdict(int)
    for seed in range(TRIALS):
        frame = simulated(documents, seed)
        a, b = draws(frame, "a", 200), draws(frame, "b", 200)
        for key in a:
            low, high = bounds(a[key], *key)
            covered[key] += low <= truth[key].values[0] <= high + 1e-9
            rejected[key] += difference_p(a[key].values - b[key].values, a[key].documents) < 0.05
    for key in covered:
        shares = f"covered {covered[key] / TRIALS:.1%}, p < 0.05 in {rejected[key] / TRIALS:.1%}"
        print(documents, "documents:", *key, shares)


def speed(rows):
    frame, started = simulated(rows // SYSTEMS, 0), time.process_time()
    newssum.correlate(frame, "human", scores="a,b")
    print(f"{rows:,} rows, two columns of scores: {time.process_time() - started:.1f} s of CPU")


if __name__ == "__main__":
    speed(100_000)
    errors(10)
    errors(50)
