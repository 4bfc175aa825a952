"""Failures that last over runs: how often each was seen, and which sites have banned us."""

import time
from collections import defaultdict
from dataclasses import dataclass

from pipelines.console import log
from pipelines.web.journal import Journal
from pipelines.web.records import BANNED, Outcome
from pipelines.web.settings import Network


class Strikes:
    """Counts the runs in which something failed. A run counts at `commit`, so not if cut short."""

    def __init__(self, journal: Journal, limit: int) -> None:
        self._journal, self._limit = journal, limit
        self._pending: set[str] = set()

    def is_last(self, key: str, spacing: float = 0.0) -> bool:
        """Note a failure in this run, and say whether it is time to give up.

        A failure within `spacing` seconds of the last counted one is not counted again.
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

    def known_page(self, origin: str) -> str:
        """A page that the host has served before. If it now denies that too, we are banned."""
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
        self._journal.put(f"ban {host}", {"witness": self.known_page(origin)})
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
