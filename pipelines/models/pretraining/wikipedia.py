"""The running prose of a Wikipedia article.

Templates are not expanded. A sentence that loses words with one is left out whole, since
"It is  long." would teach a model broken language. That needs no knowledge of a wiki, and is why
this is not the Wikinews reader, which must keep every sentence and so guesses at templates.
"""

import re

import mwparserfromhell
from mwparserfromhell import nodes
from mwparserfromhell.parser import ParserError
from mwparserfromhell.wikicode import Wikicode

from pipelines.text.mediawiki import Header
from pipelines.text.sentences import sentences

_HOLE = "\ufffc"
_MEDIA_AND_CATEGORY = (-2, 6, 14)
# Dumps list no aliases, and these are the ones in wide use.
_PREFIXES = ("file", "image", "category", "imagen", "imatge", "bild", "immagine", "imagem")
_INLINE_TAGS = frozenset(
    ("abbr", "b", "big", "blockquote", "cite", "em", "font", "i", "p", "q", "small", "span")
) | {"strong", "sub", "sup", "u", "var"}
# Notes are most of a page's markup, and cost the parser most of its time.
_NOTES = re.compile(
    r"<!--.*?(?:-->|\Z)|<ref\b[^<>]*/>|<ref\b[^<>]*>(?:(?!<ref\b).)*?</ref\s*>|__[A-Z_]+__|'{2,}",
    re.S | re.I,
)
_INTERWIKI = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*")
_NOT_PROSE = tuple("*#:;|!={ ")
_HOLED_ASIDE = re.compile(rf"\s*\([^()]*{_HOLE}[^()]*\)|\s*\(\s*\)")
# After a stop, a template is a footnote or a request for one.
_FOOTNOTE = re.compile(rf"(?<=[.!?。,;\"”»]){_HOLE}+(?=\s|$)")
_MARKUP = re.compile(rf"^[,;]|[{_HOLE}{{}}|]|\[\[|\]\]|</?[a-zA-Z]|==|://|&#?\w+;")
_FINISHED = re.compile(r"[.!?…。！？।؟۔։።][\"'”’»)」]*$|[ก-๛]$")


def hidden_prefixes(header: Header) -> frozenset[str]:
    local = (header.namespaces.get(key, "").lower() for key in _MEDIA_AND_CATEGORY)
    return frozenset((*_PREFIXES, *local)) - {""}


def prose_sentences(wikitext: str, language: str, hidden: frozenset[str]) -> list[str]:
    """Without headings, lists, tables, captions, notes and formulas."""
    try:
        text = _shown(mwparserfromhell.parse(_NOTES.sub("", wikitext)), hidden)
    except (ParserError, RecursionError):
        return []
    lines = (line for line in text.split("\n") if not line.startswith(_NOT_PROSE))
    text = _FOOTNOTE.sub("", _HOLED_ASIDE.sub("", "\n".join(lines)))
    found = (" ".join(sentence.split()) for sentence in sentences(text, language))
    return [each for each in found if _FINISHED.search(each) and not _MARKUP.search(each)]


def _shown(code: Wikicode, hidden: frozenset[str]) -> str:
    return "".join(_words(node, hidden) for node in code.nodes)


def _words(node: nodes.Node, hidden: frozenset[str]) -> str:
    if isinstance(node, nodes.Text):
        return node.value
    if isinstance(node, nodes.HTMLEntity):
        return node.normalize()
    if isinstance(node, nodes.Wikilink):
        prefix, colon, _ = str(node.title).strip().partition(":")
        translation = _INTERWIKI.fullmatch(prefix) and not node.text
        if colon and (prefix.strip().lower() in hidden or translation):
            return ""
        return _shown(node.text or node.title, hidden).lstrip(":")
    if isinstance(node, nodes.ExternalLink) and node.brackets:
        return _shown(node.title, hidden) if node.title else ""
    if isinstance(node, nodes.Tag):
        name = str(node.tag).lower()
        if name in _INLINE_TAGS:
            return _shown(node.contents, hidden)
        if name in ("li", "dt", "dd"):
            return "*" if node.wiki_markup else "\n"
        if name == "br":
            return " "
    return _HOLE
