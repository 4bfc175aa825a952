"""Fine-tuning, and the training loop that pretraining shares."""

from typing import TYPE_CHECKING

from pipelines.lazy import lazy_names

if TYPE_CHECKING:
    from pipelines.models.training.finetune import train

__all__ = ["train"]
__getattr__ = lazy_names(__name__)
