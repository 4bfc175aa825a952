"""`newssum extract`, and pages that hang or crash the process that reads them."""

import gzip
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipelines.errors import NewssumError
from pipelines.samples import SampleResponse, write_warc
from pipelines.stages.workers import process_pool
from pipelines.web.extract import MAX_BYTES, ExtractedRow, extract_files, extract_safely
from pipelines.web.extract.isolation import Died, isolated
from pipelines.web.extract.page_files import pages_of
from tests.commands import error_of, json_lines, newssum
from tests.invented import headline, prose, source_page
from tests.web.pdfs import pdf

PAGE, TEXT = source_page(1).encode(), prose(1, 9, version=1)


def test_every_kind_of_file(tmp_path):
    (tmp_path / "a.html").write_bytes(PAGE)
    (tmp_path / "b.html.gz").write_bytes(gzip.compress(PAGE))
    (tmp_path / "c.html.gz").write_bytes(gzip.compress(PAGE)[:-30])
    (tmp_path / "d.pdf").write_bytes(pdf(["The quay is closed."]))
    (tmp_path / "notes.csv").write_text("a,b")
    responses = [
        SampleResponse("http://a.test/1", 200, PAGE.decode()),
        SampleResponse("http://a.test/2"),
    ]
    warc = write_warc(tmp_path / "e.warc.gz", responses)
    done = newssum("extract", tmp_path)
    rows = json_lines(done.stdout)
    assert list(rows[0].items()) == [
        ("file", str(tmp_path / "a.html")),
        ("url", ""),
        ("title", headline(1)),
        ("date", "2009-03-13"),
        ("language", "en"),
        ("summary", ""),
        ("summary_origin", None),
        ("text", TEXT),
        ("problem", None),
    ]
    assert [(row["url"], row["problem"] or row["text"]) for row in rows[1:]] == [
        ("", TEXT),
        ("", "damaged_file"),
        ("", "The quay is closed."),
        ("http://a.test/1", TEXT),
        ("http://a.test/2", "http_404"),
    ]
    assert "passed over 1 " in done.stderr
    assert next(pages_of(warc)).captured_at.startswith("2026-06-01")


def test_rows_keep_their_order_on_many_cores(tmp_path):
    for number in range(90):
        (tmp_path / f"{number:02}.html").write_text(source_page(number))
    assert [row["title"] for row in extract_files(tmp_path, jobs=2)] == [*map(headline, range(90))]


def test_missing_input(tmp_path):
    assert "is missing" in error_of("extract", tmp_path / "absent.html")
    assert "holds no" in error_of("extract", tmp_path)


def test_a_slow_page_costs_only_itself():
    slow = b"<ul>" * 60_000
    assert extract_safely(slow, seconds=0.2).problem == "too_slow"
    assert extract_safely(PAGE).text == TEXT


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, process_pool])
def test_native_hangs_and_crashes_in_threads_and_workers(pool):
    with pool(1) as executor:
        with pytest.raises(Died, match="too_slow"):
            executor.submit(isolated, re.match, "(a+)+$", "a" * 99 + "b", seconds=0.2).result()
        with pytest.raises(Died, match="crashed"):
            executor.submit(isolated, os._exit, 139, seconds=30).result()
        assert executor.submit(extract_safely, PAGE).result().text == TEXT


def test_html_in_memory_gives_the_rows_of_the_same_files(tmp_path):
    text = " ".join(prose(1, 9, "es").split()) + " El niño llegó a Logroño."
    head = '<meta charset="windows-1252"><title>Año récord</title>'
    html = f"<html>{head}<h1>Año récord</h1><article><p>{text}</p></article>"
    (path := tmp_path / "a.html").write_text(html, "cp1252")
    saved, *in_memory, empty = extract_files([path, html, path.read_bytes(), ""], jobs=1)
    assert (saved["title"], saved["text"]) == ("Año récord", text)
    assert in_memory == [saved | {"file": ""}] * 2
    assert [*extract_files(html), *extract_files(path.read_bytes())] == in_memory
    assert empty["problem"] == "no_article"
    assert list(saved) == list(ExtractedRow.__annotations__)


@pytest.mark.parametrize(
    ("given", "message"),
    [([None], "is no page"), ("Only text. " * 99, "neither a file nor"), ("a.html", "is missing")],
)
def test_what_is_neither_a_file_nor_html_is_refused(given, message):
    with pytest.raises(NewssumError, match=message):
        list(extract_files(given))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_is_read_whole_up_to_the_limit(tmp_path, pack):
    (tmp_path / "full.html").write_bytes(pack(PAGE.rjust(MAX_BYTES)))
    (tmp_path / "over.html").write_bytes(pack(PAGE.rjust(MAX_BYTES + 1)))
    assert next(pages_of(tmp_path / "full.html")).body.endswith(PAGE)
    assert next(extract_files(tmp_path / "over.html", jobs=1))["problem"] == "too_large"


def test_a_broken_byte_in_utf8_spoils_only_its_own_letter():
    page = f"<meta charset=utf-8><h1>Café</h1><p>{'The café by the quay is closed. ' * 30}</p>"
    body = page.encode().replace(b"quay", b"qu\xc3y", 1)
    (row,) = extract_files(body, jobs=1)
    assert row["text"].startswith("The café by the qu\ufffdy is closed. The café by the quay")
