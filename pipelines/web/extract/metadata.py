"""What a page says about itself in meta tags and JSON-LD."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import unescape
from typing import Any
from urllib.parse import urljoin, urlsplit

from selectolax.lexbor import LexborHTMLParser

from pipelines.web.extract.strings import tidy
from pipelines.web.wayback import original_address

_ARTICLE = re.compile("Article|Posting|Report|Review")
_HOME = re.compile(
    r"[^/]+//[^/?]+/*(?:[a-z]{2}(?:[-_][a-z]{2})?/?)?(?:(?:index|home)\.\w+)?(?:#.*)?", re.I
)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_BREAK = re.compile(r"\n|</p>|<br\s*/?>")


@dataclass(frozen=True)
class Metadata:
    tags: dict[str, str]
    article: dict[str, Any]
    types: frozenset[str]
    titles: list[str]
    descriptions: list[str]
    site: str
    url: str
    # Everything that JSON-LD describes, the article included.
    things: list[dict[str, Any]] = field(default_factory=list)

    @property
    def claims_article(self) -> bool:
        return "Article" in self.types or "article:published_time" in self.tags


def read_metadata(tree: LexborHTMLParser, url: str) -> Metadata:
    tags: dict[str, str] = {}
    things: list[dict[str, Any]] = []
    title = canonical = ""
    for node in tree.css("meta[content], title, link[rel=canonical i], script[type*='ld+json']"):
        tag, get = node.tag, node.attributes.get
        if tag == "meta":
            if content := get("content"):
                for name in filter(None, (get("property"), get("name"), get("itemprop"))):
                    tags.setdefault(name.lower(), content)
        elif tag == "script":
            things += _things(node.text())
        elif tag == "link":
            canonical = canonical or get("href") or ""
        elif not title and node.parent and node.parent.tag in ("head", "body"):
            title = node.text()
    articles = [thing for thing in things if _ARTICLE.search(str(thing.get("@type")))]
    page = next((thing for thing in things if thing.get("@type") == "WebPage"), {})
    article = articles[0] if articles else page
    titles = article.get("headline"), tags.get("og:title"), tags.get("twitter:title"), title
    descriptions = (
        *map(tags.get, ("og:description", "description", "twitter:description")),
        article.get("description"),
    )
    heading = tidy(h1.text()) if (h1 := tree.css_first("h1")) else ""
    is_story = "article:published_time" in tags or (len(heading) >= 30 and heading in tidy(title))
    is_story = is_story or len(articles) == 1
    # A list page describes each of its stories, and none of their addresses is its own.
    addresses = [canonical, tags.get("og:url"), *_addresses(article if len(articles) < 2 else page)]
    return Metadata(
        tags,
        article,
        frozenset(["Article"] if articles else (str(thing.get("@type")) for thing in things)),
        _distinct(titles),
        _distinct(descriptions),
        plain(tags.get("og:site_name")),
        _own_address(addresses, url, is_story),
        things,
    )


def plain(value: object) -> str:
    if not isinstance(value, str):
        return ""
    # JSON can spell half a surrogate pair, which no file can hold.
    return tidy(_TAG.sub(" ", unescape(value.encode(errors="ignore").decode())))


def stated_body(meta: Metadata) -> list[str]:
    """The paragraphs of JSON-LD's `articleBody`, unless they are for subscribers only."""
    if str(meta.article.get("isAccessibleForFree")).lower() == "false":
        return []
    body = meta.article.get("articleBody")
    return [*filter(None, map(plain, _BREAK.split(body)))] if isinstance(body, str) else []


def _distinct(values: tuple[object, ...]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(plain, values))))


def _addresses(thing: dict[str, Any]) -> list[object]:
    main = thing.get("mainEntityOfPage")
    return [thing.get("url"), main.get("@id") if isinstance(main, dict) else main]


def _own_address(stated: list[object], url: str, is_story: bool) -> str:
    """The first address that is this page's. Many sites name their home page on every page."""
    addresses = [*filter(None, (_address(each, url) for each in stated if isinstance(each, str)))]
    own = [each for each in addresses if not _HOME.fullmatch(each)]
    return next(iter(own or ([] if url or is_story else addresses)), url)


def _address(stated: str, base: str) -> str:
    try:
        url = urljoin(base, original_address(stated.strip()))
        parts = urlsplit(url)
    except ValueError:
        return ""
    return url if stated.strip() and parts.scheme in ("http", "https") and parts.netloc else ""


def _things(source: str) -> Iterator[dict[str, Any]]:
    try:
        found = json.loads(source, strict=False)
    except (ValueError, RecursionError):
        return
    for item in found if isinstance(found, list) else [found]:
        if isinstance(item, dict):
            graph = item.get("@graph")
            for thing in (
                item,
                item.get("mainEntity"),
                *(graph if isinstance(graph, list) else ()),
            ):
                if isinstance(thing, dict):
                    yield thing
