"""An edit to code, its data or its settings redoes the work, and nothing else does."""

import importlib
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from pipelines.stages.fingerprint import fingerprint, object_fingerprint

STAGE = """
import pyarrow as pa
from . import helper
from ..shared import WORD

def greet():
    print("ran")
    yield pa.table({"text": [f"{WORD} {helper.name()}"]})
"""
HELPER = """
from pathlib import Path

def name():
    return next(Path(__file__).parent.glob("*.bin")).read_text()
"""
RUN = """
from pipelines.stages.runner import open_runner
from mine.steps.stage import greet

with open_runner("work", jobs=1) as runner:
    print(runner.once(greet, "key")[0].read()["text"][0])
"""
SYSTEM = "from own_helper import SIZE\nWEIGHTS = 'learned.json'\nclass Mine:\n    size = SIZE\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def run(script):
    command = [sys.executable, "-B", "-c", script]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()


def test_a_stage_is_redone_after_an_edit_behind_a_relative_import():
    write({"mine/__init__.py": "", "mine/shared.py": "WORD = 'hello'", "mine/unused.py": ""})
    write({"mine/steps/__init__.py": "", "mine/steps/stage.py": STAGE})
    write({"mine/steps/helper.py": HELPER, "mine/steps/weights.bin": "world"})
    assert run(RUN) == ["ran", "hello", "world"]
    write({"mine/unused.py": "# edited"})
    assert run(RUN) == ["hello", "world"]
    write({"mine/shared.py": "WORD = 'howdy'"})
    assert run(RUN) == ["ran", "howdy", "world"]
    write({"mine/steps/weights.bin": "earth"})
    assert run(RUN) == ["ran", "howdy", "earth"]
    write({"mine/__init__.py": "from . import shared\nshared.WORD = 'hi'"})
    assert run(RUN) == ["ran", "hi", "earth"]


def test_a_single_file_covers_its_imports_and_the_data_that_it_names():
    script = f"import own, {fingerprint.__module__} as f; print(f.object_fingerprint(own.Mine()))"
    write({"own.py": SYSTEM, "own_helper.py": "SIZE = 1", "learned.json": "1"})
    seen = run(script)
    write({"results.csv": "unrelated"})
    assert run(script) == seen
    for edit in ({"own_helper.py": "SIZE = 2"}, {"learned.json": "2"}):
        write(edit)
        seen += run(script)
    assert len(set(seen)) == 3


def test_every_step_of_an_edit_and_reload_has_its_own_fingerprint(monkeypatch):
    write({"own.py": SYSTEM, "own_helper.py": "SIZE = 1"})
    monkeypatch.syspath_prepend(Path.cwd())
    own = importlib.import_module("own")
    try:
        old = own.Mine()
        seen = [object_fingerprint(old)]
        assert object_fingerprint(own.Mine()) == seen[0]
        write({"own_helper.py": "SIZE = 22"})
        seen.append(object_fingerprint(own.Mine()))
        for name in ("own_helper", "own"):
            importlib.reload(sys.modules[name])
            seen.append(object_fingerprint(own.Mine()))
        assert len({*seen, object_fingerprint(old)}) == 5
    finally:
        del sys.modules["own"], sys.modules["own_helper"]


def test_code_without_a_file_has_no_fingerprint():
    script = f"import {fingerprint.__module__} as f\nclass A: ...\nprint(f.object_fingerprint(A()))"
    assert run(script) == ["None"]


def test_settings_are_read_from_nested_dataclasses():
    @dataclass
    class Options:
        languages: frozenset
        folder: Path
        inner: object = None

    def key(languages, folder):
        return fingerprint(Options(frozenset(), Path(), Options(frozenset(languages), folder)))

    assert key("abc", Path("x")) == key("cba", Path("x"))
    assert len({key("abc", Path("x")), key("ab", Path("x")), key("abc", Path("y"))}) == 3
    with pytest.raises(TypeError, match="object has no fingerprint"):
        fingerprint(object())
