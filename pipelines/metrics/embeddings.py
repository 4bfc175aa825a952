"""Sentences as unit vectors, which lie close together where they mean the same in any language."""

from collections import OrderedDict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pipelines.metrics.batches import batches
from pipelines.pretrained import load_encoder, pick_device, require_models

MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The length in tokens that the default model was trained at.
_WINDOW = 128
# A CPU is fastest on batches that stay in its cache, and a GPU on large ones.
_CPU_TOKENS, _GPU_TOKENS = 512, 16_384
# About 40 MB with the default model.
_REMEMBERED = 20_000


class SentenceEncoder:
    """The mean of a model's token vectors. The model is loaded when it is first needed."""

    def __init__(self, model: str | None = None, device: str | None = None) -> None:
        require_models()
        self.name, self.device = model or MULTILINGUAL_MINILM, device
        self._recent: OrderedDict[str, np.ndarray] = OrderedDict()

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker loads its own weights.
        return type(self), (self.name, self.device)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, width]. A long text is read whole, in windows."""
        if not texts:
            return np.zeros((0, self._loaded[1].config.hidden_size), np.float32)
        recent = self._recent
        if new := [text for text in dict.fromkeys(texts) if text not in recent]:
            recent.update(zip(new, map(np.copy, self._embed(new)), strict=True))
        vectors = np.stack([recent[text] for text in texts])
        for text in texts:
            recent.move_to_end(text)
        while len(recent) > _REMEMBERED:
            recent.popitem(last=False)
        return vectors

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        return load_encoder(self.name, pick_device(self.device))

    def _embed(self, texts: list[str]) -> np.ndarray:
        import torch

        tokenizer, model = self._loaded
        encoded = tokenizer(
            texts,
            truncation=True,
            max_length=min(_WINDOW, tokenizer.model_max_length),
            return_overflowing_tokens=True,
        )
        windows, owners = encoded["input_ids"], np.array(encoded["overflow_to_sample_mapping"])
        sizes = np.fromiter(map(len, windows), np.int64)
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        sums = np.zeros((len(texts), model.config.hidden_size), np.float32)
        budget = _CPU_TOKENS if model.device.type == "cpu" else _GPU_TOKENS
        for batch in batches(sizes[order], budget):
            chosen = order[batch]
            real = np.arange(sizes[chosen[0]]) < sizes[chosen, None]
            ids = np.full(real.shape, tokenizer.pad_token_id or 0)
            ids[real] = np.concatenate([windows[n] for n in chosen])
            inputs, mask = torch.from_numpy(np.stack([ids, real])).to(model.device)
            with torch.inference_mode():
                states = model(input_ids=inputs, attention_mask=mask)[0]
                np.add.at(sums, owners[chosen], (states * mask[..., None]).sum(1).cpu().numpy())
        return unit(sums)


def unit(vectors: np.ndarray) -> np.ndarray:
    """At length 1, so that a dot product is a cosine. A vector of zeros stays as it is."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
