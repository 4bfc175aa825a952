"""Results as JSON, CSV, Markdown, LaTeX and plain text. Names stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from pipelines.benchmark.results import RESULTS, Results, Row
from pipelines.benchmark.tables import LEGEND, Line, Table, result_tables, table_notes
from pipelines.console import log
from pipelines.errors import NewssumError
from pipelines.files import read_json, write_json, write_text
from pipelines.report.escaping import latex_text, markdown_text, one_line, spreadsheet_text

_CSV = ("system", "split", "language", "subset", "metric", "value", "low", "high", "n", "p", "mark")


def write_results(results: Results) -> None:
    tables, notes = result_tables(results), table_notes(results)
    _say_what_goes(results)
    write_json(results.folder / RESULTS, results.as_json())
    write_text(results.folder / "results.csv", _csv(results))
    write_text(
        results.folder / "results.md", "\n".join(_markdown(tables, notes, results.signature))
    )
    write_text(results.folder / "results.tex", "\n".join(_latex(tables, notes, results.signature)))


def line_cells(
    line: Line, text: Callable[[str], str], best: str, tied: str, span: str = " ({}, {})"
) -> list[str]:
    """The line's cells, with `best` and `tied` as formats of a marked value."""

    def cell(row: Row | None) -> str:
        if row is None or row["value"] is None:
            return "-"
        shown = {"best": best, "tied": tied, None: "{}"}[row["mark"]].format(f"{row['value']:.2f}")
        if row["low"] is None or row["metric"] in ("words", "sentences"):
            return shown
        return shown + span.format(f"{row['low']:.2f}", f"{row['high']:.2f}")

    name = f"{line.system} (reads the reference)" if line.oracle else line.system
    return [text(line.group), text(name), *map(cell, line.cells)]


def _say_what_goes(results: Results) -> None:
    path = results.folder / RESULTS
    # Damaged results are simply replaced.
    with suppress(FileNotFoundError, NewssumError, KeyError, TypeError):
        earlier = read_json(path)["systems"]
        if left_out := [name for name in earlier if name not in results.about["systems"]]:
            log.warning(
                f"The tables no longer show {one_line(', '.join(left_out))}: a run replaces them, "
                "so name every system that you want. What was computed is reused."
            )


def _csv(results: Results) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow([*_CSV, "settings"])
    settings = {
        label: system.get("description", system["system"])
        for label, system in results.about["systems"].items()
    }
    for row in [*results.rows, *results.breakdowns]:
        cells = [*map(row.get, _CSV), settings[row["system"]]]
        writer.writerow(spreadsheet_text(c) if isinstance(c, str) else c for c in cells)
    return buffer.getvalue()


def _markdown(tables: list[Table], notes: list[str], signature: str) -> Iterator[str]:
    yield f"Means with 95% intervals. Bold and italics mark {LEGEND}.\n"
    yield from (f"- {markdown_text(note)}" for note in notes)
    yield f"\nSignature: {markdown_text(signature)}\n"
    for table in tables:
        yield f"## {markdown_text(table.title)}\n"
        yield f"| {' | '.join(map(markdown_text, table.header))} |"
        yield "|---|---|" + "--:|" * (len(table.header) - 2)
        for line in table.lines:
            yield f"| {' | '.join(line_cells(line, markdown_text, '**{}**', '*{}*'))} |"
        yield ""


def _latex(tables: list[Table], notes: list[str], signature: str) -> Iterator[str]:
    yield "% Needs the packages booktabs and adjustbox."
    yield "% " + re.sub(r"\s", " ", signature)
    legend = LEGEND.replace("p >= 0.05", r"$p \geq 0.05$")
    for table in tables:
        yield "\n\\begin{table*}\n\\centering\n\\begin{adjustbox}{max width=\\textwidth}"
        yield f"\\begin{{tabular}}{{ll{'r' * (len(table.header) - 2)}}}\n\\toprule"
        yield " & ".join(map(latex_text, table.header)) + " \\\\\n\\midrule"
        for line in table.lines:
            marks = (r"\textbf{{{}}}", r"\underline{{{}}}", r" {{\scriptsize ({}, {})}}")
            cells = line_cells(line, latex_text, *marks)
            yield "\\midrule\n" * line.apart + " & ".join(cells) + " \\\\"
        yield "\\bottomrule\n\\end{tabular}\n\\end{adjustbox}"
        caption = f"{latex_text(table.title)}, with 95\\% intervals."
        caption += f" Bold and underline mark {legend}." * table.has_marks
        yield f"\\caption{{{caption}}}"
        # Under every table, since each is copied into a paper by itself.
        yield "{\\footnotesize\\raggedright"
        yield from (f"{latex_text(note)}\\par" for note in notes)
        yield "}\n\\end{table*}"
    yield ""
