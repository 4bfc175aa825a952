import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dacsa.official import is_release, read_release
from pipelines.stages.runner import open_runner
from pipelines.stages.shards import rows_of
from tests.servers.hub import HubServer

ROW = {"id": "7", "summary": " me\u0301s ", "article": "un\r\ndos\n"}
NAMES = ["catalan/train", "catalan/validation", "catalan/test.i", "spanish/test.ni"]
FILES = {f"{name}.jsonl": json.dumps(ROW).encode() for name in NAMES}
ATTEMPTS = """
import os
from dacsa.official import read_release
from pipelines.stages.runner import open_runner
from pipelines.errors import NewssumError

for name, token, offline in [
    ("lab/news", "", True), ("lab/news", "", False), ("lab/news", "other", False),
    ("lab/typo", "", False), ("lab/news", "right", False), ("lab/news", "", True),
]:
    os.environ["HF_TOKEN"] = token
    try:
        with open_runner("work", 1) as runner:
            print(sum(shard.rows for shard in read_release(runner, name, offline)))
    except NewssumError as error:
        print(error)
"""


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def test_a_folder_is_imported_unchanged():
    with open_runner("work", 1) as runner:
        rows = list(rows_of(read_release(runner, write(Path("dacsa"), FILES), True)))
    assert all(ROW.items() <= row.items() for row in rows)
    assert [(row["language"], row["split"]) for row in rows] == [
        ("ca", "train"),
        ("ca", "validation"),
        ("ca", "test.i"),
        ("es", "test.ni"),
    ]


def test_a_built_folder_keeps_its_sources():
    row = ROW | {"source": "diario.example", "date": "2021-04-03"}
    Path("built/gl").mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist([row]), "built/gl/test.ni-00000.parquet")
    with open_runner("work", 1) as runner:
        (read,) = rows_of(read_release(runner, "built", True))
    assert (row | {"language": "gl", "split": "test.ni"}).items() <= read.items()


def test_what_counts_as_a_release():
    built = write(Path("built"), {"gl/train-00000.parquet": b"", "ledger.json": b"{}"})
    own = write(Path("own"), {"es/train.csv": b""})
    assert all(map(is_release, [write(Path("copy"), FILES), built, "ELiRF/dacsa"]))
    assert not any(map(is_release, [own, "own/typo", "data/pairs.csv", "data/a.warc.gz"]))


def test_a_gated_release_by_name(tmp_path):
    with HubServer() as hub:
        hub.datasets["lab/news"], hub.gates["lab/news"] = FILES, "right"
        environment = os.environ | hub.environment | {"HF_HOME": str(tmp_path / "home")}
        done = subprocess.run(
            [sys.executable, "-c", ATTEMPTS], env=environment, capture_output=True, text=True
        )
    expected = ["without --offline", "set HF_TOKEN", "has no access", "check the name", "4", "4"]
    for line, part in zip(done.stdout.splitlines(), expected, strict=True):
        assert line == part if part.isdecimal() else part in line, done.stderr
