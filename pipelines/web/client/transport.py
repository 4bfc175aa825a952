"""Sending one GET request, and telling whether a failure is the site's or our network's."""

import asyncio
import re
import socket
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import urlsplit
from urllib.request import getproxies

import requests
from requests.cookies import extract_cookies_to_jar
from requests.utils import get_environ_proxies, select_proxy
from urllib3 import exceptions
from urllib3.util import make_headers

from pipelines.console import log
from pipelines.errors import NewssumError
from pipelines.web.client.connections import (
    Exchange,
    GuardedAdapter,
    NotPublic,
    allowed_addresses,
    in_flight,
)
from pipelines.web.client.pacing import Health
from pipelines.web.records import (
    DEAD_HOST,
    NETWORK_DOWN,
    OUR_FAULTS,
    PRIVATE,
    PROXY_ERROR,
    UNTRUSTED,
    Failure,
    Response,
    header_dict,
    iso,
)
from pipelines.web.settings import Network

# What a proxy answers when it cannot reach a host, or is itself cut off.
_GATEWAY_ERRORS = (502, 503, 504)
_PROXY_REFUSES = Failure(PROXY_ERROR, temporary=True, unreachable=True)


class Transport:
    """It uses an adapter and no Session, which would send ~/.netrc passwords to cited hosts."""

    def __init__(self, network: Network, hosts: int, per_host: int) -> None:
        self._network = network
        self._headers = {
            "User-Agent": network.user_agent(),
            "Accept": "text/html,application/xhtml+xml,*/*;q=0.8",
            **make_headers(accept_encoding=True),
        }
        self._proxied = bool(getproxies())
        self._adapter = GuardedAdapter(hosts, per_host)

    def close(self) -> None:
        self._adapter.close()

    def get(self, exchange: Exchange) -> Response | Failure:
        try:
            with in_flight(exchange):
                result = self._get(exchange)
        except NotPublic:
            return Failure(PRIVATE)
        except requests.exceptions.SSLError as error:
            # Only the site can be to blame for a certificate in another's name.
            ours = "CERTIFICATE_VERIFY_FAILED" in str(error) and "mismatch" not in str(error)
            result = Failure("tls_error", True, True, UNTRUSTED if ours else "")
        except requests.exceptions.ProxyError as error:
            tunnel = re.search(r"Tunnel connection failed: (\d+)", str(error))
            result = self._from_proxy(exchange.url, int(tunnel[1]) if tunnel else 0)
        except (requests.Timeout, exceptions.ReadTimeoutError):
            result = Failure("timeout", temporary=True)
        except ValueError:
            result = Failure("bad_url")
        except (OSError, exceptions.HTTPError) as error:
            cause = getattr(error.args[0], "reason", None) if error.args else None
            dead = isinstance(cause, exceptions.NewConnectionError)
            suspect = NETWORK_DOWN if exchange.cut_off else ""
            result = Failure(DEAD_HOST if dead else "connection_lost", True, dead, suspect)
        # A body that ends with its connection looks whole after an abort.
        cut = exchange.aborted and not (isinstance(result, Failure) and result.unreachable)
        return Failure("timeout", temporary=True) if cut else result

    def _get(self, exchange: Exchange) -> Response | Failure:
        started = time.monotonic()
        request = requests.PreparedRequest()
        request.prepare("GET", exchange.url, self._headers, cookies=exchange.cookies)
        url = str(request.url)
        proxies = get_environ_proxies(url) if self._proxied else {}
        secure, proxied = url.startswith("https:"), bool(proxies and select_proxy(url, proxies))
        if proxied:
            self._check_proxy(request, proxies)
            exchange.rules_out.add(PROXY_ERROR)
        if secure:
            exchange.rules_out.add(UNTRUSTED)
        timeout = (self._network.connect_timeout, exchange.read_timeout)
        with self._adapter.send(request, stream=True, timeout=timeout, proxies=proxies) as reply:
            # A proxy (407) or a network's login page (511) can answer only plain HTTP.
            status = reply.status_code
            if not secure and status in (407, 511) and "memento-datetime" not in reply.headers:
                return _PROXY_REFUSES
            busy = "retry-after" in reply.headers or "memento-datetime" in reply.headers
            if proxied and not (secure or busy) and status in _GATEWAY_ERRORS:
                return self._from_proxy(url, status)
            raw = bytearray()
            for piece in reply.raw.stream(2**16, decode_content=False):
                raw += piece
                if len(raw) > self._network.max_size:
                    return Failure("too_large")
            if "set-cookie" in reply.headers:
                extract_cookies_to_jar(exchange.cookies, request, reply.raw)
            headers = header_dict(reply.raw.headers.items())
        seconds = time.monotonic() - started
        date = iso(datetime.now(UTC))
        return Response(url, reply.status_code, headers, date, bytes(raw), seconds=seconds)

    def _check_proxy(self, request: requests.PreparedRequest, proxies: dict[str, str]) -> None:
        # The proxy makes the connection, so all we can check is what our own DNS says.
        with suppress(socket.gaierror):
            allowed_addresses(urlsplit(str(request.url)).hostname or "", None)
        try:
            self._adapter.get_connection_with_tls_context(request, True, proxies)
        except ValueError:
            # The library's message would show the proxy's password.
            raise NewssumError(
                "The proxy's address cannot be used: set http_proxy and https_proxy to one like "
                "http://proxy.example:3128."
            ) from None

    def _from_proxy(self, url: str, status: int) -> Failure:
        if status not in _GATEWAY_ERRORS:
            return _PROXY_REFUSES
        # Behind some proxies no outside name resolves: a host is dead only if the archive's does.
        archive = urlsplit(self._network.wayback_url).hostname or ""
        unknown = _look_up(urlsplit(url).hostname or "") == socket.EAI_NONAME
        dead = unknown and re.search(r"\.[a-z]+$", archive) and _look_up(archive) is None
        return Failure(DEAD_HOST if dead else f"http_{status}", True, True, PROXY_ERROR)


def _look_up(host: str) -> int | None:
    """The resolver's error, or None."""
    try:
        socket.getaddrinfo(host, None)
    except socket.gaierror as error:
        return error.errno
    return None


Probe = Callable[[], Awaitable[bool]]


class Sender:
    """Sends requests on threads, and tells our own network's faults from those of a site."""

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
        """Blame our own side for a suspect failure, unless another host's answer rules that out."""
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
