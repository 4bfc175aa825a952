"""A rerun with nothing changed leaves the dataset alone, and any change is noticed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dacsa
import pipelines
import wikinewssum
from pipelines.corpus.status import status
from pipelines.web.records import Outcome, Request
from pipelines.web.store import PageStore
from tests.invented import prose, source_page, story


def written():
    """Which file the ledger is: a build that writes anything replaces it."""
    found = Path("out/ledger.json").stat()
    return found.st_ino, found.st_mtime_ns


def write_pairs(topics):
    rows = [{"article": prose(n, 9, "es"), "summary": prose(n, 1, "es", 1)} for n in topics]
    Path("pairs.jsonl").write_text("\n".join(map(json.dumps, rows)), "utf-8")


def build(**options):
    return dacsa.build("out", "pairs.jsonl", work="work", jobs=1, **options)


@pytest.fixture
def first():
    write_pairs(range(12))
    return build()


def test_unchanged_build_stays_and_repeats_its_warnings(first, caplog):
    before = written()
    caplog.clear()
    assert build() == first
    assert written() == before
    assert first.ledger["warnings"][0] in caplog.text
    assert status("work")["state"] == "finished"
    assert not Path("out/.newssum").exists()


def test_edit_that_keeps_size_and_time_is_noticed(first):
    table = Path("pairs.jsonl")
    before = table.stat()
    table.write_bytes(table.read_bytes().replace(b"dijo", b"dice"))
    os.utime(table, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert all("dice" in row["article"] for row in build().rows())


@pytest.mark.parametrize(
    "options",
    [
        {"seed": 1},
        {"filters": dacsa.Filters(min_summary=11)},
        {"article_column": "article"},
        {"keep_splits": "out"},
    ],
)
def test_changed_setting_is_noticed(first, options):
    before = written()
    build(**options)
    assert written() != before


def test_changed_code_is_noticed():
    write_pairs(range(12))
    for package in (dacsa, pipelines):
        shutil.copytree(Path(package.__file__).parent, package.__name__)

    def build_with_the_copy():
        script = "import dacsa; dacsa.build('out', 'pairs.jsonl', work='work', jobs=1)"
        subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
        return written()

    before = build_with_the_copy()
    assert build_with_the_copy() == before
    with Path("pipelines/text/words.py").open("a") as source:
        source.write("# edited\n")
    assert build_with_the_copy() != before


@pytest.mark.parametrize("name", ["es/train-00000.parquet", "README.md", "report.html"])
def test_damaged_or_missing_output_is_written_again(first, name):
    path = Path("out", name)
    content = path.read_bytes()
    path.write_bytes(content[::-1])
    build()
    assert path.read_bytes() == content
    path.unlink()
    build()
    assert path.read_bytes() == content


def test_new_outcome_in_the_page_store_is_noticed(web):
    urls = [web.site.add(f"/{n}", source_page(n)) for n in range(2)]
    stories = [story(n, [url]) for n, url in enumerate(urls)]
    assert len(list(web.build(stories).rows())) == 2
    before = written()
    web.build(stories)
    assert written() == before
    web.build(stories, filters=wikinewssum.Filters(min_news=101))
    assert written() != before
    with PageStore(next(Path().rglob("pages"))) as store:
        store.put(Request(urls[0]), Outcome("refused", "robots", urls[0]))
    assert len(list(web.build(stories, filters=wikinewssum.Filters(min_news=101)).rows())) == 1
