"""WikinewsSum: Wikinews articles as summaries of the pages that they cite."""

from typing import TYPE_CHECKING

from pipelines.lazy import lazy_names

if TYPE_CHECKING:
    from wikinewssum.filters import Filters
    from wikinewssum.reading import articles
    from wikinewssum.recipe import build

__all__ = ["Filters", "articles", "build"]
__getattr__ = lazy_names(__name__)
