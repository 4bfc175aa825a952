"""Language tags, and the names of languages and months."""

import re
from functools import cache


def bare_code(tag: str) -> str:
    """The language of a tag such as pt_BR or zh-Hant, without its region or script."""
    return tag.strip().lower().replace("_", "-").partition("-")[0]


@cache
def language_names() -> dict[str, str]:
    """English names by code."""
    from babel import Locale

    # Gun has a Wikinews edition, but no name in Babel.
    return {str(code): name for code, name in Locale("en").languages.items()} | {"guw": "Gun"}


# Accepted spellings that the locales' data lack.
_ALSO = {"en": {"sept": 9}, "es": {"setiembre": 9, "set": 9}}


@cache
def month_numbers(locale: str) -> dict[str, int]:
    """By lower-case name, whole or abbreviated. An unknown locale has none."""
    from babel import Locale, UnknownLocaleError

    try:
        names = Locale.parse(locale).months
    except (UnknownLocaleError, ValueError):
        return {}
    # Catalan months come with their preposition: "de gener", "d’abril".
    return _ALSO.get(locale, {}) | {
        re.sub(r"^de |^d’|\.+$", "", name.lower()): number
        for context in ("format", "stand-alone")
        for width in ("abbreviated", "wide")
        for number, name in names[context][width].items()
    }
