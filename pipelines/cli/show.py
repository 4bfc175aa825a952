"""Results, printed to stdout."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from pipelines.rendering import one_line

if TYPE_CHECKING:
    from pipelines.corpus.folder import Dataset


def show_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2))


def show_lines(rows: Iterable[Any]) -> None:
    for row in rows:
        sys.stdout.write(json.dumps(row, ensure_ascii=False) + "\n")


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that never wrap or cut a value, whatever the terminal's width."""
    body = list(rows)
    numeric = [any(isinstance(row[n], int) for row in body) for n in range(len(header))]
    cells = [[_cell(value) for value in row] for row in [header, *body]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        columns = zip(row, widths, numeric, strict=True)
        print("  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in columns).rstrip())
    print()


def show_dataset(dataset: "Dataset", as_json: bool = False) -> None:
    ledger = dataset.ledger
    if as_json:
        show_json(ledger)
        return
    show_table(
        ["stage", "kind", "in", "out", "dropped"],
        (
            [s["name"], s["kind"], s["in"], s["out"], counts_line(s["dropped"])]
            for s in ledger["stages"]
        ),
    )
    show_table(
        ["language", *ledger["splits"]],
        (
            [language, *(sizes.get(split, 0) for split in ledger["splits"])]
            for language, sizes in dataset.sizes.items()
        ),
    )
    call = f"datasets.load_dataset({str(dataset.folder)!r}, {next(iter(dataset.sizes))!r})"
    print(f"Load it{'' if dataset.complete else ' (it is incomplete)'} with {call}\n")


def counts_line(counts: dict[str, int]) -> str:
    return _cell(", ".join(f"{name} {count:,}" for name, count in counts.items()))


def _cell(value: object) -> str:
    # Crawled text must not send control codes to the terminal.
    return one_line(f"{value:,}" if isinstance(value, int) else str(value))
