"""How many separate runs have seen something fail, so that builds can finish."""

import time

from pipelines.web.journal import Journal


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
