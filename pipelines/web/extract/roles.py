"""What an element is for, by its tag and by the words that many sites use to name it."""

import re
from enum import IntEnum
from functools import lru_cache

from pipelines.web.extract.strings import words


class Role(IntEnum):
    PLAIN = 0
    STANDFIRST = 1
    FURNITURE = 2
    COMMENTS = 3


def _any_of(pattern: str) -> re.Pattern[str]:
    return re.compile("|".join(pattern.split()))


_COMMENTS = _any_of(r"comments?(?:list)? comentari\w* kommentare? commentaires? disqus replies")
_FURNITURE = _any_of(r"""
    \w*caption\w* credits? byline\w* authors?(?:box|bio|info)? auto?r auteur firma bio dateline
    date timestamp fecha breadcrumbs? nav navbar navigation menu \w*footer sidebar rail widgets?
    related\w* relacionad\w* relacionat\w* recommend\w* recirc\w* popular trending
    (?:read|see)(?:more|also|next) alsoread more(?:stories|news|from|on) most(?:read|viewed)
    shar(?:e|ing)\w* social compartir newsletters? subscribe subscription signup
    promos? promotion ads? advert\w* publicidad sponsor\w* banner outbrain taboola
    cookies? consent gdpr modal popup tooltip dropdown toolbar tags pagination pager
    copyright disclaimer disclosure legal gallery slideshow carousel slider player
    pie(?:de)?foto cta donat\w+ sronly visuallyhidden screenreader nocontent
""")
_STANDFIRST = _any_of(r"""
    standfirst sub(?:title|titles|head|header|heading|headline|line) subtitul\w* subtitol\w*
    dek deck lead(?:text|in)? lede intro(?:text|duction)? summary sumario excerpt abstract
    description teaser entradilla entradeta bajada copete epigraph chapo chapeau vorspann
    einleitung untertitel ingress perex sommario sottotitolo preamble preface strapline
""")
# Words that mean something only with the next one, as in "read-more" and "sub-title".
_OPENERS = words("read see also more most sign pie sr visually screen stand sub")
# Names such as "has-sidebar" and "tag-media" describe the page or its topic, not the element.
_MODIFIER = re.compile(r"^(?:has|with|no|is|tag|category|format)[-_]|[:\[]")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_FURNITURE_TAGS = frozenset({"aside", "footer", "figcaption", "figure", "address", "dialog"})


@lru_cache(1 << 14)
def role_of(tag: str, names: str) -> Role:
    if tag in ("body", "main"):
        return Role.PLAIN
    parts = names[:300].replace("|", " ").split()
    role = max(map(_role_of_name, parts)) if parts else Role.PLAIN
    # "hidden" beside a class such as "md:block" is hidden on small screens only.
    if tag in _FURNITURE_TAGS or ("hidden" in parts and ":" not in names):
        role = max(role, Role.FURNITURE)
    # Quoted posts are part of the story.
    if role is Role.FURNITURE and "embed" in names and "caption" not in names:
        return Role.PLAIN
    return role


@lru_cache(1 << 14)
def _role_of_name(name: str) -> Role:
    role, last = Role.PLAIN, ""
    for word in _WORD.findall(name.partition("--has")[0].partition("--with")[0]):
        word = word.lower()
        if found := _role_of_word(word) or (last in _OPENERS and _role_of_word(last + word)):
            role = max(role, found)
        last = word
    return Role.PLAIN if role and _MODIFIER.search(name) else role


@lru_cache(1 << 14)
def _role_of_word(word: str) -> Role:
    if _COMMENTS.fullmatch(word):
        return Role.COMMENTS
    if _FURNITURE.fullmatch(word):
        return Role.FURNITURE
    return Role.STANDFIRST if _STANDFIRST.fullmatch(word) else Role.PLAIN
