"""The headline: the block that says what the page's metadata calls its title."""

import re

from rapidfuzz.fuzz import ratio

from pipelines.web.extract.layout import Block
from pipelines.web.extract.metadata import Metadata
from pipelines.web.extract.roles import Role
from pipelines.web.extract.strings import letters, same

_SEPARATOR = re.compile(r"\s+(?:(?:[|–—·»•-]|::|//)\s+)+|\s*[|｜]\s*")


def find_headline(blocks: list[Block], meta: Metadata) -> Block | None:
    titles = {
        letters(form) for title in meta.titles for form in (title, _without_site(title, meta))
    }
    lengths = {len(_without_site(title, meta)) for title in meta.titles}
    best, top = None, 45.0
    for block in blocks:
        tag, length = block.box.tag, len(block.text)
        if length > 300 or not (tag in ("h1", "h2", "h3") or length in lengths):
            continue
        # Linked lesser headings are other stories', and a page may have hundreds.
        if tag == "h3" and block.linked and length not in lengths:
            continue
        likeness = max((ratio(letters(block.text), title) for title in titles), default=0)
        if (tag != "h1" and likeness < 85 and not _opens_article(block)) or _is_site(
            block.text, meta
        ):
            continue
        score = likeness + (50 if tag == "h1" else 10 * block.is_heading)
        # Blogs link a post's headline to the post itself, and the site's name to its home page.
        own = likeness >= 95 and block.size >= 20 and tag != "h3"
        score -= (5 if own else 30) * (block.linked > 0.5) + 30 * (
            block.size < 16 and likeness < 85
        )
        score -= 10 * any(box.role >= Role.FURNITURE for box in block.box.lineage())
        if score > top:
            best, top = block, score
    return best


def _opens_article(block: Block) -> bool:
    return (
        block.is_heading
        and not block.linked
        and any(
            box.tag == "article" and block.index - box.start < 3 and box.end - box.start > 8
            for box in block.box.lineage()
        )
    )


def title_of(headline: Block | None, blocks: list[Block], meta: Metadata) -> str:
    titles = [_without_site(title, meta) for title in meta.titles]
    stated = titles[0] if titles else ""
    if headline is None:
        return stated
    text = headline.text if same(headline.text, stated) else _all_lines(headline, blocks)
    whole = headline.size >= 30 and any(title.startswith(headline.text) for title in meta.titles)
    if whole and not any(_is_site(part, meta) for part in _SEPARATOR.split(headline.text)):
        return text
    shown, bare = letters(headline.text), letters(stated)
    # A kicker often shares the headline's element, and only a style sheet parts the two.
    endings = [t for t in titles if len(letters(t)) >= 20 and shown.endswith(letters(t))]
    ending = min(endings, key=len, default="")
    if ending and (letters(ending) != shown or (": " in ending and ": " not in headline.text)):
        return ending
    if (
        "Article" in meta.types
        and headline.size < 30
        and ratio(shown, bare) < 40
        and shown not in bare
    ):
        return stated or headline.text
    return next((t for t in titles if text.startswith(f"{t} | ")), text)


def _all_lines(headline: Block, blocks: list[Block]) -> str:
    lines = blocks[headline.box.start : headline.box.end] if headline.is_heading else [headline]
    return " ".join(block.text for block in lines)


def _without_site(title: str, meta: Metadata) -> str:
    """The main part, along with any other that is too long to be a site or a section."""
    title = title[:1000]
    parts = [part for part in _SEPARATOR.split(title) if part and not _is_site(part, meta)]
    if parts and len(parts[0]) > 32 and title.startswith(f"{parts[0]} |"):
        return parts[0]
    longest = max(parts, key=len, default=title)
    if len(longest) < 20:
        return " - ".join(parts) or title
    return " - ".join(part for part in parts if part is longest or len(part) > 32)


def _is_site(text: str, meta: Metadata) -> bool:
    host = letters(meta.url.partition("//")[2].partition("/")[0]).removeprefix("www")
    name = letters(text)
    spells_host = len(name) > 3 and (host.startswith(name) or ratio(name, host) >= 80)
    return spells_host or same(text, meta.site)
