"""The released newssum, taken from git's history, for tests of what it stored.

It runs with this environment's libraries, so one that only it needs belongs in the `dev` extra.
"""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

COMMIT = "aa902ee"
# It finds its version and its corpora here, whatever today's package declares.
_METADATA = {
    "METADATA": "Metadata-Version: 2.4\nName: newssum\nVersion: 0.1.0\n",
    "entry_points.txt": "[newssum.corpora]\ndacsa = dacsa.cli\nwikinews = wikinewssum.cli\n",
}


def released(*arguments, **keywords):
    """Runs the released `newssum` command, as `tests.commands.newssum` runs today's."""
    return released_python("-m", "pipelines", *arguments, **keywords)


def released_python(*arguments, fails=False, env=None, **keywords):
    """Runs Python in a child process whose imports find the released code."""
    env = dict(os.environ if env is None else env)
    paths = [str(released_tree()), env.get("PYTHONPATH")]
    env |= {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "PYTHONSAFEPATH": "1"}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=env, **keywords)
    assert bool(done.returncode) == fails, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def released_tree():
    return Path(_unpacked().name)


@cache
def _unpacked():
    """The cache holds on to the folder, which goes when the tests end."""
    try:
        archive = subprocess.check_output(
            ["git", "archive", COMMIT], cwd=Path(__file__).parents[1], stderr=subprocess.DEVNULL
        )
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"the released commit {COMMIT} is not in this checkout's git history")
    folder = tempfile.TemporaryDirectory(prefix="newssum-released-")
    subprocess.run(["tar", "-x", "-C", folder.name], input=archive, check=True)
    metadata = Path(folder.name, "newssum-0.1.0.dist-info")
    metadata.mkdir()
    for name, text in _METADATA.items():
        (metadata / name).write_text(text, encoding="utf-8")
    return folder
