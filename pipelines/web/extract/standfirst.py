"""The standfirst: what the reader sees between the headline and the story, set apart from both."""

import re
from itertools import takewhile

from pipelines.web.extract.layout import Block, Box
from pipelines.web.extract.metadata import Metadata
from pipelines.web.extract.roles import Role
from pipelines.web.extract.strings import ends_sentence, letters, overlaps, same, weight

_CUT = re.compile(r"(?:\.\.\.?|…)[\s\])]*(?:\w+ \w+\W*)?$")
_DATELINE = re.compile(
    r"^\d\d? \w+,? \d{4}|\d{1,2}[:h]\d\d|\d{1,4}[./-]\d\d?[./-]\d{2,4}"
    r"|^(?:by|por|per|von|par) [A-Z]\w+ [A-Z]",
    re.I,
)
_BYLINE = re.compile(r"\b[Bb]y [A-Z]\w+ [A-Z]")
_LABELLED = re.compile(r"[:|©]|\d{4}")
_OPENING = re.compile("first|drop|initial|capitular|speakable|dateline|paragraph", re.I)
_WORD = re.compile(r"\w{5,}|[\u2e80-\ud7ff]{2}")


def find_standfirst(
    blocks: list[Block], headline: Block | None, body: list[Block], meta: Metadata
) -> list[Block]:
    if not body:
        return []
    prose = [
        block
        for block in body
        if block.is_prose
        or (block.size > 35 and ends_sentence(block.text) and not block.is_heading)
    ] or body
    opening = prose[0]
    if headline and headline.index < opening.index:
        start = max(headline.index + 1, headline.box.end if headline.is_heading else 0)
    else:
        start, headline = max(0, opening.index - 8), None
    best, top, passed = None, 1.9, 0
    for block in blocks[start : opening.index + 1]:
        if block.size < 25 or block.linked > 0.7 or _is_title(block, headline, meta):
            continue
        boxes = _own_boxes(block, headline, prose[-1])
        score = _score(block, boxes, headline, prose, meta, not passed) - 0.3 * passed
        if score > top:
            best, top = block, score
        passed += block.is_prose and all(box.role < Role.FURNITURE for box in boxes)
    if best is None or best is prose[-1]:
        return []
    return _with_companions(best, blocks, _own_boxes(best, headline, prose[-1]), prose)


def stand_in(meta: Metadata, title: str, text: str) -> str:
    """The first description that is whole, and is neither the headline nor a slogan."""
    for description in meta.descriptions:
        if not (
            weight(description) < 35
            or _is_cut(description, meta, text)
            or any(same(description, other) for other in (title, *meta.titles))
            or letters(description) in letters(title)
            or _is_slogan(description, meta, f"{title} {text}")
        ):
            return description
    return ""


def _is_title(block: Block, headline: Block | None, meta: Metadata) -> bool:
    """Pages repeat their headline, often after a kicker."""
    if headline and same(block.text, headline.text):
        return True
    titles = (letters(title) for title in meta.titles if block.is_heading)
    return any(len(title) >= 25 and letters(block.text).endswith(title) for title in titles)


def _own_boxes(block: Block, headline: Block | None, last: Block) -> list[Box]:
    return list(takewhile(lambda b: not (b.holds(headline) or b.holds(last)), block.box.lineage()))


def _score(
    block: Block,
    boxes: list[Box],
    headline: Block | None,
    prose: list[Block],
    meta: Metadata,
    first: bool,
) -> float:
    named = any(box.role is Role.STANDFIRST and box.end - box.start <= 6 for box in boxes)
    furniture = any(box.role >= Role.FURNITURE for box in boxes)
    exact = any(same(block.text, text) for text in meta.descriptions)
    described = exact or (
        (block.size >= 50 or ends_sentence(block.text))
        and any(overlaps(block.text, text) for text in meta.descriptions)
    )
    if block.size > 1000 or (block.size < 50 and _BYLINE.search(block.text)):
        return 0
    if block is prose[0]:
        # The story's first paragraph stays in the story unless it is visibly something else.
        others = prose[1:4]
        named = named and not any(other.box.names == block.box.names != "" for other in others[1:])
        bold = (block.bold or "bold" in block.box.names) and not all(o.bold for o in others)
        styled, outside = _is_set_apart(block, prose), _stands_outside(block, prose)
        near = headline is not None and block.index - headline.index <= 3
        heads = near and block.size < 450 and ends_sentence(block.text)
        if described:
            apart = styled or outside or _is_deck(block, prose)
        else:
            apart = heads and outside and (styled or block.box.tag != prose[-1].box.tag)
        return (
            2.5 * named
            + 2 * apart
            + 2 * (bold and (described or ends_sentence(block.text)))
            + 0.5 * described
        )
    if not described and block.size < 120 and _DATELINE.search(block.text):
        return 0
    reach = 2 if block.box.tag != "p" else 5 if ends_sentence(block.text) else 3
    near = headline is not None and block.index - headline.index <= reach
    return (
        (2.5 if named and (headline or described) else 0)
        + (4 if exact else 3 * described)
        + (1.1 * near + 0.9 * (block.box.tag in ("h2", "h3") or block.bold))
        + (1.0 if block.size >= 60 and (ends_sentence(block.text) or block.box.tag == "p") else 0)
        + (1.0 if headline and first and _leads(block, headline) else 0)
        + (0.5 if block.box.tag == "h2" and block.size >= 70 else 0)
        - (0 if not furniture else 2.5 if exact else 4)
    )


def _leads(block: Block, headline: Block) -> bool:
    """Whether a line is long enough for its distance from the headline to be more than a label."""
    distance = block.index - headline.index
    if ends_sentence(block.text):
        return block.size >= (50 if distance == 1 else 130) and distance <= 12
    return block.size >= 70 and distance == 1 and not _LABELLED.search(block.text)


def _stands_outside(block: Block, prose: list[Block]) -> bool:
    """Whether the story's other paragraphs share an element, further down, without this one."""
    if len(prose) < 4:
        return False
    story = next(box for box in prose[1].box.lineage() if box.holds(prose[-1]) or not box.parent)
    return not story.holds(block)


def _is_credit(block: Block) -> bool:
    return bool(_BYLINE.search(block.text) or _DATELINE.search(block.text))


def _is_set_apart(block: Block, prose: list[Block]) -> bool:
    """Whether the paragraph has a style of its own, unlike the story's later ones."""
    later = prose[max(1, len(prose) // 2) :]
    wrappers = takewhile(lambda box: box.end - box.start == 1, block.box.lineage())
    names = " ".join(box.classes for box in wrappers)
    theirs = {name for b in later for box in b.box.lineage() for name in box.classes.split()}
    own = set(names.split())
    return len(prose) > 2 and bool(own) and own.isdisjoint(theirs) and not _OPENING.search(names)


def _is_deck(block: Block, prose: list[Block]) -> bool:
    """A short line with no full stop, above a story whose paragraphs have one."""
    stops = sum(ends_sentence(other.text) for other in prose)
    unfinished = block.text[-1].isalnum() and block.size < 140
    return unfinished and stops >= max(3, 0.75 * len(prose))


def _with_companions(
    best: Block, blocks: list[Block], boxes: list[Box], prose: list[Block]
) -> list[Block]:
    """A standfirst may be several lines or bullets, all set alike."""
    apart = any(box.role is Role.STANDFIRST for box in boxes)
    classed = bool(best.box.names) and _is_set_apart(best, prose)
    later = set(prose[max(1, len(prose) // 2) :] if apart or classed else prose[1:])
    if best is not prose[0]:
        later.add(prose[0])

    def alike(block: Block) -> bool:
        if (
            best is prose[0]
            and block is prose[1]
            and _is_deck(best, prose)
            and _is_deck(block, prose)
        ):
            return True
        look = block.box.tag, block.box.names, block.bold
        if look != (best.box.tag, best.box.names, best.bold) or block in later:
            return False
        boxed = bool(boxes) and boxes[-1].holds(block)
        # A short line belongs if it shares the standfirst's element; a label or a byline does not.
        sibling = block.box.parent is best.box.parent and not block.text.endswith(":")
        joined = boxed and (block.box is best.box or sibling) and not _is_credit(block)
        if (block.size < 25 and not joined) or block.linked > 0.7 or same(block.text, best.text):
            return False
        return boxed or (
            block.box.parent is best.box.parent and (best.is_heading or classed or apart)
        )

    before = list(takewhile(alike, reversed(blocks[max(0, best.index - 4) : best.index])))
    return [*reversed(before), best, *takewhile(alike, blocks[best.index + 1 : best.index + 5])]


def _is_cut(description: str, meta: Metadata, text: str) -> bool:
    if cut := _CUT.search(description):
        # A writer's own ellipsis follows a whole word, well short of any usual limit.
        marked = cut[0] not in ("…", "...")
        description = description[: cut.start()].rstrip()
        last = description.rpartition(" ")[2]
        halved = last in text and not re.search(re.escape(last) + r"\b", text)
        limited = len(description) >= 135 or 90 <= len(description) <= 100
        if marked or halved or limited or len(last) < 4 or not last[-1].isalnum():
            return True
        if overlaps(description, text):
            return True
    elif ends_sentence(description):
        return False
    # With no full stop, it is cut if the same words run on elsewhere, or it ends at a usual limit.
    tail = re.escape(description[-25:])
    return len(description) >= 150 or any(
        re.search(tail + r"[ ,;]*\w", other) for other in (text, *meta.descriptions)
    )


def _is_slogan(description: str, meta: Metadata, text: str) -> bool:
    words, story = set(_WORD.findall(description.lower())), text.lower()
    shared = sum(word[:6] in story for word in words)
    names_site = bool(meta.site) and meta.site.lower() in description.lower()
    return shared < len(words) * (0.6 if names_site else 0.3)
