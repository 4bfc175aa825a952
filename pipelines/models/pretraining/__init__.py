"""Pretrain a tokeniser and a BART from scratch, on the four tasks of NASCA and NASES."""

from typing import TYPE_CHECKING

from pipelines.lazy import lazy_names

if TYPE_CHECKING:
    from pipelines.models.pretraining.runner import pretrain

__all__ = ["pretrain"]
__getattr__ = lazy_names(__name__)
