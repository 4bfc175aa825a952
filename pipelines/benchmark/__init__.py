"""Metrics, intervals and result tables."""

from typing import TYPE_CHECKING

from pipelines.lazy import lazy_names

if TYPE_CHECKING:
    from pipelines.benchmark.correlation import correlate
    from pipelines.benchmark.examples import export_test_set
    from pipelines.benchmark.runner import run
    from pipelines.benchmark.scoring import score

__all__ = ["correlate", "export_test_set", "run", "score"]
__getattr__ = lazy_names(__name__)
