"""Whether one text follows from another, by any Hugging Face model trained for that."""

from collections import OrderedDict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pipelines.errors import NewssumError
from pipelines.metrics.batches import batches
from pipelines.pretrained import (
    has_bf16,
    load_tokenizer,
    load_weights,
    pick_device,
    require_models,
    silenced,
    window,
)

MULTILINGUAL_DEBERTA = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
Pair = tuple[str, str]
# A CPU is fastest on batches that stay in its cache, and a GPU on large ones.
_CPU_TOKENS, _GPU_TOKENS = 1024, 16_384
_REMEMBERED = 20_000


class Entailment:
    """The model is loaded when it is first needed."""

    def __init__(self, model: str | None = None, device: str | None = None) -> None:
        require_models()
        self.name, self.device = model or MULTILINGUAL_DEBERTA, device
        self._recent: OrderedDict[Pair, list[float]] = OrderedDict()

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker loads its own weights.
        return type(self), (self.name, self.device)

    def chances(self, pairs: Sequence[Pair]) -> np.ndarray:
        """For each (premise, hypothesis), the chances of entailment and of contradiction."""
        recent = self._recent
        if new := [pair for pair in dict.fromkeys(pairs) if pair not in recent]:
            recent.update(zip(new, self._infer(new).tolist(), strict=True))
        found = np.array([recent[pair] for pair in pairs]).reshape(-1, 2)
        while len(recent) > _REMEMBERED:
            recent.popitem(last=False)
        return found

    def load(self) -> tuple[Any, Any, np.ndarray]:
        """The tokeniser, the model, and which of its labels are entailment and contradiction."""
        return self._loaded

    @cached_property
    def _loaded(self) -> tuple[Any, Any, np.ndarray]:
        device, tokenizer = pick_device(self.device), load_tokenizer(self.name)
        import torch
        from transformers import AutoModelForSequenceClassification

        # Not int8: the default model's chances do not survive it.
        cpu: dict[str, Any] = getattr(
            torch.cpu, "get_capabilities", dict
        )()  # older torch does not tell
        fast = cpu.get("avx512_bf16") if device.type == "cpu" else has_bf16(device)
        model = load_weights(
            AutoModelForSequenceClassification, self.name, "bfloat16" if fast else "float32"
        )
        names = [name.lower() for _, name in sorted(model.config.id2label.items())]
        labels = np.array(
            [[name.startswith(("entail", "support")), name.startswith("contra")] for name in names]
        )
        if len(names) < 2 or labels[:, 0].sum() != 1:
            raise NewssumError(
                f"The model '{self.name}' has the labels {', '.join(names[:5])}, and support needs "
                "entailment and its opposite: give --support-model an entailment (NLI) model, or "
                "name the labels in id2label of its config.json."
            )
        return tokenizer, model.to(device), labels

    def _infer(self, pairs: Sequence[Pair]) -> np.ndarray:
        import torch

        tokenizer, model, labels = self.load()
        premises, hypotheses = map(list, zip(*pairs, strict=True))
        limit = window(tokenizer, model.base_model)
        found = np.empty((len(pairs), 2))
        budget = _CPU_TOKENS if model.device.type == "cpu" else _GPU_TOKENS
        with silenced(), torch.inference_mode():
            encoded = tokenizer(premises, hypotheses, truncation=True, max_length=limit)
            sizes = np.fromiter(map(len, encoded["input_ids"]), np.int64)
            order = np.argsort(-sizes, kind="stable")
            for batch in batches(sizes[order], budget):
                rows = {key: [cells[n] for n in order[batch]] for key, cells in encoded.items()}
                logits = model(**tokenizer.pad(rows, return_tensors="pt").to(model.device)).logits
                found[order[batch]] = logits.float().softmax(1).cpu().numpy() @ labels
        return found
