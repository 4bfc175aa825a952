"""The body that a page carries as JSON for a script to show, unless it is marked as paid."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from pipelines.web.extract.layout import read_blocks
from pipelines.web.extract.metadata import Metadata, stated_body
from pipelines.web.extract.strings import ends_sentence, overlaps, same

_STATE = re.compile(r"\s*(?:window\.|var |Fusion\.)[\w.]+\s*=\s*(?=\{)")
_BODY = re.compile(
    r"(?:article|story)?_?(?:body|content|text)_?(?:html|elements)?|paragraphs", re.I
)
_PARTS = ("rendered", "html", "text", "value", "content", "children", "blocks")
_NOT_TEXT = re.compile("image|photo|video|caption|embed|promo|related|advert|newsletter", re.I)
_OTHERS = re.compile("related|recommend|comment|popular|trending|latest|consent|privacy", re.I)
_PAID = re.compile(
    r'"\w*(?:paywall|premium|paid|locked|subscri|restricted)\w*"\s*:\s*"?(?:true|1\b|hard|yes)'
    r'|"(?:is_?)?(?:accessible_?for_?)?free"\s*:\s*"?false'
    r'|"\w*(?:access|tier|content_code)\w*"\s*:\s*"(?:paid|premium|locked|meter|subscri)',
    re.I,
)
_MAX_TAGS = 5_000


def is_paid(meta: Metadata) -> bool:
    tier = meta.tags.get("article:content_tier", "").lower()
    marks = [thing.get("isAccessibleForFree") for thing in meta.things]
    marks.append(meta.tags.get("isaccessibleforfree"))
    return tier in ("locked", "metered") or any(str(x).lower().endswith("false") for x in marks)


def embedded_body(tree: LexborHTMLParser, meta: Metadata, title: str, opening: str) -> list[str]:
    """The paragraphs in JSON-LD or in a script's state. `opening` is the text that is shown."""
    if is_paid(meta):
        return []
    bodies: list[tuple[bool, list[str]]] = []
    for script in tree.css("script:not([src])"):
        source, kind = script.text(), script.attributes.get("type")
        state = _STATE.match(source)
        if state or kind == "application/json":
            if _PAID.search(source):
                return []
            with suppress(ValueError, RecursionError):
                data = json.JSONDecoder().raw_decode(source[state.end() if state else 0 :].strip())
                bodies += _bodies(data[0], title, False)
    # The state also holds other stories, so a body must be the only one or be known as this page's.
    own = [body for titled, body in bodies if titled or overlaps(body[0], opening)]
    if not own and not opening and len({body[0] for _, body in bodies}) == 1:
        own = [bodies[0][1]]
    return stated_body(meta) or max(own, key=len, default=[])


def _bodies(data: Any, title: str, titled: bool) -> Iterator[tuple[bool, list[str]]]:
    """Each body that is under no other story's title, and whether it is under this one's."""
    if isinstance(data, list):
        for item in data:
            yield from _bodies(item, title, False)
    elif isinstance(data, dict):
        names = [name for key in ("headline", "title") if isinstance(name := data.get(key), str)]
        if names:
            titled = any(same(name, title) or overlaps(name, title) for name in names)
        for key, value in data.items():
            if _BODY.fullmatch(key) and (body := _paragraphs(_markup(value))):
                if titled or not (names and title):
                    yield titled, body
            elif not _OTHERS.search(key):
                yield from _bodies(value, title, titled)


def _markup(value: Any) -> str:
    """A body is text, HTML, or a tree of typed parts."""
    if isinstance(value, list):
        return "".join(f"<p>{_markup(x)}</p>" if isinstance(x, str) else _markup(x) for x in value)
    if not isinstance(value, dict):
        return value if isinstance(value, str) else ""
    kind = str(value.get("type") or value.get("nodeType") or value.get("_type") or "")
    key = next((key for key in _PARTS if value.get(key)), "")
    inside = "" if _NOT_TEXT.search(kind) else _markup(value.get(key))
    inline = "link" in kind.lower() or (key in ("text", "value") and kind in ("", "text", "span"))
    # Some sites give whole paragraphs as parts of the type "text".
    return inside if inline and not (len(inside) > 80 and inside[-1] == ".") else f"{inside}<br>"


def _paragraphs(markup: str) -> list[str]:
    if len(markup) < 250 or markup.count("<") > _MAX_TAGS:
        return []
    html = markup if "<p" in markup else markup.replace("\n", "<br>")
    body = LexborHTMLParser(html.encode(errors="ignore")).body
    blocks = read_blocks(body) if body else []
    texts = [block.text for block in blocks if block.linked < 0.9 and block.box.tag != "figcaption"]
    return texts if any(map(ends_sentence, texts)) else []
