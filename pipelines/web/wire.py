"""Blocking requests as coroutines, and the watch on our own connection."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from pipelines.console import log
from pipelines.errors import NewssumError
from pipelines.web.connections import Exchange
from pipelines.web.pacing import Health
from pipelines.web.records import OUR_FAULTS, UNTRUSTED, Failure
from pipelines.web.responses import Response
from pipelines.web.settings import Network
from pipelines.web.transport import Transport

Probe = Callable[[], Awaitable[bool]]


class Wire:
    def __init__(self, network: Network) -> None:
        network.user_agent()
        self.network = network
        self.health = Health("The network", self._anyone_answers, network)
        self.probes: list[Probe] = []
        self._ruled_out: dict[str, float] = {}
        self._suspect = ""
        self._said: set[str] = set()
        self._threads = ThreadPoolExecutor(network.connections + 2 * network.archive_connections)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def send(
        self, transport: Transport, exchange: Exchange, seconds: float
    ) -> Response | Failure:
        loop = asyncio.get_running_loop()
        started = time.monotonic()
        deadline = loop.call_later(seconds, exchange.abort)
        try:
            result = await loop.run_in_executor(self._threads, transport.get, exchange)
        except asyncio.CancelledError:
            exchange.abort()
            raise
        finally:
            deadline.cancel()
        # A kept-alive connection proves nothing: it works on while DNS is down.
        if isinstance(result, Response) and exchange.opened_connection:
            self.health.worked(started)
        if isinstance(result, Response):
            self._ruled_out |= dict.fromkeys(exchange.rules_out, time.monotonic())
        elif result.suspect or result.reason in OUR_FAULTS:
            self._suspect = result.suspect or result.reason
        return result

    def blamed(self, failure: Failure, since: float) -> Failure:
        """The failure as our own fault, unless the like of it has worked with another host."""
        # Our certificates stay as they are for the run, while a network comes and goes.
        since = 0.0 if failure.suspect == UNTRUSTED else since
        if failure.suspect and self._ruled_out.get(failure.suspect, -1.0) < since:
            failure = Failure(failure.suspect, temporary=True)
        if failure.reason in OUR_FAULTS and failure.reason not in self._said:
            self._said.add(failure.reason)
            log.warning("%s The next run asks for those pages again.", OUR_FAULTS[failure.reason])
        return failure

    async def answers(self, exchange: Exchange) -> bool:
        """Whether a new connection gets any response."""
        transport = Transport(self.network, 1, 1)
        try:
            result = await self.send(transport, exchange, exchange.read_timeout)
        finally:
            transport.close()
        return isinstance(result, Response)

    async def check(self, failed_at: float) -> None:
        """Return only once our own connection has worked since `failed_at`."""
        await self.health.check(failed_at)
        if self.health.down:
            cause = f" {OUR_FAULTS[self._suspect]}" if self._suspect else ""
            raise NewssumError(
                f"Neither the cited sites nor {self.network.wayback_url} can be reached: check "
                f"your connection and proxy, and run again. What was fetched is kept.{cause}"
            )

    async def _anyone_answers(self) -> bool:
        for probe in self.probes:
            if await probe():
                return True
        return False
