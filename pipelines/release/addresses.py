"""Addresses as a release may show them: without secrets, and without a private archive."""

import re
from typing import Any

from pipelines.web.urls import without_secrets
from pipelines.web.wayback import original_address, parse_playback

ADDRESS_COLUMNS = ("url", "archive_url")
# In running text, an address ends before the punctuation that follows it.
ADDRESS = re.compile(r"""(?:\b[a-z]{2,10}://|\bwww\.)[^\s<>"]*[^\s<>".,;:!?)\]'`|]""", re.I)
_MAY_HIDE_SOMETHING = re.compile(r"[@=%(]|/web/")
_PUBLIC_ARCHIVE = re.compile(r"(?:https?:)?//(?:(?:web|wayback|www)\.)?archive\.org(?:/|$)", re.I)
_LEFT_OUT = "(address left out)"


def shareable(value: Any, name: str = "") -> Any:
    """A row, a ledger or a text with every address in it cleaned. `name` is its column or key."""
    if isinstance(value, str):
        if name in ADDRESS_COLUMNS:
            return _address(value, name == "archive_url")
        if name in ("warnings", "wayback_url"):
            # A message about a server of the user's own looks like any other, so none is named.
            value = ADDRESS.sub(lambda a: a[0] if _PUBLIC_ARCHIVE.match(a[0]) else _LEFT_OUT, value)
        if "://" in value or "www." in value:
            return ADDRESS.sub(lambda found: _address(found[0]), value)
        return value
    if isinstance(value, dict):
        return {shareable(key): item and shareable(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [shareable(item, name) for item in value]
    return value


def _address(url: str, is_capture: bool = False) -> str:
    if not _MAY_HIDE_SOMETHING.search(url):
        return url
    url = without_secrets(url)
    capture = parse_playback(url)
    if not capture or _PUBLIC_ARCHIVE.match(capture.archive):
        return url
    # The time and the page are all that a rebuild takes from a capture's address.
    page = original_address(url)
    return f"/web/{capture.timestamp}/{page}" if is_capture and capture.timestamp else page
