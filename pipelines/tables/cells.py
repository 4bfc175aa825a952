"""Cells that hold lists."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

_PRINTED_LIST = re.compile(r"""\[(?:["'{].*["'}])?\]""", re.DOTALL)
# A string or the end of an object, and the gap if another follows with no comma between.
_ITEM_END = re.compile(r"""((["'])(?:(?!\2)[^\\]|\\.)*+\2?|\})(\s+(?=["'{]))?""", re.DOTALL)


def items_of(cell: Any) -> list[Any]:
    """A CSV holds a list as its printed form, which would otherwise pass for one long text."""
    if isinstance(cell, str) and _PRINTED_LIST.fullmatch(cell):
        for parse in (json.loads, _python_list):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError):
                cell = parse(cell)
                break
    return cell if isinstance(cell, list) else [cell]


def _python_list(text: str) -> Any:
    """NumPy, and so `datasets`, prints ['a' 'b'], which Python would read as ['ab']."""
    return ast.literal_eval(_ITEM_END.sub(lambda end: end[1] + ("," if end[3] else ""), text))
