"""Token lists as padded tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipelines.models.inputs import Pair

IGNORED = -100


class Batch(NamedTuple):
    """`places` are the target positions that hold a token, and `labels` the tokens there."""

    sources: Tensor
    source_lengths: Tensor
    decoder_inputs: Tensor
    places: Tensor
    labels: Tensor


def padded(rows: Sequence[Sequence[int]], fill: int, multiple: int = 1) -> Tensor:
    longest = max(map(len, rows))
    array = np.full((len(rows), longest + -longest % multiple), fill, np.int64)
    for number, row in enumerate(rows):
        array[number, : len(row)] = row
    return torch.from_numpy(array)


def batch_of(pairs: Sequence[Pair], model: Any, multiple: int) -> Batch:
    """Sizes are rounded up to a `multiple`, so that few shapes occur."""
    sources, targets = zip(*pairs, strict=True)
    labels = padded(targets, IGNORED, multiple)
    places = np.flatnonzero(labels.numpy() != IGNORED)
    tokens = 1 if multiple == 1 else min(8, len(pairs)) * multiple
    return Batch(
        padded(sources, model.config.pad_token_id, multiple),
        torch.tensor([len(source) for source in sources]),
        _shifted(labels, model),
        padded([places.tolist()], 0, tokens)[0],
        padded([labels.numpy().ravel()[places].tolist()], IGNORED, tokens)[0],
    )


def _shifted(labels: Tensor, model: Any) -> Tensor:
    if hasattr(model, "prepare_decoder_input_ids_from_labels"):
        return model.prepare_decoder_input_ids_from_labels(labels=labels)
    shifted = labels.roll(1, dims=1)
    shifted[:, 0] = model.config.decoder_start_token_id
    return shifted.masked_fill(shifted == IGNORED, model.config.pad_token_id)
