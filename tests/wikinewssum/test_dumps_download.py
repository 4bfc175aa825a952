import hashlib
import random
import time
from dataclasses import replace

import pytest

from pipelines.errors import NewssumError
from pipelines.text.mediawiki import read_pages
from pipelines.web.settings import Network
from tests.servers.dumps import DumpServer, make_dump
from wikinewssum.dumps.download import fetch_dump

NETWORK = Network(contact="me@example.org", backoff=0)
# Random text stays larger than several download chunks when compressed.
LARGE = make_dump("it", [("Large", random.Random(0).randbytes(300_000).hex())])


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("NEWSSUM_CONTACT", raising=False)
    with DumpServer() as server:
        yield server


@pytest.fixture
def fetch(server, tmp_path):
    return lambda network=NETWORK, language="it": fetch_dump(
        language, tmp_path / "dumps", network, server.url
    )


def xml(title):
    return make_dump("it", [(title, "text")])


def titles(dump):
    return [page.title for file in dump.files for page in read_pages(file)]


def ranges(server, path):
    return [headers.get("Range") for asked, headers in server.requests if asked == path]


def fails(fetch, message, *arguments):
    with pytest.raises(NewssumError, match=message) as error:
        fetch(*arguments)
    assert "\n" not in str(error.value)


def test_netrc_stays_home(server, fetch, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password invented\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server.add_legacy("it", "20260620", xml("right"))
    assert titles(fetch()) == ["right"]
    assert not any("Authorization" in headers for _, headers in server.requests)


def test_newest_complete_dump_over_both_layouts(server, fetch):
    server.add_export("it", "2026-06-01", [xml("older export")])
    path = server.add_legacy("it", "20260620", xml("right"))
    server.add_legacy("it", "20260701", xml("running"), status="in-progress")
    server.add_export("it", "2026-08-01", [xml("unfinished")], complete=False)
    dump = fetch()
    assert (dump.language, dump.date, titles(dump)) == ("it", "2026-06-20", ["right"])
    digest = hashlib.sha1(server.files[path]).hexdigest()
    assert dump.checksums == {path.rpartition("/")[2]: f"sha1:{digest}"}
    assert all("me@example.org" in headers["User-Agent"] for _, headers in server.requests)


def test_export_parts_come_in_page_order(server, fetch):
    server.add_legacy("it", "20260620", xml("older"))
    server.add_export("it", "2026-07-01", [xml("a"), xml("b"), xml("c")])
    dump = fetch()
    assert (dump.date, titles(dump)) == ("2026-07-01", ["a", "b", "c"])


@pytest.mark.parametrize(
    ("job", "status", "expected"),
    [
        ("articlesdumprecombine", "done", ["whole"]),
        ("articlesdumprecombine", "waiting", ["a", "b"]),
        ("articlesdump", "done", ["whole"]),
    ],
)
def test_parts_or_the_combined_file_but_never_both(server, fetch, job, status, expected):
    stem = "itwikinews-20260620-pages-articles"
    parts = {f"{stem}1.xml-p10p20.bz2": xml("b"), f"{stem}1.xml-p2p9.bz2": xml("a")}
    whole = {f"{stem}.xml.bz2": xml("whole")}
    server.add_job("it", "20260620", "articlesdump", parts)
    server.add_job("it", "20260620", job, parts | whole if job == "articlesdump" else whole, status)
    assert titles(fetch()) == expected


def test_a_finished_download_needs_no_network_or_contact(server, fetch):
    server.add_legacy("it", "20260620", xml("pinned"))
    first = fetch()
    server.add_legacy("it", "20260701", xml("newer"))
    server.requests.clear()
    assert fetch(Network()) == fetch(Network(offline=True)) == first
    assert server.requests == []


@pytest.mark.parametrize("honour_range", [True, False])
def test_a_rerun_resumes_the_pinned_dump(server, fetch, honour_range):
    path = server.add_legacy("it", "20260620", LARGE)
    server.faults[path] = ["cut", 403]
    fails(fetch, "HTTP 403")
    fails(fetch, "no complete it dump", Network(offline=True))
    server.add_legacy("it", "20260701", xml("newer"))
    server.honour_range = honour_range
    assert fetch().files[0].read_bytes() == server.files[path]
    assert int(ranges(server, path)[-1].removeprefix("bytes=").removesuffix("-")) > 100_000


def test_breaks_are_retried_only_while_they_gain_bytes(server, fetch):
    path = server.add_legacy("it", "20260620", LARGE)
    server.honour_range = False
    server.faults[path] = ["cut"] * 9
    fails(fetch, "run again to resume")
    assert len(ranges(server, path)) == 2 + NETWORK.retries
    server.honour_range = True
    server.faults[path] = ["cut"]
    assert titles(fetch(replace(NETWORK, retries=0))) == ["Large"]


def test_a_kill_just_before_the_rename_loses_nothing(server, fetch):
    path = server.add_legacy("it", "20260620", xml("a"))
    [file] = fetch().files
    file.rename(f"{file}.part")
    assert titles(fetch()) == ["a"]
    assert ranges(server, path) == [None, f"bytes={len(server.files[path])}-"]


def test_a_file_damaged_on_disk_is_fetched_again(server, fetch):
    server.add_legacy("it", "20260620", xml("a"))
    fetch().files[0].write_bytes(b"damaged")
    assert titles(fetch()) == ["a"]


def test_wrong_checksum(server, fetch, tmp_path):
    path = server.add_legacy("it", "20260620", xml("a"))
    good, server.files[path] = server.files[path], b"other bytes"
    fails(fetch, "does not match its checksum")
    assert [file.name for file in (tmp_path / "dumps").iterdir()] == ["itwikinews.json"]
    server.files[path] = good
    assert titles(fetch()) == ["a"]


def test_a_file_that_is_too_large(server, fetch, tmp_path):
    path = server.add_legacy("it", "20260620", xml("a"))
    server.faults[path] = ["huge"]
    fails(fetch, "too large")
    assert [part.stat().st_size for part in tmp_path.rglob("*.part")] == [0]


def test_what_was_downloaded_before_counts_towards_the_limit(server, fetch, monkeypatch):
    path = server.add_legacy("it", "20260620", LARGE)
    server.faults[path] = ["cut", 403]
    fails(fetch, "HTTP 403")
    monkeypatch.setattr("wikinewssum.dumps.download.MAX_FILE", len(server.files[path]) - 1)
    fails(fetch, "too large")


def test_busy_server_is_waited_for(server, fetch):
    path = server.add_legacy("it", "20260620", xml("a"))
    server.faults, server.retry_after = {path: [429]}, 1
    started = time.monotonic()
    assert titles(fetch()) == ["a"]
    assert time.monotonic() - started >= 1


def test_a_failing_server_never_yields_an_older_dump(server, fetch):
    server.add_legacy("it", "20260601", xml("older"))
    server.add_legacy("it", "20260620", xml("newest"))
    server.faults["/itwikinews/20260620/dumpstatus.json"] = [503, 502, 500, 503]
    fails(fetch, "HTTP 500")
    assert titles(fetch()) == ["newest"]


def test_a_vanished_or_damaged_pin_names_the_remedy(server, fetch, tmp_path):
    del server.files[server.add_legacy("it", "20260620", xml("a"))]
    fails(fetch, r"pinned dump is gone.*delete .*itwikinews\.json")
    pin = tmp_path / "dumps" / "itwikinews.json"
    pin.write_text("{")
    fails(fetch, "is damaged: delete it")
    pin.unlink()
    server.add_legacy("it", "20260701", xml("newer"))
    assert titles(fetch()) == ["newer"]


def test_file_names_cannot_leave_the_folder(server, fetch, tmp_path):
    server.add_job("it", "20260620", "articlesdump", {"../outside.xml.bz2": xml("a")})
    fails(fetch, "not a plain file name")
    assert list(tmp_path.iterdir()) == []


def test_refusals_before_any_request(server, fetch):
    fails(fetch, "xx", NETWORK, "xx")
    fails(fetch, "--contact", Network())
    fails(fetch, "--offline", replace(NETWORK, offline=True))
    assert server.requests == []


def test_no_dump_and_an_unreadable_list(server, fetch):
    fails(fetch, "no complete dump of itwikinews")
    server.files["/itwikinews/20260620/dumpstatus.json"] = b"<html>"
    fails(fetch, "list of files .* is unusable")


def test_a_server_that_is_down(tmp_path):
    with DumpServer() as server:
        pass
    fails(fetch_dump, "refused.*check the connection", "it", tmp_path, NETWORK, server.url)
