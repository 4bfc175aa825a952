"""Results laid out as the papers' tables, for every output format to draw."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pipelines.benchmark.results import MONOLINGUAL, SOURCE, Results, Row

QUALITY = {
    "rouge1": "R-1",
    "rouge2": "R-2",
    "rougeL": "R-L",
    "rougeLsum": "R-Lsum",
    "bertscore": "BERTScore",
}
INDICATORS = {
    "coverage": "Coverage",
    "reordering": "Reordering",
    "abstractivity": "Abstractivity",
    "novel1": "Novel 1-grams",
    "novel4": "Novel 4-grams",
}
_LENGTHS = {"words": "Words", "sentences": "Sentences"}
_PARTS = {
    f"{metric}_{part}": f"{label} {part[0].upper()}"
    for metric, label in QUALITY.items()
    for part in ("precision", "recall")
}
_SPLITS = {"test.i": "TESTI", "test.ni": "TESTNI"}
LEGEND = (
    "the best, and those not significantly worse "
    "(paired sign-flip test with Holm's correction, p >= 0.05)"
)


class Line(NamedTuple):
    """`group` is a split or a metric. `apart` starts a group, or the oracles within one."""

    group: str
    system: str
    oracle: bool
    apart: bool
    cells: list[Row | None]


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    lines: list[Line]
    # Too much for a terminal, where only the main tables are shown.
    detail: bool = False

    @property
    def has_marks(self) -> bool:
        return any(cell and cell["mark"] for line in self.lines for cell in line.cells)


def split_label(split: str) -> str:
    return _SPLITS.get(split, split)


def table_notes(results: Results) -> list[str]:
    """What a reader must know of the scores, wherever a table is shown."""
    budget = f"Budget of extractive systems and prompts: {results.about['budget']}."
    return [budget, *results.about["notes"]]


def result_tables(results: Results) -> list[Table]:
    return [table for table in _tables(results) if table.lines]


def _tables(results: Results) -> Iterator[Table]:
    cells = {
        (r["split"], r["language"], r.get("subset", ""), r["metric"], r["system"]): r
        for r in [*results.rows, *results.breakdowns]
    }
    splits = {split: split_label(split) for split, *_ in cells}
    languages = sorted({language for _, language, *_ in cells} - {"all"})
    systems = {name: system["oracle"] for name, system in results.about["systems"].items()}

    def by_metric(title: str, metrics: dict[str, str], language: str, subset: str = "") -> Table:
        def cell(split: str, metric: str, system: str) -> Row | None:
            return cells.get((split, language, subset, metric, system))

        detail = metrics is _PARTS or language != "all"
        return _table(title, "Split", splits, metrics, systems, cell, detail)

    def by_part(title: str, split: str, parts: dict[tuple[str, str], str]) -> Table:
        def cell(metric: str, part: tuple[str, str], system: str) -> Row | None:
            return cells.get((split, *part, metric, system))

        return _table(f"{title}, {splits[split]}", "Metric", QUALITY, parts, systems, cell, True)

    for language in ["all", *languages] if len(languages) > 1 else ["all"]:
        suffix = "" if language == "all" else f", {language}"
        yield by_metric(f"Quality (F1){suffix}", QUALITY | _LENGTHS, language)
        yield by_metric(f"Abstractivity{suffix}", INDICATORS, language)
        if language == "all":
            yield by_metric("Without cross-lingual samples", QUALITY | _LENGTHS, "all", MONOLINGUAL)
            yield by_metric("Precision and recall", _PARTS, "all")
    for split in splits:
        if len(languages) > 1:
            for title, subset in [("", ""), (" without cross-lingual samples", MONOLINGUAL)]:
                parts = {(language, subset): language for language in [*languages, "all"]}
                yield by_part(f"By language{title}", split, parts)
        for language in languages:
            sizes = {
                subset: row["n"]
                for (part, code, subset, metric, _), row in cells.items()
                if (part, code) == (split, language)
                and subset.startswith(SOURCE)
                and metric in QUALITY
            }
            parts = {
                (language, s): f"{s.removeprefix(SOURCE)} (n={sizes[s]:,})" for s in sorted(sizes)
            }
            yield by_part(f"By newspaper, {language}", split, parts)


def _table(
    title: str,
    grouped_by: str,
    groups: dict[str, str],
    columns: dict,
    systems: dict[str, bool],
    cell: Callable[..., Row | None],
    detail: bool,
) -> Table:
    """Groups and columns that hold nothing are left out."""
    ordered: Sequence[str] = sorted(systems, key=systems.__getitem__)
    shown = [c for c in columns if any(cell(group, c, ordered[0]) for group in groups)]
    lines: list[Line] = []
    for group, label in groups.items():
        for number, system in enumerate(ordered):
            found = [cell(group, column, system) for column in shown]
            if any(found):
                apart = bool(lines) and (number == 0 or systems[system] != lines[-1].oracle)
                lines.append(Line(label, system, systems[system], apart, found))
    return Table(title, [grouped_by, "System", *(columns[c] for c in shown)], lines, detail)
