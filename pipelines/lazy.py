"""Public names that import their module on first use, which keeps `newssum --help` quick."""

import ast
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any


def lazy_names(package: str) -> Callable[[str], Any]:
    """A `__getattr__` for `package`, giving the names that it imports under `if TYPE_CHECKING`.

    Type checkers and Python thus read one list.
    """

    def load(name: str) -> Any:
        if name not in (homes := _homes(package)):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module, original = homes[name]
        return getattr(import_module(module), original)

    return load


@cache
def _homes(package: str) -> dict[str, tuple[str, str]]:
    tree = ast.parse(Path(sys.modules[package].__file__ or "").read_bytes())
    return {
        alias.asname or alias.name: (statement.module or "", alias.name)
        for block in tree.body
        if isinstance(block, ast.If)
        for statement in block.body
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
    }
