"""A page as the reader meets it: a row of text blocks, each inside nested boxes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from selectolax.lexbor import LexborNode

from pipelines.web.extract.document import MAX_DEPTH
from pipelines.web.extract.records import Unreadable
from pipelines.web.extract.roles import Role, role_of
from pipelines.web.extract.strings import tidy, weight, words

HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
_UNSEEN = words("""
    -comment script style noscript svg iframe object video audio canvas button select textarea
    input label source link meta title nav rt rp wbr map
""")
_INLINE = words("""
    a span b strong i em u s font small big sub sup abbr acronym cite code q mark time bdi bdo ins
    del nobr tt var kbd dfn ruby rb data o:p
""")
_HIDING = re.compile(r"display\s*:\s*none|clip: ?rect\([01]", re.I)
_DISPLAY = re.compile(r"is(?:play|ibility): ?(\w+)")
_SIMPLE_SELECTOR = re.compile(r"(?:\.([\w-]+)[ >]+)?[a-z]*\.([\w-]+)")
# The usual names of what is only read aloud or shown under the pointer.
_ASIDE = re.compile(
    r"sr-only|visually-?hidden|screen-?reader|\|tooltip$"
    r"|(?:tooltip|popover|rollover|hover)[\w-]*(?:text|content|block|card)\b",
    re.I,
)
_LINK, _BOLD, _ITALIC = 1, 2, 4
_MARKS = {"a": _LINK, "b": _BOLD, "strong": _BOLD, "i": _ITALIC, "em": _ITALIC}
_NOT_CLASS = re.compile(r"\|.*|\d+", re.S)
_MENUS = frozenset({"ul", "footer"})
_COMMENTS = Role.COMMENTS
_NAMED_INLINE = frozenset({"span", "small", "cite", "font"})


@dataclass(slots=True, eq=False)
class Box:
    """An element, which holds the blocks from `start` up to `end`."""

    tag: str
    names: str
    role: Role
    parent: "Box | None"
    start: int
    end: int = 0

    @property
    def classes(self) -> str:
        return _classes(self.names)

    def lineage(self) -> Iterator["Box"]:
        box: Box | None = self
        while box:
            yield box
            box = box.parent

    def holds(self, block: "Block | None") -> bool:
        return block is not None and self.start <= block.index < self.end


@dataclass(slots=True, eq=False)
class Block:
    index: int
    text: str
    box: Box
    size: int
    linked: float
    bold: bool
    italic: bool = False
    after_picture: bool = False

    @property
    def is_heading(self) -> bool:
        return self.box.tag in HEADINGS

    @property
    def is_prose(self) -> bool:
        return self.size >= 50 and self.linked < 0.5 and self.box.tag not in HEADINGS


def read_blocks(root: LexborNode, unveil: bool = False) -> list[Block]:
    """One pass without recursion. It is the extractor's hot loop, so it calls little.

    With `unveil`, it also reads <noscript> and what the page hides.
    """
    blocks: list[Block] = []
    box = top = Box("body", "", Role.PLAIN, None, 0)
    pieces: list[str] = []
    linked = bold = italic = marks = 0
    # How much text has come in paragraphs since the first <h1>, once there has been one.
    told = picture = -1
    named: tuple[Box, int] | None = None
    stack: list[tuple[LexborNode, int, Box | None, int]] = []
    unseen = _UNSEEN - {"noscript"} if unveil else _UNSEEN
    hidden = _hidden_classes(root)
    streamed: dict[str, LexborNode] | None = None

    def flush() -> None:
        nonlocal linked, bold, italic, named, told
        if text := tidy("".join(pieces)):
            owner, length, index = box, len(text), len(blocks)
            # A caption or a standfirst is often a named span that fills its line.
            if named and named[1] >= 0.8 * length:
                owner = named[0]
                owner.start, owner.end = index, index + 1
            if box.tag == ("h1" if told < 0 else "p") and not linked:
                told += length
            looks = bold >= 0.9 * length, italic >= 0.8 * length, picture == index
            blocks.append(Block(index, text, owner, weight(text), linked / length, *looks))
        pieces.clear()
        linked, bold, italic, named = 0, 0, 0, None

    node = root.first_child
    while node is not None or stack:
        if node is None:
            node, marks, opened, first = stack.pop()
            if opened is box and box.parent:
                if pieces:
                    flush()
                box.end, box = len(blocks), box.parent
            elif opened and opened.start == len(blocks):
                length = len(tidy("".join(pieces[first:])))
                if not named or length > named[1]:
                    named = opened, length
        elif (tag := node.tag or "") == "-text":
            text = node.text_content or ""
            if pieces or not text.isspace():
                pieces.append(text)
                if marks:
                    linked += len(text.strip()) if marks & _LINK else 0
                    bold += len(text) if marks & _BOLD else 0
                    italic += len(text) if marks & _ITALIC else 0
        elif tag in unseen:
            pass
        elif tag == "br" or tag == "hr":
            if pieces:
                flush()
        elif tag == "img" or tag == "picture":
            picture = len(blocks)
        elif tag == "template":
            # React sends late parts at the page's end, as "S:1" for the place "B:1" or "P:1".
            if (place := node.id or "").startswith(("B:", "P:")):
                if streamed is None:
                    late = root.css('[hidden][id^="S:"]')
                    streamed = {(part.id or "")[2:]: part for part in late}
                if part := streamed.pop(place[2:], None):
                    stack.append((_end_of_stand_in(node), marks, None, 0))
                    node = part.first_child
                    continue
        elif (child := node.first_child) is not None:
            attributes = node.attributes
            names = _names(attributes) if attributes else ""
            inline = tag in _INLINE or ("-" in tag and bool(pieces) and box.tag == "p")
            if unveil or not (
                ("style" in attributes and _HIDING.search(attributes["style"] or ""))
                or ("hidden" in attributes and not _is_unplaced(node, streamed))
                or (names and inline and pieces and _is_aside(names))
                or (names and hidden and _is_styled_away(node, names, hidden))
            ):
                opened = None
                if not inline:
                    role = role_of(tag, names)
                    if pieces:
                        flush()
                    # Menus, footers and the comments under a story hold most of a page's elements.
                    if (tag in _MENUS and _is_menu(node, role, box)) or (
                        role is _COMMENTS and told > 1000
                    ):
                        node = node.next
                        continue
                    opened = box = Box(tag, names, role, box, len(blocks))
                elif names and tag in _NAMED_INLINE and (role := role_of(tag, names)):
                    opened = Box(box.tag, names, role, box, len(blocks))
                stack.append((node, marks, opened, len(pieces)))
                if len(stack) > MAX_DEPTH:
                    raise Unreadable("too_large")
                if tag in _MARKS and (tag != "a" or "href" in attributes):
                    marks |= _MARKS[tag]
                node = child
                continue
        node = node.next
    flush()
    top.end = len(blocks)
    return blocks


def _hidden_classes(root: LexborNode) -> dict[str, set[str]]:
    """The classes that the page's <style> hides, each with those it must be inside, or ""."""
    hidden: dict[str, set[str]] = {}
    for style in root.parser.tags("style"):
        if (style.parent and style.parent.tag == "noscript") or style.attrs.get("media") == "print":
            continue
        css, depth, done = style.text(), 0, 0
        for found in _DISPLAY.finditer(css):
            if (opening := css.rfind("{", done, found.start())) < 0:
                continue
            depth += css.count("{", done, opening) - css.count("}", done, opening)
            start = max(done, css.rfind("}", done, opening), css.rfind("{", done, opening))
            done = opening
            hides = found[1] in ("none", "hidden")
            # Inside @media, a rule holds for some screens only: it can show, but not hide.
            if hides == (depth == 0):
                for selector in css[start:opening].rpartition("*/")[2].lstrip("{}").split(","):
                    if not (simple := _SIMPLE_SELECTOR.fullmatch(selector.strip())):
                        continue
                    if hides:
                        hidden.setdefault(simple[2], set()).add(simple[1] or "")
                    else:
                        hidden.pop(simple[2], None)
    return hidden


def _is_styled_away(node: LexborNode, names: str, hidden: dict[str, set[str]]) -> bool:
    classes = names.partition("|")[0].split()
    # A name such as "md:block" shows the element again on wide screens.
    if hidden.keys().isdisjoint(classes) or ":" in names:
        return False
    needed = {outer for name in classes for outer in hidden.get(name, ())}
    outer = node.parent
    while outer and "" not in needed:
        if not needed.isdisjoint((outer.attributes.get("class") or "").split()):
            break
        outer = outer.parent
    # A long text is hidden only until a script or a click shows it.
    return outer is not None and len(tidy(node.text())) < 400


def _end_of_stand_in(place: LexborNode) -> LexborNode:
    """What is shown while a late part loads runs from its place up to a comment."""
    node = place
    while (place.id or "").startswith("B:") and node.next and node.tag != "-comment":
        node = node.next
    return node


def _is_unplaced(node: LexborNode, streamed: dict[str, LexborNode] | None) -> bool:
    name = node.id or ""
    return name.startswith("S:") and (streamed is None or name[2:] in streamed)


@lru_cache(1 << 12)
def _is_aside(names: str) -> bool:
    return bool(_ASIDE.search(names[:300]))


@lru_cache(1 << 12)
def _classes(names: str) -> str:
    """Without digits, which often only number the paragraphs."""
    return _NOT_CLASS.sub("", names).strip()


def _is_menu(node: LexborNode, role: Role, box: Box) -> bool:
    if role >= Role.FURNITURE and not any(b.tag in ("article", "main") for b in box.lineage()):
        return True
    links = node.css("li a[href]")
    if len(links) < 5 or (length := len(node.text(strip=True))) > 25 * len(links):
        return False
    return sum(len(link.text(strip=True)) for link in links) > 0.9 * length


def _names(attributes: dict[str, str | None]) -> str:
    """The class, then after a bar the other attributes that name an element."""
    get = attributes.get
    if len(attributes) == 1 and "class" in attributes:
        return get("class") or ""
    others = get("itemprop") or get("data-testid") or get("id") or get("role")
    return f"{get('class') or ''}|{others}" if others else get("class") or ""
