from contextlib import closing

import pyarrow as pa

from pipelines.stages.shards import RowLookup, write_shard


def test_rows_are_found_when_adding_and_reading_take_turns(tmp_path):
    # Enough text to outgrow memory.
    rows = [{"id": str(n), "text": str(n) * (3 << 20)} for n in range(9)]
    with closing(RowLookup("id", tmp_path)) as lookup:
        for row in rows:
            lookup.add([write_shard(pa.Table.from_pylist([row]), tmp_path)])
            assert [lookup[row["id"]], lookup["0"]] == [row, rows[0]]
        assert [lookup[row["id"]] for row in rows] == rows
