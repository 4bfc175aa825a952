"""BERTScore, without idf weights or rescaling. Each distinct text of a batch is embedded once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pipelines.console import progress
from pipelines.errors import NewssumError
from pipelines.example import Example
from pipelines.metrics.batches import batches, by_system
from pipelines.metrics.metric import Metric, Scoring, f1_values
from pipelines.pretrained import load_encoder, pick_device, require_models

if TYPE_CHECKING:
    from pipelines.metrics.token_vectors import Embedded

# Characters whose vectors are held at once: about 0.5 GB for Latin script at BERT's width.
_BATCH_CHARACTERS = 600_000
MULTILINGUAL_BERT = "google-bert/bert-base-multilingual-cased"
# The layers that BERTScore's authors tuned, by the models' names with and without their owners.
_LAYERS = {
    spelling: layer
    for name, layer in {
        MULTILINGUAL_BERT: 9,
        "google-bert/bert-base-uncased": 9,
        "distilbert/distilbert-base-uncased": 5,
        "distilbert/distilbert-base-multilingual-cased": 5,
        "FacebookAI/roberta-base": 10,
        "FacebookAI/roberta-large": 17,
        "FacebookAI/xlm-roberta-base": 9,
        "FacebookAI/xlm-roberta-large": 17,
    }.items()
    for spelling in (name, name.partition("/")[2])
}


class BertScore(Metric):
    """F, precision and recall each take their best reference."""

    name = "bertscore"
    values = f1_values("bertscore", "BERTScore")
    reads = ("reference",)
    named_in_signature = False

    def __init__(self, scoring: Scoring) -> None:
        model, layer = scoring.bertscore_model or MULTILINGUAL_BERT, scoring.bertscore_layer
        self.layer = _LAYERS.get(model, 0) if layer is None else layer
        if self.layer < 1:
            raise NewssumError(
                f"BERTScore needs a layer of {model}, counted from 1: "
                "choose it with --bertscore-layer."
            )
        require_models()
        self.scoring, self.models = scoring, [model]
        self.settings = {
            "bert": model,
            "layer": self.layer,
            "idf": "no",
            "rescale": "no",
            "long": "cut" if scoring.paper else "whole",
        }

    def score(self, predictions: Sequence[str], examples: Sequence[Example]) -> np.ndarray:
        from pipelines.metrics.token_vectors import embed

        device = pick_device(self.scoring.device)
        tokenizer, model = load_encoder(self.models[0], device, self.layer)
        systems, examples = by_system(predictions, examples)
        table = np.full((len(examples), len(systems), 3), -np.inf)
        rows = zip(examples, *systems, strict=True)
        costs = (sum(len(text) + 8 for text in [*e.references, *texts]) for e, *texts in rows)
        with progress("BERTScore", len(examples), "examples") as advance:
            for batch in batches(costs, _BATCH_CHARACTERS):
                places: dict[str, int] = {}
                cells, pairs = [], []
                for example in range(batch.start, batch.stop):
                    for number, system in enumerate(systems):
                        for reference in examples[example].references:
                            texts = (system[example].strip(), reference.strip())
                            pairs.append([places.setdefault(text, len(places)) for text in texts])
                            cells.append((example, number))
                embedded = embed(list(places), tokenizer, model, cut=self.scoring.paper)
                np.maximum.at(table, tuple(np.array(cells).T), _match(embedded, np.array(pairs)))
                advance(batch.stop - batch.start)
        return 100 * table.reshape(len(predictions), 3)


def _match(embedded: "Embedded", pairs: np.ndarray) -> np.ndarray:
    """F, precision and recall of each pair of a prediction's place and a reference's."""
    import torch

    longest = embedded.lengths[pairs].max(axis=1)
    order = np.argsort(longest, kind="stable")
    found = []
    budget = 16_000_000 if embedded.vectors.is_cuda else 500_000
    for batch in batches((int(n) * max(int(n), 512) for n in longest[order]), budget):
        (ours, our_weights), (theirs, their_weights) = map(embedded.padded, pairs[order[batch]].T)
        similarity = ours @ theirs.transpose(1, 2)
        precision = (similarity.amax(2) * our_weights).sum(1) / our_weights.sum(1)
        recall = (similarity.amax(1) * their_weights).sum(1) / their_weights.sum(1)
        parts = torch.stack([2 * precision * recall / (precision + recall), precision, recall], 1)
        empty = (our_weights.sum(1) == 0) | (their_weights.sum(1) == 0)
        found.append(parts.masked_fill(empty[:, None], 0))
    scores = np.empty((len(pairs), 3))
    scores[order] = torch.cat(found).cpu().numpy()
    return np.minimum(scores, 1)  # rounding can take a cosine just past 1
