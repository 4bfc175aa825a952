"""Self-contained HTML pages and their plots."""

from typing import TYPE_CHECKING

from pipelines.lazy import lazy_names

if TYPE_CHECKING:
    from pipelines.report.dataset import report

__all__ = ["report"]
__getattr__ = lazy_names(__name__)
