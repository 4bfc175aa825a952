"""Telling a whole article from a teaser, scrambled text, a signpost or one page of several."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urljoin, urlsplit

import pycld2
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from pipelines.web.extract.metadata import Metadata
from pipelines.web.extract.records import (
    LATER_PAGE,
    PARTIAL,
    PAYWALL,
    SCRAMBLED,
    Extracted,
    Link,
    Part,
)
from pipelines.web.wayback import original_address

# In characters: the most that a notice has, a story's opening, and all but the longest teasers.
_NOTICE, _LEAD, _TEASER = 500, 1000, 2500

_SUBSCRIBE = (
    r"subscri|su[sb]cr[ií][bpv]|abonn|abbon|abóna|abona[dt]|assin[ea]|prenumer|подпис|regist|"
    r"regíst|log ?in\b|sign (?:in|up)|inici\w+ (?:la )?sessi|inicia sesi|anmeld|einlogg|\babo\b|"
    r"member|premium|soci[oa]?s?\b|zaloguj|subskryp|inlogg|logga? in|accedi|connectez"
)
_READ_ON = (
    r"(?:continue|keep) reading|to read (?:the (?:full|rest|whole)|this (?:article|story)|on\b)|"
    r"(?:unlock|access|view) (?:this|the full) (?:article|story)|to continue[.,!]|"
    r"(?:seguir|sigue|contin[uú]ar?) le[yg]endo|leer (?:el|este) artículo|leer la noticia compl|"
    r"(?:seguir|continuar?) llegint|llegir (?:l.|aquest )article|continu\w+ (?:lendo|a ler)|"
    r"lire la suite|poursuivre (?:la|votre) lecture|continuer (?:à lire|la lecture)|"
    r"weiter(?:zu)?lesen|artikel (?:\w+ )?zu lesen|continua(?:re)? a leggere|verder (?:te )?lezen|"
    r"lees verder|czyta[ćj] dalej|läsa? vidare|les[ea]? videre|læse? videre|продолжить чтение"
)
# These say that text is withheld. An appeal under a whole article says no such thing.
_WITHHELD = re.compile(
    r"(?:article|story|content) is (?:\w+ ){0,3}(?:for|to) (?:\w+ )?(?:subscribers|members)|"
    r"reached your (?:\w+ ){0,3}limit|(?:exclusiv[oa]|s[oó]lo|reservad[oa]) (?:para|a) (?:los )?"
    r"(?:suscriptores|assinantes|abonados|socios)|(?:exclusiu|només|reservat) per als? "
    r"(?:subscriptors|abonats)|réservée? (?:aux|à nos) abonnés|il vous reste [\d.,]+ ?%|"
    r"(?:nur|exklusiv) für (?:\w+ )?abonnent|riservat[oa] agli abbonati|(?:alleen|exclusief) "
    r"voor abonnees|tylko dla (?:prenumerator|subskrybent)|(?:bara|endast) för prenumeranter|"
    r"kun for abonnenter|только (?:для )?подписчик|"
    r"(?:有料|会員)(?:限定|記事)+です|続きを読むには|订阅后继续阅读"
)
# Every pitch has one of these, and they are found many times faster than the patterns.
_HINTS = (
    *(
        "scri",
        "scrí",
        "abon",
        "abo ",
        "abo.",
        "abo,",
        "abbon",
        "abó",
        "assin",
        "prenum",
        "subskr",
        "regis",
        "regís",
        "log",
    ),
    *("sign ", "sesi", "sessi", "anmeld", "member", "premium", "soci", "accedi", "connectez"),
    *("reached your", "vous reste", "подпис", "会員", "有料", "続き", "订阅"),
)
_PITCH = re.compile(_READ_ON), re.compile(_SUBSCRIBE)
_QUOTED = re.compile(r'“[^”\n]*”|«[^»\n]*»|"[^"\n]*"')
_CUT = ("…", "...", "…]", "...]", "…)", "...)")

_PIECE = re.compile(r"[^\n]{100,400}")
_INNER_CAPITAL = re.compile(r"[a-z][A-Z]")

_REFRESH = re.compile(r"\s*(\d{1,2})(?:\.\d*)?\s*[;, ]\s*(?:url\s*=\s*)?['\"]?([^'\"]+)", re.I)
_SIDE_FRAME = re.compile(r"nav|menu|head|top|foot|bottom|banner|left|side|logo|\bads?\b|blank")
_MAIN_FRAME = re.compile(r"main|content|body|article|story|text|princip|haupt")
_PAGE_WORD = r"page|pagina|página|pàgina|seite|strona|sida|side|страница"
_NEXT_WORD = (
    r"next|siguiente|següent|suivante|nächste|successiva|seguinte|próxima|volgende|następna|"
    r"nästa|neste|næste|следующая"
)
_NEXT_PAGE = re.compile(
    rf"\W*(?:(?:{_NEXT_WORD}) (?:{_PAGE_WORD})|(?:{_PAGE_WORD}) (?:{_NEXT_WORD})|"
    r"continued? on (?:the )?(?:next page|page \d+)|次のページ.?|下一页|下一頁)\W*"
)
_PAGER_LABEL = re.compile(
    rf"\W*(?:(?:{_PAGE_WORD}) ?)?(\d\d?)\W*|\W*(?:{_NEXT_WORD}|weiter|次へ)?\W*"
)
_PAGE_NUMBER = re.compile(
    r"[?&;](?:page\w{0,6}|pagina|pag|pg|pn|seite|strona|cp|p)=(\d\d?)(?=&|$)|"
    r"(?:/page/|[/_,-](?:page|pagina|seite|p)?[_-]?)(\d\d?)(?=(?:\.[a-z]{3,5})?/?(?:\?|$))",
    re.I,
)
_STORY_NAME = re.compile(r"\d{4}|\w+[-_]\w+[-_]\w+")
_PAGER_LINKS = ':is(a,link):is([rel~=next],[rel=prev],[class*=next],[href^="?"],[href*="{}"])'
_NOT_THE_STORY = re.compile(r"comm?ent|komment|galer|galler|slide|carousel|sidebar|related", re.I)


def check_whole(
    found: Extracted, tree: LexborHTMLParser, meta: Metadata, url: str = ""
) -> Extracted:
    """The page with a `problem` if it is not all of its article. Its text stays as it was found.

    Pass the `url` that was asked for: page 2 often names page 1 as its canonical address.
    """
    url = url or meta.url
    if len(found.text) < _NOTICE and _host(target := _signpost(tree, meta, url, found.text)):
        return Part.of(found, target, "signpost")
    if found.problem:
        return found
    if is_scrambled(f"{found.summary}\n{found.text}"):
        return replace(found, problem=SCRAMBLED)
    if is_teaser(found.text, 2 * _TEASER) or _is_walled(found.text, tree, meta):
        return replace(found, problem=PAYWALL)
    return _paged(found, tree, url)


def is_teaser(text: str, longest: int = 1200) -> bool:
    """Whether the text closes by asking for a subscription to read the rest."""
    # A report on paywalls quotes such lines.
    return len(text) < longest and _is_pitch(_QUOTED.sub("", text[-350:]))


def _is_pitch(text: str) -> bool:
    text = text.lower()
    if not any(map(text.__contains__, _HINTS)):
        return False
    if _WITHHELD.search(text):
        return True
    around = (text[max(0, m.start() - 70) : m.end() + 70] for m in _PITCH[0].finditer(text))
    return any(map(_PITCH[1].search, around))


def _is_walled(text: str, tree: LexborHTMLParser, meta: Metadata) -> bool:
    """Most pages that are marked as paid show everything, so the mark alone proves little."""
    parts = meta.article.get("hasPart")
    parts = [part for part in (parts if isinstance(parts, list) else [parts]) if _is_paid(part)]
    tier = meta.tags.get("article:content_tier", "").lower()
    if not (parts or any(map(_is_paid, (*meta.things, meta.tags))) or tier == "locked"):
        free = str(meta.article.get("isAccessibleForFree")).lower() == "true"
        return not free and len(text) < 1.5 * _LEAD and _is_pitch(_shown_after(text, tree))
    stated, body = str(meta.article.get("wordCount")), meta.article.get("articleBody")
    words = len(text.split())
    # Chinese and Japanese have no spaces to count words by.
    spaced = words > len(text) / 20
    expected = float(stated) if stated.isdecimal() and spaced else 0
    size = len(text) if spaced else 3 * len(text)
    if expected > 2 * words or (isinstance(body, str) and len(body) > 3 * len(text)):
        return True
    if size >= _TEASER or 0 < expected < 1.2 * words:
        return False
    if text.endswith(_CUT):
        return True
    paid = [*_paid_texts(parts, tree)]
    if any(len(each) > len(text) / 2 and text[-40:].split("\n")[-1] in each for each in paid):
        return _is_pitch(_shown_after(text, tree)) and size < _LEAD
    if tier in ("metered", "free"):
        return False
    return size < _LEAD or _is_pitch(_shown_after(text, tree))


def _is_paid(thing: object) -> bool:
    if not isinstance(thing, dict):
        return False
    free = thing.get("isAccessibleForFree", thing.get("isaccessibleforfree"))
    return str(free).lower().endswith("false")


def _paid_texts(parts: list[dict[str, object]], tree: LexborHTMLParser) -> Iterator[str]:
    for part in parts:
        with suppress(SelectolaxError, UnicodeError):
            nodes = tree.css(str(part.get("cssSelector")))[:50]
            yield " ".join(" ".join(node.text() for node in nodes).split())


def _shown_after(text: str, tree: LexborHTMLParser) -> str:
    """What follows the last paragraph: the box with the pitch is seldom part of the body."""
    end = text[-30:].split("\n")[-1]
    page = tree.body.text() if tree.body else ""
    start = page.find(end) + len(end)
    return " ".join(page[start : start + 2000].split())[:300] if start >= len(end) else ""


def is_scrambled(text: str) -> bool:
    """Whether prose goes on in shuffled or shifted letters, which are of no language."""
    # One look near the end clears nearly every text.
    start = max(0, min(len(text) * 4 // 5, len(text) - 150))
    if not _has_no_language(text[start : start + 200]):
        return False
    pieces = _PIECE.findall(text)
    verdicts = [*map(_is_gibberish, pieces)]
    if not any(verdicts):
        return False
    first = verdicts.index(True)
    strange = " ".join(piece for piece, bad in zip(pieces, verdicts, strict=True) if bad)
    if len(strange) < max(200, len(text) / 5) or sum(verdicts) < 0.7 * (len(pieces) - first):
        return False
    # A language that CLD2 lacks is strange from the start, but has its vowels and its capitals.
    letters = [letter for letter in strange.lower() if "a" <= letter <= "z"]
    return (
        (first > 0 and sum(verdicts) > 1 and all(verdicts[first:-1]) and _has_no_language(strange))
        or len(_INNER_CAPITAL.findall(strange)) > len(strange) / 250
        or sum(map("aeiouy".__contains__, letters)) < 0.28 * len(letters)
    )


def _has_no_language(piece: str) -> bool:
    try:
        return pycld2.detect(piece, isPlainText=True)[2][0][1] == "un"
    except (pycld2.error, UnicodeError):
        return False


def _is_gibberish(piece: str) -> bool:
    # Names and results are of no language either.
    words = piece.split()
    is_prose = len(words) >= 12 and sum(word[0].islower() for word in words) > 0.6 * len(words)
    return is_prose and _has_no_language(piece)


def _signpost(tree: LexborHTMLParser, meta: Metadata, url: str, text: str) -> str:
    """Where a page without a story of its own leads: by a meta refresh, or in its main frame."""
    for node in tree.css("meta[http-equiv]"):
        asked = node.attributes
        refresh = _REFRESH.match(asked.get("content") or "")
        # With a story on the page, a refresh is for readers without scripts, or a slow reload.
        if refresh and (asked["http-equiv"] or "").lower() == "refresh":
            aside = int(refresh[1]) > 10 or (node.parent and node.parent.tag == "noscript")
            target = _resolved(tree, url, refresh[2])
            if target != url and not (text and (aside or meta.claims_article)):
                return target
    frames = tree.css("frame[src]")
    if not frames and not text:
        # Other inline frames are players, adverts and trackers.
        inline = tree.css("iframe[src]")
        frames = [f for f in inline if _host(_resolved(tree, url, _src(f))) == _host(url)]
        frames = [f for f in frames if _rank(f) > 0 or (len(inline) == 1 and not _rank(f))]
    return _resolved(tree, url, _src(max(reversed(frames), key=_rank))) if frames else ""


def _src(frame: LexborNode) -> str:
    return frame.attributes.get("src") or ""


def _rank(frame: LexborNode) -> int:
    names = " ".join(frame.attributes.get(name) or "" for name in ("name", "id", "src")).lower()
    return bool(_MAIN_FRAME.search(names)) - bool(_SIDE_FRAME.search(names))


def _paged(found: Extracted, tree: LexborHTMLParser, url: str) -> Extracted:
    """A next page has this page's address with the next number, or is called the next page."""
    readings = _numbered(url)
    slugs = re.findall(r"[A-Za-z0-9-]{3,}", readings[-1][0].partition("/")[2].rsplit(".", 1)[0])
    following = called = ""
    later = False
    for node in tree.css(_PAGER_LINKS.format(max(reversed(slugs), key=len, default="page=")))[:200]:
        href, rel = node.attributes.get("href") or "#", node.attributes.get("rel") or ""
        label = " ".join(node.text().lower().split())
        named, plain = _NEXT_PAGE.fullmatch(label), label and _PAGER_LABEL.fullmatch(label)
        if href[0] == "#" or not (named or plain or rel in ("next", "prev")):
            continue
        target = _resolved(tree, url, href)
        others = _numbered(target)
        # /news/7 and /news/8 are two stories, unless the link or the address says otherwise.
        says_page = named or (plain and plain[1]) or re.search(rf"(?:{_PAGE_WORD})\W?\d", target)
        steps = {
            number - here
            for stem, here in readings
            for other, number in others
            if other == stem and (says_page or _STORY_NAME.search(stem.partition("/")[2]))
        }
        if not (named or steps - {0}) or _is_aside(node, found.text):
            continue
        # A story whose name ends in -2 may follow one of the same name.
        later |= any(step < 0 for step in steps) and bool(says_page or node.tag == "link")
        if 1 in steps and (says_page or plain or node.tag == "link"):
            following = following or target
        elif named and target != url:
            called = called or target
    if following or called:
        link: Link = "numbered" if following else "called"
        return Part.of(found, following or called, link, LATER_PAGE if later else PARTIAL)
    return replace(found, problem=LATER_PAGE) if later else found


def _numbered(url: str) -> list[tuple[str, int]]:
    """The address as that of a first page and, if it ends in a number, as that of a later one."""

    def bare(address: str) -> str:
        return re.sub(r"^\w+://(?:www\.)?|/(?=\?|$)", "", re.sub(r"[?&]+", "?", address))

    readings = [(bare(url), 1)]
    for match in _PAGE_NUMBER.finditer(url):
        readings.append(
            (bare(url[: match.start()] + url[match.end() :]), int(match[1] or match[2]))
        )
    return readings


def _is_aside(link: LexborNode, text: str) -> bool:
    """Comments, galleries and lists have pages too. The story's pager comes right after it."""
    node, names = link.parent, (link.attributes.get("href") or "").partition("?")[2]
    for _ in range(4):
        if node and node.tag not in ("article", "main", "body", "html"):
            names += f" {node.attributes.get('class')} {node.attributes.get('id')}"
            node = node.parent
    if link.tag == "link" or _NOT_THE_STORY.search(names):
        return link.tag != "link"
    # The pager's own words may have been taken for the last paragraphs.
    ends = [end for line in text[-600:].split("\n") if len(end := "".join(line.split())[-30:]) > 15]
    before, node = "", link
    while node and len(before) < _NOTICE:
        if node.prev is None:
            node = node.parent
            continue
        node = node.prev
        before = ("" if node.tag in ("script", "style") else "".join(node.text().split())) + before
    return not any(end in before[-_NOTICE:] for end in ends)


def _resolved(tree: LexborHTMLParser, url: str, link: str) -> str:
    """An HTTP address, or a relative one for a file that does not say where it is from."""
    base = tree.head.css_first("base[href]") if tree.head else None
    with suppress(ValueError):
        start = urljoin(url, original_address(base.attributes["href"] or "")) if base else url
        target = urljoin(start, original_address(link.strip())).partition("#")[0]
        if urlsplit(target).scheme in ("http", "https", ""):
            return target
    return ""


def _host(url: str) -> str:
    return "".join(url.split("/")[2:3])
