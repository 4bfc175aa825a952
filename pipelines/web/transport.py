"""One guarded GET, on kept-alive connections: no redirect, no retry, no waiting."""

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

from pipelines.web.connections import (
    Exchange,
    GuardedAdapter,
    NotPublic,
    allowed_addresses,
    in_flight,
)
from pipelines.web.records import PRIVATE, Failure
from pipelines.web.responses import Response, header_dict, iso
from pipelines.web.settings import Network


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
        except requests.exceptions.SSLError:
            result = Failure("tls_error", temporary=True, unreachable=True)
        except requests.exceptions.ProxyError:
            result = Failure("proxy_error", temporary=True, unreachable=True)
        except (requests.Timeout, exceptions.ReadTimeoutError):
            result = Failure("timeout", temporary=True)
        except ValueError:
            result = Failure("bad_url")
        except (OSError, exceptions.HTTPError) as error:
            cause = getattr(error.args[0], "reason", None) if error.args else None
            dead = isinstance(cause, exceptions.NewConnectionError)
            result = Failure("dead_host" if dead else "connection_lost", True, dead)
        # A body that ends with its connection looks whole after an abort.
        cut = exchange.aborted and not (isinstance(result, Failure) and result.unreachable)
        return Failure("timeout", temporary=True) if cut else result

    def _get(self, exchange: Exchange) -> Response | Failure:
        started = time.monotonic()
        request = requests.PreparedRequest()
        request.prepare("GET", exchange.url, self._headers, cookies=exchange.cookies)
        url = str(request.url)
        proxies = get_environ_proxies(url) if self._proxied else {}
        if proxies and select_proxy(url, proxies):
            # The proxy makes the connection, so all we can check is what our own DNS says.
            with suppress(socket.gaierror):
                allowed_addresses(urlsplit(url).hostname or "", None)
        timeout = (self._network.connect_timeout, exchange.read_timeout)
        with self._adapter.send(request, stream=True, timeout=timeout, proxies=proxies) as reply:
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
