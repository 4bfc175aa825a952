"""All four ROUGEs against `rouge_score`: python -m tests.speed.rouge [pairs timed for the peer]."""

import json
import random
import sys
import time

from rouge_score.rouge_scorer import RougeScorer

from pipelines.example import Example
from pipelines.metrics.chosen import load_metrics
from pipelines.metrics.metric import Scoring
from pipelines.text.sentences import sentences
from tests.real import REAL

PAIRS, SENTENCES = 5000, 11
ROUGES = ["rouge1", "rouge2", "rougeL", "rougeLsum"]


def pairs():
    """Distinct pairs of extracts, both sides of a pair from the same story."""
    with (REAL / "multinews/examples.jsonl").open(encoding="utf-8") as file:
        stories = [sentences("\n".join(json.loads(line)["documents"]), "en") for line in file]
    stories = [story for story in stories if len(story) >= 3 * SENTENCES]
    chance = random.Random(0)
    for story in chance.choices(stories, k=PAIRS):
        yield ["\n".join(chance.sample(story, SENTENCES)) for _ in range(2)]


def main():
    timed = int(sys.argv[1]) if sys.argv[1:] else PAIRS
    predictions, references = zip(*pairs(), strict=True)
    start = time.process_time()
    theirs = list(map(RougeScorer(ROUGES).score, references[:timed], predictions))
    peer = timed / (time.process_time() - start)
    print(f"rouge_score: {peer:,.1f} pairs/s on {timed:,} pairs")
    for preset in ("default", "paper"):
        start = time.process_time()
        (rouge,) = load_metrics("rouge", Scoring(preset))
        [ours] = rouge.scores([predictions], [Example("", "en", (), text) for text in references])
        rate = PAIRS / (time.process_time() - start)
        print(f"{preset}: {rate:,.0f} pairs/s, {rate / peer:.0f} times as fast")
    gap = max(abs(ours[r][n] - 100 * t[r].fmeasure) for n, t in enumerate(theirs) for r in ROUGES)
    print(f"Under the paper preset, F differs by {gap:.1e} at most.")


if __name__ == "__main__":
    main()
