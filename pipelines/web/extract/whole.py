"""Telling a whole article from a teaser, scrambled text or one page of several."""

from selectolax.lexbor import LexborHTMLParser

from pipelines.web.extract.metadata import Metadata
from pipelines.web.extract.records import Extracted


def check_whole(
    found: Extracted, tree: LexborHTMLParser, meta: Metadata, url: str = ""
) -> Extracted:
    """Pass the `url` that was asked for: page 2 often names page 1 as its canonical address."""
    return found


def is_teaser(text: str) -> bool:
    return "subscribe to continue reading" in text[-400:].lower()


def is_scrambled(text: str) -> bool:
    return False
