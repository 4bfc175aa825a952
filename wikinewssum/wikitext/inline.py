"""The words that a template shows when it stands in a sentence."""

import re

from wikinewssum.wikitext.dates import spelled_day
from wikinewssum.wikitext.names import Names, is_media

_LAYOUT = re.compile(r"left|right|center|thumb|\d+ ?(px|em)|#[0-9a-f]{3,6}|https?://\S+", re.I)
_NUMBER = re.compile(r"[-−+]?\d[\d.,\s]*")
_RANGE = re.compile(r"to|and|or|by|x|×|[-–]")
_OPTIONAL = re.compile(r"⟨([^⟩]*\{(\w+)\}[^⟩]*)⟩")
_ROMAN = re.compile(r"(?=..)(?=[xvi])(x{0,3}(?:ix|iv|v?i{0,3}))(e|er|re|ème)?")
_DAY = re.compile(r"\d\d?(?:er)? [^\W\d]+")
_LANGUAGE = re.compile(r"[a-z]{2,3}(-\w+)?")


def template_words(name: str, role: str | None, arguments: dict[str, str], names: Names) -> str:
    """`arguments` are already rendered. For an unknown template, this is a guess."""
    text = next((value for key, value in arguments.items() if names.parameter(key) == "text"), "")
    first = arguments.get("1") or text
    if role == "format":
        values = arguments | {"1": first}
        # A part in ⟨⟩ is shown only if its argument is given.
        form = _OPTIONAL.sub(lambda m: m[1] * bool(values.get(m[2])), names.edition.formats[name])
        shown = re.sub(r"\{(\w+)\}", lambda key: values.get(key[1], ""), form)
        # A translation or a language tag may be given its text alone.
        return (shown.strip() or first) if arguments else shown
    if role == "link":
        return (name != "ill" and arguments.get("2")) or names.link(f":{first}")[1]
    if role == "quote":
        return first
    words = [
        value
        for key, value in arguments.items()
        if key.isdecimal() and value and not _LAYOUT.fullmatch(value) and not is_media(value)
    ]
    if role == "date":
        return spelled_day(words, names.edition.code) or " ".join(words)
    if text or not words:
        # A template such as {{€}} or {{2e}} is named for what it shows.
        return text or ("" if arguments else _own_name(name))
    if _NUMBER.fullmatch(words[0]):
        # An amount and its unit; what follows says how to convert it.
        return " ".join(words[: 4 if len(words) > 3 and _RANGE.fullmatch(words[1]) else 2])
    if len(words) > 1 and _LANGUAGE.fullmatch(words[0]):
        del words[0]
    # Like a link: a target, then perhaps a label.
    return words[1] if len(words) == 2 and not _LANGUAGE.fullmatch(words[1]) else words[0]


def _own_name(name: str) -> str:
    if numeral := _ROMAN.fullmatch(name):
        return numeral[1].upper() + (numeral[2] or "")
    return name if (len(name) < 5 and not name.isalpha()) or _DAY.fullmatch(name) else ""
