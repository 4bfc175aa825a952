"""The ledger: what went into each stage, what came out, and why the rest did not."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

REJECTED_ROW = pa.schema(
    [(name, pa.string()) for name in ("kind", "title", "url", "stage", "reason", "place")]
)
_ROWS_PER_GROUP = 20_000
_REMEDIES = {
    "offline": "run without --offline",
    "private_address": "pass --allow-private if the pages are on your own network",
}


@dataclass
class _Stage:
    name: str
    kind: str
    dropped: Counter[str] = field(default_factory=Counter)


class Ledger:
    """Counts items of each kind through its stages, and writes a row for every one dropped."""

    def __init__(self, rejected: Path) -> None:
        self._writer = pq.ParquetWriter(rejected, REJECTED_ROW, compression="zstd")
        self._rows: list[tuple[str, ...]] = []
        self._entered: Counter[str] = Counter()
        self._kept: Counter[str] = Counter()
        self._stages: dict[str, _Stage] = {}

    def declare(self, kind: str, *stages: str) -> None:
        """Name, in order, the stages that items of this kind pass through."""
        self._stages.update({name: _Stage(name, kind) for name in stages})

    def enter(self, kind: str, count: int) -> None:
        self._entered[kind] += count

    def keep(self, kind: str, count: int) -> None:
        self._kept[kind] += count

    def drop(
        self, stage: str, reason: str, title: str | None, url: str | None, place: str | None = None
    ) -> None:
        self._stages[stage].dropped[reason] += 1
        self._rows.append(
            (self._stages[stage].kind, title or "", url or "", stage, reason, place or "")
        )
        if len(self._rows) >= _ROWS_PER_GROUP:
            self._flush()

    def balance(self) -> list[dict[str, Any]]:
        """The stages as ledger.json lists them. What is left must be what the dataset holds."""
        left = self._entered.copy()
        listed = []
        for stage in self._stages.values():
            entered = left[stage.kind]
            left[stage.kind] -= stage.dropped.total()
            counts = {"in": entered, "out": left[stage.kind]}
            dropped = dict(sorted(stage.dropped.items(), key=lambda item: (-item[1], item[0])))
            listed.append({"name": stage.name, "kind": stage.kind, **counts, "dropped": dropped})
        if left != self._kept:
            raise AssertionError(f"the ledger leaves {left}, but {self._kept} were written")
        return listed

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        rows, self._rows = self._rows, []
        if rows:
            self._writer.write_table(pa.table(list(zip(*rows, strict=True)), schema=REJECTED_ROW))


def explained(dropped: Counter[str]) -> str:
    """Why nothing is left, in brackets: the commonest reasons, and the options that lift any."""
    causes = ", ".join(f"{reason} {count:,}" for reason, count in dropped.most_common(6))
    remedies = " and ".join(remedy for reason, remedy in _REMEDIES.items() if dropped[reason])
    return f"({causes or 'the input is empty'}){f': {remedies}' if remedies else ''}"
