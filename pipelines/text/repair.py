"""What scrapers do to a text, undone: entities left in it, and paragraphs joined with no space."""

import html
import re
from functools import lru_cache

from pipelines.text.sentences import sentences

_CASED = [chr(code) for code in (*range(0x590), *range(0x1E00, 0x2000))]
UPPER = "".join(filter(str.isupper, _CASED))
LOWER = "".join(letter for letter in _CASED if letter.islower() and letter not in "ªº")
CLOSERS = "\"'”’»)]」』）"

# Only with its semicolon: "&copy=1" in an address is no entity.
_ENTITY = re.compile(r"&(?:amp;)*+(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z]\w{1,9});|&amp;")
# Each match is the first character of what may be a new paragraph. To begin with one class of
# characters lets the search skip the rest of the text quickly.
_JOINT = re.compile(
    rf"""[{UPPER}¿¡«“‘"•▪●►0-9–—-](?<=\S.)(?:
        (?<=[{LOWER}.!?…"”’»)\]\d][{UPPER}])
      | (?<=[{UPPER}]{{5}})(?=[{LOWER}])
      | (?<=[.!?…][«“‘"])(?=[{UPPER}¿¡])
      | (?<=[{LOWER}.!?…»”)][¿¡])
      | (?<=[•▪●►])(?<![•▪●►].)
      | (?<=[{LOWER}]{{5}}\.\d)
      | (?<=[{LOWER}]{{5}}\.[–—-])(?=\ ?[{UPPER}¿¡])
    )""",
    re.VERBOSE,
)
_SPACED_BULLET = re.compile(r"(?<=[.!?:;]) +(?=[•▪●►])")
# Most joints are a word, a stop and a capitalised word, which need no closer look.
_PLAIN_BREAK = re.compile(rf"(?<=[{LOWER}]{{5}}\.)[{UPPER}][{LOWER}]*+ ")
_WORD = re.compile(r"\w*")
_LAST_WORD = re.compile(r"[^\W\d_]*")  # matched against reversed text
_ADDRESS = re.compile(r"://|www\.|[@#=_\\]|\.[a-z]{2,4}/")
_TIME_OR_YEAR = re.compile(r"(?:\d[:.]\d\d ?h?|\b(?:19|20)\d\d)$")


def repair(text: str, separator: str = "\n") -> str:
    """Decode left-over entities, and put `separator` at lost breaks: " " suits a summary."""
    if "&" in text:
        text = _ENTITY.sub(_decoded, text)
    if "•" in text or "▪" in text or "●" in text or "►" in text:
        text = _SPACED_BULLET.sub(separator, text)
    pieces, start = [], 0
    for joint in _JOINT.finditer(text):
        at = joint.start()
        if _is_break(text, at, start):
            pieces.append(text[start:at])
            start = at
    return separator.join([*pieces, text[start:]])


def _decoded(entity: re.Match[str]) -> str:
    decoded = html.unescape(f"&{entity[1]};") if entity[1] else ""
    # `unescape` also reads the start of an unknown name, such as "&not" in "&notes;".
    return decoded if 0 < len(decoded) < 3 else entity[0].replace("&amp;", "&")


def _is_break(text: str, at: int, start: int) -> bool:
    """Whether a paragraph begins at `at`. The one before it began at `start`, or later."""
    first = text[at]
    if _PLAIN_BREAK.match(text, at):
        return True
    left = text[max(at - 80, start) : at].rpartition(" ")[2]
    if first in "•▪●►¿¡":
        return True
    if first in '«“‘"':
        return _opens(first, text[max(at - 2000, start) : at])
    if not first.isalpha():
        return left[:-1].isalpha() and left.islower()
    right = _WORD.match(text, at)[0]  # type: ignore[index]
    after = text[at + len(right) : at + len(right) + 2]
    plain = left[-1] == "." and left[:-1].isalpha()
    if not plain and _ADDRESS.search(left):
        # A capital after the end of an address is news again only if a sentence follows.
        return left[-1] == "." and right.istitle() and after[:1] == " " and "." in left[:-1]
    if after[:1] == "@" or (after[:1] in "./" and after[1:].islower()) or left == "www.":
        return False
    bare = left.rstrip(CLOSERS)
    if bare != left:
        closed = left[-1] in ")»”" and right[1:2].islower() and left[0] != "(" and "»" not in bare
        return bare[-1:] in tuple(".!?…") or (closed and left[0] != "»")
    if left[-1] in "!?…":
        return len(left) > 1
    if left[-1] == ".":
        return _stop_ends(left[:-1], right, after)
    if _TIME_OR_YEAR.search(left):
        return right[1:2].islower() or (len(right) == 1 and after[:1] == " " and left[-1] == "h")
    return _words_collide(text, _LAST_WORD.match(left[::-1])[0][::-1], right, after)  # type: ignore[index]


def _opens(mark: str, before: str) -> bool:
    """German closes a quotation with the marks that open one elsewhere."""
    if mark == '"':
        return before.count(mark) % 2 == 0
    if mark == "«":
        return before.count("»") <= before.count("«")
    return {"“": "„", "‘": "‚"}[mark] not in before


def _stop_ends(left: str, right: str, after: str) -> bool:
    if len(left) > 4 and left[-5:].isalpha() and left[-1].islower():
        return right not in ("NET", "COM", "ORG")
    if right.isupper() and (after[:1] == "." or not left[-1:].islower()) and left[-1:].isalnum():
        # EE.UU and U.S.A, but "in 2016.A year on"
        return len(right) == 1 and after[:1] == " " and (left[-1].isdigit() or len(left) > 3)
    return _two_sentences(left[-12:], right)


@lru_cache(maxsize=1 << 14)
def _two_sentences(left: str, right: str) -> bool:
    return len(sentences(f"So {left}. {right} so")) > 1


def _words_collide(text: str, left: str, right: str, after: str) -> bool:
    """Whether "leftRight" is a heading and its paragraph, rather than iPhone or WikiLeaks."""
    if len(left) < 3 or not (left.islower() or left.isupper()):
        return False
    if not right.istitle() or after[:1] not in " ,'’-:" or (left.isupper() and right[1:] == "s"):
        return False
    if left.islower() and len(left) > 5:
        return text.count(left + right) == 1
    common = len(right) < 3 or f" {right.lower()} " in text
    return common and text.count(left + right) == 1
