"""When two addresses name the same page, or the same site."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

from pipelines.web.wayback import original_address

if TYPE_CHECKING:
    from tldextract import TLDExtract

_PARTS = re.compile(r"(?:[a-z][a-z0-9+.-]*:/+)?(?:[^/?#@]*@)?([^/?#]*)([^?#]*)\??([^#]*)(.*)", re.I)
_HOME = re.compile(
    r"(?:/[a-z]{2}(?:[-_][a-z]{2})?)?(?:/news)?(?:/(?:index|home|default)(?:\.\w+)?)?/*", re.I
)
_TRACKING = re.compile(r"(?:utm_\w+|fbclid|gclid|mc_[ce]id|ns_\w+|at_(?:medium|campaign))=", re.I)


def page_key(url: str) -> str:
    """The address less what does not change the page: scheme, www, tracking, a Wayback prefix."""
    host, path, query, fragment = _parts(url)
    kept = "&".join(sorted(p for p in query.split("&") if p and not _TRACKING.match(p)))
    # "#!" and "#/" are routes of script-driven sites, not places within a page.
    route = fragment if fragment.startswith(("#!", "#/")) else ""
    # Old sites escape their own charset's bytes, which must not all become one character.
    path = unquote(path, errors="backslashreplace").rstrip("/")
    return f"{host}{path}{'?' if kept else ''}{kept}{route}"


def is_home_page(url: str) -> bool:
    """A site's front page, also under a language, an index file or a news section."""
    _, path, query, _ = _parts(url)
    return bool(_HOME.fullmatch(path)) and not re.search(r"=[^&=]*\d{3}|(?:^|&)(?:p|id)=", query)


def host_of(url: str) -> str:
    return _parts(url)[0]


def site_of(url: str) -> str:
    """The registered domain, so that politica.diari.example is part of diari.example."""
    return _registered_domain(host_of(url))


def _parts(url: str) -> tuple[str, str, str, str]:
    match = _PARTS.match(original_address(url.strip()))
    assert match, "every part of the pattern is optional"
    host, path, query, fragment = match.groups()
    host = host.lower().removesuffix(":80").removesuffix(":443").removeprefix("www.")
    return host, path, query, fragment


@lru_cache(maxsize=65536)
def _registered_domain(host: str) -> str:
    parts = _suffixes()(host)
    if parts.ipv4 or parts.ipv6:
        return host
    return parts.top_domain_under_public_suffix or ".".join(host.split(".")[-2:])


@cache
def _suffixes() -> "TLDExtract":
    from tldextract import TLDExtract

    # The list that ships with the library: nothing is downloaded or cached.
    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)
