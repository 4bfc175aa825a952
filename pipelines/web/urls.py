"""When two addresses name the same page or site, and what in an address is a secret."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from pipelines.web.wayback import original_address

if TYPE_CHECKING:
    from tldextract import TLDExtract

_PARTS = re.compile(r"(?:[a-z][a-z0-9+.-]*:/+)?(?:[^/?#@]*@)?([^/?#]*)([^?#]*)\??([^#]*)(.*)", re.I)
_HOME = re.compile(
    r"(?:/[a-z]{2}(?:[-_][a-z]{2})?)?(?:/news)?(?:/(?:index|home|default)(?:\.\w+)?)?/*", re.I
)
_TRACKING = re.compile(r"(?:utm_\w+|fbclid|gclid|mc_[ce]id|ns_\w+|at_(?:medium|campaign))=", re.I)

# The second form has a password with a raw / ? or #, which shows in that it is no port number.
_USER_INFO = re.compile(
    r"(?:^(?=[^\s/:@]+:[^/])|(?<=://)|(?<=^//)|(?<=http:/)(?!/)|(?<=https:/)(?!/))"
    r"(?:[^\s/?#]*@|[^\s/?#:\[]+:(?!\d*(?:[/?#&]|$))[^\s@]{1,200}(?<!/)@)",
    re.I,
)
_SEPARATOR = re.compile(r"(&amp;|\\?[&#]|[?;])")
# ASP.NET keeps a session or a login in the path.
_PATH_SESSION = re.compile(r"/\((?:[AFSX]\([\w-]+\))+\)(?=/)")
_ENCODED = re.compile(r"(?:https?%(?:25)*3A|(?<==)).*", re.I)
_DEEPEST_NESTING = 6
# Names, in lower case and less their punctuation.
_SECRET_NAME = re.compile(
    r".*(?:token|secret|password|passwd|passphrase|passcode|pwd|signature|credentials?|jwt|hmac"
    r"|sess(?:ion)?(?:id|key)|(?:api|access|auth|app|private|secret|license|subscription)key(?:id)?"
    r"|authorization|(?:access|auth|gift|unlockedarticle)code|contrasena|contrasenya)\d?"
    r"|xamz.*|xgoog.*|aspsessionid.*|keypairid|googleaccessid|hdnts|hdnea|cfid|bearer|pass|pw|otp"
)
# These also number pages (?key=1234, ?session=2009), and such a number stays.
_SECRET_UNLESS_NUMBER = re.compile(r"(?:.*[^a-z])?(?:key|sig|o?auth|session|sess|clave)")
_PAGE_NUMBER = re.compile(r"\d{0,10}|\d{1,8}(?:[/.,_-]\d{1,8})+")
# These mostly name a story (?sid=aK3x9QbT0mPw), and are a session when the value is long.
_SECRET_IF_LONG = re.compile(r"s|sid|ssid|code|ticket|gift|sign|nonce|oscsid|zenid")
_LONG_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.%=-]{16,}")
_WEB_TOKEN = re.compile(r"eyJ[\w-]+\.[\w-]+\.")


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
    # A password may hold an @ of its own.
    return _parts(url)[0].rpartition("@")[2].removeprefix("www.")


def site_of(url: str) -> str:
    """The registered domain, so that politica.diari.example is part of diari.example."""
    return _registered_domain(host_of(url))


def without_secrets(url: str, depth: int = 0) -> str:
    """The address less user-info, tokens, sessions, signatures and keys, in nested addresses too.

    All else stays as it is spelled, since an archive knows a page by its exact address.
    """
    if "@" in url:
        url = _USER_INFO.sub("", url)
    first, *rest = _SEPARATOR.split(_PATH_SESSION.sub("", url))
    kept = [_without_encoded_secrets(first, depth)]
    opener, dropping = "", False
    for separator, part in zip(rest[::2], rest[1::2], strict=True):
        name, equals, value = part.partition("=")
        if dropping and separator in "?;" and not equals:
            continue  # still the secret's value
        dropping = False
        if not (equals and _is_secret(name, value)):
            kept += [opener if opener and separator[-1] in "&;" else separator]
            kept += [_without_encoded_secrets(part, depth)]
            opener = ""
        elif separator == ";" and "?" not in kept and not opener:
            kept.append("".join(value.partition("/")[1:]))  # the path goes on after ;jsessionid=
        else:
            opener, dropping = separator if separator[-1] in "?#" else opener, True
    return "".join(kept)


def _is_secret(name: str, value: str) -> bool:
    # userKey and user_key are one name.
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unquote(name)).lower().rstrip("[]_")
    bare = re.sub(r"[^a-z0-9]", "", name.replace("ñ", "n"))
    return "/" not in name and bool(
        _SECRET_NAME.fullmatch(bare)
        or (_SECRET_UNLESS_NUMBER.fullmatch(name) and not _PAGE_NUMBER.fullmatch(value))
        or (_SECRET_IF_LONG.fullmatch(bare) and _LONG_VALUE.fullmatch(value))
        or _WEB_TOKEN.match(value)
    )


def _without_encoded_secrets(part: str, depth: int) -> str:
    if "%" not in part or depth == _DEEPEST_NESTING or not (found := _ENCODED.search(part)):
        return part
    inner = unquote(found[0], errors="surrogateescape")
    clean = without_secrets(inner, depth + 1)
    if clean == inner:
        return part
    return part[: found.start()] + quote(clean, safe="", errors="surrogateescape")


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
