"""One request to the archive: its rates, its 429s, its retries and its outages."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from pipelines.console import log
from pipelines.web import wayback
from pipelines.web.client.connections import Exchange
from pipelines.web.client.pacing import Health, Pace, back_off, retry_after
from pipelines.web.client.transport import Sender, Transport
from pipelines.web.records import OUR_FAULTS, Failure, Response
from pipelines.web.settings import Network

UNAVAILABLE = "archive_unavailable"
_MISSES = (400, 404, 414)
_PROBE = ("20200101000000", "http://example.com/")


class Service:
    """Playback and the index have their own limits, and fail apart."""

    def __init__(self, rate: float, is_sound: Callable[[Response], bool]) -> None:
        self.pace = Pace(1 / rate)
        self.is_sound = is_sound
        self.health: Health


class Services:
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._network = network = sender.network
        self.base = network.wayback_url.rstrip("/")
        self._transport = Transport(network, 1, 2 * network.archive_connections)
        self.playback = Service(network.archive_rate, _is_playback_answer)
        self.index = Service(network.index_rate, _is_index_answer)
        self._throttled_at = float("-inf")
        self._throttles = 0
        self._waited = 0.0
        self._is_archive: bool | None = None
        self._verifying = asyncio.Lock()
        for service, name, address in (
            (self.playback, "The archive", wayback.playback_address),
            (self.index, "The archive's index", wayback.index_address),
        ):
            probe = partial(self._works, service, address(self.base, *_PROBE))
            service.health = Health(name, probe, network)

    def close(self) -> None:
        self._transport.close()

    async def answers(self) -> bool:
        """Whether a new connection reaches the archive at all."""
        await self._take_turn(self.playback)
        address = wayback.playback_address(self.base, *_PROBE)
        return await self._sender.answers(self._exchange(address))

    async def get(self, service: Service, address: str) -> Response | Failure:
        """One request with its retries. A failure counts only if the service works otherwise."""
        tries = 0
        while True:
            await self._sender.health.wait()
            await service.health.wait()
            outages = service.health.outages
            result = await self._send(service, address)
            if isinstance(result, Response) and service.is_sound(result):
                if result.status in _MISSES and not await self._verified():
                    return Failure(UNAVAILABLE, temporary=True)
                return result
            if isinstance(result, Failure) and (
                result.reason == UNAVAILABLE or not result.temporary
            ):
                return result
            failed_at = time.monotonic()
            await back_off(self._network, tries)
            await service.health.check(failed_at)
            if service.health.down:
                return Failure(UNAVAILABLE, temporary=True)
            tries = tries + 1 if service.health.outages == outages else 0
            if tries > self._network.retries:
                if isinstance(result, Failure) and result.reason in OUR_FAULTS:
                    return Failure(UNAVAILABLE, temporary=True)
                cause = result.reason if isinstance(result, Failure) else f"http_{result.status}"
                return Failure(f"archive_{cause}", temporary=True)

    async def _verified(self) -> bool:
        """Whether an archive is at this address: any server says "not found" to a wrong one."""
        async with self._verifying:
            if self._is_archive is None:
                # Wayback's index, then pywb's. A sound answer marks the archive as one.
                query = wayback.index_address(self.base, *_PROBE)
                for address in (query, query.replace("/cdx/search/cdx?", "/web/cdx?")):
                    if not self._is_archive:
                        await self._send(self.index, address)
                if not self._is_archive:
                    self._is_archive = False
                    log.warning(
                        '%s has shown no capture and no index, so its "not found" does not '
                        "count: check --wayback-url, which is an address like %s.",
                        self.base,
                        Network.wayback_url,
                    )
        return bool(self._is_archive)

    async def _send(self, service: Service, address: str) -> Response | Failure:
        """One request, sent again after each pause for as long as the archive throttles us."""
        while await self._take_turn(service):
            started = time.monotonic()
            timeout = self._network.archive_timeout
            result = await self._sender.send(self._transport, self._exchange(address), 2 * timeout)
            if isinstance(result, Failure):
                return result
            if result.status == 429 and not wayback.is_capture(result):
                if started > self._throttled_at:
                    self._throttle(retry_after(result))
                continue
            if service.is_sound(result):
                service.health.worked(started)
                if result.status not in _MISSES or wayback.is_capture(result):
                    self._is_archive = True
                if started > self._throttled_at:
                    self._throttles, self._waited = 0, 0.0
            return result
        return Failure(UNAVAILABLE, temporary=True)

    async def _take_turn(self, service: Service) -> bool:
        async with service.pace.turn:
            if not service.health.down:
                await service.pace.wait()
                service.pace.mark()
        return not service.health.down

    def _throttle(self, asked: float) -> None:
        pause = max(asked, self._network.archive_pause * 2**self._throttles)
        self._throttled_at = time.monotonic()
        self._waited += pause
        give_up = self._waited > max(self._network.outage_limit, self._network.archive_pause)
        self._throttles += 1
        if give_up:
            log.warning("The archive keeps refusing requests (429). Run again later.")
        else:
            log.warning("The archive asks us to slow down (429). Pausing for %.0f s.", pause)
        for service in (self.playback, self.index):
            service.health.down |= give_up
            service.pace.pause(0 if give_up else pause)

    async def _works(self, service: Service, address: str) -> bool:
        result = await self._send(service, address)
        return isinstance(result, Response) and service.is_sound(result)

    def _exchange(self, address: str) -> Exchange:
        return Exchange(address, self._network.archive_timeout, trusted=True)


def _is_playback_answer(response: Response) -> bool:
    return (
        wayback.is_capture(response)
        or response.status in _MISSES
        or wayback.parse_playback(response.redirect() or "") is not None
        or wayback.is_exclusion(response)
    )


def _is_index_answer(response: Response) -> bool:
    if wayback.parse_index(response) is not None:
        return True
    return response.status in _MISSES or wayback.is_exclusion(response)
