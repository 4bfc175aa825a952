"""The labelled summaries on which `support` is fitted and measured, and a cache of model calls."""

import gzip
import hashlib
import json
import random
import re
import tomllib
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipelines.example import Example
from pipelines.metrics.entailment import Entailment
from pipelines.text.sentences import sentences
from tests.real import REAL

DOCUMENTS = {"wice": 349, "summeval": 38, "xsumfaith": 57, "tejaswin": 95, "basse": 19}


class Case(NamedTuple):
    """`example.summary` is the text that was rated."""

    example: Example
    document: str
    rating: float
    backed: bool


class Remembering(Entailment):
    """Appends the model's answers to a file, so that a new fit costs no model call."""

    def __init__(self, path):
        super().__init__()
        self.path = Path(path)
        self.path.touch()
        rows = map(json.loads, self.path.read_text().splitlines())
        self.known = {(premise, hypothesis): found for premise, hypothesis, found in rows}

    def _infer(self, pairs):
        if new := [pair for pair in pairs if pair not in self.known]:
            self.known.update(zip(new, super()._infer(new).tolist(), strict=True))
            with self.path.open("a") as file:
                file.write("".join(json.dumps([*pair, self.known[pair]]) + "\n" for pair in new))
        return np.array([self.known[pair] for pair in pairs])


def by_document(cases):
    """Lists of one document's cases, in an order that makes any prefix a random sample."""
    cases = sorted(cases, key=lambda case: hashlib.sha256(case.document.encode()).hexdigest())
    return [list(same) for _, same in groupby(cases, lambda case: case.document)]


def judgments(name):
    with gzip.open(REAL / "judgments" / f"{name}.jsonl.gz") as file:
        for row in map(json.loads, file):
            example = Example(row["id"], row["language"], (row["document"],), row["summary"])
            yield Case(example, row["doc_id"], row["faithfulness"], row["faithful"])


def rows(name):
    with (REAL / "pairs" / name).open() as file:
        return list(map(json.loads, file))


def standfirsts():
    pairs = {row["url"]: row for row in rows("es-2016.jsonl")}
    for row in rows("es-2016-labels.jsonl"):
        url, backed = row["url"], row["label"] != "unsupported"
        example = Example(url, "es", (pairs[url]["article"],), pairs[url]["summary"])
        yield Case(example, url, float(backed), backed)


def parallel():
    """Each claim against each source of its story that is in another language."""
    stories = tomllib.loads(Path(__file__).with_name("parallel_stories.toml").read_text())
    for story in stories["story"]:
        for language, kind, claim in story["claims"]:
            for source in (text for code, text in story["sources"].items() if code != language):
                example, backed = Example(kind, language, (source,), claim), kind == "backed"
                yield Case(example, story["name"], float(backed), backed)


def edits(articles=30):
    """A source's own clause, and the same with a changed number, a changed name or a negation."""
    labelled = {case.document for case in standfirsts()}
    english = [same[0].example.documents[0] for same in by_document(judgments("xsumfaith"))[::-1]]
    spanish = [row["article"] for row in rows("es-2016.jsonl") if row["url"] not in labelled]
    for language, texts, verb, negated in [
        ("en", english, r" (was|were|is|are|has|will) (?!not|no |never)", r" \1 not "),
        ("es", spanish, r"(?<! no)(?<! se)(?<! l[aeo]) (ha|han|fue|es|está|tiene) ", r" no \1 "),
    ]:
        found = (list(_edited(text, language, verb, negated)) for text in texts)
        for cases in islice(filter(None, found), articles):
            yield from cases


def _edited(text, language, verb, negated):
    name, number = r"(?<=[a-z] )[A-Z][a-z]{3,}(?: [A-Z][a-z]+)*\b", r"(?<= )\d+(?= )"
    for sentence in sentences(text, language):
        clause = sentence.rpartition(", ")[0] + "."
        others = sorted({each for each in re.findall(name, text) if each not in sentence})
        if others and len(clause) < 220 and all(re.search(p, clause) for p in (name, number, verb)):
            for kind, claim in {
                "backed": clause,
                "number": re.sub(number, lambda old: str(int(old[0]) + 3), clause, count=1),
                "name": re.sub(name, random.Random(clause).choice(others), clause, count=1),
                "negation": re.sub(verb, negated, clause, count=1),
            }.items():
                backed = kind == "backed"
                yield Case(Example(kind, language, (text,), claim), clause, float(backed), backed)
            return


def samples():
    """Each set's first documents: as many as a CPU scores in half an hour."""
    found = {name: by_document(judgments(name))[:size] for name, size in DOCUMENTS.items()}
    # BASSE's summaries are long, so each document gives two, from different systems in turn.
    found["basse"] = [
        (cases if n % 2 else cases[::-1])[n % 7 :: 7][:2] for n, cases in enumerate(found["basse"])
    ]
    others = {"es-2016": standfirsts(), "parallel": parallel(), "edits": edits()}
    return found | {name: by_document(cases) for name, cases in others.items()}
