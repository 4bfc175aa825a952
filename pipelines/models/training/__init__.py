"""Fine-tuning, and the training loop that pretraining shares."""

import os
from typing import TYPE_CHECKING

from pipelines.lazy import lazy_names

if TYPE_CHECKING:
    from pipelines.models.training.finetune import train

__all__ = ["is_main_process", "train"]
__getattr__ = lazy_names(__name__)


def is_main_process() -> bool:
    """Under torchrun or `accelerate launch`, one process speaks for all."""
    return os.environ.get("RANK", "0") == "0"
