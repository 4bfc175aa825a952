"""The Wayback Machine's addresses and index rows."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote_plus, urlencode

if TYPE_CHECKING:
    # The extractor reads addresses too, and its processes start faster without the HTTP library.
    from pipelines.web.records import Response

_PLAYBACK = re.compile(
    r"""
    (?: (?P<own> https?://(?:(?:web|wayback|www)\.)?archive\.org ) /(?:web/)?
      | (?P<other> (?:https?:)?//[^?#]+? | ) /web/ )
    (?P<time>[\d*]+) (?:[a-z]{2}_)? /
    # On any other host, only the scheme tells a capture from a page like /web/2009/story.
    (?: (?P<scheme>https?):/+ | (?(own) /* | (?!) ) )
    (?P<rest>.+)
    """,
    re.I | re.X,
)
_ORIGINAL = re.compile(r'<([^>]*)>\s*;\s*rel="original"')
_DEFAULT_PORT = re.compile(r"^(http://[^/:]+):80(?=/|$)")
_INDEX_ROWS = 100
_DOMAIN_ROWS = 5000


class Playback(NamedTuple):
    archive: str
    timestamp: str
    url: str


class Capture(NamedTuple):
    timestamp: str
    url: str
    digest: str


class IndexQuery(NamedTuple):
    """The HTML pages of a host and its subdomains, captured between two timestamps."""

    host: str
    first: str
    last: str
    resume: str = ""


class IndexPage(NamedTuple):
    """`resume` asks for the next page, and is empty on the last."""

    captures: list[Capture]
    resume: str


def parse_playback(address: str) -> Playback | None:
    """The parts of a capture's address, as the archive, a citation or a rewritten link spells it.

    `archive` is empty in a relative link, and `timestamp` where not even a year is given.
    """
    # With a star it is the calendar of a page's captures, and none of them.
    if not (match := _PLAYBACK.fullmatch(address)) or "*" in match["time"]:
        return None
    timestamp = match["time"][:14] if len(match["time"]) >= 4 else ""
    return Playback(match["own"] or match["other"], timestamp, _wrapped(match))


def original_address(address: str) -> str:
    """The page that a capture or a calendar is of. The archive also captures its own captures."""
    while match := _PLAYBACK.fullmatch(address):
        address = _wrapped(match)
    return address


def _wrapped(match: re.Match[str]) -> str:
    return f"{match['scheme'] or 'http'}://{match['rest']}"


def playback_address(archive: str, timestamp: str, url: str) -> str:
    return f"{archive}/web/{timestamp}id_/{url}"


def index_address(archive: str, timestamp: str, url: str) -> str:
    query = {
        # A trailing * would ask for every address with that prefix.
        "url": re.sub(r"\*$", "%2A", url),
        "filter": "statuscode:200",
        "sort": "closest",
        "closest": timestamp,
        "limit": _INDEX_ROWS,
    }
    return f"{archive}/cdx/search/cdx?{urlencode(query)}"


def domain_address(archive: str, query: IndexQuery) -> str:
    fields = {
        "url": query.host,
        "matchType": "domain",
        "from": query.first,
        "to": query.last,
        "filter": ["statuscode:200", "mimetype:text/html"],
        "collapse": "urlkey",
        "limit": _DOMAIN_ROWS,
        "showResumeKey": "true",
    }
    if query.resume:
        # The index gives its key already encoded.
        fields["resumeKey"] = unquote_plus(query.resume)
    return f"{archive}/cdx/search/cdx?{urlencode(fields, doseq=True)}"


def resume_key(response: Response) -> str:
    return response.text().partition("\n\n")[2].strip()


def without_default_port(url: str) -> str:
    return _DEFAULT_PORT.sub(r"\1", url)


def full_timestamp(near: str) -> str:
    if not near:
        return datetime.now(UTC).strftime("%Y%m%d%H%M%S")
    return near + "00000101000000"[len(near) :]


def moment(timestamp: str) -> datetime:
    """The time of a timestamp. The index has rows with month or day 00."""
    text = full_timestamp(timestamp)
    month, day, hour, minute, second = (int(text[i : i + 2]) for i in range(4, 14, 2))
    start = datetime(min(max(int(text[:4]), 1000), 9998), min(max(month, 1), 12), 1, tzinfo=UTC)
    return start + timedelta(max(day - 1, 0), hours=hour, minutes=minute, seconds=second)


def captured_url(response: Response, asked: str) -> str:
    """The address really captured, which may differ from the one asked in scheme, www or case."""
    link = _ORIGINAL.search(response.headers.get("link", ""))
    return without_default_port(link[1] if link else asked)


def is_capture(response: Response) -> bool:
    """Whether the archived site is speaking, and not the archive."""
    return "memento-datetime" in response.headers


def is_exclusion(response: Response) -> bool:
    from pipelines.web.records import BadBody

    if is_capture(response) or response.status not in (200, 403, 451):
        return False
    # A listed address may hold any word.
    if parse_index(response):
        return False
    try:
        text = response.text()
    except BadBody:
        return False
    said = response.headers.get("x-archive-wayback-runtime-error", "") + text
    return "AccessControlException" in said or "URL has been excluded" in said


def parse_index(response: Response) -> list[Capture] | None:
    """The 200 captures in an index answer, or None if it is something else, like an outage page."""
    from pipelines.web.records import BadBody

    if response.status != 200:
        return None
    try:
        rows = [line.split(" ") for line in response.text().partition("\n\n")[0].splitlines()]
    except BadBody:
        return None
    rows = [row for row in rows if row != [""]]
    if not all(len(row) >= 7 and row[1].isdecimal() for row in rows):
        return None
    return [Capture(row[1], row[2], row[-2]) for row in rows if row[-3] == "200"]


def other_captures(captures: list[Capture], near: str, tried: str) -> list[Capture]:
    """Nearest first, without the capture at timestamp `tried` and without identical copies."""
    target = moment(near)
    seen = {capture.digest for capture in captures if capture.timestamp == tried}
    others = []
    for capture in sorted(captures, key=lambda row: (abs(moment(row.timestamp) - target), row)):
        if capture.digest not in seen:
            seen.add(capture.digest)
            others.append(capture)
    return others
