"""Digests of everything that a stage's output depends on: code, libraries, settings, inputs."""

import ast
import dataclasses
import json
import re
import sys
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import xxhash

from pipelines.errors import NewssumError


def fingerprint(*parts: object) -> str:
    encoded = json.dumps(parts, sort_keys=True, default=dataclasses.asdict)
    return xxhash.xxh3_128_hexdigest(encoded.encode())


def input_fingerprint(path: Path) -> str:
    digest = xxhash.xxh3_128()
    if not path.is_file():
        raise NewssumError(f"{path} is {'a folder, not a file' if path.is_dir() else 'missing'}.")
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


@cache
def code_fingerprint(module: str) -> str:
    """Covers `module`, all of ours that it imports, their data files and library versions."""
    ours = {"pipelines", module.partition(".")[0]}
    sources: dict[str, str] = {}
    libraries: set[str] = set()
    waiting = [module]
    while waiting:
        name = waiting.pop()
        package = name.partition(".")[0]
        if package not in ours:
            libraries.add(package)
        elif name not in sources and (path := _source_of(name)):
            sources[name], imports = _read_module(path)
            waiting.extend(imports)
    versions = [_versions(name) for name in sorted(libraries - sys.stdlib_module_names)]
    return fingerprint(sources, versions, sys.version_info[:2])


def _source_of(name: str) -> Path | None:
    package, *rest = name.split(".")
    spec = find_spec(package)
    assert spec and spec.origin
    stem = Path(spec.origin).parent.joinpath(*rest)
    # `from module import function` also arrives here, as "module.function", and has no file.
    return next((p for p in (stem / "__init__.py", stem.with_suffix(".py")) if p.is_file()), None)


@cache
def _read_module(path: Path) -> tuple[str, list[str]]:
    imports: list[str] = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            imports.extend(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            imports.extend([node.module, *(f"{node.module}.{alias.name}" for alias in node.names)])
    files = [path, *sorted(path.parent.glob("*.toml"))]
    return fingerprint([input_fingerprint(file) for file in files]), imports


@cache
def _versions(library: str) -> dict[str, str]:
    """The library's version and those of what it requires, which shape its output too."""
    names = [library] if _version(library) else metadata.packages_distributions().get(library, [])
    required = [line for name in names for line in metadata.requires(name) or []]
    names += [re.split(r"[^\w.-]", line)[0] for line in required if "extra ==" not in line]
    return {name: _version(name) for name in names}


@cache
def _version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return ""
