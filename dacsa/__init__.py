"""DACSA: newspaper articles with their standfirsts, in source-balanced splits."""

from typing import TYPE_CHECKING

from pipelines.lazy import lazy_names

if TYPE_CHECKING:
    from dacsa.crawling.run import crawl
    from dacsa.filters import Filters
    from dacsa.recipe import build

__all__ = ["Filters", "build", "crawl"]
__getattr__ = lazy_names(__name__)
