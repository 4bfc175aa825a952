"""The day of publication, in the page's own time zone. A page that states none gets none."""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from functools import cache
from itertools import chain

from selectolax.lexbor import LexborHTMLParser

from pipelines.text.codes import month_numbers
from pipelines.web.extract.layout import Block
from pipelines.web.extract.metadata import Metadata
from pipelines.web.extract.strings import ends_sentence

_PUBLISHED = re.compile(r"publi(?:sh|cat)|pub_?date|issued|creat(?:ed|ion)|(?:^|[.:_-])date$")
_NOT_PUBLISHED = re.compile("modif|updat|expir|publisher")
_YEAR_FIRST = re.compile(r"(?<!\d)(\d{4})\s?[-/.年년]\s?(\d\d?)\s?[-/.月월]\s?(\d\d?)(?!\d)")
_COMPACT = re.compile(r"(?:^|[/_-])(\d{4})(\d\d)(\d\d)(?:\d{4,6})?(?!\d)")
_YEAR_LAST = re.compile(r"(?<!\d)(\d\d?)([-/.])(\d\d?)\2(\d{4})(?!\d|:\d\d(?!:|\d))")
_NAME = r"([^\s\d,.'’/-]{3,12})"
_DAY_MONTH = re.compile(
    rf"(?<!\d)(\d\d?)(?:st|nd|rd|th|er)?[. /-]+(?:de |d['’]|of )?{_NAME}[., /-]+(?:del? )?(\d{{4}})"
)
_MONTH_DAY = re.compile(rf"{_NAME}\.? (\d\d?)(?:st|nd|rd|th)?,? (\d{{4}})")
_ENGLISH = re.findall(
    r"\w+", "january february march april may june july august september october november december"
)
_SHORT_YEAR = re.compile(r"(?<![\w./])(\d\d?)\.(\d\d?)\.([0-3]\d)(?![\w/]|\.\d| ?(?:Uhr|h)\b)")
_MASTHEAD = re.compile(
    r"masthead|today|current.?date|top.?bar|site.?header|\|(?:header|banner)$", re.I
)
_NAMED = re.compile(r"(?<![a-z])date|Date|(?:entry|post)-meta|posted")
_OPENING = re.compile(r"(?:[^\d]{0,25}[,(] ?)?\d[^–—]{3,20}\d{4}(?=\)| ?[–—:]| -|\. ?-)")
_EARLY_UTC = re.compile(r"[T ]0[0-7]:\d\d[\d:.]* ?(?:Z|\+00:?00|GMT|UTC)$")
_NOT_THE_PAGE = re.compile("WebSite|Organization|Person|Image|Comment|Book|Movie|Product")
_IN_SCRIPT = re.compile(
    r"""[pP]ub(?:lish|licat|_?[dD]ate)\w{0,12}\\?["']?: ?\\?["']([^"']{8,40})"""
)
_YEAR = re.compile(r"(?:19|20)\d\d|\d\.\d\d?\.\d\d")


def find_date(
    tree: LexborHTMLParser, meta: Metadata, near: list[Block], url: str, language: str
) -> str | None:
    shown = [meta.url, url, *map(_dateline, near)]
    for text in chain(_stated(tree, meta), shown, _implied(tree, meta)):
        if day := parse_day(text, language):
            # Early in the day in UTC, it is still yesterday in the Americas.
            if _EARLY_UTC.search(text):
                eve = (date.fromisoformat(day) - timedelta(1)).isoformat()
                days = (parse_day(text, language) for text in shown)
                return eve if next(filter(None, days), None) == eve else day
            return day
    return _only_day(_labelled(tree), language) or _only_day(_scripted(tree), language)


def _stated(tree: LexborHTMLParser, meta: Metadata) -> Iterator[str]:
    stated = [
        meta.tags.get("article:published_time", ""),
        str(meta.article.get("datePublished", "")),
    ]
    # Of two statements, one in local time has the day that the reader saw.
    yield from sorted(stated, key=lambda text: text.endswith(("Z", "+00:00", "+0000")))
    for name, value in meta.tags.items():
        if _PUBLISHED.search(name) and not _NOT_PUBLISHED.search(name):
            yield value
    for thing in meta.things:
        if not _NOT_THE_PAGE.search(str(thing.get("@type"))):
            yield str(thing.get("datePublished", ""))
    if node := tree.css_first("[itemprop~=datePublished], time[pubdate], abbr.published"):
        yield from filter(None, map(node.attributes.get, ("datetime", "content", "title")))
        yield node.text()


def _implied(tree: LexborHTMLParser, meta: Metadata) -> Iterator[str]:
    if node := tree.css_first("article time[datetime]") or tree.css_first("time[datetime]"):
        yield node.attributes.get("datetime") or ""
    yield str(meta.article.get("dateCreated", ""))
    yield from (str(thing.get("uploadDate", "")) for thing in meta.things)


def _labelled(tree: LexborHTMLParser) -> list[str]:
    nodes = tree.css(":is(article, main) :is([class*=date], [class*=posted], [class*=publish])")
    return [
        node.text(separator=" ", strip=True)[:80]
        for node in nodes[:20]
        if not _NOT_PUBLISHED.search(node.attributes.get("class") or "")
    ]


def _scripted(tree: LexborHTMLParser) -> list[str]:
    scripts = tree.css("script:not([type*='ld+json'])")
    return _IN_SCRIPT.findall(" ".join(node.text() for node in scripts))


def _only_day(texts: list[str], language: str) -> str | None:
    """Where the texts name several days, some are other stories'."""
    days = {parse_day(text, language) for text in set(texts)} - {None}
    return days.pop() if len(days) == 1 else None


def parse_day(text: str, language: str) -> str | None:
    for year, month, day in _readings(text[:300], language) if _YEAR.search(text) else ():
        try:
            if 1900 < int(year) < 2100 and (int(year), int(month), int(day)) != (1970, 1, 1):
                return date(int(year), int(month), int(day)).isoformat()
        except ValueError:
            continue
    return None


def _readings(text: str, language: str) -> Iterator[tuple[str, str | int, str]]:
    yield from _YEAR_FIRST.findall(text)
    yield from (found for found in _COMPACT.findall(text) if "1990" < found[0] < "2050")
    for day, name, year in _DAY_MONTH.findall(text):
        yield year, _month(name, language), day
    for name, day, year in _MONTH_DAY.findall(text):
        yield year, _month(name, language), day
    for day, mark, month, year in _YEAR_LAST.findall(text):
        if language != "en" or mark == "." or day == month or int(day) > 12:
            yield year, month, day
        # In English 03/04/2009 is either of two days, and so gives none.
        if int(month) > 12:
            yield year, day, month
    for day, month, year in _SHORT_YEAR.findall(text):
        # A version such as 2.1.10 has a bare month, and English puts either number first.
        if len(month) == 2 and (language != "en" or int(day) > 12):
            yield f"20{year}", month, day


def _month(name: str, language: str) -> int:
    name = name.lower()
    # English is spelled out because loading a locale costs as much as five pages.
    local = _months(language).get(name) if language != "en" else None
    return local or next((n for n, full in enumerate(_ENGLISH, 1) if full.startswith(name)), 0)


@cache
def _months(language: str) -> dict[str, int]:
    return {
        name[:length]: number
        for length in (3, 4, None)
        for name, number in month_numbers(language).items()
    }


def near_headline(blocks: list[Block], headline: Block | None, story: list[Block]) -> list[Block]:
    """Where a dateline stands, likeliest first. The story's own sentences name other days."""
    anchor = headline or (story[0] if story else None)
    at = anchor.index if anchor else 0
    start, end = (story[0].index, story[-1].index + 1) if story else (0, 0)
    near = blocks[at + 1 : at + 14] + blocks[max(0, at - 4) : at][::-1]
    near += blocks[max(0, start - 4) : start + 1][::-1] + blocks[end : end + 5]
    near = [b for b in near if _may_be_dateline(b)] + blocks[at + 1 : at + 2] + story[:1]
    return [block for block in near if not _in_masthead(block, anchor)]


def _dateline(block: Block) -> str:
    """Of a paragraph, only an opening such as "Bern, 3 May 2020 -" says when it was written."""
    if _may_be_dateline(block):
        return block.text
    return opening[0] if (opening := _OPENING.match(block.text)) else ""


def _in_masthead(block: Block, anchor: Block | None) -> bool:
    """The top of a site shows the day on which the page was fetched."""
    boxes = list(block.box.lineage())
    if anchor is None or block.index > anchor.index or any(b.tag == "article" for b in boxes):
        return False
    own = (box for box in boxes if not box.holds(anchor))
    return any(box.tag == "header" or _MASTHEAD.search(box.names) for box in own)


def _may_be_dateline(block: Block) -> bool:
    if block.size < 200 and _NAMED.search(block.box.names):
        return True
    if block.is_heading:
        return block.size < 45 and block.box.tag != "h1" and not block.linked
    return block.size < 130 and not (
        block.is_prose and (ends_sentence(block.text) or block.linked > 0.5)
    )
