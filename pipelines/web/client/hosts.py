"""One request to a live host: its turn, its delay, its retries, and when to leave it alone."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

from requests.cookies import RequestsCookieJar

from pipelines.web.client.connections import Exchange
from pipelines.web.client.pacing import Pace, back_off, retry_after
from pipelines.web.client.transport import Transport, Wire
from pipelines.web.records import OUR_FAULTS, Failure, Response, origin_of
from pipelines.web.verdicts import is_temporary

# Most hosts in hand are waiting out their delay, so there are more of them than connections.
HOSTS_PER_CONNECTION = 4
HOST_FAILING = "host_failing"


@dataclass
class _Host:
    pace: Pace
    failures: int = 0
    our_fault: str = ""
    banned: bool = False


@dataclass
class Visit:
    """What the hops of one page share."""

    seconds_left: float
    cookies: RequestsCookieJar = field(default_factory=RequestsCookieJar)


class Hosts:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._network = network = wire.network
        self._transport = Transport(network, network.connections * HOSTS_PER_CONNECTION, 1)
        self._slots = asyncio.Semaphore(network.connections)
        self._hosts: dict[str, _Host] = defaultdict(lambda: _Host(Pace(network.host_delay)))
        self._witness = ""

    def close(self) -> None:
        self._transport.close()

    def forget_failures(self) -> None:
        for host in self._hosts.values():
            host.failures, host.our_fault = 0, ""

    def slow_down(self, origin: str, delay: float) -> None:
        pace = self._host(origin).pace
        pace.gap = max(pace.gap, min(delay, self._network.max_crawl_delay))

    def leave_alone(self, origin: str) -> None:
        """For the rest of the run, even if requests are waiting for their turn."""
        self._host(origin).banned = True

    async def witness_answers(self) -> bool:
        """Whether the host that answered last still does."""
        if not (origin := self._witness):
            return False
        pace = self._host(origin).pace
        async with pace.turn:
            if self._is_too_long(pace) or self._host(origin).banned:
                return False
            await pace.wait()
            answers = await self._wire.answers(self._exchange(f"{origin}/robots.txt"))
            pace.mark()
        return answers

    async def get(self, url: str, visit: Visit) -> Response | Failure:
        """One hop with its retries. A failure counts only if our own connection was sound."""
        origin = str(origin_of(url))
        host = self._host(origin)
        tries, started = 0, time.monotonic()
        while True:
            await self._wire.health.wait()
            outages = self._wire.health.outages
            if (result := await self._send(url, host, visit)) is None:
                return Failure(host.our_fault or HOST_FAILING, temporary=True)
            failed_at = time.monotonic()
            if isinstance(result, Response):
                self._witness = origin
                if not is_temporary(result.status):
                    host.failures, host.our_fault = 0, ""
                    visit.seconds_left -= result.seconds
                    return result
            elif not result.temporary:
                return result
            await back_off(self._network, tries)
            if isinstance(result, Failure):
                await self._wire.check(failed_at)
                if self._wire.health.outages != outages:
                    tries = 0
                    continue
            if (tries := tries + 1) > self._network.retries:
                host.failures += isinstance(result, Failure) or result.status == 429
                if isinstance(result, Failure):
                    result = self._wire.blamed(result, started)
                    host.our_fault = result.reason if result.reason in OUR_FAULTS else ""
                return result

    async def _send(self, url: str, host: _Host, visit: Visit) -> Response | Failure | None:
        """None if the host is to be left alone, which the request before this one may decide."""
        async with host.pace.turn:
            failing = host.failures >= self._network.host_failures
            if failing or host.banned or self._is_too_long(host.pace):
                return None
            await host.pace.wait()
            if host.banned:
                return None
            async with self._slots:
                exchange = replace(self._exchange(url), cookies=visit.cookies)
                result = await self._wire.send(self._transport, exchange, visit.seconds_left)
            # The delay runs from the end of a response, so that a slow host gets its rest too.
            host.pace.mark()
            if isinstance(result, Response) and is_temporary(result.status):
                host.pace.pause(retry_after(result))
        return result

    def _is_too_long(self, pace: Pace) -> bool:
        return pace.remaining > max(self._network.max_crawl_delay, pace.gap)

    def _exchange(self, url: str) -> Exchange:
        return Exchange(url, self._network.read_timeout, self._network.allow_private)

    def _host(self, origin: str) -> _Host:
        return self._hosts[origin.partition("://")[2]]
