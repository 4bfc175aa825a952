"""Fits `salience` and sets it against labels: `python -m tests.speed.salience CACHE [--test]`.

It prints the weights for pipelines/metrics/salience.py, and figures with those weights.
A third of the documents is set aside, and only --test scores those. CACHE keeps the embeddings.
"""

import gzip
import hashlib
import json
import shelve
import sys
import tomllib
from itertools import groupby, islice, permutations
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from pipelines.example import Example
from pipelines.metrics import salience
from pipelines.metrics.embeddings import SentenceEncoder
from pipelines.metrics.salience import chance, features
from pipelines.text.sentences import sentences
from tests.real import REAL


class CachedEncoder(SentenceEncoder):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def encode(self, texts):
        with shelve.open(self.path) as known:
            if new := [text for text in texts if text not in known]:
                known.update(zip(new, super().encode(new), strict=True))
            return np.stack([known[text] for text in texts])


def standfirsts():
    """Spanish pairs, as their outlets' pages gave them, with the model's labels."""
    with (REAL / "pairs/es-2016-labels.jsonl").open() as lines:
        labels = {row["url"]: row["label"] for row in map(json.loads, lines)}
    with (REAL / "pairs/es-2016.jsonl").open() as lines:
        pairs = [row for row in map(json.loads, lines) if row["url"] in labels]
    return [
        {
            "doc_id": pair["url"],
            "language": "es",
            "document": pair["article"],
            "summary": pair["summary"],
            "label": labels[pair["url"]] == "summary",
        }
        for pair in pairs
    ]


def judged(name):
    """A set's rows, with its documents in an order that has nothing to do with their labels."""
    with gzip.open(REAL / f"judgments/{name}.jsonl.gz") as lines:
        rows = list(map(json.loads, lines))
    return sorted(rows, key=lambda row: hashlib.sha256(row["doc_id"].encode()).hexdigest())


def sample(name, documents, step):
    """Every `step`th summary of some documents, starting at another system for each."""
    groups = islice(groupby(judged(name), lambda row: row["doc_id"]), documents)
    return [row for n, (_, rows) in enumerate(groups) for row in list(rows)[n % step :: step]]


def translations():
    """Each sentence of a story against that story in another language. The first is the news."""
    stories = tomllib.loads(Path(__file__).with_name("parallel_stories.toml").read_text("utf-8"))
    return [
        {"doc_id": story["name"], "language": code, "document": other, "summary": s, "label": not n}
        for story in stories["story"]
        for (code, text), (_, other) in permutations(story["sources"].items(), 2)
        for n, s in enumerate(sentences(text, code))
    ]


def is_set_aside(row):
    return int(hashlib.sha256(row["doc_id"].encode()).hexdigest(), 16) % 3 == 0


def measured(rows, encoder):
    examples = [Example(row["doc_id"], row["language"], (row["document"],)) for row in rows]
    return features([row["summary"] for row in rows], examples, encoder)


def fit(rows, encoder):
    found = measured(rows, encoder)
    table, labels = np.array(found, float), np.array([row["label"] for row in rows])
    for name, columns in {"WEIGHTS": table, "WEIGHTS_WITHOUT_WORDS": table[:, :1]}.items():
        whole = ~np.isnan(columns).any(axis=1)
        centre, spread = columns[whole].mean(0), columns[whole].std(0)
        model = LogisticRegression(class_weight="balanced")
        model.fit((columns[whole] - centre) / spread, labels[whole])
        weights = model.coef_[0] / spread
        fitted = tuple(np.round([model.intercept_[0] - weights @ centre, *weights], 2).tolist())
        print(name, "=", fitted)
        setattr(salience, name, fitted)


def report(name, rows, columns, encoder):
    found = measured(rows, encoder)
    scores = {
        "salience": [chance(each) for each in found],
        "without words": [chance(each._replace(main_words=None)) for each in found],
        "length": [len(row["summary"]) for row in rows],
    }
    print(f"{name}: {len(rows)} summaries of {len({row['doc_id'] for row in rows})} documents")
    for column in columns:
        truth = [row[column] for row in rows]
        kind, measure = ("AUC", roc_auc_score) if column == "label" else ("Spearman", spearman)
        figures = (f"{label} {measure(truth, own):.3f}" for label, own in scores.items())
        print(f"  {column}, {kind}:", ", ".join(figures))


def spearman(truth, scores):
    return spearmanr(truth, scores)[0]


if __name__ == "__main__":
    encoder, pairs = CachedEncoder(sys.argv[1]), standfirsts()
    fit([row for row in pairs if not is_set_aside(row)], encoder)
    report("Across languages", translations(), ["label"], encoder)
    for aside in (False, True) if "--test" in sys.argv else (False,):
        print("\nSet aside" if aside else "\nSeen while choosing and fitting")
        for name, rows, columns in [
            ("es-2016", pairs, ["label"]),
            ("SummEval", sample("summeval", 30, 2), ["relevance"]),
            ("BASSE", sample("basse", 21, 4), ["5w1h", "relevance"]),
        ]:
            report(name, [row for row in rows if is_set_aside(row) == aside], columns, encoder)
