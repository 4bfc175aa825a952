"""The rows and cells that reading a table gives."""

import ast
import json
import re
from contextlib import suppress
from typing import Any, NamedTuple


class Row(NamedTuple):
    """`cells` has every wanted column's key, with None where the table has no value."""

    line: int
    cells: dict[str, Any]
    sheet: str = ""


class BadRow(NamedTuple):
    """`problem` is a snake_case reason to count by, and `cause` is for a person."""

    line: int
    problem: str
    cause: str
    sheet: str = ""


# A line number and the cells that start on it, before the columns are known.
Cells = tuple[int, list[Any]]


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and (not cell or cell.isspace()))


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


def documents_of(cell: Any) -> list[str]:
    """A cell's texts. Each may also be an object with a `text`, as a story's sources are."""
    texts = (item.get("text") if isinstance(item, dict) else item for item in items_of(cell))
    return [text for text in texts if isinstance(text, str)]


def _python_list(text: str) -> Any:
    """NumPy, and so `datasets`, prints ['a' 'b'], which Python would read as ['ab']."""
    return ast.literal_eval(_ITEM_END.sub(lambda end: end[1] + ("," if end[3] else ""), text))
