"""What is asked of the web, and what came of it."""

from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

Via = Literal["live", "archive"]
Status = Literal["ok", "gone", "refused", "retry"]
PRIVATE = "private_address"
DEAD_HOST = "dead_host"
BANNED, CHALLENGE = "banned", "challenge"
PROXY_ERROR, UNTRUSTED, NETWORK_DOWN = "proxy_error", "untrusted_certificate", "network_down"
# Faults on our side, with their remedies. They say nothing of a page, and never become final.
OUR_FAULTS = {
    PROXY_ERROR: "The proxy fails or wants a password: check http_proxy and https_proxy.",
    UNTRUSTED: "No certificate can be verified: check REQUESTS_CA_BUNDLE and the clock.",
    NETWORK_DOWN: "DNS or the network is down: check your connection.",
}
UNREAD_POLICY = ("robots_unavailable", "tdmrep_unavailable", "tls_error", *OUR_FAULTS)
# After these, taking the page from the archive could go against the site's will.
CLOSES_ARCHIVE = (BANNED, CHALLENGE, *UNREAD_POLICY)


@dataclass(frozen=True, slots=True)
class Request:
    """One page, from its site or from the archive.

    `near` is a Wayback timestamp or its prefix, and "" asks for the newest capture. Attempt 0 is
    the capture nearest to it; attempt n is the n-th nearest other good capture in the index.
    """

    url: str
    via: Via = "live"
    near: str = ""
    attempt: int = 0


@dataclass(frozen=True, slots=True)
class Record:
    """Where a response lies in the store's folder, and the SHA-256 of its body as it came."""

    file: str
    offset: int
    digest: str


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of a request.

    "gone" and "refused" are final, and after "refused" nothing else may be tried for that URL.
    "retry" is temporary: a rerun asks again.
    """

    status: Status
    reason: str = ""
    final_url: str = ""
    archive_url: str | None = None
    captured_at: str | None = None
    content_type: str = ""
    record: Record | None = None


@dataclass(frozen=True, slots=True)
class Failure:
    """No response. `unreachable` marks the failures that our own connection could explain.

    `suspect` is one of OUR_FAULTS, which is the real reason unless another host has ruled it out.
    """

    reason: str
    temporary: bool = False
    unreachable: bool = False
    suspect: str = ""

    def outcome(self, url: str = "") -> Outcome:
        if self.reason in (PRIVATE, "bad_scheme"):
            return Outcome("refused", self.reason, url)
        return Outcome("retry" if self.temporary else "gone", self.reason, url)


class BadBody(Exception):
    """A body that cannot be used. The message is the reason."""


def origin_of(url: str) -> str | Failure:
    """The scheme, host and port that the HTTP library will really connect to."""
    # The extractor's processes import this module, and start faster without the HTTP library.
    from urllib3.util import parse_url

    try:
        parts = parse_url(url)
        urlsplit(url)
    except ValueError:
        return Failure("bad_url")
    if parts.scheme not in ("http", "https"):
        return Failure("bad_scheme")
    if not parts.host:
        return Failure("bad_url")
    usual = parts.port in (None, 80 if parts.scheme == "http" else 443)
    return f"{parts.scheme}://{parts.host}{'' if usual else f':{parts.port}'}"
