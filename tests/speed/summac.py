"""SummaC-ZS's method (Laban et al. 2022) with the entailment model of `support`, as its baseline.

python -m tests.speed.summac scores FILE [CPU_SECONDS [SET...]]   appends scores of judged summaries
python -m tests.speed.summac speed [ARTICLES]                     times it beside `support`
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from pipelines.example import Example
from pipelines.metrics.batches import batches
from pipelines.metrics.metric import Scoring
from pipelines.metrics.support import Support
from pipelines.pretrained import load_tokenizer, load_weights
from pipelines.text.sentences import sentences
from tests.speed.salience import judged, standfirsts

MODEL = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
SETS = ("wice", "summeval", "xsumfaith", "tejaswin", "basse")


class SummaC:
    """Each summary sentence against each document sentence, in fp32."""

    def __init__(self):
        self.tokenizer = load_tokenizer(MODEL)
        self.model = load_weights(AutoModelForSequenceClassification, MODEL)
        labels = self.model.config.label2id
        self.labels = [labels["entailment"], labels["contradiction"]]
        self.known = {}

    def score(self, summary, document, language):
        """Entailment less contradiction at each claim's best premise, and as SummaC's code has it.

        That code takes the highest of each apart. Both are means over the summary's sentences.
        """
        claims = pieces(summary, language) or [summary]
        # SummaC reads a document's first 100 sentences.
        premises = pieces(document, language)[:100] or [document]
        pairs = [(premise, claim) for claim in claims for premise in premises]
        self.judge([pair for pair in dict.fromkeys(pairs) if pair not in self.known])
        chances = np.array([self.known[pair] for pair in pairs]).reshape(len(claims), -1, 2)
        return {
            "score": float((chances @ [1, -1]).max(axis=1).mean()),
            "apart": float((chances.max(axis=1) @ [1, -1]).mean()),
        }

    def judge(self, pairs):
        if not pairs:
            return
        ids = self.tokenizer(*map(list, zip(*pairs, strict=True)), truncation=True, max_length=500)
        ids = ids["input_ids"]
        order = sorted(range(len(pairs)), key=lambda n: -len(ids[n]))
        for batch in batches((len(ids[n]) for n in order), 1024):
            inputs = self.tokenizer.pad({"input_ids": [ids[n] for n in order[batch]]})
            with torch.inference_mode():
                logits = self.model(**inputs.convert_to_tensors("pt")).logits
            chances = logits.softmax(-1)[:, self.labels].tolist()
            self.known.update(zip((pairs[n] for n in order[batch]), chances, strict=True))


def pieces(text, language):
    """SummaC leaves out sentences of up to ten characters."""
    return [sentence for sentence in sentences(text, language) if len(sentence) > 10]


def write_scores(path, seconds="inf", *sets):
    """The set that has had the least time goes next. Rows that the file has are skipped."""
    path, summac, sets = Path(path), SummaC(), sets or SETS
    path.touch()
    done = {(row["set"], row["id"]) for row in map(json.loads, path.read_text().splitlines())}
    waiting = {name: [r for r in judged(name) if (name, r["id"]) not in done] for name in sets}
    spent = dict.fromkeys(sets, 0.0)
    while sum(spent.values()) < float(seconds) and any(waiting.values()):
        name = min(filter(waiting.get, sets), key=spent.get)
        row, start = waiting[name].pop(0), time.process_time()
        scores = summac.score(row["summary"], row["document"], row["language"])
        took = time.process_time() - start
        spent[name] += took
        with path.open("a") as file:
            line = {"set": name, "id": row["id"], **scores, "seconds": round(took, 2)}
            print(json.dumps(line), file=file)


def timed(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def compare_speed(articles="3"):
    """One summary for each article, so that neither shares work. Loading is not timed."""
    summac, support = SummaC(), Support(Scoring(device="cpu"))

    def theirs(row):
        summac.score(row["summary"], row["document"], row["language"])

    def ours(row):
        example = Example(row["doc_id"], row["language"], (row["document"],))
        list(support.score([row["summary"]], [example]))

    for method in (theirs, ours):
        method({"doc_id": "", "language": "en", "summary": "It rained.", "document": "Rain fell."})
    for name, rows in {"es-2016": standfirsts(), "summeval": judged("summeval")}.items():
        rows = list({row["doc_id"]: row for row in rows}.values())[: int(articles)]
        slow, fast = np.sum([[timed(theirs, row), timed(ours, row)] for row in rows], 0)
        print(
            f"{name}, {len(rows)} articles: SummaC-ZS {len(rows) / slow:.3f} summaries a second, "
            f"support {len(rows) / fast:.3f}: {slow / fast:.1f} times",
            flush=True,
        )
    rows = standfirsts()
    text = "\n".join(row["document"] for row in rows)
    for size in (4_000, 40_000, 400_000):
        # A new sentence each time, or the model's answer would come from its cache.
        summary = f"La empresa ha anunciado que {size} personas se verán afectadas por la medida."
        seconds = timed(ours, rows[0] | {"document": text[:size], "summary": summary})
        print(f"support on {len(text[:size]):,} characters: {seconds:.2f} s", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    {"scores": write_scores, "speed": compare_speed}[sys.argv[1]](*sys.argv[2:])
