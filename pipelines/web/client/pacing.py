"""When a request may go out: rates, pauses, and waiting for an outage to end."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from email.utils import parsedate_to_datetime

from pipelines.console import log
from pipelines.web.records import Response
from pipelines.web.settings import Network


class Pace:
    """Keeps `gap` seconds after the last mark, and any pause."""

    def __init__(self, gap: float) -> None:
        self.gap = gap
        self.turn = asyncio.Lock()
        self._last = self._resume = float("-inf")

    @property
    def remaining(self) -> float:
        return max(self._last + self.gap, self._resume) - time.monotonic()

    def mark(self) -> None:
        self._last = time.monotonic()

    def pause(self, seconds: float) -> None:
        self._resume = max(self._resume, time.monotonic() + seconds)

    async def wait(self) -> None:
        while (seconds := self.remaining) > 0:
            await asyncio.sleep(seconds)


class Health:
    """Whether something that many requests depend on works: our connection, or the archive."""

    def __init__(self, name: str, probe: Callable[[], Awaitable[bool]], network: Network) -> None:
        self.down = False
        self.outages = 0
        self._name, self._probe, self._network = name, probe, network
        self._proof = float("-inf")
        self._checking = asyncio.Lock()
        self._open = asyncio.Event()
        self._open.set()

    def worked(self, started: float) -> None:
        self._proof = max(self._proof, started)

    async def wait(self) -> None:
        await self._open.wait()

    async def check(self, failed_at: float) -> None:
        """Return once it has worked since `failed_at`, or has been given up as `down`."""
        async with self._checking:
            if self.down or self._proof >= failed_at or await self._works():
                return
            self.outages += 1
            self._open.clear()
            log.warning("%s does not answer. Pausing until it does.", self._name)
            limit = self._network.outage_limit
            if self._proof == float("-inf"):
                # It never worked in this run, so it is probably set up wrongly: give up soon.
                limit = min(limit, self._network.outage_pause)
            try:
                while time.monotonic() - failed_at < limit:
                    await asyncio.sleep(self._network.outage_pause)
                    if await self._works():
                        return
                self.down = True
            finally:
                self._open.set()

    async def _works(self) -> bool:
        started = time.monotonic()
        if works := await self._probe():
            self.worked(started)
        return works


async def back_off(network: Network, tries: int) -> None:
    """Wait after the last try too: other requests may then show that the network is up."""
    await asyncio.sleep(network.backoff * (2**tries if tries < network.retries else 1))


def retry_after(response: Response) -> float:
    value = response.headers.get("retry-after", "").strip()
    try:
        if value.isdecimal():
            return float(value)
        return parsedate_to_datetime(value).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
