"""Crawls of loopback newspapers, and pages from files."""

import gzip
import json
from collections import Counter
from dataclasses import replace

import pytest

import dacsa
from dacsa.crawling.addresses import may_be_article
from dacsa.crawling.discovery import Lead, Search
from dacsa.crawling.listings import read_listing
from dacsa.crawling.pairs import read_crawl
from dacsa.inputs import is_pages_input, read_page_files
from dacsa.outlets import Outlet
from pipelines.errors import NewssumError
from pipelines.stages.runner import open_runner
from pipelines.stages.shards import rows_of
from pipelines.web.policy import Policy
from pipelines.web.warc import iter_raw
from tests.commands import assert_balanced, newssum
from tests.real import real
from tests.servers.wayback import Wayback
from tests.servers.web import Site
from tests.web.fetching import QUICK

TEXT = "<p>El pleno aprobó ayer las obras del puente, que empezarán cuando baje el río.</p>"
PAGE = f"<html><body><article><h1>Obras en el puente</h1>{TEXT * 6}</article><b>Regla</b></body>"


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def archive():
    with Wayback() as archive:
        yield archive


@pytest.fixture
def crawl(archive):
    network = replace(QUICK, wayback_url=archive.url)
    return lambda *outlets, **more: dacsa.crawl(outlets, network=network, work="w", jobs=1, **more)


def sitemap(urls, day="", root="urlset", tag="url"):
    entries = (f"<{tag}><loc><![CDATA[{u}]]></loc><lastmod>{day}</lastmod></{tag}>" for u in urls)
    return (
        f'<{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{"".join(entries)}</{root}>'
    )


def feed(urls):
    date = "<pubDate>Tue, 05 Mar 2019 23:30:00 -0500</pubDate>"
    items = "".join(f"<item><link>{url}</link>{date}</item>" for url in urls)
    return f"<rss><channel>{items}</channel></rss>"


def crawled():
    with open_runner("w", 1) as runner:
        shards, to_retry = read_crawl(runner)
        return list(rows_of(shards)), to_retry


def test_every_listed_address_is_a_row_and_a_rerun_fetches_only_what_may_be_new(site, crawl):
    assert crawled() == ([], 0)
    site.add("/robots.txt", f"User-agent: *\nDisallow: /d\nSitemap: {site.url('/index.xml')}")
    urls = [site.add("/a", PAGE), site.redirect("/b", "/a"), site.url("/c"), site.url("/d")]
    urls += [site.add("/e", status=503), site.url("/tag/x"), "http://127.0.0.2:9/other"]
    old = site.add("/old.xml.gz", gzip.compress(sitemap(urls, "2018-02-03").encode()))
    site.add(
        "/index.xml",
        sitemap([old, site.url("/index.xml")], "2018-02-03", "sitemapindex", "sitemap"),
    )
    site.add("/", '<html><link rel="alternate" type="application/rss+xml" href="/news">')
    site.add("/news", feed([]))
    (report,) = crawl(site.url())
    assert report.problems == {"http_404": 1, "robots": 1, "http_503": 1}
    assert report.skipped == {"no_article_address": 1, "other_site": 1}
    assert (report.addresses, report.articles, report.to_retry, crawled()[1]) == (5, 2, 1, 1)

    site.add("/e", PAGE)
    site.add("/news", feed([site.url("/a?utm_source=rss"), site.add("/f", PAGE)]))
    site.log.clear()
    assert crawl(site.url())[0].new == 1
    assert sorted(site.paths) == ["/", "/e", "/f", "/index.xml", "/news"]
    rows, to_retry = crawled()
    assert [(row["url"][-1], row["problem"]) for row in rows] == [
        *[("a", None), ("a", None), ("c", "http_404"), ("d", "robots"), ("e", None), ("f", None)]
    ]
    assert (rows[0]["date"], rows[-1]["date"], to_retry) == ("2018-02-03", "2019-03-05", 0)
    assert {row["source"] for row in rows} == {f"127.0.0.1:{site.port}"}


def test_limit_names_and_rules(site, crawl, tmp_path):
    site.add("/sitemap.xml", sitemap([site.add(f"/2019/01/0{n}/a", PAGE) for n in range(1, 6)]))
    file = tmp_path / "mine.toml"
    file.write_text(f'[[outlet]]\nname="El Río"\nurl="{site.url()}"\nrules.summary="b"', "utf-8")
    assert [crawl("elrio", limit=n, outlets_file=file)[0].new for n in (2, 2, 3)] == [2, 0, 1]
    assert [(r["source"], r["summary"], r["date"]) for r in crawled()[0]] == [
        ("El Río", "Regla", f"2019-01-0{n}") for n in (3, 4, 5)
    ]


def test_a_remembered_outlet_keeps_its_name_without_its_file(site, crawl, tmp_path):
    site.add("/sitemap.xml", sitemap([site.add(f"/{name}", PAGE) for name in "abc"]))
    file = tmp_path / "mine.toml"
    file.write_text(f'[[outlet]]\nname="Río"\nurl="{site.url()}"', "utf-8")
    crawl("Río", limit=1, outlets_file=file)
    crawl(site.url(), limit=2)
    crawl("Río")
    assert [row["source"] for row in crawled()[0]] == ["Río"] * 3


def test_a_later_change_does_not_move_an_article_out_of_its_month(site, crawl):
    urls = [site.add(path, PAGE) for path in ("/2015/06/obras", "/2021/02/obras", "/obras")]
    site.add("/sitemap.xml", sitemap(urls, "2021-02-03"))
    crawl(site.url(), since="2021")
    assert [(r["url"], r["date"]) for r in crawled()[0]] == [(u, "2021-02-03") for u in urls[1:]]
    crawl(site.url(), since="2015", until="2015")
    assert (urls[0], None) in [(r["url"], r["date"]) for r in crawled()[0]]


def test_the_list_of_outlets():
    first, *_ = json.loads(newssum("dacsa", "crawl", "--list", "--json").stdout)
    assert first == {"name": "ara", "language": "ca", "address": "https://www.ara.cat/"}


def test_the_limits_on_listings_and_their_addresses():
    search = Search(Outlet("a", "http://a.example/"))
    for number in range(50_001):
        search.follow(Lead(f"http://a.example/{number}.xml"))
    assert search.unread == {"http://a.example/50000.xml": "too_many_sitemaps"}
    urls = ["http://a.example/".ljust(size, "a") for size in (2048, 2049)]
    assert [e.url for e in read_listing(sitemap(urls).encode(), "").articles] == urls[:1]


def test_old_articles_come_from_the_captures_in_the_index(site, archive, crawl):
    archive.page_size = 2
    copies = [archive.add(site.url(f"/2015/06/0{n}/obras"), "20150610", PAGE) for n in range(1, 6)]
    archive.add(site.url("/2015/06/01/obras"), "2021", "<p>Suscríbase")
    for path in ("/deportes", "/2011/01/01/antes"):
        archive.add(site.url(path), "20150610", PAGE)
    (report,) = crawl(site.url(), since="2015", until="2015")
    assert report.skipped == {"no_article_address": 1, "other_date": 1}
    assert [(r["archive_url"], r["problem"]) for r in crawled()[0]] == [(c, None) for c in copies]
    archive.log.clear()
    assert crawl(site.url(), since="2015", until="2015")[0].articles == 5
    assert archive.paths == []


@pytest.mark.parametrize(
    ("robots", "said"),
    [
        ("User-agent: *\nDisallow: /", "refuses crawlers"),
        ("User-agent: *\nContent-Signal: ai-train=no", "opts out of text mining"),
        ("", "no sitemap or feed was found"),
    ],
)
def test_an_outlet_that_gives_nothing_is_named(site, crawl, robots, said):
    site.add("/robots.txt", robots)
    warnings = " ".join(crawl(site.url())[0].warnings)
    assert said in warnings
    assert "yielded nothing" in warnings


def test_an_outlet_that_was_down_is_tried_again_at_once(site, crawl):
    site.stop()
    assert crawl(site.url())[0].unread[site.url("/robots.txt")] == "dead_host"
    with Site(port=site.port) as back:
        back.add("/sitemap.xml", sitemap([back.add("/a", PAGE)]))
        assert crawl(site.url())[0].articles == 1


def test_wrong_arguments(site, crawl):
    with pytest.raises(NewssumError, match="Unknown outlet 'nadie'"):
        crawl("nadie")
    with pytest.raises(NewssumError, match="is no date"):
        crawl(site.url(), since="2019-13")


def test_sloppy_and_hostile_xml():
    head = b'\n<!DOCTYPE x [<!ENTITY e "expanded">]><urlset><url><loc>/a?x=1&y=&e;</loc></url>'
    whole = read_listing(head + b"</urlset>", "http://a.example/")
    assert ([e.url for e in whole.articles], whole.damaged) == (
        ["http://a.example/a?x=1&y=&e;"],
        False,
    )
    assert read_listing(head + b"<url><lo", "http://a.example/").damaged


def test_real_feeds_and_robots():
    for path in real("web/feeds").iterdir():
        body = path.read_bytes()
        listing = read_listing(body, "http://a.example/")
        assert len(listing.articles) == body.count(b"</item>" if b"<rss" in body else b"</url>")
        assert not listing.damaged
        assert [e for e in listing.articles if not (e.date and may_be_article(e.url))] == []
    for path in real("web/robots").iterdir():
        text = path.read_text("utf-8-sig", "replace")
        lines = [line.partition("#")[0].split(":", 1) for line in text.splitlines()]
        named = {p[1].strip() for p in lines if p[1:] and p[0].strip().lower() == "sitemap"}
        assert named - {""} <= set(Policy(text).sitemaps), path.name


def test_warc_and_html_files(tmp_path):
    warcs = sorted(real("web/warc").iterdir())
    (tmp_path / "diario").mkdir()
    (tmp_path / "diario/a.html").write_text(PAGE, "utf-8")
    assert all(map(is_pages_input, [*warcs, tmp_path / "diario"]))
    with open_runner("w", 1) as runner:
        *rows, page = rows_of(read_page_files(runner, [*warcs, tmp_path / "diario"]))
    assert [row["url"] for row in rows] == [r.url for path in warcs for r in iter_raw(path)]
    assert (page["source"], page["place"], page["title"]) == (
        "diario",
        "a.html",
        "Obras en el puente",
    )
    assert {row["source"] for row in rows if not row["problem"]} >= {"wikipedia.org"}


def test_real_pages_end_in_a_dataset(site, archive, tmp_path):
    pages = sorted(real("pages-es-ca").glob("*.html.gz"))
    config = tmp_path / "quick.toml"
    config.write_text("[network]\nhost_delay = 0")
    with Site() as other:
        for paper, files, listing, path in (
            (site, pages[::2], sitemap, "/sitemap.xml"),
            (other, pages[1::2], feed, "/feed"),
        ):
            bodies = {f"/noticia/{f.stem}": gzip.decompress(f.read_bytes()) for f in files}
            paper.add(path, listing([paper.add(*item) for item in bodies.items()]))
        flags = ["--contact", "t@example.org", "--allow-private", "--wayback-url", archive.url]
        flags += ["--config", config, "--work", "w", "--json"]
        reports = json.loads(newssum("dacsa", "crawl", site.url(), other.url(), *flags).stdout)
    assert sum(report["addresses"] for report in reports) == len(pages)
    assert Counter(row["problem"] for row in crawled()[0])[None] >= 55
    dataset = dacsa.build("out", work="w", jobs=1)
    assert_balanced("out")
    assert sum(dataset.sizes["es"].values()) >= 25
