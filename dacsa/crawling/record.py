"""The record of what crawls have taken up. What came of each address is in the page store."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from dacsa.outlets import Outlet, outlet_from
from pipelines.errors import NewssumError
from pipelines.files import check_format, read_json, write_json
from pipelines.web.records import CLOSES_ARCHIVE, Outcome, Request
from pipelines.web.store import PageStore
from pipelines.web.urls import page_key

FILE = "crawl.sqlite"
_FORMAT = 1
_SCHEMA = f"""
PRAGMA user_version = {_FORMAT};
CREATE TABLE IF NOT EXISTS outlets (name TEXT PRIMARY KEY, entry TEXT);
CREATE TABLE IF NOT EXISTS addresses (
    key TEXT PRIMARY KEY, outlet TEXT, url TEXT, date TEXT, live INTEGER, capture TEXT
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_outlet ON addresses (outlet, key);
"""
NOT_FETCHED = "not_fetched"


class Address(NamedTuple):
    """`live` if the site itself lists it. `capture` is the timestamp that the index listed."""

    url: str
    date: str = ""
    live: bool = True
    capture: str = ""


class Standing(NamedTuple):
    """The last request worth making for an address, and what came of it so far."""

    request: Request
    outcome: Outcome


def standing(address: Address, store: PageStore) -> Standing:
    """The site is asked first. Only a page that is gone from it, not denied, has a second try."""
    plan = [Request(address.url)] if address.live else []
    plan += [Request(address.url, "archive", address.capture)] if address.capture else []
    for request in plan:
        outcome = store.get(request) or Outcome("retry", NOT_FETCHED, address.url)
        if outcome.status != "gone" or outcome.reason in CLOSES_ARCHIVE:
            break
    return Standing(request, outcome)


class CrawlRecord:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def outlets(self) -> list[Outlet]:
        rows = self._database.execute("SELECT entry FROM outlets ORDER BY name")
        return [outlet_from(json.loads(entry)) for (entry,) in rows]

    def put_outlet(self, outlet: Outlet) -> None:
        with self._database:
            entry = json.dumps(asdict(outlet))
            self._database.execute("REPLACE INTO outlets VALUES (?, ?)", (outlet.name, entry))

    def addresses(self, outlet: str) -> Iterator[Address]:
        query = "SELECT url, date, live, capture FROM addresses WHERE outlet = ? ORDER BY key"
        return map(Address._make, self._database.execute(query, (outlet,)))

    def add(self, outlet: str, addresses: Iterable[Address], room: float) -> int:
        """Record up to `room` new addresses and count them. Known ones gain what they lack."""
        added = 0
        with self._database as database:
            for address in addresses:
                values = address._asdict() | {"key": page_key(address.url), "outlet": outlet}
                known = database.execute(
                    "UPDATE addresses SET live = max(live, :live),"
                    " date = CASE date WHEN '' THEN :date ELSE date END,"
                    " capture = CASE capture WHEN '' THEN :capture ELSE capture END"
                    " WHERE key = :key",
                    values,
                ).rowcount
                if not known and added < room:
                    database.execute(
                        "INSERT INTO addresses"
                        " VALUES (:key, :outlet, :url, :date, :live, :capture)",
                        values,
                    )
                    added += 1
        return added


@contextmanager
def open_record(work: Path) -> Iterator[CrawlRecord]:
    path = work / FILE
    try:
        with closing(sqlite3.connect(path)) as database:
            check_format(database.execute("PRAGMA user_version").fetchone()[0], _FORMAT, str(path))
            # Damage in a table could otherwise pass for fewer addresses.
            if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("it fails SQLite's check")
            database.executescript(_SCHEMA)
            yield CrawlRecord(database)
    except sqlite3.OperationalError as error:
        raise NewssumError(
            f"{work} cannot be updated ({error}): make room on its disk, and run again."
        ) from None
    except sqlite3.DatabaseError as error:
        raise NewssumError(
            f"{path} is damaged ({error}): delete it and crawl again. Fetched pages are kept."
        ) from None


LIMITS = "limits.json"


def note_limit(work: Path, outlet: str, limit: int | None, is_new: bool) -> None:
    """An outlet is on trial from a first crawl with a limit until a crawl without one."""
    limited = _limited(work)
    on_trial = bool(limit) and limited.get(outlet, is_new)
    if on_trial != limited.get(outlet, False):
        write_json(work / LIMITS, limited | {outlet: on_trial})


def is_trial(work: Path, outlets: Iterable[str]) -> bool:
    limited, names = _limited(work), list(outlets)
    return bool(names) and all(limited.get(name) for name in names)


def _limited(work: Path) -> dict[str, bool]:
    return read_json(work / LIMITS) if (work / LIMITS).exists() else {}
