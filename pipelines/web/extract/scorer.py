"""A small learned scorer that corrects the rules' draft of the body, block by block.

`python -m tests.speed.train_scorer` fits its weights. Run it after a change to the features.
"""

import re
from collections import Counter
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.web.extract.layout import HEADINGS, Block, Box
from pipelines.web.extract.metadata import Metadata
from pipelines.web.extract.roles import Role
from pipelines.web.extract.strings import ends_sentence

Array = NDArray[Any]
WEIGHTS = Path(__file__).with_name("scorer.txt")
DEPTH = 4


def _words(text: str) -> list[bytes]:
    # Bytes lose their punctuation several times faster than text does.
    return text.lower().encode(errors="ignore").translate(None, b'.,:;!?()"').split()


def _listed(text: str) -> frozenset[bytes]:
    return frozenset(_words(text))


_CONTENT = re.compile("content|article|body|text|entry|post|story")
_PICTURE = re.compile("image|img|photo|foto|media|video|bild")
_APPEALS = _listed("""
    follow subscribe sign click download app share comment comments email e-mail newsletter
    newsletters facebook twitter instagram whatsapp telegram podcast cookies here hier aquí ici
    suscríbete síguenos abonnieren abonnez-vous teilen kommentar kommentare article artikel
    artículo beitrag link links werbung anzeige advertisement publicidad
""")
_READER = _listed("you your du dich dir dein deine euch ihnen ihre vous votre vos tu tus te usted")
_CREDITS = _listed("""
    © copyright reserved reservados photo foto fotos bild image getty credit quelle
""")
_KINDS = (
    {"p"}, HEADINGS, {"li", "dd", "dt"}, {"table"}, {"blockquote", "pre"}, {"article"}, {"main"},
    {"header"}, {"form"}, {"figure"}, {"aside", "footer"},
)  # fmt: skip
_BITS = np.arange(len(_KINDS) + 5)[:, None]


def features(
    blocks: list[Block], headline: Block | None, draft: list[Block], meta: Metadata
) -> tuple[list[Block], Array]:
    """The blocks worth scoring, and a row for each. The first column is the draft's verdict."""
    count, drafted = len(blocks), set(draft)
    scored = [block for block in blocks if block.linked < 0.9 or block in drafted] or blocks[:1]
    anchor = max(draft or scored, key=lambda block: block.size * (1 - block.linked))
    first, last = (draft[0].index, draft[-1].index) if draft else (anchor.index, anchor.index)
    top = headline.index if headline else first
    at = np.array([block.index for block in scored])
    around, off_line, steps, style, lines, *spans = np.array(_places(scored, anchor, count)).T
    wording = np.array(_wording(scored, meta), dtype=float).T

    # These rows cover every block, with a blank one at each end.
    page = np.zeros((6, count + 2))
    page[:2, 1:-1] = [block.size for block in blocks], [block.linked for block in blocks]
    page[2:, at + 1] = [block in drafted for block in scored], wording[0], around & 2, off_line
    page[5] = page[5] >= 1 << len(_KINDS) + 3
    size, linked, chosen, stop = page[:4]
    mass = size * (1 - linked)
    prose, kept = mass * (size >= 50) * (1 + stop) / 2, size * chosen
    sums = np.cumsum([size, mass, prose, kept, size * (linked > 0.5)], axis=1)
    all_prose, all_kept = sums[2:4, -1] + 1
    # The box on the anchor's line, the block's own holder, and the blocks before and after it.
    starts = np.array([spans[0], spans[2], np.maximum(at - 4, 0), at + 1])
    ends = np.minimum([spans[1], spans[3], at, at + 5], count)
    inside = sums[:4, ends] - sums[:4, starts]
    styled = np.bincount(style, kept[at + 1])[style]
    whole = all_kept, all_kept / all_prose, meta.claims_article, headline is None
    rows = np.vstack([
        page[2::-1, at + 1], page[:, at], page[:, at + 2], wording,
        around >> _BITS & 1, off_line >> _BITS[2:] & 1, steps, lines,
        *(inside[1:] / (inside[0] + 1)), inside[2] / all_prose, (ends - starts)[:2],
        styled / all_kept, styled / np.bincount(style, size[at + 1])[style],
        np.bincount(style, prose[at + 1])[style] / all_prose,
        at - top, at - first, at - last, at / count, (spans[0] <= top) & (top < spans[1]),
        sums[2::2, at] - sums[2::2, top, None], sums[2::2, at] - sums[2::2, last, None],
        sums[3, at] / all_kept, np.outer(whole, np.ones(len(at))),
    ])  # fmt: skip
    return scored, rows.T


def score(rows: Array, trees: Array | None = None) -> Array:
    """The log odds that each block is of the body, from boosted decision trees.

    A tree asks the same question all across a level. Its row holds the columns that it asks
    about, their thresholds, and its leaves in hundredths.
    """
    trees = _trees() if trees is None else trees
    answers = rows.T[trees[:, :DEPTH].astype(int)] > trees[:, DEPTH : 2 * DEPTH, None]
    leaves = sum(answers[:, level].view(np.uint8) << level for level in range(DEPTH))
    firsts = np.arange(2 * DEPTH, trees.size, trees.shape[1])[:, None]
    return np.asarray(trees.take(firsts + leaves).sum(axis=0) / 100)


@cache
def _trees() -> Array:
    return np.loadtxt(WEIGHTS)


@lru_cache(1 << 14)
def _flags(tag: str, names: str, role: Role) -> int:
    names = names[:200].lower()
    marks = bool(_CONTENT.search(names)) + 2 * bool(_PICTURE.search(names)) + (role and 2 << role)
    return _kind(tag) | marks << len(_KINDS)


@lru_cache(256)
def _kind(tag: str) -> int:
    return sum(1 << n for n, kind in enumerate(_KINDS) if tag in kind)


def _places(scored: list[Block], anchor: Block, count: int) -> list[tuple[int, ...]]:
    """Where each block hangs in the page's tree, seen from the line of boxes around the anchor.

    That is: the flags of the boxes around it, and of those off the line; the steps down from the
    line; its style's number; the lines in its box; and the spans of the box where it leaves the
    line and of the nearest box that holds other blocks too.
    """
    line = {box for box in anchor.box.lineage() if box.end - box.start > 1}
    known: dict[Box | None, tuple[int, ...]] = {None: (0, 0, 0, 0, 0, 0, count, 0, count)}
    styles: dict[tuple[str, str], int] = {}
    for block in scored:
        unknown, outer = [], block.box
        while outer not in known:
            unknown.append(outer)
            outer = outer.parent  # type: ignore[assignment]
        around, off_line, steps, _, _, start, end, first, last = known[outer]
        for box in reversed(unknown):
            flags, lines = _flags(box.tag, box.names, box.role), box.end - box.start
            around |= flags
            if box in line:
                off_line, steps, start, end = 0, 0, box.start, box.end
            else:
                off_line, steps = off_line | flags, steps + 1
            if lines > 1 and box.tag != "p":
                first, last = box.start, box.end
            style = styles.setdefault((box.tag, box.names), len(styles))
            known[box] = around, off_line, steps, style, lines, start, end, first, last
    return [known[block.box] for block in scored]


def _wording(scored: list[Block], meta: Metadata) -> list[tuple[float, ...]]:
    """What each block's own text and type say. The first value is whether it ends a sentence."""
    repeats = Counter(block.text for block in scored)
    stated = _words(" ".join(meta.titles[:1] + meta.descriptions[:1])[:600])
    topic = {word for word in stated if len(word) > 4}
    telling = topic | _APPEALS | _READER | _CREDITS
    rows: list[tuple[float, ...]] = []
    for block in scored:
        text = block.text
        used = telling.intersection(_words(text[:300]))
        rows.append((
            ends_sentence(text), text.endswith(("...", "…", "…]")), text[-1] == ":",
            text[-1] in "!?", text[0] in '"“„«‘', text.isupper(), "," in text, "|" in text,
            text[0].isdigit() or text[-1].isdigit(), repeats[text], not block.box.names,
            block.bold, block.italic, block.after_picture, len(used & topic),
            len(used & _APPEALS), len(used & _READER), len(used & _CREDITS),
        ))  # fmt: skip
    return rows
