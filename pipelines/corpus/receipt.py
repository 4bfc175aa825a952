"""A finished build's receipt, by which a rerun sees that it has nothing to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipelines.corpus.folder import FIXED_FILES, LEDGER, Dataset
from pipelines.files import FAST_HASH, file_digests, write_json, write_text
from pipelines.stages.fingerprint import fingerprint, input_fingerprint, package_fingerprint

# The page store's files, but for its lock.
PAGES = ("pages/*.warc.gz", "pages/index.sqlite*", "pages/store.json")


@dataclass(frozen=True)
class Receipt:
    """`asked` is the fingerprint of a build's code, settings and inputs when it began.

    `stores` are patterns for the files in `work` that it reads and may add to, such as pages.
    """

    work: Path
    asked: str
    stores: Sequence[str]

    def _stored(self) -> str:
        """By size and time alone: only newssum writes these files, and they may hold terabytes."""
        paths = sorted(path for pattern in self.stores for path in self.work.glob(pattern))
        return fingerprint([(p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in paths])

    def save(self, dataset: Dataset) -> None:
        write_text(self._path(dataset), self._stored())

    def covers(self, dataset: Dataset) -> bool:
        """Whether this very build wrote `dataset`, and only `annotate` has touched either since."""
        path = self._path(dataset)
        return path.is_file() and path.read_bytes() == self._stored().encode()

    def _path(self, dataset: Dataset) -> Path:
        return self.work / "builds" / fingerprint(self.asked, _as_built(dataset))


def pass_receipt_on(earlier: Dataset, annotated: Dataset) -> None:
    """Let a receipt that covers `earlier` cover `annotated`, whose files must all be written."""
    built = {"was": _as_built(earlier), "is": _content(annotated)}
    write_json(annotated.folder / LEDGER, {**annotated.ledger, "built": built})


def _as_built(dataset: Dataset) -> str:
    content, built = _content(dataset), dataset.ledger.get("built", {})
    return built["was"] if built.get("is") == content else content


def _content(dataset: Dataset) -> str:
    paths = (dataset.folder / name for name in (*FIXED_FILES, *dataset.own_files) if name != LEDGER)
    digests = [path.is_file() and input_fingerprint(path) for path in paths]
    return fingerprint({**dataset.ledger, "built": None}, digests)


def receipt_for(
    work: Path,
    package: str,
    settings: object,
    inputs: Mapping[str, Sequence[Path]],
    stores: Sequence[str],
) -> Receipt | None:
    """None if an input is no readable file or folder, such as a name on the Hub.

    Also None if one of the `settings` asks to retry pages: such a build is never up to date.
    """
    if isinstance(settings, tuple) and any(getattr(part, "retry", None) for part in settings):
        return None
    # A first build is sure to need the inputs' SHA-256 for its ledger, so one reading gives both.
    algorithms = [FAST_HASH] if (work / "builds").exists() else [FAST_HASH, "sha256"]
    try:
        contents = {
            role: [(str(path), str(path.resolve()), _contents(path, algorithms)) for path in paths]
            for role, paths in inputs.items()
        }
    except OSError:
        return None
    code = package_fingerprint("pipelines", package)
    return Receipt(work, fingerprint(code, settings, contents), stores)


def _contents(path: Path, algorithms: Sequence[str]) -> dict[str, str]:
    if not (path.is_file() or path.is_dir()):
        raise FileNotFoundError(path)
    files = filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]
    return {str(f.relative_to(path)): file_digests(f, *algorithms)[FAST_HASH] for f in files}
