import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipelines.errors import NewssumError
from pipelines.tables.memory import on_disk
from tests.commands import json_lines

ROWS = [{"id": "a", "documents": ["Ü", "v"], "date": None}, {"id": "b", "documents": [], "date": 1}]


def saved(data):
    with on_disk(data) as path:
        return json_lines(path.read_text())


@pytest.mark.parametrize(
    "convert",
    [
        list,
        iter,
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).set_index("id"),
        lambda rows: [row | {"documents": np.array(row["documents"])} for row in rows],
        lambda rows: {key: [row[key] for row in rows] for key in rows[0]},
        pa.Table.from_pylist,
        datasets.Dataset.from_list,
        lambda rows: datasets.Dataset.from_list(rows).with_format("pandas"),
    ],
)
def test_every_kind_of_table_gives_the_same_rows(convert):
    assert saved(convert(ROWS)) == ROWS


def test_a_dataset_dict_keeps_its_splits():
    rows = datasets.Dataset.from_list(ROWS)
    both = datasets.DatasetDict(train=rows.select([0]), test=rows.select([1]))
    assert [row["split"] for row in saved(both)] == ["train", "test"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [([], "no rows"), (7, "no table"), ([{}, 3], "Row 2"), ({"a": [1], "b": []}, "length")],
)
def test_what_is_no_table_is_refused(data, cause):
    with pytest.raises(NewssumError, match=cause):
        saved(data)
