"""What a site allows: robots.txt, crawl delay and text-mining opt-outs."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from protego import Protego
from urllib3 import HTTPHeaderDict

from pipelines.web.settings import PRODUCT

OPT_OUT = "tdm_opt_out"

_OUR_GROUP = f"user-agent: {PRODUCT}"
_NAMES_US = re.compile(rf"user[- ]?agent[\s:*]+{PRODUCT}(?![\w-])", re.I)
_NO_TRAINING = re.compile(r"\b(?:ai-train|train-ai|tdm)\s*=\s*no?\b", re.I)
_SIGNAL_PATH = re.compile(r"\s*(/\S*)")
_META = re.compile(rb"<!--.*?(?:-->|\Z)|<meta\s[^<>]*>", re.I | re.S)
_ATTRIBUTE = re.compile(r"""\b(name|content)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>/]+))""", re.I)
_NO_AI = re.compile(r"\bnoai\b", re.I)


@dataclass(frozen=True)
class Policy:
    """A host's robots.txt and tdmrep.json, or the `problem` that kept us from reading them."""

    robots: str = ""
    tdmrep: str = ""
    problem: str = ""
    temporary: bool = False
    read_at: float = 0.0

    @property
    def sitemaps(self) -> list[str]:
        return list(_parsed(self.robots).sitemaps)

    @property
    def delay(self) -> float:
        rules, agent = _parsed(self.robots), _agent(self.robots)
        rate = rules.request_rate(agent)
        # A site may write a number too large for a float.
        spacing = min(rate.seconds, 10**9) / rate.requests if rate and rate.requests else 0.0
        return max(0.0, rules.crawl_delay(agent) or 0.0, spacing)

    def refusal(self, url: str) -> str:
        """The reason why `url` may not be taken, or ""."""
        if not _parsed(self.robots).can_fetch(url, _agent(self.robots)):
            return "robots"
        parts = urlsplit(url)
        path = unquote(parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        for rules in (_reservations(self.tdmrep), _signals(self.robots)):
            if next((reserved for place, reserved in rules if _matches(place, path)), False):
                return OPT_OUT
        return ""


def opts_out(headers: HTTPHeaderDict, body: bytes) -> bool:
    """Whether a page opts out in its headers (the archive's copies too) or its <meta> tags."""

    def header(name: str) -> str:
        return headers.get(name) or headers.get(f"x-archive-orig-{name}", "")

    reservation = header("tdm-reservation").strip()
    robots = header("x-robots-tag")
    lowered = body.lower()
    if b"tdm-reservation" in lowered or b"noai" in lowered:
        for tag in _META.findall(lowered):
            if tag.startswith(b"<!--"):
                continue
            found = {key: "".join(rest) for key, *rest in _ATTRIBUTE.findall(tag.decode("latin-1"))}
            name, content = found.get("name"), found.get("content", "").strip()
            if name == "tdm-reservation" and content in ("0", "1"):
                reservation = content
            elif name in ("robots", PRODUCT):
                robots += f",{content}"
    signals = f"{header('content-signal')},{header('content-usage')}"
    return reservation == "1" or bool(_NO_AI.search(robots) or _NO_TRAINING.search(signals))


def _matches(pattern: str, path: str) -> bool:
    """Match with * and $, without a regular expression that a site could make explode."""
    anchored = pattern.endswith("$")
    first, *rest = unquote(pattern.removesuffix("$")).split("*")
    if not path.startswith(first):
        return False
    position = len(first)
    for piece in rest:
        if (position := path.find(piece, position)) < 0:
            return False
        position += len(piece)
    return not anchored or (path.endswith(rest[-1]) if rest else path == first)


@lru_cache(maxsize=2048)
def _parsed(robots: str) -> Protego:
    return Protego.parse("\n".join(_lines(robots)))


@lru_cache(maxsize=2048)
def _agent(robots: str) -> str:
    """Protego would take a group for any part of our name, such as `news`, for ours."""
    return PRODUCT if _OUR_GROUP in _lines(robots) else "*"


def _lines(robots: str) -> list[str]:
    """With one spelling for our name, which sites also write with a version or a star."""
    return [_OUR_GROUP if _NAMES_US.match(line.strip()) else line for line in robots.splitlines()]


@lru_cache(maxsize=2048)
def _reservations(tdmrep: str) -> list[tuple[str, bool]]:
    try:
        rules = json.loads(tdmrep)
    except (ValueError, RecursionError):
        return []
    return [
        (rule["location"], str(rule["tdm-reservation"]) == "1")
        for rule in (rules if isinstance(rules, list) else [])
        if isinstance(rule, dict)
        and isinstance(rule.get("location"), str)
        and str(rule.get("tdm-reservation")) in ("0", "1")
    ]


@lru_cache(maxsize=2048)
def _signals(robots: str) -> list[tuple[str, bool]]:
    """The Content-Signal and Content-Usage lines of our group, longest path first."""
    groups: dict[str, list[tuple[str, bool]]] = {}
    agents, in_rules = ["*"], True
    for line in _lines(robots):
        field, _, value = line.partition("#")[0].partition(":")
        field = field.strip().lower()
        if field == "user-agent":
            agents = [*([] if in_rules else agents), value.strip().lower()]
            groups.setdefault(agents[-1], [])
            in_rules = False
        elif field:
            in_rules = True
        if field in ("content-signal", "content-usage"):
            place = _SIGNAL_PATH.match(value)
            rule = (place[1] if place else "/", bool(_NO_TRAINING.search(value)))
            for agent in agents:
                groups.setdefault(agent, []).append(rule)
    rules = groups.get(PRODUCT, groups.get("*", []))
    return sorted(rules, key=lambda rule: (len(rule[0]), rule[1]), reverse=True)
