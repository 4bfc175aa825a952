"""Tidying and comparing short pieces of text."""

import re
from functools import lru_cache

from rapidfuzz.fuzz import partial_ratio, ratio

_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff\x00-\x08\x0e-\x1b\x7f-\x9f]")
_NOT_WORD = re.compile(r"[\W_]+")
# No language has five accented letters in a row: these are Cyrillic or Greek bytes read as Latin.
_ACCENTS_ONLY = re.compile("[À-ÖØ-öø-ÿ]{5,}")
_STOP = re.compile(r"[.!?…。！？؟।۔။።][\s\"'”’»“)\]」』]*$")


def words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


def tidy(text: str) -> str:
    # Of all white space, only the plain space is printable.
    if (text := text.strip()).isprintable() and "  " not in text:
        return text
    text = " ".join(text.split())
    return text if text.isprintable() else " ".join(_INVISIBLE.sub("", text).split())


@lru_cache(256)
def letters(text: str) -> str:
    """What is compared: the opening, without case, spacing or punctuation."""
    return _NOT_WORD.sub("", text[:600]).casefold()


def same(one: str, other: str) -> bool:
    return bool(letters(one)) and ratio(letters(one), letters(other), score_cutoff=88) > 0


def overlaps(one: str, other: str) -> bool:
    """Whether one text is nearly all inside the other."""
    short, long = sorted((letters(one), letters(other)), key=len)
    return len(short) >= 20 and partial_ratio(short[:64], long, score_cutoff=88) > 0


def ends_sentence(text: str) -> bool:
    return bool(_STOP.search(text[-6:]))


def weight(text: str) -> int:
    """Length, with dense scripts such as Chinese counted at their worth in Latin letters."""
    return len(text) * 2 if text and text[len(text) // 2] >= "\u2e80" else len(text)


def is_garbled(text: str) -> bool:
    """Whether the page named a charset that is not its own, so that words have lost letters."""
    sample = text[:4000]
    lost = sample.count("\ufffd") + sum(map(len, _ACCENTS_ONLY.findall(sample)))
    # A few broken quotation marks spoil no word.
    return lost >= max(3, len(sample) / 150)
