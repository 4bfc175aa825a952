"""Tells texts from paths and from rows, for the calls that take all three."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pipelines.example import Example
from pipelines.tables.memory import Data

_EXTENSION = re.compile(r"\S\.[A-Za-z][A-Za-z0-9]{0,6}$")
_SENTENCE_END = re.compile(r"[.!?…。！？؟।][\"'”’»)]*\s*$")
_LONGEST_NAME = 255


def texts_and_paths(given: Data) -> tuple[list[str | Path], Data]:
    """Texts (as `str`) and paths (as `Path`) with None, or else no items and a table in memory."""
    items: Any = [given] if isinstance(given, str | os.PathLike | Example) else given
    if isinstance(items, Mapping) or hasattr(items, "columns") or hasattr(items, "column_names"):
        return [], items
    if not isinstance(items, Iterable):
        return [], items
    items = list(items)
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return [], items
    return [
        item if isinstance(item, str) and _is_text(item) else Path(item) for item in items
    ], None


def _is_text(string: str) -> bool:
    """In doubt it is a path: a mistyped file name must give an error, and never a summary."""
    if "\n" in string or not string.strip():
        return True
    # Unlike Path.exists, this does not raise for a name that is too long.
    if os.path.lexists(string) or (string.isascii() and " " not in string):
        return False
    if len(string) > _LONGEST_NAME or _SENTENCE_END.search(string):
        return True
    return len(string.split()) > 4 and not (_EXTENSION.search(string) or {*"/\\"} & {*string})
