"""The sentences of a text, by rule. The word lists are in sentences.toml."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import stopwordsiso

from pipelines.text.codes import bare_code

# These need no space after them and mark no abbreviation: CJK, Indic, Arabic, Urdu, Myanmar, Khmer,
# Ethiopic, Armenian, Tibetan, Mongolian, Ol Chiki, Meetei and Canadian syllabics.
_FIRM_STOPS = "。｡！？।॥؟۔။។៕።፧։།᠃᱾꯫᙮"
_STOPS = ".!?…‼⁇⁈⁉‽\u037e" + _FIRM_STOPS
# Marks that are stops in one script only: the Greek question mark, and what keyboards offer for the
# Armenian and Ethiopic full stops and the danda.
_LOCAL_STOP = re.compile(
    r"""(?P<soft>;(?:(?<=[Ά-ώἀ-ῼ].)|(?=\W{1,3}[Ά-ώἀ-ῼ]))|:(?:(?<=[Ա-և].)|(?=\s\W?[Ա-Ֆ])))
    |[:፡]{2}(?<=[ሀ-ፚ]..)|፡፡|\|(?:(?<=[ऀ-৿].)|(?<=[ऀ-৿]\ .))""",
    re.VERBOSE,
)
_WITH_LOCAL_STOPS = frozenset({"el", "hy", "am", "ti", "hi", "ne", "bn"})
_LOCAL_SCRIPT = re.compile("[Ά-ώԱ-ևሀ-ፚऀ-৿]")
_OPENERS = "\"'`“”„‘‚«»‹([¿¡—–-"
# A match starts only at the first stop of a run and never backtracks, so the search is linear.
_CANDIDATE = re.compile(
    rf"""([{_STOPS}](?<![{_STOPS}]{{2}})[{_STOPS}]*+)
    (?!(?<=!)\s(?:Inc|Corp|Ltd|LLC|GmbH)\b)
    (   # closing marks, which French and tokenised text set off with a space
        (?:(?<=[{_FIRM_STOPS}])[”’」』）》]++|(?<![{_FIRM_STOPS}])["'”“’‘»«›)\]]++)?+
        (?:\s(?:''|['”’»)\]])(?=\s|$))*+
    )
    (?=(\s*+)[\s{re.escape(_OPENERS)}]{{0,6}}+(\S))""",
    re.VERBOSE,
)
_WORD = re.compile(r"\w{1,20}+(?![.\w])")
_INITIALS = re.compile(r"(?:[^\W\d_]{1,2}\.-?)+[^\W\d_]|(?:[A-Z]{2}\.)+[A-Z]{2}")
_CONSONANTS = "bcdfghjklmnpqrstvxzčćđłřśšżžбвгджзклмнпрстфхцчшщβγδζθκλμνξπρστφχψ"
_ORDINAL = re.compile(r"\d{1,3}|(?:\d\d?\.?[-–/.])+\d\d?")
_THAI = re.compile("[ก-ฮ]")
# Thai has no stop: a space ends a sentence or a clause, so only long stretches are cut, and not
# before "and", "or", "which", "that" or "by".
_THAI_GAP = re.compile("(?<=[ก-ฮะ-ๅ็-์]) +(?=[ก-ฮเ-ไ])(?!และ|หรือ|ซึ่ง|ที่|ว่า|โดย)")
_THAI_SHORTEST = 60
_LONGEST_WORD = 24
_SAME_LISTS = {"nb": "no", "nn": "no", "li": "nl", "bs": "hr", "sr": "hr", "sk": "cs"}


class _Rules(NamedTuple):
    titles: frozenset[str]
    numbered: frozenset[str]
    ambiguous: frozenset[str]
    starters: frozenset[str]
    ordinals: frozenset[str]
    exclaimed: frozenset[str]
    abbreviations: frozenset[str]
    consonants: frozenset[str]
    vowelless_words: frozenset[str]
    dotted_ordinals: bool
    lower_cased: bool


def sentences(text: str, language: str = "") -> list[str]:
    """Stripped, non-empty sentences that hold every character of `text` but white space.

    A line break always ends a sentence. A language with no word lists gets a mix of others'.
    """
    code = bare_code(language)
    code = _SAME_LISTS.get(code, code)
    rules = _rules(code if code in _word_lists() else "", text.islower())
    found: list[str] = []
    unknown = code in ("", "und")
    local = code in _WITH_LOCAL_STOPS or (
        unknown and not text.isascii() and _LOCAL_SCRIPT.search(text, 0, 200)
    )
    for line in text.splitlines():
        if line := line.strip():
            _split_line(line, _LOCAL_STOP.sub(_as_stop, line) if local else line, rules, found)
    if code == "th" or (unknown and _THAI.search(text, 0, 200)):
        return [piece for sentence in found for piece in _split_thai(sentence)]
    return found


def _as_stop(match: re.Match[str]) -> str:
    return "?" if match["soft"] else "።" * len(match[0])


def _split_line(line: str, marked: str, rules: _Rules, found: list[str]) -> None:
    """`marked` is the line with a common stop in the place of each local one."""
    start = 0
    abbreviations, consonants = rules.abbreviations, rules.consonants
    for match in _CANDIDATE.finditer(marked):
        at, end = match.span()
        gap = match[3]
        near = at - _LONGEST_WORD
        word = line[near if near > start else start : at].rpartition(" ")[2]
        # Most stops stand between a plain word and a capital, and need no more thought.
        if not (
            gap
            and match[4].isupper()
            and word.isalpha()
            and word not in abbreviations
            and (len(word) > 4 or (len(word) > 2 and not consonants.issuperset(word[1:])))
        ):
            if not _ends(match, word, start, rules):
                continue
            if not gap and _opens_quotation(match, start):
                end = match.end(1)
        found.append(line[start:end])
        start = end + len(gap)
    found.append(line[start:])


def _ends(match: re.Match[str], word: str, start: int, rules: _Rules) -> bool:
    """Whether the sentence that began at `start` ends at this stop, which follows `word`."""
    stop, closers, gap, following = match.groups()
    line, at, ahead = match.string, match.start(), match.start(4)
    if at <= start or following in _STOPS or following in ",;:)]、，":
        return False
    if stop[-1] in _FIRM_STOPS:
        # Japanese carries on after a quotation with a particle: 「行く。」と言った。
        return not (closers and following in "とっのをがはにも")
    if not gap:
        if stop[0] in "!?" and "\u4e00" <= following <= "\u9fff":
            return not closers
        if not _glued(word, line[ahead : ahead + 2]):
            return False
    if not following.isalnum() and ahead == len(line) - 1:
        return False
    if following.islower():
        tokenised = stop == "." and not word
        brand = line[ahead + 1 : ahead + 2].isupper()
        if not (tokenised or brand or (rules.lower_cased and stop[-1] != "…" and stop[:2] != "..")):
            return False
        if closers and stop != ".":
            return False
    if stop == "!" and not closers and word.lstrip(_OPENERS) in rules.exclaimed:
        return _starts_sentence(match, rules)
    if stop != ".":
        return not word.endswith(("(", "["))
    if not word:
        return line[max(at - 2, 0) : at] != ". " or following.isupper()
    return bool(closers) or _stop_ends(match, word, start, rules)


def _stop_ends(match: re.Match[str], word: str, start: int, rules: _Rules) -> bool:
    """Whether a full stop attached to a word is more than the mark of an abbreviation."""
    line, at, following = match.string, match.start(), match[4]
    if at - len(word) == start and _ORDINAL.fullmatch(word):
        return False  # the number of a list item
    word = word.split()[-1] if not word.isspace() else word
    word = word.lstrip(_OPENERS) or word
    if word[:2].lower() in ("l'", "l’", "d'", "d’") and len(word) > 3:
        word = word[2:]
    if not word.isalnum():
        last = word.replace("—", "-").replace("/", "-").rpartition("-")[2]
        if len(last) > 2 and last in rules.titles:
            word = last  # "then-Gov."
    if word in rules.numbered and following.isdigit():
        return False
    if word in rules.titles and word not in rules.ambiguous:
        return False
    if not word.isascii() and _THAI.search(word):
        return False
    initial = len(word) == 1 and word.isalpha() and (rules.lower_cased or not word.islower())
    if not (initial or word in rules.ambiguous or ("." in word and _INITIALS.fullmatch(word))):
        vowelless = 2 <= len(word) <= 4 and _is_vowelless(word, rules)
        if not (vowelless or _ORDINAL.fullmatch(word)):
            return True
        before = line[max(at - _LONGEST_WORD, 0) : at].lower().split()[-2:][0]
        if vowelless:
            if before[-1].isdigit():
                return True  # a unit
        elif not (rules.dotted_ordinals or before in rules.ordinals):
            return True
    return _starts_sentence(match, rules)


def _is_vowelless(word: str, rules: _Rules) -> bool:
    """A short word that cannot be spoken is an abbreviation, whether or not it is listed."""
    if rules.lower_cased or word in rules.vowelless_words:
        return False
    return rules.consonants.issuperset(word[0].lower() + word[1:])


def _starts_sentence(match: re.Match[str], rules: _Rules) -> bool:
    next_word = _WORD.match(match.string, match.start(4))
    is_starter = next_word is not None and next_word[0] in rules.starters
    return is_starter or match.string[match.end(3)] in "¿¡"


def _glued(word: str, ahead: str) -> bool:
    """Scrapers join paragraphs with no space: "ended.The next". Addresses look much the same."""
    if len(word) < 3 or word[-1].isupper() or any(mark in word for mark in ("@", "/", "www")):
        return False
    return ahead[0].isupper() and (ahead[1:].islower() or ahead[1:] == " ")


def _opens_quotation(match: re.Match[str], start: int) -> bool:
    """Whether the mark between two glued sentences belongs to the second."""
    opening = {"«": "»", "“": "„", '"': '"'}.get(match[2])
    if opening is None:
        return False
    before = match.string[start : match.start()]
    return (before.count(opening) + (before.count("«") if opening == "»" else 0)) % 2 == 0


def _split_thai(text: str) -> list[str]:
    pieces, start = [], 0
    for gap in _THAI_GAP.finditer(text):
        if min(gap.start() - start, 2 * (len(text) - gap.end())) >= _THAI_SHORTEST:
            pieces.append(text[start : gap.start()])
            start = gap.end()
    return [*pieces, text[start:]]


@cache
def _word_lists() -> dict[str, dict[str, str]]:
    return tomllib.loads((files(__package__) / "sentences.toml").read_text(encoding="utf-8"))


@cache
def _rules(language: str, lower_cased: bool) -> _Rules:
    lists = _word_lists()
    # Each list that joins the mix brings plain words of other languages, so only the fullest do.
    own = [lists[language]] if language else [t for t in lists.values() if "starters" in t]
    tables = [lists["all"], *own]

    def listed(kind: str) -> frozenset[str]:
        joined = " ".join(table.get(kind, "") for table in tables)
        found = frozenset((joined.lower() if lower_cased else joined).split())
        if language or kind not in ("titles", "ambiguous"):
            return found
        return found.difference(lists["all"]["homographs"].split())

    titles, numbered, ambiguous = listed("titles"), listed("numbered"), listed("ambiguous")
    starters, exclaimed = listed("starters"), listed("exclaimed")
    starters = starters or frozenset(map(str.capitalize, stopwordsiso.stopwords(language)))
    return _Rules(
        titles,
        numbered,
        ambiguous,
        frozenset() if lower_cased else starters,  # they tell only by their capital
        listed("ordinals"),
        exclaimed,
        abbreviations=titles | numbered | ambiguous | exclaimed,
        consonants=frozenset(_CONSONANTS) - listed("syllabic"),
        vowelless_words=listed("vowelless"),
        dotted_ordinals=bool(language) and "ordinals" in lists[language],
        lower_cased=lower_cased,
    )
