"""Experiments: a TOML file of steps that leads from a dataset to the result tables."""

from pipelines.experiments.plan import read_plan
from pipelines.experiments.runner import run

__all__ = ["read_plan", "run"]
