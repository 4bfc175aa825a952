"""The fingerprint that keys every cache: of settings, input files, code and model weights."""

import ast
import dataclasses
import inspect
import json
import os
import re
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from datetime import date, timedelta
from enum import Enum
from functools import cache, partial
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple

import xxhash

from pipelines import IMPORTED_AT
from pipelines.errors import NewssumError
from pipelines.files import FAST_HASH, file_digest

# A trainer leaves these beside the weights; they are large and shape no prediction.
_TRAINING_STATE = ("optimizer", "scheduler", "rng_state", "trainer_state", "training_args", ".")
_NO_DATA = (".py", ".pyc", ".pyi", ".ipynb", ".log", ".md", "~", "__pycache__")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
# Random names for objects of this process. Holding each object keeps its id from being reused.
_TOKENS: dict[int, tuple[object, str]] = {}


class _Source(NamedTuple):
    """What a module's source refers to."""

    imports: list[str]
    top_level_imports: list[str]
    strings: set[str]


def fingerprint(*parts: object) -> str:
    """A digest of settings: JSON values, dataclasses, sets, paths and dates, however nested."""
    return xxhash.xxh3_128_hexdigest(_encoded(parts).encode())


def input_fingerprint(path: Path) -> str:
    """A digest of a file's bytes."""
    if not path.is_file():
        raise NewssumError(f"{path} is {'a folder, not a file' if path.is_dir() else 'missing'}.")
    return file_digest(path, FAST_HASH)


def code_fingerprint(*modules: str, on_disk: bool = False) -> str:
    """A digest of modules, the local modules that they import, their data files and libraries.

    After an edit, this process may run the old code, the new code or a mix, depending on what was
    reloaded. The digest then holds only for this process, until the next edit or reload.
    `on_disk` leaves that out, for comparing two processes' installations.
    """
    files, libraries = _scan(modules)
    digests = {path: input_fingerprint(path) for path in set().union(*files.values())}
    code = {name: [(path.name, digests[path]) for path in paths] for name, paths in files.items()}
    versions = [_versions(name) for name in sorted(libraries)]
    reloads = [] if on_disk else _reloads(digests, sorted(files))
    return fingerprint(code, versions, sys.version_info[:2], reloads)


def package_fingerprint(*packages: str) -> str:
    """Like `code_fingerprint`, of every file in `packages` and every installed library.

    This also covers modules that are imported by name, and it parses nothing, so it is quick.
    """
    folders = {name: path.parent for name in packages if (path := _locate(name))}
    files = {
        f"{name}/{path.relative_to(folder)}": path
        for name, folder in folders.items()
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    digests = {name: input_fingerprint(path) for name, path in files.items()}
    loaded = [name for name in sorted(sys.modules) if name.partition(".")[0] in packages]
    return fingerprint(digests, _installed(), sys.version, _reloads(files.values(), loaded))


def object_fingerprint(obj: object) -> str | None:
    """A digest of the code of a function, class or instance, but not of its settings or state.

    None if some of the code has no file, as in a notebook: its results must not be cached.
    """
    held = getattr(obj, "__dict__", {}).values()
    parts = [part for value in (obj, *filter(callable, held)) for part in _definitions(value)]
    modules = sorted({part.__module__ or "" for part in parts} - sys.stdlib_module_names)
    if not all(name and _locate(name) for name in modules):
        return None
    lines = [getattr(getattr(part, "__code__", None), "co_firstlineno", 0) for part in parts]
    names = [(part.__module__, part.__qualname__) for part in parts]
    # A library's class, such as a base class from torch, counts by the library's version.
    installed = {name for name in modules if _is_library(name, _locate(name))}
    versions = [_versions(name.partition(".")[0]) for name in sorted(installed)]
    modules = [name for name in modules if name not in installed or name == parts[0].__module__]
    code = code_fingerprint(*modules)
    # An object made before a reload still runs the old code.
    edited = code != code_fingerprint(*modules, on_disk=True)
    return fingerprint(code, versions, names, lines, [_token(part) for part in parts if edited])


def weights_fingerprint(name: str) -> str:
    """A digest of a folder's files, or the commit of a Hub model (the cached one when offline)."""
    if Path(name).is_dir():
        files = filter(Path.is_file, Path(name).iterdir())
        weights = (file for file in files if not file.name.startswith(_TRAINING_STATE))
        return fingerprint({file.name: input_fingerprint(file) for file in weights})
    from huggingface_hub import hf_hub_download

    from pipelines.pretrained import is_offline, quiet_loading

    try:
        config = hf_hub_download(name, "config.json", local_files_only=is_offline(name))
    except Exception:
        # This explains the error. It imports transformers, which a cached run should not pay for.
        with quiet_loading(name):
            raise
    # The Hub's cache keeps each file in a folder named after its commit.
    return Path(config).parent.name


def _encoded(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=_as_json)


def _as_json(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Set):
        return sorted(value, key=_encoded)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, re.Pattern):
        return value.pattern, value.flags
    if isinstance(value, bytes | date | timedelta | Enum | range):
        return repr(value)
    raise TypeError(f"a setting of type {type(value).__name__} has no fingerprint")


def _reloads(files: Iterable[Path], modules: Iterable[str]) -> list[str]:
    """If a file was edited while this process ran: a name for each module as it is loaded now."""
    if not any(path.stat().st_ctime > IMPORTED_AT for path in files):
        return []
    # Reloading a module gives it a new spec.
    return [_token(getattr(sys.modules.get(name), "__spec__", None)) for name in modules]


def _token(value: object) -> str:
    return _TOKENS.setdefault(id(value), (value, uuid.uuid4().hex))[1]


def _definitions(value: object) -> list[type]:
    """The functions and classes whose code runs when `value` is used."""
    if isinstance(value, partial):
        return _definitions(value.func)
    if inspect.ismethod(value):
        return _definitions(value.__self__) + _definitions(value.__func__)
    if inspect.isfunction(value):
        return [value]  # type: ignore[list-item]
    return list((value if isinstance(value, type) else type(value)).__mro__)


def _scan(roots: Sequence[str]) -> tuple[dict[str, list[Path]], set[str]]:
    """The source and data files of each module that `roots` need, and the libraries."""
    # A root's package is read even where it is installed: its code can change within a version.
    ours = {"pipelines", *(name.partition(".")[0] for name in roots)}
    files: dict[str, list[Path]] = {}
    libraries: set[str] = set()
    seen: set[tuple[str, bool]] = set()
    waiting = [(name, True) for name in roots]
    locate = cache(_locate)
    while waiting:
        name, whole = entry = waiting.pop()
        package = name.partition(".")[0]
        if entry in seen or package in sys.stdlib_module_names or package in libraries:
            continue
        seen.add(entry)
        path = locate(name)
        if package not in ours and _is_library(name, path):
            libraries.add(package)
        elif path:  # `from module import function` also arrives as "module.function", with no file
            parent = name.rpartition(".")[0]
            inside = name if path.stem == "__init__" else parent
            source = _parse(path, inside, input_fingerprint(path))
            files[name] = [path, *_data_files(path, bool(inside), source.strings)]
            # Of a parent package, only the top level runs. The same goes for this module, or
            # every stage would depend on torch's version by way of `weights_fingerprint`.
            imports = source.imports if whole and name != __name__ else source.top_level_imports
            waiting += [(imported, True) for imported in imports]
            waiting += [(parent, False)] if parent else []
    return files, libraries


def _is_library(name: str, path: Path | None) -> bool:
    package = name.partition(".")[0]
    installed = path and package != "pipelines" and _LIBRARY_FOLDERS.intersection(path.parts)
    return bool(installed and _versions(package))


def _locate(name: str) -> Path | None:
    """The file of a module, found without running it or its packages."""
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__dict__", {}).get("__file__")
    else:
        package, *rest = name.split(".")
        try:
            spec = find_spec(package)
        except (ImportError, ValueError):
            return None
        for part in rest:
            folders = spec and spec.submodule_search_locations
            spec = PathFinder.find_spec(part, list(folders)) if folders else None
        origin = spec and spec.origin
    return Path(origin) if origin and Path(origin).is_file() else None


@cache
def _parse(path: Path, package: str, digest: str) -> _Source:
    """`digest` is only part of the cache's key, so that an edited file is parsed again."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # a compiled extension, or a file that is being edited
        return _Source([], [], set())
    nodes = list(ast.walk(tree))
    texts = (node.value for node in nodes if isinstance(node, ast.Constant))
    strings = {text for text in texts if isinstance(text, str)}
    return _Source(list(_imports(nodes, package)), list(_imports(tree.body, package)), strings)


def _imports(nodes: Iterable[ast.AST], package: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            try:
                module = resolve_name("." * node.level + (node.module or ""), package)
            except ImportError:  # a relative import that cannot run either
                continue
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _data_files(module: Path, in_package: bool, strings: set[str]) -> list[Path]:
    """The data files beside a module, and those in the folders beside it that it names.

    A module outside a package often shares its folder with datasets and logs. There, a file
    counts only if it has the module's name or if a string in the module names it or its start.
    """
    named = {text.removeprefix("./").partition("/")[0] for text in strings}
    starts = (f"{module.stem}.", *(name for name in named if len(name) > 3))
    found: list[Path] = []
    for entry in _entries(module.parent):
        if entry.is_file():
            if in_package or entry.name in named or entry.name.startswith(starts):
                found.append(Path(entry))
        elif entry.name in named and entry.is_dir():
            found += [Path(inner) for inner in _entries(Path(entry)) if inner.is_file()]
    return sorted(found)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return [e for e in entries if not e.name.startswith(".") and not e.name.endswith(_NO_DATA)]


@cache
def _versions(library: str) -> dict[str, str]:
    """The library's version and those of what it requires, which shape its output too."""
    names = [library] if _version(library) else [*_distributions().get(library, [])]
    required = [line for name in names for line in metadata.requires(name) or []]
    names += [re.split(r"[^\w.-]", line)[0] for line in required if "extra ==" not in line]
    return {name: _version(name) for name in names}


@cache
def _version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return ""


@cache
def _installed() -> list[str]:
    return sorted({f"{found.name} {found.version}" for found in metadata.distributions()})


_distributions = cache(metadata.packages_distributions)
