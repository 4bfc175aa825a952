"""Language tags and names."""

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
