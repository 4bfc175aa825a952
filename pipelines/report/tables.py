"""A dataset's figures as tables, the same in the terminal, the page and the card."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

Figures = Mapping[str, Any]
_ABSTRACTIVITY = {
    "coverage": "Coverage",
    "density": "Density",
    "compression": "Compression",
    "abstractivity": "Abstractivity",
    "novel1": "Novel words",
    "novel4": "Novel 4-grams",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def overview(counts: Figures) -> Table:
    """Table 1 of Calizzano et al."""
    crossing = counts["all"]["cross_lingual"] is not None
    header = ["Language", "Rows", *["Cross-lingual"] * crossing]
    header += ["Input words/row", "Input sents/row", "Summary words/row", "Summary sents/row"]
    rows = []
    for name, each in _languages(counts):
        share = each["cross_lingual"] or 0
        means = (
            each[s][f"{n}_per_row"] for s in ("input", "summary") for n in ("words", "sentences")
        )
        shares = [f"{share:,} ({share / each['rows']:.1%})"] * crossing
        rows.append([name, f"{each['rows']:,}", *shares, *(_number(mean, 1) for mean in means)])
    note = "Over every row. Punctuation counts as no word."
    total = counts["all"]
    if gone := [
        f"{total['rows'] - total[s]['rows']:,} have no {s}"
        for s in ("input", "summary")
        if total[s]["rows"] < total["rows"]
    ]:
        note += f" The means leave out texts that are gone: of the rows, {' and '.join(gone)}."
    return Table("Languages", header, rows, note)


def sizes(counts: Figures, by: str) -> list[Table]:
    """Tables 1 to 4 of Ahuir et al.; `by` is "split" or "source"."""
    header = [by.title(), "Rows", "Input words", "Vocabulary", "Sents/row", "Words/sent"]
    header += ["Summary vocabulary", "Summary sents/row", "Summary words/sent"]
    return [
        Table(
            f"{language}, by {by}",
            header,
            [_size_row(*item) for item in [*each[f"{by}s"].items(), ("all", each["all"])]],
        )
        for language, each in counts["languages"].items()
        if each[f"{by}s"]
    ]


def placement(counts: Figures, splits: list[str]) -> list[Table]:
    found = {
        f"Rows of each source in {language}": {n: s["splits"] for n, s in each["sources"].items()}
        for language, each in counts["languages"].items()
    } | {"Documents of the most cited sites": counts["cited_sites"]}
    return [
        Table(title, ["Source", *splits], [_by_split(*i, splits=splits) for i in sources.items()])
        for title, sources in found.items()
        if sources
    ]


def leaks(statistics: Figures, splits: list[str]) -> Table:
    found = statistics["counts"]["leaks"]
    rows = [_by_split(kind.replace("_", "-"), found[kind], splits=splits) for kind in found]
    note = (
        "Rows that share this with a row of another split, in any language; every row is checked."
    )
    return Table("Leaks between splits", ["Same", *splits], rows, note)


def measures(sample: Figures) -> list[Table]:
    """Table 2 of Calizzano et al., and how much the summaries copy."""
    if not sample["all"]["rows"]:
        return []
    scope = "Every row that has text is measured."
    if not sample["every_row"]:
        scope = (
            f"Estimated from a sample of {sample['all']['rows']:,} rows (seed {sample['seed']}), "
            "± half the 95% interval; `newssum report --sample N` measures more."
        )
    budget = f" A selector keeps {sample['budget']}." if sample["selectors"] else ""
    rows = list(_languages(sample))
    return [
        _measured("ROUGE recall of the summaries", _recalls(sample), rows, scope + budget),
        _measured("Abstractivity of the summaries", _ABSTRACTIVITY, rows, scope),
    ]


def measures_in_detail(sample: Figures) -> Table:
    rows = [
        (f"{language} {name}", figures)
        for language, each in sample["languages"].items()
        for name, figures in [*each["splits"].items(), *each["sources"].items()]
    ]
    return _measured("By split and source", _recalls(sample) | _ABSTRACTIVITY, rows, "")


def stages(ledger: Figures) -> Table:
    rows = [
        [
            f"{stage['name']} ({stage['kind']}s)",
            *(f"{stage[end]:,}" for end in ("in", "out")),
            ", ".join(f"{reason} {count:,}" for reason, count in stage["dropped"].items()),
        ]
        for stage in ledger["stages"]
    ]
    return Table("Ledger", ["Stage", "In", "Out", "Dropped"], rows)


def licences(counts: Figures) -> Table:
    rows = [
        [e["language"], e["licence"], f"{e['rows']:,}", e["first"] or "-", e["last"] or "-"]
        for e in counts["licences"]
    ]
    return Table("Licences", ["Edition", "Licence", "Rows", "First date", "Last date"], rows)


def _recalls(sample: Figures) -> dict[str, str]:
    names = ["input", *sample["selectors"]]
    return {f"{name}_rouge{n}_recall": f"R-{n} {name}" for name in names for n in (1, 2)}


def _measured(
    title: str, columns: dict[str, str], groups: list[tuple[str, Figures]], note: str
) -> Table:
    rows = [
        [name, f"{each['rows']:,}", *(_estimate(**each["measures"][key]) for key in columns)]
        for name, each in groups
    ]
    return Table(title, ["Language", "Rows measured", *columns.values()], rows, note)


def _estimate(mean: float | None, margin: float | None) -> str:
    if mean is None or margin == 0:
        return _number(mean)
    return f"{_number(mean)} ±{'?' if margin is None else _number(margin)}"


def _languages(figures: Figures) -> Iterator[tuple[str, Figures]]:
    yield from ((language, each["all"]) for language, each in figures["languages"].items())
    if len(figures["languages"]) > 1:
        yield "all", figures["all"]


def _size_row(name: str, figures: Figures) -> list[str]:
    row = [name, f"{figures['rows']:,}", f"{figures['input']['words']:,}"]
    for side in (figures["input"], figures["summary"]):
        means = side["sentences_per_row"], side["words_per_sentence"]
        row += [f"{side['vocabulary']:,}", *map(_number, means)]
    return row


def _by_split(name: str, counts: dict[str, int], *, splits: list[str]) -> list[str]:
    return [name, *(f"{counts.get(split, 0):,}" for split in splits)]


def scores(statistics: Figures) -> list[Table]:
    """The mean of each annotated column by split, or no table for a dataset without any."""
    columns = statistics.get("scores", {}).get("columns", {})
    rows = []
    for name, column in columns.items():
        for split in dict.fromkeys(group["name"] for group in column["splits"]):
            groups = [group for group in column["splits"] if group["name"] == split]
            count = sum(group["rows"] for group in groups)
            mean = sum(group["mean"] * group["rows"] for group in groups) / count
            rows.append([name, split, f"{count:,}", _number(mean)])
    note = "Each summary against its own documents. A row that was not scored has null."
    return [Table("Scores", ["Column", "Split", "Rows scored", "Mean"], rows, note)] * bool(columns)


def score_settings(ledger: Figures) -> Table:
    rows = [[each["metric"], each["signature"]] for each in ledger.get("annotations", [])]
    return Table("Settings of the scores", ["Metric", "Signature"], rows)


def backed(statistics: Figures) -> Iterator[Table]:
    header = ["Site", "Pages", "Pages that back a sentence", "Sentences backed/page"]
    for column, sites in statistics.get("scores", {}).get("backed", {}).items():
        rows = [
            [each["name"], f"{n:,}", f"{each['backing'] / n:.0%}", _number(each["sentences"] / n)]
            for each in sites
            if (n := each["pages"])
        ]
        yield Table("What the most cited sites back", header, rows, f"From `{column}`.")


def _number(value: float | None, digits: int = 2) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"
