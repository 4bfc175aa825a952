"""The names of the months in each language."""

import re
from functools import cache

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
