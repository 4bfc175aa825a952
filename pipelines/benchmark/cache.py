"""Every prediction and score that a results folder has seen, by a key of all that made it."""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pipelines.errors import NewssumError
from pipelines.files import check_format

CACHE = "cache.sqlite"
_FORMAT = 1
_COMMIT_SECONDS = 1.0
_PAGE_CACHE_KIB = 64 << 10


class Cache:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._committed = 0.0

    def get(self, keys: Sequence[str]) -> list[Any]:
        query = "SELECT value FROM kept WHERE key = ?"
        rows = (self._database.execute(query, (key,)).fetchone() for key in keys)
        return [json.loads(row[0]) if row else None for row in rows]

    def put(self, key: str, value: Any) -> None:
        self._database.execute("REPLACE INTO kept VALUES (?, ?)", (key, json.dumps(value)))
        if time.monotonic() - self._committed > _COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        self._database.commit()
        self._committed = time.monotonic()


@contextmanager
def open_cache(out: Path) -> Iterator[Cache]:
    """Also claims `out`: for one run at a time, and not if it holds another program's results."""
    path = out / CACHE
    for name in ("report.html", "results.json", "results.csv", "results.md", "results.tex"):
        if (out / name).exists() and not path.exists():
            raise NewssumError(f"{out / name} would be overwritten: give another --out.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            check_format(database.execute("PRAGMA user_version").fetchone()[0], _FORMAT, str(path))
            database.execute(f"PRAGMA user_version = {_FORMAT}")
            # Keys are random. With row ids, values are appended and only the index is shuffled.
            database.execute("CREATE TABLE IF NOT EXISTS kept (key PRIMARY KEY, value)")
            database.execute(f"PRAGMA cache_size = -{_PAGE_CACHE_KIB}")
            try:
                yield Cache(database)
            finally:
                database.commit()
    except sqlite3.DatabaseError as error:
        remedies = {
            sqlite3.SQLITE_BUSY: "another run is using it, so wait or give another --out",
            sqlite3.SQLITE_FULL: "free some space",
        }
        remedy = remedies.get(error.sqlite_errorcode, "delete it to compute everything again")
        raise NewssumError(f"{path} cannot be used ({error}): {remedy}.") from None
