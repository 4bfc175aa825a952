"""Telling home, tag and index pages from articles."""

import re

from pipelines.web.extract.layout import Block
from pipelines.web.extract.metadata import Metadata

_HOME = re.compile(r"https?://[^/?]+/?(?:(?:index|home|default)(?:\.\w+)?)?(?:#.*)?$", re.I)
_INDEX = re.compile(
    r"/(?:tags?|topics?|temas?|temes|etiquetas?|categor(?:y|ia|ies)|authors?|autor|search)"
    r"/[^/]+(?:/page/\d+)?/?$",
    re.I,
)
_ERROR = re.compile(r"\b40[34]\b|not found|no encontrada|no trobada", re.I)
_LISTS = frozenset({"CollectionPage", "SearchResultsPage", "ProfilePage"})


def is_listing(
    blocks: list[Block], story: list[Block], headline: Block | None, meta: Metadata, url: str
) -> bool:
    teasers = sum(block.linked > 0.8 and block.size >= 30 for block in blocks)
    # An error page often comes with a site's whole menu, and names the home page as its address.
    if teasers < 8 or any(_ERROR.search(title) and len(title) < 80 for title in meta.titles):
        return False
    size = sum(block.size for block in story if block.is_prose)
    claimed = meta.claims_article
    # Some sites give their home page as every page's canonical address, so the given one leads.
    address = url or meta.url
    titled = headline is not None and headline.size >= 30
    if _HOME.match(address) and (url or not (titled and size > 600)):
        return not (claimed and titled and size > 600)
    if claimed and (titled or size > 600):
        return False
    if _INDEX.search(address) or meta.types & _LISTS:
        return not (titled and size > 1500)
    span = blocks[story[0].index : story[-1].index + 1] if story else []
    among = sum(block.linked > 0.8 and block.size >= 30 for block in span)
    cut = sum(block.text.rstrip("] ").endswith(("...", "…")) for block in story)
    paragraphs = sum(block.is_prose for block in story)
    if max(among, cut) >= max(5, 0.7 * paragraphs):
        return not titled or size < 600
    headed = headline and story and 0 < story[0].index - headline.index <= 3
    if titled or headed or meta.tags.get("og:type") == "article":
        return False
    return teasers >= 25 and size < 600


def is_topic_index(blocks: list[Block], story: list[Block], url: str) -> bool:
    """Whether each paragraph stands under a linked headline. A list article has an opening."""
    prose = [block.index for block in story if block.is_prose and block.linked < 0.5]

    def is_teased(index: int) -> bool:
        # A date or a byline may come between.
        for block in reversed(blocks[max(0, index - 3) : index]):
            if block.size >= 25 and (block.linked > 0.8 or block.is_prose):
                return block.linked > 0.8
        return False

    if len(prose) < 5 or not (_INDEX.search(url) or is_teased(prose[0])):
        return False
    return sum(map(is_teased, prose)) >= 0.8 * len(prose)
