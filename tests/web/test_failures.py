"""Faults on our side and bans never stick, and final outcomes can be asked for again."""

import os
import socket
from dataclasses import replace
from pathlib import Path

import pytest

import dacsa
from pipelines.errors import NewssumError
from pipelines.samples import page_html
from pipelines.web.policy import Policy
from pipelines.web.records import Request, Response, header_dict
from pipelines.web.settings import Network
from pipelines.web.verdicts import is_challenge
from tests.commands import error_of, newssum
from tests.invented import headline, prose, source_page, story
from tests.real import real
from tests.released import released_python
from tests.servers.wayback import Wayback
from tests.servers.web import Site
from tests.web.fetching import certificate

CLOSED = "User-agent: *\nDisallow: /\n"
WALL = "<title>Just a moment...</title><h1>Checking your browser</h1>"
DENIALS = {
    "403": ("No", 403),
    "406": ("No", 406),
    "challenge": (WALL, 200),
    "marked": ("", 202, {"x-amzn-waf-action": "challenge"}),
}


def verdicts(outcomes):
    return [(outcome.status, outcome.reason) for outcome in outcomes]


def live_and_archived(*urls):
    return [request for url in urls for request in (Request(url), Request(url, "archive", "2009"))]


def rationed(site, count, allowance, denial, page=str):
    """Pages that are denied once `allowance`, a list, has been used up."""

    def answer(number):
        return lambda r: (
            r.reply(allowance.pop() and page(number)) if allowance else r.reply(*denial)
        )

    return [site.handle(f"/news/of-the-day-{n}", answer(n)) for n in range(count)]


def test_a_proxy_that_wants_a_password_settles_nothing(client, site, archive, monkeypatch):
    with Site("127.0.0.2") as closed, Site("127.0.0.3") as proxy:
        closed.add("/robots.txt", CLOSED)
        urls = [site.add("/a", "text"), closed.add("/a", "text")]
        archive.add(urls[1], "2009", "text")
        proxy.respond = lambda request: request.reply("Who are you?", 407)
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(NewssumError, match="password: check http_proxy"):
            client.all(urls)
        monkeypatch.setenv("no_proxy", "localhost")
        direct = f"http://localhost:{archive.port}"
        for _ in range(4):
            outcomes = client.all(live_and_archived(*urls), wayback_url=direct)
            assert set(verdicts(outcomes)) == {("retry", "proxy_error")}
        monkeypatch.delenv("http_proxy")
        statuses = [outcome.status for outcome in client.all(live_and_archived(*urls))]
    assert statuses == ["ok", "gone", "refused", "refused"]


def test_a_proxy_address_that_is_none_stops_the_run(client, site, monkeypatch):
    monkeypatch.setenv("http_proxy", "htp://me:invented@127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(NewssumError, match="proxy's address") as error:
        client.one(site.add("/a", "text"))
    assert "invented" not in str(error.value)
    monkeypatch.delenv("http_proxy")
    assert client.one(site.url("/a")).status == "ok"


def test_a_name_that_neither_the_proxy_nor_we_can_find_is_dead(client, archive, monkeypatch):
    resolve = socket.getaddrinfo

    def dns(host, *more, **keywords):
        if host == "gone.invalid":
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return resolve("127.0.0.1" if host.endswith(".invalid") else host, *more, **keywords)

    with Site() as proxy:
        proxy.add("http://gone.invalid/robots.txt", status=502)
        proxy.add("http://slow.invalid/robots.txt", status=504)
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setattr(socket, "getaddrinfo", dns)
        urls = ["http://gone.invalid/a", "http://slow.invalid/a"]
        dead, slow = client.all(urls, wayback_url="http://archive.invalid")
    assert (dead.status, dead.reason, slow.status) == ("gone", "dead_host", "retry")


def test_missing_certificates_settle_nothing(client, archive, tmp_path, monkeypatch):
    pem, tls = certificate(tmp_path)
    with Site(tls=tls) as site, Site(tls=tls) as closed:
        closed.add("/robots.txt", CLOSED)
        urls = [*(site.add(f"/{n}", "text") for n in range(3)), closed.add("/a", "text")]
        archive.add(urls[-1], "2009", "text")
        for _ in range(4):
            outcomes = client.all(live_and_archived(*urls), host_failures=1, retries=0)
            assert set(verdicts(outcomes)) == {("retry", "untrusted_certificate")}
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(pem))
        outcomes = client.all([*urls, Request(urls[-1], "archive")])
    assert [outcome.status for outcome in outcomes] == ["ok"] * 3 + ["refused"] * 2


def test_one_bad_certificate_is_given_up_while_ours_work(client, tmp_path, monkeypatch):
    (pem, tls), (other, own) = certificate(tmp_path / "known"), certificate(tmp_path / "own")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(pem))
    with Site(tls=tls) as known, Site(tls=own) as self_signed:
        assert client.one(known.add("/a", "text")).status == "ok"
        url = self_signed.add("/a", "text")
        runs = [client.verdict(url) for _ in range(3)]
        assert runs == [(status, "tls_error") for status in ("retry", "retry", "gone")]
        # A site that was verified before, and no longer is, shows the fault to be ours.
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(other))
        with Site(tls=tls) as new:
            assert client.verdict(new.add("/a", "text")) == ("retry", "untrusted_certificate")


def test_dns_that_is_down_kills_no_host_though_a_local_archive_answers(client, monkeypatch):
    resolve = socket.getaddrinfo

    def dns(host, *more, **keywords):
        if host == "paper.invalid":
            raise socket.gaierror(socket.EAI_AGAIN, "no answer")
        return resolve(host, *more, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", dns)
    for _ in range(4):
        outcomes = client.all(live_and_archived("http://paper.invalid/a"))
        assert set(verdicts(outcomes)) == {("retry", "network_down")}


def test_a_miss_belongs_to_the_archive_that_gave_it(client, site, archive, caplog):
    url = site.url("/a")
    archive.add(url, "2009", "first")
    archive.add(url, "2010", "second")
    requests = [Request(url, "archive", "2009", attempt) for attempt in (0, 1)]
    for _ in range(4):
        outcomes = client.all(requests, wayback_url=f"{archive.url}/web")
        assert set(verdicts(outcomes)) == {("retry", "archive_unavailable")}
    assert "check --wayback-url" in caplog.text
    with Wayback() as small:
        for _ in range(2):
            small.log.clear()
            outcomes = client.all(requests, wayback_url=small.url)
            assert set(verdicts(outcomes)) == {("gone", "no_capture")}
        assert small.log == []
    assert [client.body(outcome) for outcome in client.all(requests)] == [b"first", b"second"]


@pytest.mark.parametrize("denial", DENIALS.values(), ids=DENIALS)
def test_a_ban_stops_the_site_for_the_run(client, site, archive, caplog, denial):
    allowance = [True] * 5
    urls = rationed(site, 30, allowance, denial)
    archive.add(urls[9], "2009", "text")
    for run in range(5):
        site.log.clear()
        assert verdicts(client.all(urls)) == [("ok", "")] * 5 + [("retry", "banned")] * 25
        assert len(site.log) == (2 if run else 9)
        assert client.verdict(Request(urls[9], "archive")) == ("retry", "banned")
    assert caplog.text.count("has banned this crawler") == 5
    assert archive.log == []
    allowance += [True] * 25
    assert [client.body(outcome) for outcome in client.all(urls)] == [b"%d" % n for n in range(30)]


def test_a_ban_behind_a_cache_takes_back_its_first_denials(client, site):
    urls = [site.add("/cached", "text"), *(site.add(f"/{n}", status=403) for n in range(8))]
    assert verdicts(client.all(urls, host_failures=3))[1:] == [("retry", "banned")] * 8
    assert "/3" not in site.paths


def test_a_ban_by_redirect_to_a_challenge_elsewhere(client, site):
    with Site("127.0.0.2") as guard:
        denial = ("", 302, {"Location": guard.add("/check", WALL)})
        outcomes = client.all(rationed(site, 9, [True], denial))
    assert verdicts(outcomes)[1:] == [("retry", "banned")] * 8
    assert len(site.log) == 5


def test_one_forbidden_page_is_no_ban(client, site):
    site.add("/robots.txt", status=403)
    urls = [site.add(f"/{n}", "text", 200 if n % 2 else 403) for n in range(25)]
    assert verdicts(client.all(urls)) == ([("gone", "http_403"), ("ok", "")] * 13)[:25]


def test_a_site_that_denies_its_policy_too_is_given_up_but_never_taken_from_the_archive(
    client, site, archive
):
    site.respond = lambda request: request.reply("No", 403)
    archive.add(site.url("/a"), "2009", "text")
    requests = live_and_archived(site.url("/a"))
    runs = [set(verdicts(client.all(requests, policy_lifetime=0))) for _ in range(3)]
    assert runs == [{(status, "banned")} for status in ("retry", "retry", "gone")]
    assert archive.log == []
    assert "/a" not in site.paths


def test_articles_are_no_challenges():
    def challenge(body):
        return is_challenge(Response("", 200, header_dict([]), "", body))

    assert not challenge(f"<title>Just a moment...</title><p>{prose(1)}</p>".encode())
    assert not challenge(b"<noscript>Please enable JavaScript.</noscript><div id=app></div>")
    assert not any(challenge(path.read_bytes()) for path in real("pages-body").glob("*.gz"))


@pytest.mark.parametrize(
    ("name", "ours"), [("news", False), ("sum", False), ("newssumx", False), ("NewsSum/1.0", True)]
)
def test_only_our_own_name_is_our_group(name, ours):
    policy = Policy(f"User-agent: {name}\nAllow: /\nCrawl-delay: 9\n\n{CLOSED}")
    assert (policy.refusal("http://paper.example/a"), policy.delay) == (
        ("", 9) if ours else ("robots", 0)
    )


def test_retry_asks_again_for_those_reasons_only(client, site, archive):
    site.add("/robots.txt", "User-agent: *\nDisallow: /c")
    requests = [site.url("/a"), site.add("/b", status=410), site.url("/c")]
    requests += [Request(site.url("/d"), "archive", "2009", attempt) for attempt in (0, 1)]
    client.all(requests)
    for path in ("/a", "/b", "/c", "/robots.txt"):
        site.add(path, "text")
    for year in ("2009", "2010"):
        archive.add(site.url("/d"), year, year)
    assert "ok" not in {outcome.status for outcome in client.all(requests)}
    outcomes = client.all(requests, retry=["http_404,robots", "no_capture"])
    assert [outcome.status for outcome in outcomes] == ["ok", "gone", "ok", "ok", "ok"]


def test_retry_lifts_no_opt_out_unseen(client, site, archive):
    url = site.add("/a", "text", headers={"X-Robots-Tag": "noai"})
    archive.add(url, "2009", "text")
    client.one(url)
    assert client.one(Request(url, "archive"), retry="tdm_opt_out").status == "refused"


def test_retry_takes_known_reasons_online():
    for command in (["wikinews", "build"], ["rebuild", "release"]):
        line = error_of(*command, "--out", "out", "--retry", "404")
        assert "'404'" in line and "http_404" in line and "no_capture" in line
    assert "dead_host" in error_of("dacsa", "crawl", "ara", "--retry", "dead")
    with pytest.raises(NewssumError, match="--offline"):
        Network(retry=("dead_host",), offline=True)


def test_a_build_that_is_up_to_date_still_retries(web):
    urls = [web.site.add("/0", source_page(0)), web.site.url("/1"), web.site.url("/2")]
    web.site.add("/2", "<title>Page not found</title><p>Please try again later.</p>")
    stories = [story(number, [url]) for number, url in enumerate(urls)]
    network = replace(web.network, retry=("http_404", "error_page"))
    assert len(list(web.build(stories, network=network, jobs=1).rows())) == 1
    for number in (1, 2):
        web.site.add(f"/{number}", source_page(number))
    assert len(list(web.build(stories, network=network, jobs=1).rows())) == 3
    assert web.site.paths.count("/0") == 1


def test_a_banned_crawl_says_so_and_goes_on_in_the_next_run(web):
    def page(n):
        fields = {"title": headline(n), "standfirst": prose(n, 1, "es"), "text": prose(n, 8, "es")}
        return page_html(fields)

    allowance = [True] * 3
    urls = [*rationed(web.site, 8, allowance, DENIALS["challenge"], page)]
    web.site.add(
        "/sitemap.xml", "\n".join([*urls, web.site.add("/z/closed-for-works", "<p>Closed</p>")])
    )
    (report,) = dacsa.crawl(web.site.url(), network=web.network, jobs=1)
    assert (report.articles, report.problems, report.to_retry) == (3, {"banned": 6}, 6)
    assert "has banned this crawler: 6 pages" in report.warnings[0]
    allowance += [True] * 5
    (report,) = dacsa.crawl(web.site.url(), network=web.network, jobs=1)
    assert (report.articles, report.to_retry) == (8, 0)
    web.site.add("/z/closed-for-works", page(9))
    (reason,) = report.problems
    done = newssum(
        "dacsa", "crawl", web.site.url(), *web.flags, "--jobs", 1, "--retry", reason, "--json"
    )
    assert '"articles": 9' in done.stdout


OLD_RUN = """
import sys
from pipelines.web.fetcher import Fetcher
from pipelines.web.records import Request
from pipelines.web.settings import Network
from pipelines.web.store import PageStore

folder, archive, *urls = sys.argv[1:]
quick = dict(host_delay=0, backoff=0.01, archive_rate=500)
network = Network("me@example.org", allow_private=True, wayback_url=archive, **quick)
with PageStore(folder) as store, Fetcher(store, network) as fetcher:
    for via in ("live", "archive"):
        near = "2009" if via == "archive" else ""
        for outcome in fetcher.fetch(Request(url, via, near) for url in urls).values():
            print(outcome.reason or "ok")
"""


def old_run(client, archive_url, urls, **env):
    done = released_python("-c", OLD_RUN, client.folder, archive_url, *urls, env=os.environ | env)
    return done.stdout.split()


def test_what_the_released_code_stored_after_faults_on_our_side_recovers(
    client, archive, monkeypatch
):
    pem, tls = certificate(Path("tls").absolute())
    with Site() as a, Site() as b, Site(tls=tls) as c, Site(tls=tls) as d, Site() as proxy:
        proxy.respond = lambda request: request.reply("Who are you?", 407)
        urls = [site.add("/a", "text") for site in (a, b, c, d)]
        for closed in (b, d):
            closed.add("/robots.txt", CLOSED)
            archive.add(closed.url("/a"), "2009", "text")
        direct = f"http://localhost:{archive.port}"
        stored = old_run(client, direct, urls, http_proxy=proxy.origin, no_proxy="localhost")
        assert stored == ["http_407"] * 2 + ["tls_error"] * 2 + ["no_capture", "ok"] * 2
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(pem))
        captures = [Request(url, "archive", "2009") for url in urls[1::2]]
        assert {outcome.status for outcome in client.all(captures, offline=True)} == {"retry"}
        assert set(verdicts(client.all(captures))) == {("refused", "robots")}
        assert [outcome.status for outcome in client.all(urls)] == ["ok", "refused"] * 2


def test_what_the_released_code_stored_after_a_ban_and_a_wrong_archive_recovers(
    client, site, archive
):
    site.add("/robots.txt", "User-agent: news\nDisallow: /3")
    urls = [site.add("/0", "text"), site.add("/1", status=403), site.add("/2", WALL)]
    urls += [site.url("/3"), site.url("/4")]
    archive.add(urls[4], "2009", "text")
    stored = old_run(client, f"{archive.url}/web", urls)
    assert stored[:5] == ["ok", "http_403", "ok", "robots", "http_404"]
    assert stored[-1] == "no_capture"
    for number in range(4):
        site.add(f"/{number}", "text")
    site.log.clear()
    for _ in range(2):
        outcomes = client.all([*urls[:4], Request(urls[4], "archive", "2009")])
        assert {client.body(outcome) for outcome in outcomes} == {b"text"}
        assert site.paths == ["/1", "/2", "/3"]
        (client.folder / "index.sqlite").unlink()
