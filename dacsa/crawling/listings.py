"""Sitemaps, feeds and the front pages that name feeds. All of it is someone else's input."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urljoin

from lxml import etree
from selectolax.lexbor import LexborHTMLParser

from dacsa.crawling.addresses import day_in, day_of, month_in
from dacsa.outlets import is_address

_ROOT = re.compile(rb"<(?:\w+:)?(urlset|sitemapindex|rss|feed|RDF|html)[\s>]", re.I)
_BARE_AMPERSAND = re.compile(
    rb"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[\da-fA-F]+);)", re.S
)
_ENTRIES = ("{*}url", "{*}sitemap", "{*}item", "{*}entry")
_PUBLISHED = ("{*}news/{*}publication_date", "{*}pubDate", "{*}published", "{*}date")
_FEED_LINKS = 'link[type="application/rss+xml"], link[type="application/atom+xml"]'
_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_MAX_URL = 2048
# Each tag, entity or line costs memory. A sitemap may list 50,000 pages: this is 100 for each.
MAX_MARKS = 5_000_000


class Entry(NamedTuple):
    """`modified` is as the listing spells it."""

    url: str
    date: str = ""
    modified: str = ""


@dataclass
class Listing:
    """`kind` is sitemap, feed, page or, for anything else, empty."""

    kind: str = ""
    articles: list[Entry] = field(default_factory=list)
    listings: list[Entry] = field(default_factory=list)
    damaged: bool = False
    too_large: bool = False


def read_listing(body: bytes, base: str) -> Listing:
    if sum(map(body.count, b"<&\n")) > MAX_MARKS:
        return Listing(too_large=True)
    if body.startswith((b"\xff\xfe", b"\xfe\xff")):
        body = re.sub(r"<\?xml[^>]*>", "", body.decode("utf-16", "replace"), count=1).encode()
    body = body.removeprefix(b"\xef\xbb\xbf").lstrip()
    root = _ROOT.search(body)
    if root and root[1].lower() != b"html":
        return _from_xml(
            body, base, "sitemap" if root[1] in (b"urlset", b"sitemapindex") else "feed"
        )
    if body.startswith(b"<"):
        links = LexborHTMLParser(body[: 1 << 18]).css(_FEED_LINKS)
        urls = (_resolved(base, link.attributes.get("href") or "") for link in links)
        return Listing("page", listings=[Entry(u) for u in urls if u and "/comments/" not in u])
    lines = (line.strip() for line in body.decode(errors="replace").splitlines())
    entries = [
        Entry(u, day_in(u)) for line in lines if is_address(line) and (u := _resolved(base, line))
    ]
    return Listing("sitemap" if entries else "", entries)


def _from_xml(body: bytes, base: str, kind: str) -> Listing:
    listing = Listing(kind)
    # Unescaped query strings are common, and a recovering parser would cut them without a word.
    # This also turns any entity of the file's own into plain text.
    body = _BARE_AMPERSAND.sub(lambda match: match[1] or b"&amp;", body)
    parser = etree.iterparse(
        io.BytesIO(body), tag=_ENTRIES, resolve_entities=False, no_network=True, recover=True
    )
    try:
        for _, element in parser:
            name = element.tag.rpartition("}")[2]
            # A feed's <url> is its logo.
            if (name in ("url", "sitemap")) != (kind == "sitemap"):
                continue
            try:
                if entry := _entry(element, base):
                    (listing.listings if name == "sitemap" else listing.articles).append(entry)
            except UnicodeDecodeError:
                # A recovering parser lets bad bytes through. They cost their own entry only.
                listing.damaged = True
            element.clear()
    except (etree.XMLSyntaxError, UnicodeDecodeError):
        listing.damaged = True
    listing.damaged |= bool(parser.error_log.filter_from_fatals())
    return listing


def _entry(element: Any, base: str) -> Entry | None:
    if not (url := _link(element, base)):
        return None
    modified = _text(element, "{*}lastmod", "{*}updated")
    day = day_of(_text(element, *_PUBLISHED)) or day_in(url)
    # A page that was changed after the month in its address was not published then.
    if not day and day_of(modified).startswith(month_in(url)):
        day = day_of(modified)
    return Entry(url, day, modified)


def _link(element: Any, base: str) -> str:
    # Only an entry's own <loc> counts: those of its images lie deeper.
    for path in ("{*}loc", "{*}origLink", "{*}link"):
        for link in element.iterfind(path):
            if text := (link.text or "").strip():
                return _resolved(base, text, link)
    for link in element.iterfind("{*}link"):
        if link.get("rel", "alternate") == "alternate" and link.get("href"):
            return _resolved(base, link.get("href").strip(), link)
    guid = _text(element, "{*}guid")
    return _resolved(base, guid) if is_address(guid) else ""


def _text(element: Any, *paths: str) -> str:
    texts = ((found.text or "").strip() for path in paths for found in element.iterfind(path))
    return next(filter(None, texts), "")


def _resolved(base: str, link: str, element: Any = None) -> str:
    with suppress(ValueError):
        if element is not None and not link.startswith(("http://", "https://")):
            # Each xml:base is read against the one further out.
            for outer in reversed([element, *element.iterancestors()]):
                base = urljoin(base, outer.get(_XML_BASE, "").strip())
        url = urljoin(base, link).partition("#")[0].replace(" ", "%20")
        if link and len(url) <= _MAX_URL and is_address(url):
            return url
    return ""
