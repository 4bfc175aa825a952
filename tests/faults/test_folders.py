"""What killed runs and strangers leave in work and dataset folders."""

import json
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from dacsa.cli import demo
from pipelines.corpus.folder import open_dataset
from pipelines.errors import NewssumError
from tests.commands import newssum
from tests.faults import killing
from tests.faults.test_fuzz import SCALE, fuzz, saved


def test_temporary_files_of_a_killed_run_are_removed(world):
    command = world.commands("work", "out", jobs=1).wikinews
    subprocess.run([sys.executable, killing.__file__, "/stages/", "1", "0", *command])
    assert list(Path("work").rglob("*.tmp"))
    newssum(*command)
    assert not list(Path("work").rglob("*.tmp"))


def test_a_strangers_ledger():
    demo(Path()).folder.rename("out")
    whole = Path("out/ledger.json").read_bytes()

    def parse(data):
        saved("out/ledger.json", data)
        dataset = open_dataset("out")
        assert dataset.complete in (True, False) and isinstance(dataset.sizes, dict)
        # The command line explains a missing file.
        with suppress(OSError):
            dataset.verify()

    fuzz([whole], parse)
    for seed in range(1000 * SCALE):
        rng, ledger = random.Random(seed), json.loads(whole)
        inner = ledger
        while True:
            key = rng.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
            if not (inner[key] and isinstance(inner[key], dict | list)) or rng.random() < 0.3:
                break
            inner = inner[key]
        inner[key] = rng.choice([None, -1, "", "\0", "../a", [], [None], {}, {"a": []}])
        with suppress(NewssumError):
            parse(json.dumps(ledger).encode())
