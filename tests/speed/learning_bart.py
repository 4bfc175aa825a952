"""Does pretraining help? python -m tests.speed.learning_bart [DATASET] [--out DIR]

One tiny BART is pretrained on a DACSA train split. It and its own initial weights are then
fine-tuned alike, and plain transformers measures their loss on the test splits.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import dacsa
from pipelines.corpus.view import open_view
from pipelines.models.pretraining import pretrain
from pipelines.models.pretraining.settings import SIZES, new_bart
from pipelines.models.training.finetune import train
from tests.real import REAL

SOURCE, TARGET = 128, 64


def losses(folder, examples):
    """Each example's summed loss, and its number of target tokens."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSeq2SeqLM.from_pretrained(folder).eval()
    rows = []
    for example in examples:
        source, target = (
            tokenizer(text, truncation=True, max_length=limit, return_tensors="pt").input_ids
            for text, limit in ((example.documents[0], SOURCE), (example.summary, TARGET))
        )
        with torch.no_grad():
            rows.append((model(source, labels=target).loss.item() * target.numel(), target.numel()))
    return np.array(rows).T


def compare(dataset, out, pretraining_steps, steps, seed):
    common = {"jobs": 1, "seed": seed}
    shape = {"size": "tiny", "max_length": SOURCE, "validate_every": pretraining_steps}
    outcome = pretrain(dataset, out / "pretrained", max_steps=pretraining_steps, **shape, **common)
    print(f"pretraining: {outcome.initial_loss:.3f} to {outcome.best_loss:.3f}", flush=True)
    tokenizer = AutoTokenizer.from_pretrained(outcome.folder)
    tokenizer.save_pretrained(out / "random")
    size = replace(SIZES["tiny"], max_length=SOURCE)
    new_bart(size, len(tokenizer), seed).save_pretrained(out / "random")

    tuning = {"max_steps": steps, "batch_size": 16, "micro_batch": 16, "learning_rate": 7e-4}
    tuning |= {"source_tokens": SOURCE, "target_tokens": TARGET, "validate_every": 50}
    tuning |= {"warmup_steps": steps // 8}
    for start in ("random", "pretrained"):
        (tuned,) = train(dataset, out / start, out / f"{start}-tuned", **tuning, **common)
        print(f"{start}: validation {tuned.best_loss:.3f} at step {tuned.best_step}", flush=True)

    for split in ("test.i", "test.ni"):
        examples = list(open_view(dataset).examples(split))
        without, tokens = losses(out / "random-tuned", examples)
        with_it, _ = losses(out / "pretrained-tuned", examples)
        draws = np.random.default_rng(0).integers(len(tokens), size=(2000, len(tokens)))
        gains = (without - with_it)[draws].sum(1) / tokens[draws].sum(1)
        low, high = np.percentile(gains, [2.5, 97.5])
        print(
            f"{split} ({len(examples)} pairs): {without.sum() / tokens.sum():.3f} without "
            f"pretraining, {with_it.sum() / tokens.sum():.3f} with; gain {low:.3f} to {high:.3f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", help="default: built from the real Spanish pairs")
    parser.add_argument("--out", type=Path, help="keeps the models, and resumes")
    parser.add_argument("--pretraining-steps", type=int, default=500)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        out = given.out or Path(temporary)
        dataset = given.dataset or out / "dataset"
        if not given.dataset:
            dacsa.build(dataset, inputs=REAL / "pairs/es-2016.jsonl", work=out / "work", jobs=1)
        compare(dataset, out, given.pretraining_steps, given.steps, given.seed)
    print(f"{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
