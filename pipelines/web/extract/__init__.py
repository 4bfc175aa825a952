"""From a page's bytes to its article."""

from typing import TYPE_CHECKING

from pipelines.lazy import lazy_names

if TYPE_CHECKING:
    from pipelines.web.extract.article import extract_article
    from pipelines.web.extract.isolation import extract_safely
    from pipelines.web.extract.page_files import ExtractedRow, extract_files
    from pipelines.web.extract.records import Extracted, Rules

__all__ = [
    "Extracted",
    "ExtractedRow",
    "Rules",
    "extract_article",
    "extract_files",
    "extract_safely",
]
__getattr__ = lazy_names(__name__)

# Here, so that the process that only reads the files need not load the parsers.
MAX_BYTES = 32 << 20
