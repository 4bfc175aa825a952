"""A unit vector for every token of some texts, however long they are."""

from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from pipelines.metrics.batches import batches, starts

# A CPU is fastest on batches that stay in its cache, and a GPU on large ones.
_CPU_TOKENS, _GPU_TOKENS = 1024, 16_384
_USUAL_WINDOW = 512


class Embedded(NamedTuple):
    """All texts end to end. Start and end marks weigh 0, yet other tokens may match them."""

    vectors: torch.Tensor
    weights: torch.Tensor
    lengths: np.ndarray

    def padded(self, texts: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """Vectors and weights. Padding repeats the last token at weight 0, and so moves no max."""
        places, real = _grid(starts(self.lengths)[texts], self.lengths[texts])
        index, mask = (torch.from_numpy(a).to(self.vectors.device) for a in (places, real))
        return self.vectors[index], self.weights[index] * mask


@torch.inference_mode()
def embed(texts: list[str], tokenizer: Any, model: Any, cut: bool) -> Embedded:
    """A text past the window is cut there, or else read in consecutive windows of equal size."""
    opening, closing = _marks(tokenizer)
    room = _window(tokenizer, model) - len(opening) - len(closing)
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


def _window(tokenizer: Any, model: Any) -> int:
    # A tokeniser saved with no limit claims 1e30 tokens, and RoBERTa reserves its first positions.
    positions = getattr(model.config, "max_position_embeddings", 0)
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        positions -= padding + 1
    return int(min(tokenizer.model_max_length, positions if positions > 0 else _USUAL_WINDOW))
