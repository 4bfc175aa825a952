"""Fits the weights of `support`, and measures its agreement with people and its speed.

python -m tests.speed.support fit CACHE               rewrites the weights
python -m tests.speed.support report CACHE [SUMMAC]   SUMMAC is a file of tests.speed.summac
python -m tests.speed.support speed                   at growing sizes of the input

CACHE is a file of the model's answers. It is filled as needed, which takes about half an hour.
"""

import json
import sys
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from pipelines.benchmark.agreement import agreement
from pipelines.example import Example
from pipelines.metrics.metric import BACKED, Scoring
from pipelines.metrics.support import WEIGHTS, Support, judged
from pipelines.text.words import words
from tests.speed.support_sets import Remembering, rows, samples

# Each set's share in the fit. Within a set, backed and unbacked summaries weigh the same.
SHARES = {
    "wice": 4, "summeval": 3, "xsumfaith": 1, "tejaswin": 0.5, "basse": 0.25, "es-2016": 0.5,
    "parallel": 1, "edits": 1,
}  # fmt: skip
# How hard a weight is pulled to 0. SummEval's unbacked summaries copy more than other sets' backed
# ones, which would make copying look bad, so it has an intercept of its own during the fit.
_SHRINK, _OWN_SHRINK = 0.002, {"same_language": 0, "across": 0, "summeval": 0.01, "copied": 1}
# These sets hold few splices, and leave the weight of copying near 0. It is pulled to 1 instead.
_PRIOR = {"copied": 1.0}


def read(cache):
    """For each set, its (case, readings, whether its document is held out)."""
    metric = Support(Scoring())
    metric.entailment = Remembering(cache)
    found = defaultdict(list)
    for name, documents in samples().items():
        for place, cases in enumerate(documents):
            examples = [case.example for case in cases]
            readings = metric.read([example.summary for example in examples], examples)
            found[name] += [(*each, place % 3 == 0) for each in zip(cases, readings, strict=True)]
    return found


def fitted(sets, without=None):
    """The weights under which the summaries' scores best predict their labels."""
    names = sorted({n for own in sets.values() for _, rs, _ in own for r in rs for n in r.signals})
    signals, owners, labels, shares = [], [], [], []
    for name in [name for name in sets if name != without]:
        used = [(case, readings) for case, readings, held in sets[name] if not held]
        for case, readings in used:
            # These sets have one document for each summary, and so one reading for each sentence.
            for reading in (reading for reading in readings if reading.pair):
                own = [reading.signals.get(signal, 0) for signal in names]
                signals.append([*own, name == "summeval"])
                owners.append((len(labels), len(readings)))
            labels.append(float(case.backed))
            shares.append(SHARES[name] / 2 / sum(other.backed == case.backed for other, _ in used))
    signals, labels, shares = (torch.tensor(each).double() for each in (signals, labels, shares))
    owners, counts = torch.tensor(owners).T
    shrink = torch.tensor([_OWN_SHRINK.get(name, _SHRINK) for name in [*names, "summeval"]])
    prior = torch.tensor([_PRIOR.get(name, 0.0) for name in [*names, "summeval"]])
    weights = torch.zeros(len(shrink), dtype=torch.float64, requires_grad=True)
    search = torch.optim.LBFGS([weights], max_iter=500, line_search_fn="strong_wolfe")

    def loss():
        search.zero_grad()
        logs = torch.nn.functional.logsigmoid(signals @ weights) / counts
        # One label in a hundred is taken to be wrong.
        chances = 0.01 + 0.98 * torch.zeros_like(labels).index_add(0, owners, logs).exp()
        total = torch.nn.functional.binary_cross_entropy(chances, labels, shares, reduction="sum")
        total = total + (shrink * (weights - prior) ** 2).sum()
        total.backward()
        return total

    search.step(loss)
    return {
        name: round(weight, 3) for name, weight in zip(names, weights[:-1].tolist(), strict=True)
    }


def bigram_precision(example):
    known, own = set(pairwise(words(example.documents[0]))), list(pairwise(words(example.summary)))
    return 100 * sum(pair in known for pair in own) / max(len(own), 1)


def figures(cases, scores):
    """Spearman, AUC and balanced accuracy, with 95% intervals that resample documents."""
    documents, shown = np.array([case.document for case in cases]), []
    for key, yes_no in [("spearman", False), ("auc", True), ("balanced_accuracy", True)]:
        truth = np.array([case.backed if yes_no else case.rating for case in cases], float)
        draws = agreement(
            np.array(scores), truth, documents, np.zeros(len(cases)),
            yes_no=yes_no, threshold=BACKED, resamples=300, seed=0,
        )["summary", key].values  # fmt: skip
        low, high = np.nanpercentile(draws[1:], [2.5, 97.5])
        shown.append(f"{key} {draws[0]:.3f} ({low:.2f} to {high:.2f})")
    return ", ".join(shown)


def compare(title, own, weights, peer=None):
    cases = [case for case, _, _ in own]
    print(f"  {title}: {len(cases)} summaries, {sum(case.backed for case in cases)} backed")
    if len({case.backed for case in cases}) == 2:
        print("    support", figures(cases, [judged(each, weights)[0] for _, each, _ in own]))
        print("    bigrams", figures(cases, [bigram_precision(case.example) for case in cases]))
        for key in ("score", "apart") if peer else ():
            print(f"    SummaC {key}", figures(cases, [peer[c.example.id][key] for c in cases]))


def fit(cache):
    WEIGHTS.write_text(json.dumps(fitted(read(cache)), indent=2) + "\n")


def report(cache, summac=None):
    sets, weights, peers = read(cache), json.loads(WEIGHTS.read_text()), defaultdict(dict)
    for row in map(json.loads, Path(summac).read_text().splitlines() if summac else ()):
        peers[row["set"]][row["id"]] = row
    for name, own in sets.items():
        print(name)
        compare("held-out documents", [each for each in own if each[2]], weights)
        others = fitted(sets, without=name)
        compare("set left out of the fit", own, others)
        if shared := [each for each in own if each[0].example.id in peers[name]]:
            compare("the same, where SummaC ran", shared, others, peers[name])
    for name in ("parallel", "edits"):
        below = defaultdict(list)
        for case, readings, _ in (each for each in sets[name] if each[2]):
            below[case.example.id].append(judged(readings, weights)[0] < BACKED)
        print(name, "held out, below 50:", {k: f"{sum(v)} of {len(v)}" for k, v in below.items()})


def speed():
    metric, pairs = Support(Scoring()), rows("es-2016.jsonl")
    text = "\n".join(pair["article"] for pair in pairs)
    metric.score(["Llueve."], [Example("", "es", (text[:1000],))])
    for size, count in [(10**5, 2), (10**6, 2), (10**7, 2)]:
        summary = "\n".join(pair["summary"] for pair in pairs[:count])
        start = time.process_time()
        _, [found] = metric.examine([summary], [Example("", "es", (text[:size],))])
        took = time.process_time() - start
        print(f"{size:,} characters, {len(found)} sentences: {took:.1f} CPU seconds")
        metric.entailment._recent.clear()


if __name__ == "__main__":
    torch.set_num_threads(1)
    {"fit": fit, "report": report, "speed": speed}[sys.argv[1]](*sys.argv[2:])
