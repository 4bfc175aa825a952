"""Quality and speed of the extractive systems on one core: python -m tests.speed.selection

`--keep DIR` saves the slow k-means run, and reads it back the next time.
"""

import argparse
import json
import os
import time
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np

from pipelines.benchmark.intervals import interval, resampled_means
from pipelines.corpus.view import open_view
from pipelines.models.extractive.kmeans import MODELS, candidates
from pipelines.models.extractive.story import Story
from pipelines.models.registry import load_system
from pipelines.models.system import Budget, Setup
from pipelines.pretrained import load_encoder
from tests.models.stories import FILES, fitted_folds, real_stories, rouge2
from tests.real import real

MILLER = "kmeans:distilmbert"


def timed(system, examples):
    list(system.summarize(examples[:1]))  # loads what it needs
    start = time.process_time()
    return list(system.summarize(examples)), time.process_time() - start


def run(name, examples, sentences):
    return timed(load_system(name, Setup(Budget(sentences), jobs=1)), examples)


def cross_validated(examples, sentences):
    predictions, seconds, fits = [""] * len(examples), 0, []
    start = time.process_time()
    for fold, system in fitted_folds(examples, sentences):
        fits.append(time.process_time() - start)
        predictions[fold], spent = timed(system, examples[fold])
        seconds += spent
        start = time.process_time()
    print(f"  one fit of ranker: {np.mean(fits):.2f} s")
    return predictions, seconds


def kept_run(path, examples):
    if path and path.exists():
        return json.loads(path.read_text(encoding="utf-8"))
    result = run(MILLER, examples, 11)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result), encoding="utf-8")
    return result


def compare(examples, sentences, runs, baseline):
    names = ("lead", "textrank", "centroid", "oracle")
    runs = runs | {name: run(name, examples, sentences) for name in names}
    runs["ranker"] = cross_validated(examples, sentences)
    base = rouge2(runs[baseline][0], examples)[0]
    for name, (predictions, seconds) in runs.items():
        f, recall = rouge2(predictions, examples)
        low, high = interval(resampled_means(f - base)[0], len(f))
        print(
            f"  {name:19} ROUGE-2 F {f.mean():5.2f}, recall {recall.mean():5.2f}, "
            f"{(f - base).mean():+6.2f} [{low:+.2f}, {high:+.2f}] over {baseline}, "
            f"{np.mean([len(text.split()) for text in predictions]):.0f} words, "
            f"{1000 * seconds / len(examples):.1f} ms each"
        )


def against_one_at_a_time(examples):
    """The whole of our method against the embedding alone, as Miller's library does it."""
    import torch

    tokenizer, model = load_encoder(MODELS["distilmbert"], "cpu")
    system = load_system(MILLER, Setup(Budget(11), preset="paper", device="cpu"))
    list(system.summarize(examples[:1]))
    ours = theirs = 0
    for example in examples:
        start = time.process_time()
        list(system.summarize([example]))
        middle = time.process_time()
        sentences = Story(example.documents, example.language).sentences
        for number in candidates(sentences, paper=True):
            inputs = tokenizer(sentences[number], add_special_tokens=False, return_tensors="pt")
            with torch.no_grad():
                model(inputs["input_ids"], output_hidden_states=True).hidden_states[-2].mean(1)
        ours, theirs = ours + middle - start, theirs + time.process_time() - middle
    print(f"Miller: {ours:.1f} s, one sentence at a time {theirs:.1f} s: {theirs / ours:.2f} times")


def main():
    parts = [*FILES, "pairs", "batching"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    for part in arguments.only or parts:
        if part == "batching":
            against_one_at_a_time(real_stories("multinews")[:4])
        elif part == "pairs":
            examples = list(open_view(real("pairs/es-2016.jsonl")).examples("test"))
            print(f"{len(examples)} Spanish pairs, 1 sentence")
            compare(examples, 1, {}, "lead")
        else:
            examples = real_stories(part)
            print(f"{len(examples)} stories of {part}, 11 sentences")
            miller = kept_run(arguments.keep and arguments.keep / f"{part}.json", examples)
            compare(examples, 11, {MILLER: miller}, MILLER)


if __name__ == "__main__":
    main()
