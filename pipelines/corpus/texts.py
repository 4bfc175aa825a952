"""The texts of a table's rows, whether these are stories with sources or pairs."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Texts(NamedTuple):
    """Strings that are not blank, and the row of each."""

    values: list[str]
    rows: np.ndarray


def inputs(table: pa.Table, field: str = "text") -> Texts:
    """The input documents, or with `field="url"` their addresses."""
    if "sources" not in table.column_names:
        return column(table, "article" if field == "text" else field)
    sources = table["sources"].combine_chunks()
    values = pc.struct_field(pc.list_flatten(sources), field).to_pylist()
    return _present(values, pc.list_parent_indices(sources).to_numpy())


def summaries(table: pa.Table) -> Texts:
    return column(table, "news" if "news" in table.column_names else "summary")


def column(table: pa.Table, name: str) -> Texts:
    return _present(cells(table, name), np.arange(table.num_rows))


def cells(table: pa.Table, name: str) -> list:
    return table[name].to_pylist() if name in table.column_names else [None] * table.num_rows


def _present(values: list[str | None], rows: np.ndarray) -> Texts:
    kept = {n: value for n, value in enumerate(values) if value and not value.isspace()}
    return Texts(list(kept.values()), rows[list(kept)].astype(np.int64))
