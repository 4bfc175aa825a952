"""BERTScore of four systems against `bert_score`: python -m tests.speed.bertscore [options].

Both sides load the model once, within the time. --random needs no download and no data.
"""

import argparse
import gzip
import json
import random
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import torch
from bert_score import BERTScorer
from transformers import BertConfig, BertModel, BertTokenizer

from pipelines.example import Example
from pipelines.metrics.bertscore import MULTILINGUAL_BERT
from pipelines.metrics.chosen import load_metrics
from pipelines.metrics.metric import Scoring

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def invented_model(folder, size=119_547, **shape):
    """Random weights, by default at multilingual BERT's shape. Returns the words it knows."""
    syllables = ["".join(pair) for pair in product("bcdfglmnprst", "aeiou")]
    words = ["".join(parts) for parts in product(syllables, repeat=3)][: size - len(SPECIAL)]
    vocabulary = {word: number for number, word in enumerate(SPECIAL + words)}
    config = BertConfig(vocab_size=size, **shape)
    limit = config.max_position_embeddings
    BertTokenizer(vocab=vocabulary, model_max_length=limit).save_pretrained(folder)
    torch.manual_seed(0)
    BertModel(config).save_pretrained(folder)
    return words


def invented_texts(words, count):
    chance = random.Random(0)
    return [
        [" ".join(chance.choices(words, k=chance.randint(40, 400))) for _ in range(count)]
        for _ in range(5)
    ]


def real_texts(count):
    path = Path(__file__).resolve().parents[3] / "shared/real/system-outputs/summeval.json.gz"
    rows = list(json.loads(gzip.decompress(path.read_bytes())).values())[:count]
    outputs = [[system["sys_summ"] for system in row["sys_summs"].values()] for row in rows]
    return [[row["ref_summ"] for row in rows], *([o[n] for o in outputs] for n in range(4))]


def compare(model, references, systems, device):
    scoring = Scoring("paper", bertscore_model=model, bertscore_layer=9, device=device)
    clock = time.process_time if device == "cpu" else time.perf_counter
    start = clock()
    examples = [Example("", "", (), text) for text in references]
    ours = load_metrics("bertscore", scoring)[0].scores(systems, examples)
    middle = clock()
    peer = BERTScorer(model_type=model, num_layers=9, device=device)
    theirs = [peer.score(system, references)[2].numpy() for system in systems]
    end = clock()
    gap = np.abs(np.array([scores["bertscore"] for scores in ours]) / 100 - theirs).max()
    return (
        f"{len(references):,} examples: {middle - start:.2f} s against {end - middle:.2f} s, "
        f"{(end - middle) / (middle - start):.2f} times as fast; F1 differs by {gap:.1e} at most"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", action="store_true")
    parser.add_argument("--examples", type=int, default=100)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    if given.device == "cpu":
        torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(prefix="bert") as scratch:
        if given.random:
            model = scratch
            texts = invented_texts(invented_model(model), given.examples)
        else:
            model, texts = MULTILINGUAL_BERT, real_texts(given.examples)
        warm = [column[0][:40] for column in texts[:2]]
        compare(model, warm[:1], [warm[1:]], given.device)
        print(compare(model, texts[0], texts[1:], given.device), flush=True)


if __name__ == "__main__":
    main()
