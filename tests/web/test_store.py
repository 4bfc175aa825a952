import gzip
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from pipelines.errors import NewssumError
from pipelines.web.records import Request
from pipelines.web.store import PageStore, read_body
from pipelines.web.warc import iter_responses
from tests.real import real
from tests.web.fetching import write_warc


@pytest.fixture
def urls(client, site):
    urls = [site.add(f"/{n}", f"page {n} " * 100) for n in range(5)]
    client.all(urls)
    site.log.clear()
    return urls


def assert_whole(client, urls):
    bodies = [client.body(outcome) for outcome in client.all(urls)]
    assert bodies == [f"page {n} ".encode() * 100 for n in range(len(urls))]


@pytest.mark.parametrize("index", [None, b"", b"not a database" * 100], ids=range(3))
def test_the_index_is_rebuilt(client, site, urls, index):
    (client.folder / "index.sqlite").unlink()
    if index is not None:
        (client.folder / "index.sqlite").write_bytes(index)
    assert_whole(client, urls)
    assert site.paths == []


def test_a_torn_tail_costs_one_page(client, site, urls):
    (path,) = client.folder.glob("*.warc.gz")
    path.write_bytes(path.read_bytes()[:-20])
    assert_whole(client, urls)
    assert site.paths == ["/4"]
    assert len(list(iter_responses(path))) == 5


def test_damage_in_the_middle_is_noticed_and_costs_one_page(client, site, urls):
    record = client.one(urls[2]).record
    with (client.folder / record.file).open("r+b") as file:
        file.seek(record.offset + 100)
        file.write(b"\0" * 20)
    with pytest.raises(NewssumError, match="damaged"):
        read_body(client.folder, record)
    (client.folder / "index.sqlite").unlink()
    assert_whole(client, urls)
    assert site.paths == ["/2"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_loses_nothing(client, site, archive, how):
    urls = [site.add(f"/{n}", f"page {n} " * 100) for n in range(5)]
    reached, released = threading.Event(), threading.Event()
    site.handle("/3", lambda request: (reached.set(), released.wait(60)))
    code = (
        "import signal, sys; from tests.web.fetching import Client;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "Client(*sys.argv[1:3]).all(sys.argv[3:])"
    )
    command = [sys.executable, "-c", code, client.folder, archive.url, *urls]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stderr=subprocess.DEVNULL) as run:
        assert reached.wait(60)
        run.send_signal(how)
        run.wait(20)
    released.set()
    site.add("/3", "page 3 " * 100)
    site.log.clear()
    assert_whole(client, urls)
    assert site.paths == ["/3", "/4"]


def test_a_store_in_use_or_from_the_future_is_refused(tmp_path):
    with PageStore(tmp_path), pytest.raises(NewssumError, match="Another run"):
        PageStore(tmp_path)
    (tmp_path / "store.json").write_text('{"format": 3}')
    with pytest.raises(NewssumError, match=r"format 3.*upgrade"):
        PageStore(tmp_path)


def test_import(tmp_path):
    site, playback = "http://paper.example", "https://web.archive.org/web/20090316081502id_"
    chunked = {"Transfer-Encoding": "chunked"}
    path = write_warc(
        tmp_path / "in.warc.gz",
        [
            (f"{site}/old", 301, {"Location": "/caf%C3%A9"}, b""),
            (f"{site}/caf%C3%A9", 200, chunked, b"2\r\nli\r\n2\r\nve\r\n0\r\n\r\n"),
            (f"{site}/cut", 200, chunked, b"2\r\nli\r\n9\r\nve"),
            (f"{site}/short", 200, {"Content-Length": "100"}, b"half"),
            (f"{site}/lost", 404, {}, b""),
            (f"{site}/busy", 503, {}, b""),
            (f"{playback}/{site}/lost", 200, {}, gzip.compress(b"archived")),
        ],
    )
    with PageStore(tmp_path / "pages") as store:
        store.import_warc(path)
        (stored,) = store.folder.glob("*.gz")
        size = stored.stat().st_size
        store.import_warc(path)
        assert stored.stat().st_size == size
        assert store.get(Request(f"{site}/old")) == store.get(Request(f"{site}/café#top"))
        assert read_body(store.folder, store.get(Request(f"{site}/old")).record) == b"live"
        assert store.get(Request(f"{site}/cut")).reason == "truncated"
        assert store.get(Request(f"{site}/short")).reason == "truncated"
        assert store.get(Request(f"{site}/lost")).reason == "http_404"
        assert store.get(Request(f"{site}/busy")) is None
        archived = store.get(Request(f"{site}/lost", "archive", "2001"))
        assert archived.archive_url == f"{playback.removesuffix('id_')}/{site}/lost"
        assert archived.captured_at == "2009-03-16T08:15:02Z"
        assert read_body(store.folder, archived.record) == b"archived"


def test_files_that_are_not_whole_warcs(tmp_path):
    path = write_warc(tmp_path / "a.warc.gz", [("http://paper.example/", 200, {}, b"text" * 99)])
    with PageStore(tmp_path / "pages") as store:
        for content in (path.read_bytes()[:-30], b"<html>hello</html>\n"):
            path.write_bytes(content)
            with pytest.raises(NewssumError, match="cannot be read as a WARC"):
                store.import_warc(path)


@pytest.mark.parametrize(
    ("name", "count"), [("commoncrawl", 1), ("wget", 22), ("archive-2008", 261)]
)
def test_real_warc_files(tmp_path, name, count):
    path = real(f"web/warc/{name}.warc.gz")
    pages = list(iter_responses(path))
    assert len(pages) == count
    first = {page.url: page for page in reversed(pages) if page.status == 200}
    with PageStore(tmp_path) as store:
        store.import_warc(path)
        for url, page in first.items():
            outcome = store.get(Request(url))
            assert (read_body(tmp_path, outcome.record), outcome.captured_at) == (
                page.body,
                page.date,
            )
