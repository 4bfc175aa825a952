"""An outlet's furniture: the stamps, bylines, appeals and credits that recur around its news.

There are two kinds. A stamp opens an article and may run into its first sentence: it is known by
its shape, the marks and plain words that are left when names and dates are masked. A pattern is a
sentence or line anywhere: it is looked up by its first bytes, its last bytes or its shape, and
confirmed by the words that never change.
"""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from os.path import commonprefix
from typing import Any, NamedTuple
from zlib import crc32

from pipelines.text.repair import CLOSERS, LOWER, UPPER, repair

__all__ = ["SAMPLE", "Cleaned", "Furniture", "clean", "learn", "repair"]

SAMPLE = 2000  # `learn` reads at most this many articles
_EXAMINED = 40  # sentences that stand for all those with one key
_EDGE = 3  # sentences at each end that are looked up by shape too
_LONGEST = 600  # characters in a pattern
_HEADLINE = 200  # characters at most
_STACKED = 4  # stamps, one after another
_RESTATED = 0.65  # the share of a standfirst's words that its article uses too
_CUTS = (3, 6, 12, 24, -6, -12, -24)  # a key is so many first or last bytes; 0 is the shape

_FIRM = "。！？।؟۔။።։"
_STOPS = tuple(".!?…" + _FIRM)
_QUOTES = "\"'“‘«„「"
_UNSPACED_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_UNSPACED = _UNSPACED_LETTERS + "\u3040-\u30ff\u3400-\u9fff"
_CASELESS = "\u05d0-\u05ea\u0620-\u065f\u066e-\u06d3\u0900-\u0963\u0971-\u0dff\u10d0-\u10ff"
_CASELESS += "\u1200-\u135f\uac00-\ud7af"
_BREAK = re.compile(
    rf"""[\n.!?…{_FIRM})\]）】](?:
        (?<=\n)\s*+
      | (?<=[)\]）】])(?<![.!?…].)\s*+(?P<bracket>)
        (?=[{_QUOTES}¿¡]?[{UPPER}{_CASELESS}{_UNSPACED}])
      | (?<=[{_FIRM}])[”’」』）]*+\s*+
      | (?<![)\]）】])(?<!\b[^\W\d]\.)(?<!\b[{UPPER}][{LOWER}]\.)(?!(?<=\b\w{{3}}\.)\ \d)
        ["”’»)\]]*+(?:\s++(?![{LOWER}])|(?=[©\[(*|>→{_CASELESS}{_UNSPACED}]))
    )""",
    re.VERBOSE,
)
_TOKEN = re.compile(rf"[{UPPER}]?[{LOWER}]+|[{UPPER}]+(?![{LOWER}])|[{_CASELESS}]+|\d+|\S")
_LETTER_PAIR = re.compile(rf"[{_UNSPACED_LETTERS}](?<=(?=([{_UNSPACED_LETTERS}]{{2}})).)")
_WORD = rf"[{LOWER}]++"
_CAPITAL = rf"(?:[{UPPER}]{_WORD}|[{UPPER}]+(?![{LOWER}])(?:\.(?<!\w\w\.))?)"
_FIELD = re.compile(
    rf"""(?P<address>(?:https?://|www\.|[\w.]*+@)[\w./@-]*[a-z\d/])
      | (?P<date>(?:{_WORD},?\ )?\d++(?:(?:[ ,.'’]{{0,2}}{_WORD}){{0,4}}[ ,./:-]{{1,3}}\d++)*+
          (?:\ ?[ap]\.m\.|\ ?[AP]M|(?:\.?\ |['’]|){_WORD}(?:[ '’]{_WORD})?)?)
      | (?P<name>{_CAPITAL}(?:(?:[ '’-]?|\ (?:[{LOWER}]{{1,3}}[ '’]){{1,2}}){_CAPITAL})*+)
      | (?P<caseless>[{_CASELESS}]++(?:\ [{_CASELESS}]++){{0,4}}|[{_UNSPACED}]{{1,12}})
      | (?P<dots>\.\.(?!\.)) | {_WORD} | \n | (?<=[{_UNSPACED}])\  | \S""",
    re.VERBOSE,
)
_MASKS = {"address": "@", "date": "0", "name": "A", "caseless": "a", "dots": "."}
_CAPITALS = re.compile(_CAPITAL)
_OPENING = re.compile(rf"[{_QUOTES}¿¡]*+[{UPPER}][{LOWER}]*+")
_LABEL = re.compile(r"[^:：|>»→]{2,50}(?:[:：|→]|>+|(?<= )»)(?![\d/])")
_NOT_PROSE = re.compile(r"[@©|→>]|www\.|://|\w\.[a-z]{2,3}\b|^[\[(（].*[\])）]$")
_CONTENT = re.compile(rf"[{UPPER}{LOWER}]{{5,}}|[{_CASELESS}]{{4,}}|[{_UNSPACED}]{{2}}")
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)

_Key = tuple[int, int]  # one of _CUTS, and the hash of that part


class _Pattern(NamedTuple):
    cut: int
    key: int
    fixed: tuple[int, ...]  # a short hash of each word and mark that never changes
    longest: int
    stop: bool  # whether it ends as a sentence does
    lead: int  # the length of a lead-in that a headline follows, or 0
    anywhere: bool = False  # or only where nothing but furniture parts it from an end
    named: bool = False  # whether a name follows the lead-in, and no headline

    @property
    def id(self) -> str:
        return f"{_hash(repr(self[:3])):08x}"

    def closes(self, stop: bool) -> bool:
        """Whether it is distinct enough to be cut from the end of a sentence."""
        return not stop if self.lead else self.stop == stop and len(self.fixed) > 2


@dataclass(frozen=True)
class Furniture:
    """What `learn` found, as hashes. `Furniture()` knows no pattern, and only repairs."""

    stamps: frozenset[int] = frozenset()
    patterns: tuple[_Pattern, ...] = ()
    starters: frozenset[int] = frozenset()  # words that have a capital only to open a sentence

    def to_json(self) -> dict[str, Any]:
        return {
            "stamps": sorted(self.stamps),
            "patterns": [p._asdict() | {"fixed": list(p.fixed)} for p in self.patterns],
            "starters": sorted(self.starters),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Furniture":
        patterns = (_Pattern(**p | {"fixed": tuple(p["fixed"])}) for p in stored["patterns"])
        return cls(frozenset(stored["stamps"]), tuple(patterns), frozenset(stored["starters"]))

    @cached_property
    def _index(self) -> dict[int, dict[int, list[_Pattern]]]:
        index: dict[int, dict[int, list[_Pattern]]] = {}
        for pattern in self.patterns:
            index.setdefault(pattern.cut, {}).setdefault(pattern.key, []).append(pattern)
        return index

    @cached_property
    def _closing_cuts(self) -> list[list[int]]:
        """For a last sentence with no stop, and for one with a stop."""
        return [
            sorted({p.cut for p in self.patterns if p.closes(stop)}, reverse=True)
            for stop in (False, True)
        ]

    @cached_property
    def _longest(self) -> int:
        return max((pattern.longest for pattern in self.patterns), default=0)

    @cached_property
    def _inner_cuts(self) -> set[int]:
        return {pattern.cut for pattern in self.patterns if pattern.anywhere}


class Cleaned(NamedTuple):
    text: str
    removed: dict[str, str]  # a pattern's id, or "headline" or "standfirst", and the text it took


def clean(text: str, furniture: Furniture, title: str = "", summary: str = "") -> Cleaned:
    """An article, repaired and without furniture. Give the title and summary before `repair`."""
    removed: dict[str, str] = {}
    pasted = {"headline": repair(title).strip(), "standfirst": repair(summary).strip()}
    text = _without_opening(repair(text).strip(), furniture, pasted, removed)
    if furniture.patterns:
        opening = text[:20]
        text = _without_patterns(text, furniture, removed)
        if not text.startswith(opening):
            text = _without_opening(text, furniture, pasted, removed)
    return Cleaned(text, removed)


def _without_opening(
    text: str, furniture: Furniture, pasted: dict[str, str], removed: dict[str, str]
) -> str:
    for _ in range(_STACKED + len(pasted)):
        copies = ((name, _copy_end(text, own)) for name, own in pasted.items() if own)
        name, end = next((copy for copy in copies if copy[1] and copy[0] not in removed), ("", 0))
        if name == "standfirst" and not _stands_apart(text[:end], text[end:], furniture):
            end = 0
        if not end and furniture.stamps:
            name, end = _stamp(text, furniture)
        if not end or (name in pasted and end >= len(text)):
            break
        removed.setdefault(name, text[:end].strip())
        text = text[end:].lstrip()
    return text


def _copy_end(text: str, own: str) -> int:
    """Where a headline or standfirst at the start of `text` ends, or 0 if it is the news itself."""
    if text[:4].lower() != own[:4].lower():
        return 0
    end = 0
    for word in own.split():
        while text[end : end + 1].isspace():
            end += 1
        if text[end : end + len(word)].translate(_PLAIN).lower() != word.translate(_PLAIN).lower():
            return 0
        end += len(word)
    end += text[end : end + 2] in (".\n", ". ") and not _has_stop(own)
    rest = text[end : end + 8]
    if rest.lstrip(" \xa0\r").startswith("\n"):
        return end
    if len(own) < 20 and not own.endswith(tuple(_FIRM)):
        return 0
    if rest[:1].isspace() and "\n" in text[end:] and _has_stop(text[:end]):
        return 0  # the first sentence of a longer paragraph
    return end if _OPENING.match(rest.lstrip()) or (_has_stop(own) and not rest.islower()) else 0


def _stands_apart(copy: str, rest: str, furniture: Furniture) -> bool:
    """Whether an opening that equals the summary was pasted there, and is not the article's own.

    Many summaries are excerpts of the opening. In doubt it stays, and a filter drops the pair.
    """
    if _stamp(rest.lstrip(), furniture)[1]:
        return True
    runs_on = rest[:1].isspace() and not rest.lstrip(" \xa0\r").startswith("\n")
    if not _has_stop(copy) and any(map(_has_stop, rest.splitlines())):
        return not runs_on or _opens_sentence(rest.lstrip(), furniture.starters)
    # An article says again what its standfirst says, and seldom what its first paragraph does.
    words, later = set(_CONTENT.findall(copy.lower())), rest.lower()
    return not runs_on and sum(word in later for word in words) >= _RESTATED * max(len(words), 1)


_PLAIN = str.maketrans("“”«»‘’'", '"' * 7)


def _shapes(text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """The hash of the shape of ever longer starts of `text`, each with its last field."""
    shape = 0
    for count, field in enumerate(_FIELD.finditer(text, 0, 200)):
        if count == 16:
            return
        shape = _hash(_MASKS.get(field.lastgroup or "") or field[0], shape)
        yield shape, field
        if not count and field.lastgroup == "name":
            yield _hash(field[0].partition(" ")[0], shape), field  # "By Ann Lee" is not any name
        if field[0] == "\n":
            return


def _stamp(text: str, furniture: Furniture) -> tuple[str, int]:
    """The id and the end of the longest known stamp that opens `text`."""
    found = "", 0
    for shape, field in _shapes(text):
        if shape in furniture.stamps and (end := _stamp_end(field, furniture.starters)):
            found = f"{shape:08x}", end
    return found


def _stamp_end(field: re.Match[str], starters: frozenset[int]) -> int:
    """Where the news begins if a stamp ends in this field, or 0 if no sentence begins there."""
    text, end = field.string, field.end()
    rest = text[end : end + 12].lstrip(" \xa0")
    if field[0] == "\n" or rest[:1] == "\n":
        return end
    if field.lastgroup == "name":
        # A name runs into the first words of the news: "By Ann LeeThe" or "By Ann Lee The".
        words = list(_CAPITALS.finditer(text, field.start(), end))
        for word in words[1:]:
            at = word.start()
            glued = text[at - 3 : at].isalpha() and not text[at - 3 : at].istitle()
            if glued or (_hash(word[0]) in starters and text[at - 1] not in "-'’"):
                return at
        if rest and rest[0] not in _QUOTES:
            return words[2].start() if len(words) > 2 and text[words[2].start() - 1] == " " else 0
    if field[0] in _QUOTES + "¿¡(,，、（" or (
        field[0] in "-/" and text[end - 2 : end + 1][::2].isalpha()
    ):
        return 0
    first = rest.lstrip(_QUOTES + "¿¡")[:1]
    return end if first.isalnum() and not first.islower() else 0


def _without_patterns(text: str, furniture: Furniture, removed: dict[str, str]) -> str:
    units = _units(text)
    _part_closing(units, furniture)
    found: dict[int, _Pattern] = {}
    for order in (range(len(units)), range(len(units) - 1, -1, -1)):
        for at in order:
            if pattern := _match(units[at], furniture, furniture._index):
                found[at] = pattern
            elif not _is_scrap(units[at]):
                break
    if cuts := furniture._inner_cuts:
        for at, unit in enumerate(units):
            if (pattern := _match(unit, furniture, cuts)) and pattern.anywhere:
                found[at] = pattern
    for at, pattern in sorted(found.items()):
        unit, kept = units[at], ""
        if pattern.named:
            kept = unit[_name_end(unit, pattern.lead, furniture.starters) :]
        elif pattern.lead and len(unit) > pattern.lead + _HEADLINE and not _has_stop(unit):
            continue  # a paragraph in a script that has no stops
        elif pattern.lead and _has_stop(unit):
            following = units[at + 1] if at + 1 < len(units) else ""
            if "\n" not in unit and following and not _has_stop(following) and len(following) < 120:
                unit, units[at + 1] = unit + following, ""  # a headline of two sentences
            else:
                kept = unit[_headline_end(unit, pattern, furniture.starters) :]
        if taken := unit[: len(unit) - len(kept)].strip():
            removed.setdefault(pattern.id, taken)
        units[at] = kept
        if not kept and "\n" in unit:
            before = next((i for i in range(at - 1, -1, -1) if units[i]), None)
            if before is not None and "\n" not in units[before]:
                units[before] = units[before].rstrip() + unit[len(unit.rstrip()) :]
    return "".join(units).strip()


def _part_closing(units: list[str], furniture: Furniture) -> None:
    """Part a closing from news that ends with no stop, as an address or a signature does."""
    for at in range(len(units) - 1, -1, -1):
        unit = units[at]
        if _match(unit, furniture, furniture._index):
            continue
        stop = _has_stop(unit)
        cuts = furniture._closing_cuts[stop]
        for word in reversed([*_CAPITALS.finditer(unit, max(1, len(unit) - 200))] if cuts else []):
            pattern = _match(unit[word.start() :], furniture, cuts)
            if pattern and pattern.closes(stop):
                units[at : at + 1] = unit[: word.start()], unit[word.start() :]
                break
        return


def _name_end(unit: str, start: int, starters: frozenset[int]) -> int:
    """Where the news begins after a name at `start`, or 0 if that cannot be told."""
    field = _FIELD.search(unit, start)
    return _stamp_end(field, starters) if field and field.lastgroup == "name" else 0


def _headline_end(unit: str, pattern: _Pattern, starters: frozenset[int]) -> int:
    """A headline has no stop, so the sentence that it seems to be may hold news as well."""
    if closer := {"[": "]", "(": ")"}.get(unit[0]):
        return len(unit) - len(unit.partition(closer)[2].lstrip())
    words = list(_CAPITALS.finditer(unit, pattern.lead + 12))
    for word in words:
        at = word.start()
        before = unit[at - 3 : at]
        if before.isalpha() and before.islower():
            return at
        if _hash(word[0]) in starters and before.rstrip()[-1:] not in (":", "-", *_QUOTES[2:5]):
            return at - (before[1:] == ' "')
    if not _LABEL.match(unit) or unit.lower() == unit.upper():
        return pattern.lead  # without capitals, nothing shows where the news begins
    if len(unit) - pattern.lead < 130:
        return len(unit)
    return next((word.start() for word in words if word.start() > pattern.lead + 40), pattern.lead)


def _match(unit: str, furniture: Furniture, cuts: Iterable[int]) -> _Pattern | None:
    unit = unit.strip()
    if len(unit) > furniture._longest:
        return None
    masked, index = _masked(unit), furniture._index
    for cut in cuts:
        for pattern in index[cut].get(_key(unit, masked, cut), ()):
            if _fits(unit, pattern):
                return pattern
    return None


def _fits(unit: str, pattern: _Pattern) -> bool:
    if len(unit) > pattern.longest or not (pattern.lead or _has_stop(unit) == pattern.stop):
        return False
    tokens = _tokens(unit[: pattern.lead] if pattern.lead else unit)
    return set(_short_hashes(tokens, pattern.key)).issuperset(pattern.fixed)


def _key(unit: str, masked: bytes, cut: int) -> int:
    if cut:
        return crc32(masked[:cut] if cut > 0 else masked[cut:])
    if len(unit) > 120:
        return 0
    return _hash("".join([_MASKS.get(f.lastgroup or "") or f[0] for f in _FIELD.finditer(unit)]))


def _units(text: str) -> list[str]:
    """Sentences and lines, each with the space after it: rougher and faster than `sentences`."""
    units, start = [], 0
    for found in _BREAK.finditer(text):
        # A closing bracket ends only what an opening one began.
        if not found.lastgroup or text[start] in "([（【":
            units.append(text[start : (start := found.end())])
    return [*units, text[start:]] if start < len(text) else units


@lru_cache(1 << 12)  # a sentence that recurs is examined under each of its keys
def _tokens(unit: str) -> frozenset[str]:
    # Any long line of Thai holds most of the alphabet, so there pairs of letters stand for words.
    found = _TOKEN.findall(unit) + _LETTER_PAIR.findall(unit)
    return frozenset(["0" if token.isdigit() else token for token in found])


def _has_stop(unit: str) -> bool:
    return unit.rstrip().rstrip(CLOSERS).endswith(_STOPS)


def _is_scrap(unit: str) -> bool:
    return len(unit) < 80 and not _has_stop(unit)


def _masked(unit: str) -> bytes:
    return unit.encode(errors="replace").translate(_ZEROS)


def _hash(text: str, start: int = 0) -> int:
    return crc32(text.encode(errors="replace"), start)


def _short_hashes(tokens: Iterable[str], key: int) -> list[int]:
    """16 bits are enough to confirm a word, and too few to tell which word it was."""
    return [_hash(token, key) & 0xFFFF for token in tokens]


def learn(texts: Iterable[str]) -> Furniture:
    """The furniture of one outlet's articles, whatever their order."""
    sample = heapq.nsmallest(SAMPLE, ((_hash(text), text) for text in texts))
    articles = _distinct(_units(repair(text).strip()) for _, text in sample)
    starters = _starters(articles[:200])
    stamps = _learn_stamps(articles, starters)
    return Furniture(stamps, _learn_patterns(articles, starters), starters)


def _distinct(articles: Iterable[list[str]]) -> list[list[str]]:
    """Without copies and new versions of an article, in which every sentence would recur."""
    kept: list[list[str]] = []
    holders: dict[str, list[int]] = defaultdict(list)
    for units in articles:
        own = {unit.strip() for unit in units}
        shared: Counter[int] = Counter()
        for unit in own & holders.keys():
            for holder in holders[unit][-5:]:
                shared[holder] += len(unit)
        if max(shared.values(), default=0) < 0.6 * sum(map(len, own)):
            for unit in own:
                holders[unit].append(len(kept))
            kept.append(units)
    return kept


def _starters(articles: list[list[str]]) -> frozenset[int]:
    firsts = Counter(m[0] for units in articles for u in units[1:] if (m := _CAPITALS.match(u)))
    inner = Counter(" ".join(u.partition(" ")[2] for units in articles for u in units).split())
    return frozenset(
        _hash(word)
        for word, count in firsts.most_common(300)
        if count > 1 and inner[word.lower()] + count > 4 * inner[word] and inner[word.lower()]
    )


def _enough(articles: int, share: float) -> float:
    """How many articles must have something for it to count as recurring."""
    return 4 + share * articles


def _learn_stamps(articles: list[list[str]], starters: frozenset[int]) -> frozenset[int]:
    """Find the shapes after which the news begins, and take them off `articles`."""
    stamps: set[int] = set()
    pending = articles
    for _ in range(_STACKED):
        openings = ["".join(units[:4]) for units in pending]
        groups = defaultdict(list)
        for opening in openings:
            for shape, field in _shapes(opening):
                groups[shape].append(field)
        least = _enough(len(articles), 0.004)
        stamps.update(
            shape
            for shape, fields in groups.items()
            if len(fields) >= least and _is_stamp(fields, len(articles), starters)
        )
        known, changed = Furniture(frozenset(stamps), (), starters), []
        for units, opening in zip(pending, openings, strict=True):
            if end := stamps and _stamp(opening, known)[1]:
                units[:4] = _units(opening[end:].lstrip())
                changed.append(units)
        if not changed:
            break
        pending = articles if len(articles) < 500 else changed
    return frozenset(stamps)


def _is_stamp(fields: list[re.Match[str]], articles: int, starters: frozenset[int]) -> bool:
    share, fields = len(fields) / articles, fields[:_EXAMINED]
    cuts = [(f.string[:end], f.string[end:]) for f in fields if (end := _stamp_end(f, starters))]
    last = fields[0]
    if last[0] == "\n" or len(cuts) < (0.7 if last.lastgroup == "name" else 0.85) * len(fields):
        return False
    stamps = [stamp for stamp, _ in cuts]
    if _most(_has_stop(stamp) and len(_CONTENT.findall(stamp.lower())) > 3 for stamp in stamps):
        return False  # whole sentences must pass the tests for patterns
    pairs = Counter(pair for stamp in stamps for pair in set(_LETTER_PAIR.findall(stamp)))
    if sum(count for count in pairs.values() if count < len(stamps) / 2) > 12 * len(stamps):
        return False  # in Thai, more than a name changes: this is the first phrase of the news
    marked = _most(bool(re.search(r"[\d|/()（）·•:：@©–—]| -|\.-", stamp)) for stamp in stamps)
    common = Counter(word for stamp in stamps for word in _tokens(stamp) if word.isalpha())
    worded = max(common.values(), default=0) >= 0.8 * len(stamps)
    if _most(rest.lstrip(" \xa0")[:1] == "\n" for _, rest in cuts):
        return (marked and (worded or share >= 0.05)) or share >= 0.3
    lines = [rest.partition("\n") for _, rest in cuts if rest.lstrip(" \xa0")[:1] != "\n"]
    if sum(bool(end) and not _has_stop(line) for line, end, _ in lines) > len(cuts) / 2:
        return False  # only the start of a line of furniture
    if last.lastgroup == "name":
        clear = sum(s[-1] != " " or _opens_sentence(r, starters) for s, r in cuts) > 0.4 * len(cuts)
        return (marked or worded) and share >= 0.1 and (clear or (marked and worded))
    if last.lastgroup == "caseless":
        return False
    cased = _most(bool(_OPENING.match(rest.lstrip())) for _, rest in cuts)
    if not cased:
        caseless = _most(rest.lstrip()[:1].isalpha() for _, rest in cuts)
        return caseless and marked and share >= 0.15
    glued = _most(stamp[-1].isalnum() and rest[:1] != " " for stamp, rest in cuts)
    return (marked or glued) and (worded or share >= 0.05 or stamps[0].rstrip()[-1] in "-–—|")


def _most(truths: Iterable[bool]) -> bool:
    counted = list(truths)
    return sum(counted) >= 0.7 * len(counted)


_Place = tuple[int, int]  # an article, and a sentence in it


def _learn_patterns(articles: list[list[str]], starters: frozenset[int]) -> tuple[_Pattern, ...]:
    articles = [[unit.strip() for unit in units] for units in articles]
    candidates: dict[_Pattern, list[_Place]] = {}
    for key, places in _groups(articles):
        examined = [articles[a][at] for a, at in places[:: len(places) // _EXAMINED + 1]]
        if pattern := _template(key, examined, starters):
            places = [(a, at) for a, at in places if _fits(articles[a][at], pattern)]
            if len({a for a, _ in places}) >= _enough(len(articles), 0.002):
                candidates[pattern] = places
    recurring = {place for places in candidates.values() for place in places}
    outer = set(_outer(articles, recurring))
    news = [
        " ".join([unit for at, unit in enumerate(units) if (a, at) not in recurring]).lower()
        for a, units in enumerate(articles if candidates else ())
    ]
    patterns, taken = [], set[_Place]()
    refused = []
    # The widest first, and of those the strictest. What they cover needs no second pattern.
    for pattern in sorted(
        candidates, key=lambda p: (-len(candidates[p]), bool(p.lead), not p.cut, -len(p.fixed), p)
    ):
        places = candidates[pattern]
        if taken.issuperset(places):
            continue
        if placed := _placed(pattern, places, articles, outer, news):
            patterns.append(placed)
            taken.update(places)
        elif pattern.cut and not pattern.lead:
            refused.append(pattern)
    # An appeal's second sentence is known by the first, which it always follows.
    inner = taken - outer
    for pattern in refused:
        places = candidates[pattern]
        if not taken.issuperset(places) and all((a, at - 1) in inner for a, at in places):
            patterns.append(pattern._replace(anywhere=True))
            taken.update(places)
    return tuple(patterns)


def _groups(articles: list[list[str]]) -> Iterator[tuple[_Key, list[_Place]]]:
    """The sentences that share a key, and either all have a stop or all lack one."""
    least = _enough(len(articles), 0.002)
    places = [(a, at) for a, units in enumerate(articles) for at in range(len(units))]
    units = [unit for article in articles for unit in article]
    masked = list(map(_masked, units))
    for cut in (*_CUTS, 0):
        keys: Sequence[bytes | int]
        if cut:
            keys = [m[:cut] for m in masked] if cut > 0 else [m[cut:] for m in masked]
        else:
            keys = [
                _key(unit, b"", 0) if min(at, len(articles[a]) - 1 - at) < _EDGE else 0
                for unit, (a, at) in zip(units, places, strict=True)
            ]
        frequent = {key for key, count in Counter(keys).items() if key and count >= least}
        groups = defaultdict(list)
        for i, key in enumerate(keys):
            if key in frequent and len(units[i]) <= _LONGEST:
                groups[key, _has_stop(units[i])].append(i)
        for members in groups.values():
            if len({places[i][0] for i in members}) >= least:
                first = members[0]
                yield (cut, _key(units[first], masked[first], cut)), [places[i] for i in members]


def _template(key: _Key, units: list[str], starters: frozenset[int]) -> _Pattern | None:
    """What these sentences share, if it is most of each or a lead-in."""
    stop = _has_stop(units[0])
    if key[0] > 0 and (lead := _lead_in(units, stop)):
        rests = [unit[len(lead) :].lstrip() for unit in units if unit.startswith(lead)]
        opening = sum(_opens_sentence(rest, starters) for rest in rests) / len(rests)
        after_name = sum(
            _opens_sentence(rest[end:], starters)
            for rest in rests
            if (end := _name_end(rest, 0, starters))
        ) / len(rests)
        named = stop and opening < 0.1 and after_name > 0.35
        # Names follow "The president of". Only what follows a whole line is as varied as news.
        if named or opening > 0.25 or not stop or _LABEL.match(lead):
            fixed = tuple(sorted(_short_hashes(_tokens(lead), key[1])))
            return _Pattern(*key, fixed, _LONGEST, stop, len(lead), named=named)
    few = units[:: len(units) // 4 + 1]
    if stop and sum(len(set(unit.split())) for unit in few) > 12 * len(few):
        shared = Counter(chain.from_iterable(map(_tokens, few)))
        if sum(count >= len(few) - 1 for count in shared.values()) < 8:
            return None  # ordinary prose, seen cheaply
    tokens = [_tokens(unit) for unit in units]
    counts = Counter(chain.from_iterable(tokens))
    common = {token for token, count in counts.items() if count >= 0.8 * len(units)}
    members = [(unit, own) for unit, own in zip(units, tokens, strict=True) if own >= common]
    words = sum(token.isalpha() for token in common)
    if not members or (key[0] and not words):
        return None

    def is_template(own: frozenset[str]) -> bool:
        fixed, changing = sum(map(len, common)), own - common
        free = sum(len(token) for token in changing if token.isalpha() and not token[0].isupper())
        if stop and words < 3:
            labelled = bool(common & set(":©|/@")) and free <= 5
            return not changing or labelled
        return free <= (0.5 * fixed if stop else 10 + 0.5 * fixed) and len(changing) < 10 + words

    if not _most(is_template(own) for _, own in members):
        return None
    longest = max(len(unit) for unit, own in members if is_template(own))
    slack = 30 if len({unit for unit, _ in members}) > 1 else 3
    return _Pattern(*key, tuple(sorted(_short_hashes(common, key[1]))), longest + slack, stop, 0)


def _lead_in(units: list[str], stop: bool) -> str:
    """The fixed start of these sentences, if a headline or a sentence of its own follows it."""
    ordered = sorted(units)
    spare = len(units) // 5
    starts = (commonprefix([ordered[i], ordered[i - spare - 1]]) for i in range(spare + 1))  # noqa: RUF071
    lead = max(starts, key=len)
    if label := _LABEL.match(lead):
        lead = label[0]
    elif not (len(lead.encode(errors="replace")) >= 9 and (" " in lead.strip() or lead.isupper())):
        return ""
    elif not lead.endswith(" "):
        lead = lead if stop else lead.rpartition(" ")[0]
    rests = [unit[len(lead) :].lstrip() for unit in units if unit.startswith(lead)]
    if len(set(rests)) < 0.5 * len(rests) or not _most(
        len(rest.encode(errors="replace")) > 24 for rest in rests
    ):
        return ""
    if stop and sum(rest[:1] in _QUOTES for rest in rests) > len(rests) / 2:
        return ""  # He added: "..."
    if not _most(not rest[:1].islower() for rest in rests):
        return ""
    return lead


def _opens_sentence(text: str, starters: frozenset[int]) -> bool:
    word = _CAPITALS.match(text)
    return word is not None and _hash(word[0]) in starters


def _outer(articles: list[list[str]], recurring: set[_Place]) -> Iterator[_Place]:
    """The sentences that no news parts from an end of their article."""
    for a, units in enumerate(articles):
        for order in (range(len(units)), range(len(units) - 1, -1, -1)):
            for at in order:
                if (a, at) not in recurring and not _is_scrap(units[at]):
                    break
                yield a, at


def _placed(
    pattern: _Pattern,
    places: list[_Place],
    articles: list[list[str]],
    outer: set[_Place],
    news: list[str],
) -> _Pattern | None:
    """The pattern with the places where it is furniture, or None if it is the articles' own."""
    holders = sorted({a for a, _ in places})
    units = [articles[a][at] for a, at in places]
    if len(places) > 3 * len(holders) and len(set(units)) > len(holders):
        return None  # the speakers of interviews, or the rows of tables
    example = units[0][: pattern.lead or None]
    prose = pattern.stop and not _NOT_PROSE.search(example)
    if prose and not pattern.lead and _is_topical(example, holders, news):
        return None
    plain = not pattern.lead and not re.search(r"[^\w\s,.'’-]", example)
    if pattern.lead:
        inner = 0.04 if pattern.stop else 0.005
    elif prose and example.endswith(("?", "!", "？", "！")):
        inner = 0.08  # news seldom asks or exclaims
    else:
        inner = 0.18 if prose else 0.05 if plain else 0.01
    if pattern.cut and len(holders) >= _enough(len(articles), inner):
        varied = len(set(units)) > len(units) / 2
        if not (
            plain and varied and len(pattern.fixed) < 2 and not _most(p in outer for p in places)
        ):
            return pattern._replace(anywhere=not _nearly_all(places, outer))
    if not pattern.cut and len(pattern.fixed) < 2:
        least = _enough(len(articles), 0.25)  # a bare name looks like any heading
    else:
        least = _enough(len(articles), 0.003) + 2 * prose
    at_ends = sum(place in outer for place in places)
    return pattern if at_ends >= max(least, 0.7 * len(places)) else None


def _nearly_all(places: list[_Place], outer: set[_Place]) -> bool:
    return sum(place in outer for place in places) >= 0.99 * len(places)


def _is_topical(sentence: str, holders: list[int], news: list[str]) -> bool:
    """Whether the articles that repeat a sentence are about what it says, as in a running story."""
    words = set(_CONTENT.findall(sentence.lower()))
    own = [news[a] for a in holders[:_EXAMINED]]
    held = set(holders)
    others = [text for a, text in enumerate(news[: 200 + len(held)]) if a not in held][:200]
    telling, present = 0, 0.0
    for word in sorted(words):
        rate = sum(word in text for text in own) / len(own)
        present += rate
        if rate >= 0.5 and len(others) >= 10:
            telling += rate > 4 * sum(word in text for text in others) / len(others)
    return len(words) > 2 and (telling >= max(2, len(words) / 5) or present > 0.55 * len(words))
