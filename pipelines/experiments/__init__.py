"""Experiments: a TOML file of steps that leads from a dataset to the result tables."""

from typing import TYPE_CHECKING

from pipelines.lazy import lazy_names

if TYPE_CHECKING:
    from pipelines.experiments.plan import read_plan
    from pipelines.experiments.runner import run

__all__ = ["read_plan", "run"]
__getattr__ = lazy_names(__name__)
