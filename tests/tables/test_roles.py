"""No column of a table serves two roles."""

import csv
import random
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipelines.errors import NewssumError
from pipelines.tables import Column, read_table
from tests.commands import write_lines

FORMATS = ["csv", "jsonl", "parquet", "xlsx"]
ROW = {"source": "The whole story, at length.", "target": "The story in short.", "outlet": "Daily"}


def saved(kind, rows):
    path, grid = Path(f"table.{kind}"), [list(rows[0]), *(list(row.values()) for row in rows)]
    if kind == "jsonl":
        write_lines(path, rows)
    elif kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        for cells in grid:
            book.active.append(cells)
        book.save(path)
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(grid)
    return path


def cells(path, article=None, summary=None, source=None):
    wanted = [
        Column("source", ("source", "outlet"), False, source, "--source-column"),
        Column("article", ("article",), True, article, "--article-column"),
        Column("summary", ("summary",), True, summary, "--summary-column"),
    ]
    return [row.cells for row in read_table(path, wanted)]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("article", ["source", "SOURCE", "1"])
def test_a_chosen_column_is_not_guessed_for_another_role(kind, article):
    expected = {"article": ROW["source"], "summary": ROW["target"], "source": "Daily"}
    assert cells(saved(kind, [ROW]), article, "target") == [expected]


@pytest.mark.parametrize("kind", FORMATS)
def test_naming_a_column_twice_is_an_error(kind):
    with pytest.raises(NewssumError, match="--article-column and --source-column both name col"):
        cells(saved(kind, [ROW]), "source", "target", "1")


def test_source_and_target_without_options_get_the_remedy():
    with pytest.raises(NewssumError, match=r"source, target, outlet: .* --article-column"):
        cells(saved("csv", [ROW]))


def test_a_field_that_appears_late_frees_no_column():
    row = {"source": ROW["source"], "target": ROW["target"]}
    path = write_lines("late.jsonl", [row] * 300 + [row | {"note": "new"}, ROW])
    assert [row["source"] for row in cells(path, "source", "target")] == [None] * 301 + ["Daily"]


def test_two_parquet_columns_of_one_name_are_refused():
    pq.write_table(pa.table([["a story"], ["in short"]], ["text", "text"]), "twice.parquet")
    with pytest.raises(NewssumError, match="two columns named 'text'"):
        cells(Path("twice.parquet"), "1", "2")


def test_random_roles_never_share_a_column():
    rng, names, read = random.Random(0), list("abcde"), 0
    paths = [
        saved(kind, [{name: f"a cell of column {name}" for name in names}]) for kind in FORMATS
    ]
    for _ in range(400):
        choices = [rng.choice([None, None, None, *"abc12"]) for _ in range(3)]
        wanted = [
            Column(f"role{n}", tuple(rng.sample(names, 2)), rng.random() < 0.5, choice)
            for n, choice in enumerate(choices)
        ]
        try:
            (row,) = read_table(rng.choice(paths), wanted)
        except NewssumError:
            continue
        found = list(filter(None, row.cells.values()))
        assert len(found) == len(set(found))
        read += 1
    assert read > 200
