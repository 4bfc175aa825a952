"""Full disks, damaged files and rival runs: each is mended or explained, and a rerun ends right."""

import errno
import json
import os
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest

from pipelines.corpus.destination import staged
from pipelines.errors import NewssumError
from pipelines.web.fetcher import Fetcher
from pipelines.web.records import Request
from pipelines.web.store import PageStore
from tests.commands import NEWSSUM, assert_balanced, error_of, newssum, snapshot
from tests.faults.world import content, page, path_of
from tests.servers import hostile
from tests.servers.web import Site
from tests.web.fetching import Client


@pytest.fixture
def disk():
    folder = Path("disk").absolute()
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("cannot mount a small disk here")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def nearly_full(disk, free):
    ballast, state = disk / "ballast", os.statvfs(disk)
    ballast.write_bytes(bytes(state.f_bavail * state.f_frsize - free))
    yield
    ballast.unlink()


def assert_says_full(arguments):
    line = error_of(*arguments)
    assert "make room" in line.lower() or os.strerror(errno.ENOSPC) in line, line


def test_a_full_disk_while_fetching_and_in_a_stage(world, disk):
    newssum(*world.commands("calm-work", "calm", jobs=1).wikinews)
    command = world.commands(disk / "work", "out", jobs=1).wikinews
    # The download, the new index, and the pages.
    for free in (8 << 10, 64 << 10, 200 << 10):
        with nearly_full(disk, free):
            assert_says_full(command)
    assert any(path_of(0) in site.paths for site in world.sites)
    newssum(*command)
    assert content("out") == content("calm")

    for path in (disk / "work/stages").rglob("*.parquet"):
        path.unlink()
    Path("out/report.html").unlink()
    before = snapshot("out")
    with nearly_full(disk, 32 << 10):
        assert_says_full(command)
    assert snapshot("out") == before
    newssum(*command)
    assert content("out") == content("calm")
    assert not list(disk.rglob("*.tmp"))


def test_a_full_disk_while_crawling_and_writing_the_dataset(world, disk):
    calm, commands = (world.commands(w, o, jobs=1) for w, o in [("w", "calm"), (disk, "out")])
    newssum(*calm.crawl)
    newssum(*calm.dacsa)
    for free in (16 << 10, 200 << 10):
        with nearly_full(disk, free):
            assert_says_full(commands.crawl)
    newssum(*commands.crawl)
    newssum(*commands.dacsa)
    assert content("out") == content("calm")

    command = world.commands("w", disk / "out", jobs=1).dacsa
    newssum(*command)
    (disk / "out/report.html").unlink()
    before = snapshot(disk / "out")
    with nearly_full(disk, 16 << 10):
        assert_says_full(command)
    assert snapshot(disk / "out") == before


def test_damage_to_every_part_of_a_crawl_at_once(world):
    commands = world.commands("work", "out", jobs=1)
    newssum(*commands.crawl)
    newssum(*world.commands("work", "calm", jobs=1).dacsa)
    pages, index, record = (
        Path("work", name)
        for name in ("pages/pages-00001.warc.gz", "pages/index.sqlite", "crawl.sqlite")
    )
    pages.write_bytes(pages.read_bytes()[:-3000])
    index.write_bytes(index.read_bytes()[:9000])
    # One letter of one address, which leaves the file well formed.
    record.write_bytes(record.read_bytes().replace(b"story-07", b"story-X7", 1))
    assert error_of(*commands.dacsa).endswith("delete it and crawl again. Fetched pages are kept.")
    record.unlink()
    newssum(*commands.crawl)
    newssum(*commands.dacsa)
    assert content("out") == content("calm")
    assert_balanced("out")


def test_a_second_run_is_turned_away_and_harms_nothing(world):
    reached, released = threading.Event(), threading.Event()

    def held(request):
        reached.set()
        released.wait(200)
        request.reply(page(0))

    world.sites[0].handle(path_of(0), held)
    Path("world.toml").write_text(
        Path("world.toml").read_text().replace("timeout = 1.", "timeout = 200.")
    )
    first, other = world.commands("work", "out", jobs=1), world.commands("work", "other")
    elsewhere = world.commands("other-work", "out")
    with subprocess.Popen([*NEWSSUM, *first.wikinews], stdout=subprocess.DEVNULL) as run:
        try:
            assert reached.wait(200)
            assert "give another --work" in error_of(*other.crawl)
            assert "Another run is using out: wait for it" in error_of(*elsewhere.wikinews)
        finally:
            released.set()
    assert run.returncode == 0
    assert_balanced("out")
    assert json.loads(Path("out/ledger.json").read_bytes())["complete"]


@pytest.mark.parametrize("plan", [{"new": [], "stale": ["../mine"]}, {"new": 1}, []], ids=str)
def test_a_strangers_unfinished_build_deletes_nothing_outside(plan):
    Path("mine").touch()
    Path("out/.newssum").mkdir(parents=True)
    Path("out/.newssum/plan.json").write_text(json.dumps(plan))
    with pytest.raises(NewssumError, match="is damaged"), staged(Path("out")):
        pass
    assert Path("mine").exists()


@pytest.fixture
def client(web):
    return Client(Path("pages"), web.archive.url)


def test_runs_that_are_cut_short_cost_no_strikes(client, web):
    request = Request(web.site.add("/a", status=503))
    for _ in range(5):
        with (
            suppress(KeyboardInterrupt),
            PageStore(client.folder) as store,
            Fetcher(store, client.network) as fetcher,
        ):
            assert fetcher.fetch([request])[request].status == "retry"
            raise KeyboardInterrupt
    assert [client.one(request).status for _ in range(3)] == ["retry", "retry", "gone"]


def test_a_host_that_rations_its_pages_gives_them_all_in_time(client, web):
    ration = []

    def answer(request):
        request.reply(ration.pop()) if ration else hostile.throttle(request)

    urls = [web.site.handle(f"/{number}", answer) for number in range(10)]
    for _ in range(5):
        ration += ["page"] * 2
        outcomes = client.all(urls, host_failures=1, retries=0)
    assert [outcome.status for outcome in outcomes] == ["ok"] * 10


def test_a_known_host_that_is_down_when_its_policy_expires_is_not_dead(client):
    client.network = replace(client.network, policy_lifetime=0)
    with Site("127.0.0.2") as site:
        assert client.one(site.add("/a", "one")).status == "ok"
    assert client.verdict(site.url("/b")) == ("retry", "dead_host")
    with Site("127.0.0.2", site.port) as site:
        assert client.body(client.one(site.add("/b", "two"))) == b"two"


@pytest.mark.parametrize("header", [("Set-Cookie", "a=b; año"), ("Retry-After", "1 1 9" * 9)])
def test_odd_headers_cost_no_page(client, web, header):
    assert client.body(client.one(web.site.add("/a", "one", headers=[header]))) == b"one"
