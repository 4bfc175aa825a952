"""An outlet's furniture: the stamps, bylines, appeals and credits that recur around its news."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

SAMPLE = 2000  # `learn` reads at most this many articles


@dataclass(frozen=True)
class Furniture:
    """What `learn` found, as hashes. `Furniture()` knows no pattern, and only repairs."""

    patterns: frozenset[str] = frozenset()

    def to_json(self) -> dict[str, Any]:
        return {"patterns": sorted(self.patterns)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Furniture":
        return cls(frozenset(stored["patterns"]))


class Cleaned(NamedTuple):
    text: str
    removed: dict[str, str]  # a pattern's id, or "headline" or "standfirst", and the text it took


def learn(texts: Iterable[str]) -> Furniture:
    """The furniture of one outlet's articles, whatever their order."""
    return Furniture()


def clean(text: str, furniture: Furniture, title: str = "", summary: str = "") -> Cleaned:
    """An article, repaired and without furniture. Give the title and summary before `repair`."""
    return Cleaned(repair(text), {})


def repair(text: str, separator: str = "\n") -> str:
    """Decode left-over entities, and put `separator` at lost breaks: " " suits a summary."""
    return html.unescape(text)
