"""BERTScore, without idf weights or rescaling. Each distinct text of a batch is embedded once."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pipelines.console import progress
from pipelines.errors import NewssumError
from pipelines.example import Example
from pipelines.metrics.batches import batches, by_system, starts
from pipelines.metrics.metric import Metric, Scoring, f1_values
from pipelines.pretrained import load_encoder, pick_device, require_models, window

if TYPE_CHECKING:
    from torch import Tensor

# Characters whose vectors are held at once: about 0.5 GB for Latin script at BERT's width.
_BATCH_CHARACTERS = 600_000
# A CPU is fastest on batches that stay in its cache, and a GPU on large ones.
_CPU_TOKENS, _GPU_TOKENS = 1024, 16_384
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
        import torch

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
                with torch.inference_mode():
                    embedded = _embed(list(places), tokenizer, model, cut=self.scoring.paper)
                np.maximum.at(table, tuple(np.array(cells).T), _match(embedded, np.array(pairs)))
                advance(batch.stop - batch.start)
        return 100 * table.reshape(len(predictions), 3)


class Embedded(NamedTuple):
    """All texts end to end. Start and end marks weigh 0, yet other tokens may match them."""

    vectors: "Tensor"
    weights: "Tensor"
    lengths: np.ndarray

    def padded(self, texts: np.ndarray) -> tuple["Tensor", "Tensor"]:
        """Vectors and weights. Padding repeats the last token at weight 0, and so moves no max."""
        import torch

        places, real = _grid(starts(self.lengths)[texts], self.lengths[texts])
        index, mask = (torch.from_numpy(a).to(self.vectors.device) for a in (places, real))
        return self.vectors[index], self.weights[index] * mask


def _embed(texts: list[str], tokenizer: Any, model: Any, cut: bool) -> Embedded:
    """A text past the window is cut there, or else read in consecutive windows of equal size."""
    import torch

    opening, closing = _marks(tokenizer)
    room = window(tokenizer, model) - len(opening) - len(closing)
    encoded = tokenizer(texts, add_special_tokens=False, return_attention_mask=False, verbose=False)
    by_text = [
        [opening + part + closing for part in _parts(ids[:room] if cut else ids, room)]
        for ids in encoded["input_ids"]
    ]
    windows = list(chain.from_iterable(by_text))
    ids = np.fromiter(chain.from_iterable(windows), np.int64)
    sizes = np.fromiter(map(len, windows), np.int64)
    first, order, device = starts(sizes), np.argsort(-sizes, kind="stable"), model.device
    order = order[sizes[order] > 0]
    # One spare row takes the padding's vectors, and stands in for a text with no token.
    vectors = torch.zeros(len(ids) + 1, model.config.hidden_size, device=device)
    for batch in batches(sizes[order], _CPU_TOKENS if device.type == "cpu" else _GPU_TOKENS):
        places, real = _grid(first[order[batch]], sizes[order[batch]])
        arrays = (ids[places], real.astype(np.int64), np.where(real, places, len(ids)))
        inputs, mask, rows = torch.from_numpy(np.stack(arrays)).to(device)
        states = model(input_ids=inputs, attention_mask=mask)[0]
        vectors[rows] = torch.nn.functional.normalize(states.float(), dim=-1)
    marks = [mark for mark in (tokenizer.cls_token_id, tokenizer.sep_token_id) if mark is not None]
    weights = torch.from_numpy(np.append(~np.isin(ids, marks), False)).to(device).float()
    return Embedded(vectors, weights, np.array([sum(map(len, text)) for text in by_text]))


def _grid(first: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of some runs, each padded with its last, and which of them are no padding."""
    steps = np.arange(max(lengths.max(), 1))
    return first[:, None] + np.minimum(steps, lengths[:, None] - 1), steps < lengths[:, None]


def _parts(ids: list[int], room: int) -> list[list[int]]:
    count = max(-(-len(ids) // room), 1)
    return [ids[a:b] for a, b in pairwise(len(ids) * n // count for n in range(count + 1))]


def _marks(tokenizer: Any) -> tuple[list[int], list[int]]:
    """What the tokeniser puts before and after a text."""
    probe = tokenizer("a", return_special_tokens_mask=True)
    ids, special = probe["input_ids"], probe["special_tokens_mask"]
    return ids[: special.index(0)], ids[len(ids) - special[::-1].index(0) :]


def _match(embedded: Embedded, pairs: np.ndarray) -> np.ndarray:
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
