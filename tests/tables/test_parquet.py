from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipelines.errors import NewssumError
from pipelines.tables import Column, read_table

WANTED = [Column("body", ("body",), True)]
MIB = 1 << 20


def rows(body, **options):
    pq.write_table(
        pa.table({"body": body}), "t.parquet", compression="zstd", store_schema=False, **options
    )
    return read_table(Path("t.parquet"), WANTED)


def repeated(size, times):
    return pa.DictionaryArray.from_arrays(np.zeros(times, np.int32), ["a" * size])


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (lambda: repeated(MIB, 10_000), {}),
        (lambda: repeated(MIB, 300), {"row_group_size": 10}),
        (lambda: pa.ListArray.from_arrays([0, 10_000], repeated(MIB, 10_000)), {}),
        (lambda: pa.chunked_array([pa.array(["a" * MIB])] * 300), {"use_dictionary": False}),
    ],
    ids=["dictionary", "groups", "list", "plain"],
)
def test_a_small_file_that_unpacks_to_too_much_is_refused_before_its_first_row(body, options):
    with pytest.raises(NewssumError, match="unpacks to over 500 times its size"):
        next(rows(body(), **options))
    assert Path("t.parquet").stat().st_size < MIB // 4


@pytest.mark.parametrize("others", [0, 9])
def test_a_huge_row_is_refused(others):
    with pytest.raises(NewssumError, match="a row of over 64 MiB"):
        next(rows(["a" * 65 * MIB, *["b"] * others]))


def test_a_huge_column_that_is_not_wanted_does_not_count():
    table = pa.table({"body": ["b"] * 300, "page": repeated(MIB, 300)})
    pq.write_table(table, "t.parquet", store_schema=False)
    assert len(list(read_table(Path("t.parquet"), WANTED))) == 300


@pytest.mark.parametrize(
    "cell",
    [
        lambda n: f"{n} " * 300,
        lambda n: [{"text": f"{n} " * 300, "url": None}] * (n % 3),
        lambda n: [[str(n)], None],
        lambda n: {"a": n, "b": str(n % 2)},
    ],
    ids=["text", "sources", "lists", "object"],
)
def test_ordinary_files_come_back_whole(cell):
    body = [cell(n) for n in range(4000)]
    assert [row.cells["body"] for row in rows(body, row_group_size=2500)] == body
