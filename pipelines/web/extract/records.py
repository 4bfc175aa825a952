"""What the extractor takes and gives."""

from dataclasses import dataclass, replace
from typing import Literal

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from pipelines.errors import NewssumError

PAYWALL, SCRAMBLED, PARTIAL, LATER_PAGE = "paywall", "scrambled", "partial", "later_page"
NOT_WHOLE = (PAYWALL, SCRAMBLED, PARTIAL, LATER_PAGE)
NOT_AN_ARTICLE = "not_an_article"
# A refresh or a frame; the same address with the next number; a link that says "next page".
Link = Literal["signpost", "numbered", "called"]


@dataclass(frozen=True)
class Extracted:
    title: str = ""
    date: str | None = None
    language: str = ""
    summary: str = ""
    summary_origin: str | None = None
    text: str = ""
    problem: str | None = None
    url: str = ""


class Part(Extracted):
    """A page whose article is, or goes on, at the address `rest`."""

    # Not fields, so that a part gives the same row as any other page.
    __slots__ = ("link", "rest")
    link: Link
    rest: str

    @classmethod
    def of(cls, found: Extracted, rest: str, link: Link, problem: str = PARTIAL) -> "Part":
        part = cls(**vars(found) | {"problem": problem})
        part.rest, part.link = rest, link
        return part


def as_it_stands(found: Extracted) -> Extracted:
    """The page without the verdict on whether it is whole, as the papers took it."""
    if found.problem not in NOT_WHOLE and not (found.problem == NOT_AN_ARTICLE and found.text):
        return found
    return replace(Extracted(**vars(found)), problem=None if found.text else "no_article")


@dataclass(frozen=True)
class Rules:
    """CSS selectors for one outlet. Where one matches nothing, the general method applies."""

    title: str | None = None
    summary: str | None = None
    body: str | None = None
    remove: str | None = None

    def __post_init__(self) -> None:
        for name, selector in vars(self).items():
            try:
                if selector:
                    LexborHTMLParser("").css(selector)
            except (SelectolaxError, TypeError):
                raise NewssumError(
                    f"The {name} rule {selector!r} is no CSS selector: write one like 'div.story'."
                ) from None


class Unreadable(Exception):
    """Ends the work on a page. Its argument is the problem's name."""
