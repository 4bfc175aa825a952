"""One guarded GET, on kept-alive connections: no redirect, no retry, no waiting."""

import re
import socket
import time
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import urlsplit
from urllib.request import getproxies

import requests
from requests.cookies import extract_cookies_to_jar
from requests.utils import get_environ_proxies, select_proxy
from urllib3 import exceptions
from urllib3.util import make_headers

from pipelines.errors import NewssumError
from pipelines.web.connections import (
    Exchange,
    GuardedAdapter,
    NotPublic,
    allowed_addresses,
    in_flight,
)
from pipelines.web.records import DEAD_HOST, NETWORK_DOWN, PRIVATE, PROXY_ERROR, UNTRUSTED, Failure
from pipelines.web.responses import Response, header_dict, iso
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
            # Within TLS only the site can speak. 511 is the login page of a network.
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
        # Behind some proxies no outside name resolves, so the archive's must, to prove anything.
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
