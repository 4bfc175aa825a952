"""Files: writing them whole or not at all, their digests, and spilling values to disk."""

import hashlib
import json
import marshal
import os
import time
import uuid
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import xxhash

from pipelines.errors import NewssumError

PathLike = str | os.PathLike[str]

FAST_HASH = "xxh3_128"
# The coarsest step of file times on common file systems.
_CLOCK_STEP_SECONDS = 2
_SPILL_BYTES_IN_MEMORY = 16 << 20
_DIGESTS: dict[tuple[object, ...], dict[str, str]] = {}


class Spill:
    """A list of plain values (strings, numbers, lists, dicts) that waits in a temporary file."""

    def __init__(self, folder: Path | None = None) -> None:
        place = str(folder) if folder else None
        self._file = SpooledTemporaryFile(_SPILL_BYTES_IN_MEMORY, dir=place)  # noqa: SIM115
        self._offsets = array("Q", [0])

    def append(self, value: Any) -> None:
        end = self._offsets[-1]
        if self._file.tell() != end:  # a seek would flush the write buffer
            self._file.seek(end)
        self._offsets.append(end + self._file.write(marshal.dumps(value)))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        start, end = self._offsets[index : index + 2]
        self._file.seek(start)
        return marshal.loads(self._file.read(end - start))

    def close(self) -> None:
        self._file.close()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        # Without this, a power cut can leave the new name on an empty file.
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_temporaries(folder: Path) -> None:
    """Remove what `replacing` left when its run was killed. No run may be writing in `folder`."""
    for path in folder.rglob(f".*.{'[0-9a-f]' * 8}.tmp"):
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2) + "\n")


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    return file_digests(path, algorithm)[algorithm]


def file_digests(path: Path, *algorithms: str) -> dict[str, str]:
    """Several digests from one reading. They are remembered until the file changes."""
    found = path.stat()
    # No program can set the change time, but two writes in quick succession may share one.
    settled = time.time() - found.st_ctime > _CLOCK_STEP_SECONDS
    version = (found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
    known = _DIGESTS.setdefault((path.absolute(), *version), {}) if settled else {}
    hashes = {
        name: xxhash.xxh3_128() if name == FAST_HASH else hashlib.new(name)
        for name in algorithms
        if name not in known
    }
    if hashes:
        with path.open("rb") as file:
            while block := file.read(1 << 18):
                for digest in hashes.values():
                    digest.update(block)
    known.update((name, digest.hexdigest()) for name, digest in hashes.items())
    return {name: known[name] for name in algorithms}


def check_format(found: object, known: int, what: str) -> None:
    """Refuse what a newer release stored, rather than misread it."""
    if not isinstance(found, int) or found > known:
        raise NewssumError(
            f"{what} has format {found}, and this newssum reads up to {known}: upgrade newssum."
        )


def claim_format(marker: Path, known: int, what: str) -> None:
    """Mark a new folder with its format, or check the mark of one that exists."""
    if not marker.exists():
        write_json(marker, {"format": known})
    match read_json(marker):
        case {"format": found}:
            check_format(found, known, what)
        case _:
            raise NewssumError(f"{marker} names no format: restore or delete it.")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise NewssumError(f"{path} is not valid JSON ({error}): restore or delete it.") from None


def stays_inside(name: object) -> bool:
    """Whether a name that a folder lists is a path within it. The folder may be someone else's."""
    path = Path(name) if isinstance(name, str) and name.isprintable() else Path()
    return bool(path.parts) and not path.anchor and ".." not in path.parts


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def as_paths(value: PathLike | Iterable[PathLike] | None) -> list[Path]:
    """The Python API takes one path or several wherever an option repeats."""
    if value is None:
        return []
    return [Path(value)] if isinstance(value, str | os.PathLike) else [Path(item) for item in value]


def describe_input(path: Path) -> dict[str, str]:
    """Provenance that is safe to publish: the name without its folder, and the checksum."""
    return {"name": path.name, "sha256": file_digest(path)}
