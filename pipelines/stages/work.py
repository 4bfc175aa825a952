"""The work folder: downloads, fetched pages and stage outputs, held by one run at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipelines.corpus.status import LOCK, reporting
from pipelines.files import PathLike, claim_format, remove_temporaries
from pipelines.locks import holding

WORK_FORMAT = 1
MARKER = "work.json"


@contextmanager
def open_work(work: PathLike) -> Iterator[Path]:
    folder = Path(work).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    # `newssum status` takes the lock for a moment, to see whether a run holds it.
    with holding(folder / LOCK, Path(work), "--work", patience=0.5):
        claim_format(folder / MARKER, WORK_FORMAT, f"The work folder {work}")
        remove_temporaries(folder)
        with reporting(folder):
            yield folder
