"""Failures that last over runs: how often each was seen, and which sites have banned us."""

import time
from collections import defaultdict
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser

from pipelines.console import log
from pipelines.web.journal import Journal
from pipelines.web.records import BANNED, BadBody, Outcome, Response
from pipelines.web.settings import Network


class Strikes:
    """A run's strikes count only at `commit`, so that a run which is cut short costs none."""

    def __init__(self, journal: Journal, limit: int) -> None:
        self._journal, self._limit = journal, limit
        self._pending: set[str] = set()

    def is_last(self, key: str, spacing: float = 0.0) -> bool:
        """Note a failure in this run, and say whether it is time to give up.

        One within `spacing` seconds of the last that counted is the same failure.
        """
        last = self._journal.get(f"strikes {key}") or {}
        if spacing and time.time() - last.get("at", 0.0) < spacing:
            return self._runs(key) >= self._limit
        self._pending.add(key)
        return self._runs(key) + 1 >= self._limit

    def forgive(self, key: str) -> None:
        self._pending.discard(key)
        if self._runs(key):
            self._journal.put(f"strikes {key}", {"runs": 0})

    def commit(self) -> None:
        while self._pending:
            key = self._pending.pop()
            self._journal.put(f"strikes {key}", {"runs": self._runs(key) + 1, "at": time.time()})

    def _runs(self, key: str) -> int:
        strikes = self._journal.get(f"strikes {key}")
        return strikes["runs"] if strikes else 0


# A challenge is a small page that says little. An article about challenges says more.
_CHALLENGE_BYTES, _CHALLENGE_CHARACTERS = 1 << 16, 600
# Not "enable JavaScript" alone, which every page that is drawn by a script says.
_CHALLENGE_PHRASES = (
    *("just a moment...", "attention required!", "checking your browser", "are you a robot"),
    *("checking if the site connection", "enable javascript and cookies", "you are human"),
    *("you are a human", "not a robot", "not a bot", "pardon our interruption"),
    *("unusual traffic from your", "complete the security check", "complete the captcha"),
    *("you have been blocked", "incapsula incident id", "enable js and disable any ad blocker"),
    *("the requested url was rejected", "no eres un robot", "no soy un robot", "eres humano"),
    *("no ets un robot", "no sou un robot", "pas un robot", "kein roboter", "non sei un robot"),
)


def is_challenge(response: Response) -> bool:
    """Whether this is a test for robots in place of the page, whatever its status."""
    # The marks of Cloudflare and of AWS WAF.
    marks = {response.headers.get(name) for name in ("cf-mitigated", "x-amzn-waf-action")}
    if marks & {"challenge", "captcha"}:
        return True
    if len(response.raw) > _CHALLENGE_BYTES or response.status in (404, 410, 429):
        return False
    try:
        markup = response.body(_CHALLENGE_BYTES).decode("latin-1").lower()
    except BadBody:
        return False
    phrases = [phrase for phrase in _CHALLENGE_PHRASES if phrase in markup]
    if not phrases or "<" not in markup or "<rss" in markup or "<feed" in markup:
        return False
    page = LexborHTMLParser(markup)
    page.strip_tags(["script", "style"])
    text = " ".join(page.root.text(separator=" ").split()) if page.root else ""
    return len(text) <= _CHALLENGE_CHARACTERS and any(phrase in text for phrase in phrases)


def is_denial(response: Response) -> bool:
    return response.status in (403, 406) or is_challenge(response)


@dataclass
class Streak:
    """A host's denials since the last page that it gave, and whether they ended in a ban."""

    denials: int = 0
    banned: bool = False


class Bans:
    def __init__(self, journal: Journal, network: Network, strikes: Strikes) -> None:
        self._journal, self._network, self._strikes = journal, network, strikes
        self._served: dict[str, str] = {}
        self._streaks: dict[str, Streak] = defaultdict(Streak)
        self._given_up: dict[str, bool] = {}

    def obstacle(self, origin: str, url: str) -> Outcome | None:
        given_up = self._given_up.get(_host(origin))
        return None if given_up is None else Outcome("gone" if given_up else "retry", BANNED, url)

    def streak(self, origin: str) -> Streak:
        return self._streaks[_host(origin)]

    def served(self, origin: str, url: str) -> None:
        host = _host(origin)
        if host not in self._served:
            self._strikes.forgive(f"ban {host}")
        self._served[host] = url
        self._streaks.pop(host, None)

    def witness(self, origin: str) -> str:
        """A page that the host has given: if it denies that too, it denies us and not a page."""
        host = _host(origin)
        return self._served.get(host) or (self._journal.get(f"ban {host}") or {}).get("witness", "")

    def has_banned(self, origin: str) -> bool:
        """In this run or in any before it."""
        return self._journal.get(f"ban {_host(origin)}") is not None

    def declare(self, origin: str, answer: str) -> None:
        host = _host(origin)
        self.streak(origin).banned = True
        if host in self._given_up:
            return
        self._journal.put(f"ban {host}", {"witness": self.witness(origin)})
        # Reruns in quick succession meet one and the same ban, and must not make it final.
        given_up = self._given_up[host] = host not in self._served and self._strikes.is_last(
            f"ban {host}", self._network.policy_lifetime
        )
        log.warning(
            "%s has banned this crawler (%s), and is left alone for this run. %s",
            host,
            answer,
            "Its pages are given up: --retry banned asks for them again."
            if given_up
            else "Its other pages count as not fetched: run again later, with a longer host_delay.",
        )


def _host(origin: str) -> str:
    return origin.partition("://")[2]
