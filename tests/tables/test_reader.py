import csv
import io
import json
import random
import subprocess
import sys
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xopen import xopen

from pipelines.errors import NewssumError
from pipelines.tables import Column, Row, read_table
from pipelines.tables.rows import items_of

WANTED = [
    Column("body", ("body articulo",), True, option="--body"),
    Column("summary", ("summary resumen",), True, option="--summary"),
]
# Each break brings a line of prose: a cell whose lines all look like rows is rejected.
PIECES = [
    "año",
    "col·legi",
    "más",
    '"sí"',
    "l'ús,",
    "3,5",
    "a;",
    "\ny\n",
    "\t",
    "\\",
    "€",
    "[{",
    '"',
]


def read(name, content=None, wanted=WANTED):
    """Each row as (line, body, summary), or as (line, problem)."""
    if content is not None:
        with xopen(name, "wb", threads=0) as file:
            file.write(content.encode() if isinstance(content, str) else content)
    return [
        (row.line, *row.cells.values()) if isinstance(row, Row) else (row.line, row.problem)
        for row in read_table(Path(name), wanted)
    ]


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("seed", range(25))
def test_random_rows_come_back_from_every_format(seed):
    rng = random.Random(seed)
    rows = [
        tuple("Así " + " ".join(rng.choices(PIECES, k=rng.randint(3, 20))) for _ in range(2))
        for _ in range(rng.randint(3, 30))
    ]
    header = ["n", *rng.choice([("body", "summary"), (" Artículo", "RESUMEN ")])]
    grid = [*rng.choice([[], [["Resumen"], []]]), header, *([n, *r] for n, r in enumerate(rows))]
    objects = [{"body": body, "summary": summary} for body, summary in rows]
    text = delimited(grid, delimiter=rng.choice(",;\t|"), quoting=rng.choice([0, 1]))
    pq.write_table(pa.Table.from_pylist(objects), "t.parquet")
    for name, content in {
        "t.csv" + rng.choice(["", ".gz", ".bz2"]): text.encode(
            rng.choice(["utf-8", "utf-8-sig", "utf-16"])
        ),
        "t.jsonl": "\r\n".join(map(json.dumps, objects)),
        "t.json": json.dumps(
            rng.choice([objects, {"data": objects}]), indent=rng.choice([None, 1])
        ),
        "t.parquet": None,
    }.items():
        assert [row[1:] for row in read(name, content)] == rows, name


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman", "utf-16-le"])
def test_other_encodings(encoding):
    body = "El Gobierno aprobó ayer la subida de las pensiones del próximo año, según “El Día”."
    assert read("t.csv", f"body;summary\n{body};Más pensión\n".encode(encoding)) == [
        (2, body, "Más pensión")
    ]


def test_bad_rows_cost_only_themselves():
    text = 'n,body,summary\n1,"open,s\n2,b,s\n3,"b\nb",s\n4,b\n5,b,s,x\n\n6,"b,s\n7,b,s\n'
    assert read("t.csv", text) == [
        (2, "unbalanced_quote"),
        (3, "b", "s"),
        (4, "b\nb", "s"),
        (6, "short_row"),
        (7, "long_row"),
        (9, "unbalanced_quote"),
        (10, "b", "s"),
    ]


def test_two_stray_quotes_do_not_swallow_the_rows_between():
    rows = read("t.csv", 'n,body,summary\n1,"a,s\n2,b,s\n3,c",s\n4,d,s\n')
    assert (rows[0], rows[1], rows[-1]) == ((2, "unbalanced_quote"), (3, "b", "s"), (5, "d", "s"))


def test_quotes_in_unquoted_tsv_are_text():
    assert read("t.tsv", 'body\tsummary\n"No", dijo\ts\nb\t"Abre\nc\ts\n') == [
        (2, '"No", dijo', "s"),
        (3, "b", '"Abre'),
        (4, "c", "s"),
    ]


def test_bad_json_lines_and_list_cells():
    text = '{"body": ["a", "b"], "summary": "s"}\n{"body": \n\n7\n{"body": "b"}\n'
    assert read("t.jsonl", text) == [
        (1, ["a", "b"], "s"),
        (2, "invalid_json"),
        (4, "not_an_object"),
        (5, "missing_field"),
    ]


@pytest.mark.parametrize(
    "data", ['{"body": "b", "summary": "s"}', '[{"body": "b",\n"summary": "s"}]']
)
def test_a_comment_and_a_fence_around_json(data):
    assert read("t.json", f"// export\n```json\n{data}\n```\n") == [(3, "b", "s")]


def test_huge_cells_and_lists_longer_than_a_read():
    bodies = [f"{n} " * 150_000 for n in range(8)]
    objects = [{"body": body, "summary": "s"} for body in bodies]
    for name, text in {
        "t.json": json.dumps(objects),
        "t.jsonl": "\n".join(map(json.dumps, objects)),
        "t.csv": delimited([("body", "summary"), *((body, "s") for body in bodies)]),
    }.items():
        assert [row[1] for row in read(name, text)] == bodies


def test_every_sheet_with_the_columns_is_read():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for name in "AB":
        sheet = book.create_sheet(name)
        for row in (["My news"], [], ["Body", "Summary"], [name, 2016]):
            sheet.append(row)
    sheet.append(["x" * 40_000, "s"])
    book.save("t.xlsx")
    assert read("t.xlsx") == [(4, "A", 2016), (4, "B", 2016), (5, "cut_off_cell")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "t.csv",
            "body,articulo,summary\na,b,c\n",
            "could each be the body: choose it with --body",
        ),
        ("t.csv", "body,other\na,b\n", "no summary column. Its columns are body, other"),
        ("t.csv", "", "has no rows"),
        ("t.json", '[{"body": "b", "summary": "s"},\n{"bo', "cut off from line 2"),
        ("t.xlsx", "text", "cannot be read"),
        ("t.parquet", "text", "cannot be read"),
        ("absent.csv", None, "No such file"),
    ],
)
def test_refusals(name, content, message):
    with pytest.raises(NewssumError, match=message):
        read(name, content)


def test_import_is_light():
    code = "import sys, pipelines.tables; assert not {'pyarrow', 'chardet'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_damaged_utf8_is_not_read_as_a_code_page():
    row = "El Gobierno aprobó ayer la subida del próximo año, según El Día;Más pensión\n".encode()
    with pytest.raises(NewssumError, match="line 2 is UTF-8"):
        read("t.csv", b"body;summary\n" + row * 3 + b"caf\xe9;x\n")


def test_utf8_after_a_megabyte_of_ascii(caplog):
    rows = read("t.csv", b"body;summary\n" + b"plain words;more\n" * 70_000 + "más;año\n".encode())
    assert "más" in str(rows[-1])
    assert not caplog.records


def test_damaged_bytes_inside_an_object_cost_their_row():
    good = '{"body": [{"text": "año"}], "summary": "s"}\n'.encode() * 30_000
    rows = read("t.jsonl", good + b'{"body": [{"text": "a\xffo"}], "summary": "s"}\n')
    assert rows[-1] == (30_001, "bad_encoding")


@pytest.mark.parametrize(
    ("cell", "items"),
    [
        ("""['He said "a" "b".' "It's"\n 'c\\' d']""", ['He said "a" "b".', "It's", "c' d"]),
        ("[{'text': 'a'}\n {'text': 'b'}]", [{"text": "a"}, {"text": "b"}]),
        ("['a', 'b']", ["a", "b"]),
        ("[]", []),
        ("[{{cita}}]", ["[{{cita}}]"]),
        ("[{{}}]", ["[{{}}]"]),
        ('["No", he said, "never"]', ['["No", he said, "never"]']),
    ],
)
def test_printed_lists(cell, items):
    assert items_of(cell) == items
