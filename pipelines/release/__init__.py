"""Releases: what may be shared of a dataset or a model, and the way back to the full dataset."""

from typing import TYPE_CHECKING

from pipelines.lazy import lazy_names

if TYPE_CHECKING:
    from pipelines.release.publishing import publish
    from pipelines.release.rebuilding import rebuild

__all__ = ["publish", "rebuild"]
__getattr__ = lazy_names(__name__)
