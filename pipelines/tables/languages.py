"""The language that a table or a file name declares."""

import re
from functools import lru_cache

from pipelines.tables.columns import plain
from pipelines.text.codes import language_names

_NAMES = {
    **dict.fromkeys(("cat", "catalan", "catala", "valencia", "valenciano", "valencian"), "ca"),
    **dict.fromkeys(
        ("spa", "esp", "spanish", "espanol", "espanyol", "castellano", "castella"), "es"
    ),
    **dict.fromkeys(("eng", "english", "ingles", "angles"), "en"),
}


@lru_cache(maxsize=1024)
def language_code(text: str) -> str | None:
    """A bare code for a tag such as es-ES or a name such as Català, else None."""
    from babel.core import get_global

    first = plain(re.split(r"[-_ (]", text.strip())[0])
    code = _NAMES.get(first) or get_global("language_aliases").get(first, first).split("_")[0]
    names = language_names()
    code = code if code in names else next((c for c in names if plain(names[c]) == first), None)
    return None if code in ("und", "mul", "zxx", "nan") else code
