import asyncio
import gzip
import http.client
import json
import sys
import threading
import time
import zlib
from dataclasses import replace
from importlib import import_module
from itertools import pairwise

import brotli
import pytest
from urllib3.connection import HTTPConnection, HTTPSConnection

from pipelines.errors import NewssumError
from pipelines.web.fetcher import Fetcher
from pipelines.web.policy import Policy
from pipelines.web.records import Request
from pipelines.web.settings import Network
from pipelines.web.store import PageStore
from tests.real import real
from tests.servers.wayback import Wayback
from tests.servers.web import Site, dead_url
from tests.web.fetching import certificate

zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

PAGE = "<p>El pont és obert.</p>".encode() * 50


def test_a_page_is_fetched_once_through_redirects_on_one_connection(client, site):
    target = site.add("/notícia", PAGE)
    url = site.redirect("/old", "/notícia".encode().decode("latin-1"))
    outcome = client.one(url)
    assert (outcome.status, outcome.archive_url) == ("ok", None)
    assert outcome.final_url == target.replace("í", "%C3%AD")
    assert client.body(outcome) == PAGE
    assert client.one(url, contact=None) == outcome
    assert site.paths == ["/robots.txt", "/.well-known/tdmrep.json", "/old", "/not%C3%ADcia"]
    assert len(site.connections) == 1
    assert "(tester@example.org)" in site.log[0].headers["User-Agent"]
    stored = b"".join(gzip.decompress(p.read_bytes()) for p in client.folder.glob("*.gz"))
    assert b"tester@" not in stored


def test_offline_and_contact(client, site, monkeypatch):
    monkeypatch.delenv("NEWSSUM_CONTACT", raising=False)
    url = site.add("/a", PAGE)
    assert client.verdict(url, offline=True, contact=None) == ("retry", "offline")
    with pytest.raises(NewssumError, match="--contact"):
        client.one(url, contact=None)
    with pytest.raises(NewssumError, match="header"):
        client.one(url, contact="me\nX: y")
    assert site.log == []


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", gzip.compress(PAGE)),
        ("", gzip.compress(PAGE)),
        ("gzip", gzip.compress(gzip.compress(PAGE))),
        ("gzip", PAGE),
        ("br", brotli.compress(PAGE)),
        ("zstd", zstd.compress(PAGE)),
    ],
    ids=["gzip", "unlabelled", "doubled", "mislabelled", "brotli", "zstd"],
)
def test_encodings(client, site, encoding, body):
    url = site.add("/a", body, headers={"Content-Encoding": encoding})
    assert client.body(client.one(url)) == PAGE


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("br", brotli.compress),
        ("zstd", zstd.compress),
        ("deflate", zlib.compress),
    ],
)
def test_half_a_compressed_page_is_no_page(client, site, encoding, compress):
    whole = compress(" ".join(map(str, range(20_000))).encode())
    url = site.add("/a", whole[: len(whole) // 2], headers={"Content-Encoding": encoding})
    assert client.one(url).status == "gone"


def test_caps_and_final_failures(client, site):
    urls = {
        site.add("/big", b"x" * 5000): "too_large",
        site.add("/bomb", gzip.compress(b"x" * 10**6)): "too_large",
        site.redirect("/loop", "/loop"): "too_many_redirects",
        site.redirect("/file", "file:///nowhere"): "bad_scheme",
        site.url("/missing"): "http_404",
        "http://[bad/": "bad_url",
        dead_url(): "dead_host",
    }
    outcomes = client.all(urls, max_size=4000, max_decoded_size=10_000)
    assert [outcome.reason for outcome in outcomes] == list(urls.values())
    assert {outcome.status for outcome in outcomes} == {"gone", "refused"}


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\n\r\n", b"HTTP/1.1 200 OK\r\nX-Slow: "])
def test_a_drip_feed_is_cut_off(client, site, start):
    def drip(request):
        request.wfile.write(start)
        for _ in range(2000):
            request.wfile.write(b"x")
            time.sleep(0.02)

    url = site.handle("/drip", drip)
    assert client.verdict(url, page_timeout=0.5, retries=0) == ("retry", "timeout")


def test_a_short_body_is_no_page(client, site):
    def cut(request):
        request.reply(PAGE, headers={"Content-Length": len(PAGE) + 1, "Connection": "close"})

    assert client.verdict(site.handle("/a", cut)) == ("retry", "connection_lost")


def test_temporary_failures_are_retried_and_in_the_end_final(client, site):
    mends, stays = site.add("/mends", status=503), site.add("/stays", status=503)
    assert [o.status for o in client.all([mends, stays])] == ["retry", "retry"]
    assert site.paths.count("/mends") == 2
    site.add("/mends", PAGE)
    assert [o.status for o in client.all([mends, stays])] == ["ok", "retry"]
    assert client.verdict(stays) == ("gone", "http_503")


def test_a_failure_counts_once_per_run(client, site):
    request = Request(site.add("/a", status=503))
    with PageStore(client.folder) as store, Fetcher(store, client.network) as fetcher:
        assert {fetcher.fetch([request])[request].status for _ in range(4)} == {"retry"}


def test_a_host_that_keeps_throttling_is_left_alone(client, site):
    urls = [site.add(f"/{n}", status=429) for n in range(20)]
    outcomes = client.all(urls, host_failures=3, retries=0)
    assert [o.reason for o in outcomes] == ["http_429"] * 3 + ["host_failing"] * 17


def test_a_long_retry_after_holds_up_no_page_that_waits_for_its_turn(client, site):
    def throttle(request):
        time.sleep(0.5)
        request.reply("", 429, {"Retry-After": "30"})

    with Site() as one, Site() as two:
        urls = [s.redirect("/short", site.handle(f"/{s.port}", throttle)) for s in (one, two)]
        outcomes = client.all(urls, max_crawl_delay=5)
    assert [(o.status, o.reason) for o in outcomes] == [("retry", "host_failing")] * 2
    assert len(site.paths[2:]) == 1


def test_a_host_that_asked_for_a_long_pause_is_not_probed(client, site):
    urls = [site.add("/a", status=429, headers={"Retry-After": "30"}), dead_url()]
    network = replace(client.network, max_crawl_delay=5, wayback_url=dead_url(""), outage_limit=0.2)
    with PageStore(client.folder) as store, Fetcher(store, network) as fetcher:
        fetcher.fetch([Request(urls[0])])
        with pytest.raises(NewssumError, match="check your connection"):
            fetcher.fetch([Request(urls[1])])


def test_refresh_keeps_the_old_page_when_it_fails_for_now(client, site):
    url = site.add("/feed", "one")
    client.one(url)
    site.add("/feed", "two")
    assert client.body(client.one(url, refresh=True)) == b"two"
    site.add("/feed", status=503)
    assert client.one(url, refresh=True).status == "retry"
    assert client.body(client.one(url)) == b"two"


def test_private_addresses_are_refused_until_allowed(client, site):
    url = site.add("/a", PAGE)
    for spelling in (url, url.replace("127.0.0.1", "localhost")):
        assert client.verdict(spelling, allow_private=False) == ("refused", "private_address")
    assert site.connections == []
    assert client.one(url).status == "ok"


def test_a_proxy_is_used_and_a_redirect_to_loopback_is_refused(client, site, monkeypatch):
    with Site() as proxy:
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        proxy.add("http://paper.invalid/a", PAGE)
        proxy.redirect("http://paper.invalid/b", site.add("/secret", "secret"))
        urls = ["http://paper.invalid/a", "http://paper.invalid/b"]
        page, redirected = client.all(urls, allow_private=False)
    assert client.body(page) == PAGE
    assert redirected.reason == "private_address"
    assert site.connections == []


def test_certificates_are_verified(client, tmp_path, monkeypatch):
    pem, tls = certificate(tmp_path)
    with Site(tls=tls) as unknown, Site(tls=tls) as known, Site("127.0.0.2", tls=tls) as misnamed:
        assert client.verdict(unknown.add("/a", PAGE)) == ("retry", "untrusted_certificate")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(pem))
        assert client.verdict(known.url("/a"), allow_private=False)[1] == "private_address"
        assert client.body(client.one(known.add("/a", PAGE))) == PAGE
        assert len(known.connections) == 1
        runs = [client.verdict(misnamed.add("/a", PAGE)) for _ in range(3)]
        assert runs == [(status, "tls_error") for status in ("retry", "retry", "gone")]
        assert client.verdict(Request(misnamed.url("/a"), "archive")) == ("gone", "tls_error")


def test_the_certificates_are_a_file_or_a_folder(client, site, tmp_path, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "absent.pem")
    with pytest.raises(NewssumError, match=r"absent\.pem.*REQUESTS_CA_BUNDLE"):
        client.one(site.add("/a", PAGE))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path))
    assert client.one(site.url("/a")).status == "ok"


def test_netrc_stays_home_and_cookies_stay_with_their_page(client, site, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password invented\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    first = site.add("/a", status=302, headers={"Location": "/b", "Set-Cookie": "k=v"})
    client.all([first, site.url("/c")])
    assert [seen.path for seen in site.log if "Cookie" in seen.headers] == ["/b"]
    assert not any("Authorization" in seen.headers for seen in site.log)


def test_robots_holds_after_a_redirect_and_for_the_archive(client, site, archive):
    site.add("/robots.txt", "User-agent: *\nDisallow: /paid\nSitemap: http://x.invalid/map.xml")
    url = site.add("/paid/a", PAGE)
    archive.add(url, "2009", PAGE)
    with Site() as other:
        requests = [url, other.redirect("/short", url), Request(url, "archive")]
        assert {(o.status, o.reason) for o in client.all(requests)} == {("refused", "robots")}
    assert "/paid/a" not in site.paths
    assert not [path for path in archive.paths if "paid" in path]
    with PageStore(client.folder) as store, Fetcher(store, client.network) as fetcher:
        assert fetcher.robots(url).sitemaps == ["http://x.invalid/map.xml"]
    assert site.paths.count("/robots.txt") == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_robots_with_a_byte_order_mark(client, site, encoding):
    site.add("/robots.txt", "User-agent: *\nDisallow: /año".encode(encoding))
    assert client.verdict(site.add("/año", PAGE)) == ("refused", "robots")


def test_an_unreadable_robots_file_never_opens_the_archive(client, site, archive):
    site.add("/robots.txt", status=503)
    url = site.add("/a", PAGE)
    archive.add(url, "2009", PAGE)
    runs = [[o.status for o in client.all([url, Request(url, "archive")])] for _ in range(3)]
    assert runs == [["retry", "retry"], ["retry", "retry"], ["gone", "gone"]]
    assert "/a" not in site.paths


TDMREP = [{"location": "/free/", "tdm-reservation": 0}, {"location": "/*", "tdm-reservation": 1}]


@pytest.mark.parametrize(
    ("path", "body", "headers", "refused"),
    [
        ("/.well-known/tdmrep.json", json.dumps(TDMREP), {}, True),
        ("/.well-known/tdmrep.json", "<html>Home</html>", {}, False),
        ("/robots.txt", "User-agent: *\nContent-Signal: search=yes, ai-train=no", {}, True),
        ("/robots.txt", "User-agent: other\nContent-Signal: ai-train=no", {}, False),
        ("/robots.txt", "# Content-Signal: ai-train=no", {}, False),
        ("/a", PAGE, {"TDM-Reservation": "1"}, True),
        ("/a", PAGE, {"X-Robots-Tag": "noai"}, True),
        ("/a", "<META content='1' name=tdm-reservation>", {}, True),
        ("/a", '<meta name="robots" content="index, noai">', {}, True),
        ("/a", '<meta name="tdm-reservation" content="0">', {"TDM-Reservation": "1"}, False),
        ("/a", '<!-- <meta name="tdm-reservation" content="1"> -->', {}, False),
    ],
    ids=range(11),
)
def test_opt_outs(client, site, archive, path, body, headers, refused):
    url = site.add("/a", PAGE)
    archive.add(url, "2009", PAGE)
    site.add(path, body, headers=headers)
    expected = ("refused", "tdm_opt_out") if refused else ("ok", "")
    assert client.verdict(url) == expected
    assert client.verdict(Request(url, "archive")) == expected


def test_crawl_delay_is_kept_and_starves_no_other_host(client, site):
    site.add("/robots.txt", "User-agent: *\nCrawl-delay: 0.15")
    with Site() as other:
        urls = [site.add(f"/{n}", PAGE) for n in range(6)] + [other.add("/a", PAGE)]
        assert {o.status for o in client.all(urls, connections=1)} == {"ok"}
    assert min(b.time - a.time for a, b in pairwise(site.log)) >= 0.15
    assert other.log[-1].time < site.log[-1].time


def test_with_the_connection_down_no_host_is_recorded_dead(client):
    url = dead_url()
    with pytest.raises(NewssumError, match="check your connection"):
        client.one(url, wayback_url=dead_url(""))
    assert client.verdict(url, offline=True) == ("retry", "offline")


def test_an_outage_is_waited_out(client, site, archive):
    url = site.add("/a", PAGE)
    site.stop()
    archive.stop()
    back = []

    def mend():
        back.append(Site(port=site.port))
        back[0].add("/a", PAGE)
        back.append(Wayback(port=archive.port))
        for server in back:
            server.__enter__()

    threading.Timer(0.3, mend).start()
    assert client.one(url, outage_pause=1).status == "ok"
    for server in back:
        server.stop()


def test_many_dead_hosts_are_dead_while_the_archive_answers(client, archive):
    outcomes = client.all({dead_url() for _ in range(40)})
    assert {(o.status, o.reason) for o in outcomes} == {("gone", "dead_host")}


def test_it_works_inside_a_running_event_loop(client, site):
    async def notebook():
        return client.one(site.add("/a", PAGE))

    assert asyncio.run(notebook()).status == "ok"


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("archive_rate", 0, "archive_rate must be above 0"),
        ("host_failures", 0, "host_failures must be above 0"),
        ("max_size", float("nan"), "max_size must be above 0"),
        ("max_redirects", -1, "max_redirects must be 0 or more"),
        ("max_decoded_size", 2**30, "or less"),
        ("wayback_url", "web.archive.org", "--wayback-url"),
        ("wayback_url", "http://mirror.example:80a", "--wayback-url"),
        ("wayback_url", "http://me:invented@mirror.example", "no password"),
    ],
)
def test_settings_that_would_lose_every_page_are_refused(name, value, said):
    with pytest.raises(NewssumError, match=said):
        Network(**{name: value})


def test_real_robots_files():
    policies = {
        path.name: Policy(path.read_bytes().decode("utf-8-sig", "replace"))
        for path in real("web/robots").iterdir()
    }
    for name, policy in policies.items():
        assert policy.refusal(f"https://{name}/2009/03/story.html") in ("", "robots")
        assert policy.delay >= 0
        lines = [line.strip().lower() for line in policy.robots.splitlines()]
        assert len(policy.sitemaps) >= sum(line.startswith("sitemap: http") for line in lines)
    assert policies["www.theguardian.com"].refusal("https://www.theguardian.com/sendarticle/1")
    assert not policies["www.theguardian.com"].refusal("https://www.theguardian.com/world/1")


def test_urllib3_still_has_the_hook_that_the_address_check_overrides():
    assert "_new_conn" in vars(HTTPConnection)
    assert "_new_conn" not in vars(HTTPSConnection)


def test_nothing_is_sent_if_urllib3_stops_calling_that_hook(client, site, monkeypatch):
    monkeypatch.setattr(HTTPConnection, "connect", http.client.HTTPConnection.connect)
    with pytest.raises(NewssumError, match="skips the check for private addresses"):
        client.one(site.add("/a", PAGE))
