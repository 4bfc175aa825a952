"""Pretrain a tokeniser and a BART from scratch, on the four tasks of NASCA and NASES."""

from pipelines.models.pretraining.runner import pretrain

__all__ = ["pretrain"]
