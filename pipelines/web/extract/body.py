"""Narrowing a page to the blocks of its article."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container
from functools import cache
from itertools import compress, dropwhile

import numpy as np

from pipelines.web.extract.layout import Block, Box
from pipelines.web.extract.metadata import Metadata
from pipelines.web.extract.roles import Role
from pipelines.web.extract.scorer import features, score
from pipelines.web.extract.strings import ends_sentence, overlaps, same

_PARAGRAPH_TAGS = frozenset({"p", "li", "ul", "ol", "blockquote", "dd", "dl"})

_NOTICE = re.compile(
    r"©|\bcopyright (?:\(c\) ?)?\d{4}|all rights reserved|derechos reservados", re.I
)


_APPEAL = re.compile(
    r"^\W*(?:follow|subscribe|sign up|click|suscr[ií]b|subscriu|s[ií]gu[ae]|segueix|abonn|suivez)"
    r"|newsletter|facebook\b.{1,12}\b(?:twitter|instagram)|twitter\b.{1,12}\bfacebook",
    re.I,
)


def first_story(blocks: list[Block], headline: Block | None) -> list[Block]:
    """The page up to the headline of a second story that is loaded under the first."""
    if not headline or not headline.is_heading:
        return blocks
    peers = [block for block in blocks[headline.box.end :] if block.box.tag == headline.box.tag]
    for block in peers[:20]:
        if block.size < 20 or same(block.text, headline.text):
            continue
        ours = [box for box in headline.box.lineage() if not box.holds(block)]
        theirs = [box for box in block.box.lineage() if not box.holds(headline)]
        # Each story has a box of its own, which a subheading of the same rank has not.
        tags = [box.tag for box in ours]
        if not tags or tags != [box.tag for box in theirs] or _style(ours[0]) != _style(theirs[0]):
            continue
        story = [other for other in blocks[headline.box.end : ours[-1].end] if other.is_prose]
        if len(story) > 1 and ("article" in tags or (tags[0] == "h1" and "section" not in tags)):
            return blocks[: theirs[-1].start]
    return blocks


def find_body(blocks: list[Block], headline: Block | None, descriptions: list[str]) -> list[Block]:
    groups: dict[Box, list[Block]] = defaultdict(list)
    for block in blocks:
        if block.is_prose and block is not headline:
            groups[_holder(block)].append(block)
    if not groups:
        return []
    ranked = sorted(groups, key=lambda box: -_mass(groups[box]))[:24]
    core = max(ranked, key=lambda box: _score(box, groups, headline, descriptions))
    frame, ordinary = _widen(core, groups, blocks, headline)
    spine = {box for block in ordinary for box in _holder(block).lineage()}
    # Where the paragraphs themselves carry a name like furniture's, the name means nothing.
    usual = _usual_classes(ordinary)
    harmless = {usual, *(box.classes for box in core.lineage())}
    start = headline.index + 1 if headline and frame.holds(headline) else frame.start
    if _mass([block for block in ordinary if block.index < start]) > _mass(ordinary) / 2:
        start = frame.start

    @cache
    def advertises(box: Box) -> bool:
        """A box that is much made of links points to other stories."""
        inside = blocks[box.start : box.end]
        return _mass(inside) <= 0.7 * sum(block.size for block in inside)

    kept = [
        block
        for block in blocks[start : frame.end]
        if block is not headline
        and not _is_furniture(block, spine, harmless)
        and _belongs(block, spine, usual, advertises)
    ]
    return _trim(kept, set(ordinary))


def corrected(
    draft: list[Block], blocks: list[Block], headline: Block | None, meta: Metadata
) -> list[Block]:
    """The draft, less and plus the blocks on which the learned scorer is sure enough to differ."""
    if not blocks:
        return []
    scored, rows = features(blocks, headline, draft, meta)
    odds = score(rows) + np.where(rows[:, 0], 0.5, -0.3)
    # The less text there is, the likelier it is that the story was missed, so less will do.
    found = _mass([*compress(scored, odds > 0)])
    slack = 2.5 * max(0, 1 - found / (400 if meta.claims_article else 1200))
    odds += slack * np.logical_or(rows[:, 0], [block.is_prose for block in scored])
    body = [block for block in compress(scored, odds > 0) if block is not headline]
    # A dateline or a byline that opened the text would end up in `lead`'s summaries.
    opening = draft[0].index if draft else 0
    return [*dropwhile(lambda b: b.index < opening and _is_label(b), body)] or draft


def _is_label(block: Block) -> bool:
    return block.size < 100 and not ends_sentence(block.text)


def _mass(blocks: list[Block]) -> float:
    return sum(block.size * (1 - block.linked) for block in blocks)


def _holder(block: Block) -> Box:
    """The nearest box that holds more than this paragraph, list or quotation."""
    box = block.box
    while box.parent and (box.end - box.start == 1 or box.tag in _PARAGRAPH_TAGS):
        box = box.parent
    return box


def _style(box: Box) -> tuple[str, str]:
    return box.tag, box.classes


def _usual_classes(blocks: list[Block]) -> str:
    sizes: Counter[str] = Counter()
    for block in blocks:
        sizes[block.box.classes] += block.size
    return max(sizes, key=sizes.__getitem__)


def _score(
    box: Box, groups: dict[Box, list[Block]], headline: Block | None, descriptions: list[str]
) -> float:
    members = groups[box]
    score = sum(
        block.size
        * (1 - block.linked)
        * (1 if ends_sentence(block.text) else 0.5)
        * (0.3 if block.box.tag == "li" or block.box.role is Role.STANDFIRST else 1)
        * (0.2 if block.box is not box and _is_furniture(block, {box}) else 1)
        for block in members
    )
    roles = {outer.role for outer in box.lineage() if not outer.holds(headline)}
    score *= 0.05 if Role.COMMENTS in roles else 0.25 if Role.FURNITURE in roles else 1
    if headline and box.end <= headline.index:
        score *= 0.2
    elif headline:
        # The story follows its headline; what comes after much other prose is something else.
        between = sum(
            _mass(others)
            for other, others in groups.items()
            if headline.index < others[0].index and other.end <= box.start
        )
        score /= 1 + between / 2000
    if any(overlaps(members[0].text, description) for description in descriptions[:2]):
        score *= 1.3
    return score


def _is_furniture(block: Block, spine: set[Box], harmless: Container[str] = ()) -> bool:
    """Whether the block sits in furniture that hangs off these boxes."""
    box: Box | None = block.box
    while box and box not in spine:
        if box.role >= Role.FURNITURE and not (box.classes and box.classes in harmless):
            return True
        box = box.parent
    return False


def _widen(
    core: Box, groups: dict[Box, list[Block]], blocks: list[Block], headline: Block | None
) -> tuple[Box, list[Block]]:
    """Take in the other stretches of a story that pictures and adverts have cut apart."""
    frame, ordinary = core, list(groups[core])
    model = max(ordinary, key=lambda block: (block.box.tag == "p", block.size))
    spine = set(core.lineage())
    harmless = {box.classes for box in spine}
    inner, climbs = core, 0
    for outer in core.lineage():
        if outer is not core and (outer.start, outer.end) == (inner.start, inner.end):
            continue
        if climbs > 3 or (inner.tag == "article" and inner.holds(headline) and climbs):
            break
        near = [
            (box, block)
            for box, members in groups.items()
            if box is not core
            and outer.holds(members[0])
            and not (climbs and inner.holds(members[0]))
            for block in members
            if (not headline or block.index > headline.index)
            and not _is_furniture(block, spine, harmless)
        ]
        twins = [block for box, block in near if _is_twin(block, box, model, core)]
        loose = [
            block
            for box, block in near
            if block.box.tag == "p" and len(groups[box]) > 1 and ends_sentence(block.text)
        ]
        # Below the box that also holds the headline, a neighbour is likelier to be the story.
        close = (
            bool(headline)
            and not outer.holds(headline)
            and any(b.index < core.start for b in loose)
        )
        if outer is core:
            twins += [b for _, b in near if b.size > 200 and _style(b.box) == _style(model.box)]
        if climbs <= 2 and _mass(loose) > (0.2 if close else 0.5) * _mass(ordinary):
            twins = list({*twins, *loose})
        added = blocks[outer.start : inner.start] + blocks[inner.end : outer.end]
        if any(
            b.box.tag == "h1" and b.index >= core.end and b.size > 25 for b in added
        ) and inner.holds(headline):
            break
        # Short paragraphs among many links are other stories' teasers.
        links = sum(b.size for b in added if b.linked > 0.5 and not _is_furniture(b, spine))
        long = sum(block.size > 350 for block in twins)
        if twins and (outer is core or long > 2 or _mass(twins) > 2 * links):
            frame, ordinary = outer, ordinary + twins
        inner, climbs = outer, climbs + 1
    return frame, sorted(ordinary, key=lambda block: block.index)


def _is_twin(block: Block, holder: Box, model: Block, core: Box) -> bool:
    wanted = model.box.classes.split()
    if len(model.box.classes) > 12 and set(wanted) <= set(block.box.classes.split()):
        return True
    if _style(block.box) != _style(model.box):
        return False
    if _style(holder) == _style(core):
        return bool(core.classes) or holder.parent is core.parent
    # A class on the paragraph itself is evidence enough.
    return block.box.tag == "p" and len(block.box.classes) > 3


def _belongs(block: Block, spine: set[Box], usual: str, advertises: Callable[[Box], bool]) -> bool:
    if block.linked > 0.6 and not (block.linked < 0.9 and ends_sentence(block.text)):
        return False
    if block.size < 200 and _NOTICE.search(block.text):
        return False
    holder = _holder(block)
    if holder not in spine:
        return not advertises(holder)
    return (
        block.box.tag != "div"
        or block.size >= 30
        or block.box in spine
        or block.box.classes == usual
    )


def _is_appeal(block: Block) -> bool:
    """A call to follow or subscribe, which comes with a link."""
    return block.linked > 0 and block.size < 300 and bool(_APPEAL.search(block.text))


def _trim(kept: list[Block], ordinary: set[Block]) -> list[Block]:
    """Cut the labels and datelines before the story's first sentence and after its last."""
    holders = {_holder(block) for block in ordinary}

    def is_story(block: Block) -> bool:
        if _is_appeal(block) or (
            block.size < 40 and block.text.isupper() and block.text[-1].isalpha()
        ):
            return False
        if block.box.tag == "p" and block.box.end - block.box.start > 4:
            return True
        if block in ordinary:
            return block.size > 100 or ends_sentence(block.text) or block.box.tag in ("p", "li")
        quoted = any(
            box.tag in ("blockquote", "table") and box.start >= kept[0].index
            for box in block.box.lineage()
        )
        return not block.is_heading and (
            quoted
            or (_holder(block) in holders and (ends_sentence(block.text) or block.box.tag == "li"))
        )

    first = next((n for n, block in enumerate(kept) if is_story(block)), 0)
    last = next((n for n in reversed(range(len(kept))) if is_story(kept[n])), len(kept))
    return kept[first : last + 1]
