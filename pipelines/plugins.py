"""Users' own systems, metrics and filters: finding them by name, and reporting their errors."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from traceback import extract_tb
from typing import Any

from pipelines.errors import NewssumError, cause_of

PREFIX = "py:"


def load_plugin(spec: str) -> Any:
    """The object that `py:module:name` names. The module may also be in the current folder.

    This runs the module, so `spec` must come from the user, never from a dataset or a checkpoint.
    """
    module, _, name = spec.removeprefix(PREFIX).partition(":")
    parts = [*module.split("."), *name.split(".")]
    if not (spec.startswith(PREFIX) and all(map(str.isidentifier, parts))):
        raise NewssumError(f"{spec!r} names no code: write py:module:name, such as py:mine:lead.")
    # Last, so that a file in the current folder never replaces a library that we import.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        loaded = import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise NewssumError(
                f"{spec}: there is no module {module} in {here} or on Python's path."
            ) from None
        raise NewssumError(f"{spec}: importing {module} failed: {_described(error)}") from error
    try:
        return attrgetter(name)(loaded)
    except AttributeError:
        place = getattr(loaded, "__file__", None) or module
        raise NewssumError(f"{spec}: {place} defines no {name}.") from None


def name_of(plugin: object) -> str:
    """What tables call a function, an object or a `py:module:name` that the user did not label."""
    if isinstance(plugin, str):
        return plugin.rpartition(":")[2]
    named = getattr(plugin, "func", plugin)  # a functools.partial has no name of its own
    name = getattr(named, "name", None) or getattr(named, "__name__", None)
    return name.strip("<>") if isinstance(name, str) else type(named).__name__


@contextmanager
def blaming(plugin: str, item: str) -> Iterator[None]:
    """Turn an error in users' code into one that names it ("The metric mine") and its input."""
    try:
        yield
    except NewssumError:
        raise
    except (Exception, SystemExit) as error:
        raise NewssumError(f"{plugin} failed on {item}: {_described(error)}") from error


def _described(error: BaseException) -> str:
    place = extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {cause_of(error)} ({place.filename}, line {place.lineno})."
