"""Bytes to a parsed page or a PDF's text, within limits that are the same on every machine."""

import re
import threading
from collections import Counter
from contextlib import closing

import chardet
from selectolax.lexbor import LexborHTMLParser
from w3lib.encoding import html_body_declared_encoding, http_content_type_encoding

from pipelines.web.extract import MAX_BYTES
from pipelines.web.extract.records import Unreadable
from pipelines.web.extract.strings import ends_sentence, tidy

MAX_TAGS = 200_000
MAX_DEPTH = 2_000

_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1a]")
_MARKUP = re.compile(rb"<[a-zA-Z!?][^<>]*>|<html|<!--", re.I)
_DATA = re.compile(r'\s*(?:[{\[]\s*["{]|(?:<\?[^>]*>\s*)*<(?:rss|feed|urlset|sitemapindex|svg)\b)')
_NOT_TEXT = ("image/", "audio/", "video/", "font/", "text/css", "text/javascript")
_WAYBACK = "#wm-ipp-base, #wm-ipp, #wm-ipp-print, #donato"


def parse(body: bytes, content_type: str) -> LexborHTMLParser:
    html = _as_utf8(body, content_type)
    start = html[:8192].decode(errors="replace")[:2048]
    if (
        len(_CONTROLS.findall(start)) > 8 + len(start) // 50
        or _DATA.match(start)
        or (content_type.lower().startswith(_NOT_TEXT) and not start.lstrip().startswith("<"))
    ):
        raise Unreadable("not_text")
    if not _MARKUP.search(html):
        html = b"<p>" + re.sub(r"\n\s*\n", "<p>", html.decode(errors="replace")).encode()
    # The parser takes quadratic time over open elements, so they are counted before it runs.
    if (tags := body.count(b"<")) > MAX_TAGS or (
        tags > 20_000 and html.count(b"</") < tags // 10 and html.count(b"<div") > MAX_DEPTH
    ):
        raise Unreadable("too_large")
    tree = LexborHTMLParser(html)
    if b"wm-ipp" in html:
        remove(tree, _WAYBACK)
    return tree


def _as_utf8(body: bytes, content_type: str) -> bytes:
    # w3lib's scanner panics if a page is cut off right after "<meta".
    declared = html_body_declared_encoding(body + b" ")
    labels = http_content_type_encoding(content_type), declared
    stated = [name for name in labels if name and name not in ("replacement", "x-user-defined")]
    encoding = chardet.detect(
        body,
        # UTF-8 always competes: pages are often saved in it with their old meta tag left in.
        include_encodings=[*stated, "utf-8", "utf-8-sig", "utf-16"] if stated else None,
        no_match_encoding=stated[0] if stated else "cp1252",
        max_bytes=MAX_BYTES,
        prefer_superset=True,
        compat_names=False,
    )["encoding"]
    # The parser reads UTF-8, which most pages are in already.
    if encoding == "utf-8":
        return body
    text = body.decode(encoding or next(iter(stated), "utf-8"), errors="replace")
    return text.encode(errors="ignore")


def remove(tree: LexborHTMLParser, selector: str) -> None:
    for node in reversed(tree.css(selector)):
        if node.tag not in ("html", "body"):
            node.decompose(recursive=False)


MAX_PAGES = 500
# PDFium must never run in two threads at once.
_PDFIUM = threading.Lock()
_NUMBER = re.compile(r"\d+")


def read_pdf(body: bytes) -> tuple[str, list[str]]:
    """The title and the paragraphs."""
    import pypdfium2

    try:
        with _PDFIUM, closing(pypdfium2.PdfDocument(body)) as document:
            if len(document) > MAX_PAGES:
                raise Unreadable("too_large")
            title = tidy(document.get_metadata_value("Title"))
            texts = [page.get_textpage().get_text_range() for page in document]
    except (pypdfium2.PdfiumError, UnicodeError):
        raise Unreadable("unreadable_pdf") from None
    # PDFium marks a hyphen at the end of a line with one of these two characters.
    pages = [[*filter(None, map(tidy, re.sub("[\ufffe\x02]", "", t).splitlines()))] for t in texts]
    lines = _without_running_heads(pages)
    return title or (lines[0][:200] if lines else ""), _paragraphs(lines)


def _without_running_heads(pages: list[list[str]]) -> list[str]:
    edges = Counter(e for page in pages for e in {_NUMBER.sub("", x) for x in page[:1] + page[-1:]})
    return [
        line
        for page in pages
        for n, line in enumerate(page)
        if 0 < n < len(page) - 1 or edges[_NUMBER.sub("", line)] < max(3, len(pages) / 2)
    ]


def _paragraphs(lines: list[str]) -> list[str]:
    """A paragraph ends where a line stops short of the margin."""
    width = sorted(map(len, lines))[len(lines) * 3 // 4] if lines else 0
    ends = ("\n" if len(x) < width * (0.85 if ends_sentence(x) else 0.5) else " " for x in lines)
    text = "".join(line + end for line, end in zip(lines, ends, strict=True))
    return text.strip().splitlines()
