"""BERTScore, without idf weights or rescaling. Each distinct text of a batch is embedded once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pipelines.console import progress
from pipelines.metrics.batches import batches
from pipelines.metrics.metric import Scoring
from pipelines.pretrained import load_encoder, pick_device, require_models

if TYPE_CHECKING:
    from pipelines.metrics.token_vectors import Embedded

# Characters whose vectors are held at once: about 0.5 GB for Latin script at BERT's width.
_BATCH_CHARACTERS = 600_000


def score(
    systems: Sequence[Sequence[str]],
    references: Sequence[Sequence[str]],
    languages: Sequence[str],
    scoring: Scoring,
) -> np.ndarray:
    """[systems, examples, names]. F, precision and recall each take their best reference."""
    layer = scoring.layer()
    require_models()
    from pipelines.metrics.token_vectors import embed

    tokenizer, model = load_encoder(scoring.bertscore_model, pick_device(scoring.device), layer)
    table = np.full((len(systems), len(references), 3), -np.inf)
    rows = zip(references, *systems, strict=True)
    costs = (sum(len(text) + 8 for text in [*texts, *predicted]) for texts, *predicted in rows)
    with progress("BERTScore", len(references), "examples") as advance:
        for batch in batches(costs, _BATCH_CHARACTERS):
            places: dict[str, int] = {}
            cells, pairs = [], []
            for example in range(batch.start, batch.stop):
                for number, system in enumerate(systems):
                    for reference in references[example]:
                        texts = (system[example].strip(), reference.strip())
                        pairs.append([places.setdefault(text, len(places)) for text in texts])
                        cells.append((number, example))
            embedded = embed(list(places), tokenizer, model, cut=scoring.paper)
            np.maximum.at(table, tuple(np.array(cells).T), _match(embedded, np.array(pairs)))
            advance(batch.stop - batch.start)
    return 100 * table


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
