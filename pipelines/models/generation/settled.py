"""A generating system with every choice made, and its weights not yet loaded."""

import json
from dataclasses import dataclass
from typing import Any, Self

import torch

from pipelines.corpus.fingerprint import code_fingerprint, fingerprint
from pipelines.models.checkpoint import Recipe
from pipelines.models.generation.choices import choose_precision
from pipelines.models.inputs import make_selector
from pipelines.models.loading import pick_device, weights_fingerprint
from pipelines.models.system import Setup, System


@dataclass(frozen=True)
class Settled:
    name: str
    recipe: Recipe
    selector: System | None
    decoding: dict[str, Any]
    device: torch.device
    precision: str
    batch_size: int
    fingerprint: str
    reads_reference: bool
    about: dict[str, Any]

    @classmethod
    def settle(
        cls,
        name: str,
        recipe: Recipe,
        selector_name: str,
        decoding: dict[str, Any],
        setup: Setup,
        *,
        gpu_batch: int,
        cpu_batch: int,
        search: str,
        prompt: str,
        **own_fields: Any,
    ) -> Self:
        """`search` describes the decoding, and `prompt` is as the user would give it."""
        selector = make_selector(selector_name, name, recipe, setup)
        device = pick_device(setup.device)
        precision = choose_precision(setup, device)
        shaping = recipe, selector and selector.fingerprint, decoding, precision, device.type
        revision = weights_fingerprint(name)
        method = selector.about.get("description") if selector else None
        about = {
            "model": name,
            "revision": revision,
            # A model's card takes its scores by this.
            "weights": revision,
            "prompt": prompt,
            "selector": selector_name,
            "source_tokens": recipe.source_tokens,
            "decoding": decoding,
            "precision": precision,
            "description": (
                f"selector {selector_name}{f' ({method})' if method else ''}, "
                f"{recipe.source_tokens} tokens in, {search}, {precision}, "
                f"prompt {json.dumps(prompt, ensure_ascii=False)}, "
                f"model {name} at revision {revision[:12]}"
            ),
        }
        return cls(
            name,
            recipe,
            selector,
            decoding,
            device,
            precision,
            setup.generation.batch_size or (gpu_batch if device.type == "cuda" else cpu_batch),
            fingerprint(code_fingerprint(cls.__module__), revision, *shaping),
            bool(selector and selector.reads_reference),
            about,
            **own_fields,
        )
