"""From a page's bytes to its article."""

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
