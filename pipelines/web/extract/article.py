"""The extractor's recipe: parse once, read the metadata, narrow the page, name the parts."""

from dataclasses import replace

from selectolax.lexbor import LexborHTMLParser

from pipelines.text.language import detect_language
from pipelines.web.extract.body import corrected, find_body, first_story
from pipelines.web.extract.dates import find_date, near_headline
from pipelines.web.extract.document import MAX_BYTES, parse, read_pdf, remove
from pipelines.web.extract.embedded import embedded_body, is_paid
from pipelines.web.extract.headline import find_headline, title_of
from pipelines.web.extract.layout import Block, read_blocks
from pipelines.web.extract.listing import is_listing, is_topic_index
from pipelines.web.extract.metadata import Metadata, read_metadata
from pipelines.web.extract.records import NOT_AN_ARTICLE, Extracted, Rules, Unreadable
from pipelines.web.extract.standfirst import find_standfirst, stand_in
from pipelines.web.extract.strings import ends_sentence, is_garbled, same
from pipelines.web.extract.whole import check_whole, is_teaser
from pipelines.web.wayback import original_address

# With less text than this, narrowing may have settled on a caption or a notice.
_SURE = 250


def extract_article(
    body: bytes, url: str = "", content_type: str = "", rules: Rules | None = None
) -> Extracted:
    """The article in an HTML or PDF file. A page that has none gets a `problem`."""
    # The date in a capture's address is the capture's, not the article's.
    url = original_address(url)
    try:
        if len(body) > MAX_BYTES:
            raise Unreadable("too_large")
        if body[:1024].lstrip().startswith(b"%PDF-"):
            title, paragraphs = read_pdf(body)
            return _with_text(Extracted(title, url=url), paragraphs)
        return _from_html(parse(body, content_type), url, rules or Rules())
    except Unreadable as reason:
        return Extracted(problem=str(reason), url=url)


def _from_html(tree: LexborHTMLParser, url: str, rules: Rules) -> Extracted:
    meta = read_metadata(tree, url)
    if rules.remove:
        remove(tree, rules.remove)
    blocks = _blocks(tree, meta)
    headline = find_headline(blocks, meta)
    title = " ".join(_selected(tree, rules.title, 1)) or title_of(headline, blocks, meta)
    blocks = first_story(blocks, headline)
    draft = find_body(blocks, headline, meta.descriptions)
    ruled = _selected(tree, rules.body)
    if not ruled and is_listing(blocks, draft, headline, meta, url):
        listing = Extracted(title, problem=NOT_AN_ARTICLE, url=meta.url)
        return check_whole(listing, tree, meta, url)

    body = corrected(draft, blocks, headline, meta)
    # The draft starts where the story does, unless the scorer found the story elsewhere.
    story = body if set(body).isdisjoint(draft) else draft
    standfirst = find_standfirst(blocks, headline, story, meta)
    shown = _selected(tree, rules.summary) or [block.text for block in standfirst]
    paragraphs = ruled or [block.text for block in body]
    if not paragraphs and not meta.claims_article:
        paragraphs = _short_sentences(blocks, headline)
    summary = " ".join(shown)
    if not ruled:
        paragraphs = _completed(paragraphs, title, summary, tree, meta)
    taken = {title, summary, *shown}
    paragraphs = [
        text
        for n, text in enumerate(paragraphs)
        if text not in taken and not (n < 3 and (same(text, summary) or same(text, title)))
    ]
    found = _with_text(Extracted(title, url=meta.url), paragraphs)
    near = near_headline(blocks, headline, story)
    day = find_date(tree, meta, near, url, found.language)
    summary = summary or (stand_in(meta, title, found.text) if found.text else "")
    origin = "page" if shown else "meta" if summary else None
    found = replace(found, date=day, summary=summary, summary_origin=origin)
    if not ruled and is_topic_index(blocks, draft, url or meta.url):
        # With its text, for `as_it_stands`.
        found = replace(found, problem=NOT_AN_ARTICLE)
    return check_whole(found, tree, meta, url)


def _blocks(tree: LexborHTMLParser, meta: Metadata) -> list[Block]:
    if not tree.body:
        return []
    blocks = read_blocks(tree.body)
    # Some pages show nothing at all until a script has run.
    if sum(block.size for block in blocks) < 100 and not is_paid(meta):
        unveiled = read_blocks(tree.body, unveil=True)
        if sum(block.size for block in unveiled if block.is_prose) > 4 * _SURE:
            return unveiled
    return blocks


def _with_text(found: Extracted, paragraphs: list[str]) -> Extracted:
    # Pages repeat a paragraph for another screen size or as a pull quote; short lines may recur.
    once = {text if len(text) > 60 else n: text for n, text in enumerate(paragraphs)}
    if text := "\n\n".join(once.values()):
        if is_garbled(text):
            raise Unreadable("wrong_charset")
        return replace(found, text=text, language=detect_language(text))
    return replace(found, problem="no_article")


def _selected(tree: LexborHTMLParser, selector: str | None, limit: int | None = None) -> list[str]:
    nodes = tree.css(selector)[:limit] if selector else []
    return [block.text for node in nodes for block in read_blocks(node)]


def _short_sentences(blocks: list[Block], headline: Block | None) -> list[str]:
    """All that an error page or a login wall has to say."""
    return [
        block.text
        for block in blocks
        if block is not headline
        and block.linked < 0.5
        and block.size >= 12
        and ends_sentence(block.text)
    ]


def _length(paragraphs: list[str]) -> int:
    return sum(map(len, paragraphs))


def _completed(
    paragraphs: list[str], title: str, summary: str, tree: LexborHTMLParser, meta: Metadata
) -> list[str]:
    """A page that a script fills in shows little or nothing of the text that it carries."""
    found, shown = _length(paragraphs), " ".join(paragraphs)
    if found >= 3 * _SURE or is_teaser(shown):
        return paragraphs
    stated = embedded_body(tree, meta, title, shown if found > 100 else "")
    if _length(stated) <= max(_SURE, 2.5 * found):
        return paragraphs
    return [*filter(None, [stated[0].removeprefix(summary).strip(), *stated[1:]])]
