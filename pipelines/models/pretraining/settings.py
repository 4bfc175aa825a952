"""The sizes of BART on offer, and what `--preset paper` assumes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.models.pretraining.tasks import (
    END,
    GAP_SHARE,
    MASKED_SHARE,
    MEAN_SPAN,
    PAD,
    START,
    TASKS,
)
from pipelines.models.training.settings import UNSTATED, Schedule


@dataclass(frozen=True)
class Size:
    """`layers` is for the encoder and again for the decoder."""

    layers: int
    width: int
    heads: int
    vocab_size: int
    max_length: int
    batch_size: int
    learning_rate: float
    max_steps: int


SIZES = {
    "tiny": Size(2, 128, 4, 4_000, 256, 16, 7e-4, 1_000),
    "small": Size(4, 512, 8, 16_000, 512, 64, 5e-4, 20_000),
    "base": Size(6, 768, 12, 32_000, 512, 128, 3e-4, 100_000),
    # The shape of NASCA and NASES.
    "large": Size(12, 1024, 16, 60_000, 512, 256, 1e-4, 100_000),
}


def new_bart(size: Size, vocab_size: int, seed: int) -> Any:
    """Drawn on the CPU, so that a seed gives the same weights on every device and process.

    `vocab_size` is what the tokeniser reached, which on little text is less than was asked for.
    """
    import torch
    from transformers import BartConfig, BartForConditionalGeneration

    config = BartConfig(
        vocab_size=vocab_size,
        max_position_embeddings=size.max_length,
        d_model=size.width,
        encoder_layers=size.layers,
        decoder_layers=size.layers,
        encoder_attention_heads=size.heads,
        decoder_attention_heads=size.heads,
        encoder_ffn_dim=4 * size.width,
        decoder_ffn_dim=4 * size.width,
        bos_token_id=START,
        pad_token_id=PAD,
        eos_token_id=END,
        decoder_start_token_id=END,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return BartForConditionalGeneration(config)


# As the published NASCA and NASES have them.
_KNOWN = ("layers", "width", "heads", "vocab_size", "max_length")
_SHAPING = ("steps", "learning_rate", "warmup_steps", "weight_decay", "max_grad_norm", "precision")
_UNSTATED = UNSTATED | {
    "windows": "two or more whole sentences of one document",
    "infilling": f"{MASKED_SHARE:.0%} of the tokens, in spans of Poisson({MEAN_SPAN}) length",
    "gap-sentences": f"the {GAP_SHARE:.0%} with the highest ROUGE-1 F1, counted on tokens",
    "next-segment": "the rest of the window, from a sentence drawn uniformly",
}


def against_paper(size: Size, tasks: Sequence[str], schedule: Schedule) -> dict[str, Any]:
    """Ahuir et al. name the architecture and the tasks, and give no other setting."""
    theirs, ours = vars(SIZES["large"]), vars(size)
    changed = {name: ours[name] for name in _KNOWN if ours[name] != theirs[name]}
    if len(tasks) < len(TASKS):
        changed["tasks"] = list(tasks)
    assumed = {name: getattr(schedule, name) for name in _SHAPING} | _UNSTATED
    return {
        "name": "DACSA",
        "assumed": {"batch_size": size.batch_size, **assumed},
        "changed": changed,
    }
