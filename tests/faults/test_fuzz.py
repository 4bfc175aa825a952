"""Damaged input gives a result or a NewssumError. NEWSSUM_FUZZ=N runs N times as many cases."""

import gzip
import io
import json
import os
import random
import time
import traceback
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xopen import xopen

from dacsa.crawling.addresses import Period, looks_like_article
from dacsa.crawling.listings import read_listing
from pipelines.errors import NewssumError
from pipelines.samples import SampleResponse, page_html, read_sample, write_warc
from pipelines.tables import Column, read_table
from pipelines.text import mediawiki
from pipelines.text.language import detect_language
from pipelines.text.sentences import sentences
from pipelines.text.words import words
from pipelines.web import warc, wayback
from pipelines.web.client.pacing import retry_after
from pipelines.web.extract.article import extract_article
from pipelines.web.policy import Policy, opts_out
from pipelines.web.records import Outcome, Request, Response, header_dict, origin_of
from pipelines.web.store import PageStore, read_body, request_key
from pipelines.web.urls import is_home_page, page_key, site_of
from pipelines.web.verdicts import judge_playback
from tests.faults.mutation import mutated
from tests.servers.dumps import make_dump
from wikinewssum.schema import Site
from wikinewssum.wikitext.reader import ArticleReader

SCALE = int(os.environ.get("NEWSSUM_FUZZ", "1"))
URL = "http://www.diari.example:80/2009/03/14/el-pont-nou-obre-avui?id=7&utm_source=x#!a"
DATE = "Sat, 14 Mar 2009 10:11:12 +0100"
EDITIONS = read_sample("wikinews")
STORIES = [(name, story) for name, edition in EDITIONS.items() for story in edition["story"]]
PAGES = [page for language in read_sample("dacsa").values() for page in language["page"]]
PAIRS = [
    {"article": f'{page["text"][:90]} "{n}"', "summary": page["title"]}
    for n, page in enumerate(PAGES[:5])
]
WANTED = [Column(name, (name,), required=True) for name in PAIRS[0]]
pytestmark = pytest.mark.timeout(300 * SCALE)


def fuzz(samples, parse, cases=300):
    """Fails with the first seed of each kind of fault."""
    faults = {}
    for seed in range(cases * SCALE):
        rng = random.Random(seed)
        sample = rng.choice(samples)
        data = mutated(sample.encode() if isinstance(sample, str) else sample, rng)
        started = time.process_time()
        try:
            parse(data)
        except NewssumError as error:
            assert "\n" not in str(error), seed
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            faults.setdefault(f"{place.filename}:{place.lineno}", f"{seed}: {error!r:.100}")
        if time.process_time() - started > 10:
            faults["slow"] = seed
    if faults:
        pytest.fail(str(faults), pytrace=False)


def text(data):
    return data.decode(errors="replace")


def saved(name, data):
    Path(name).write_bytes(data)
    return Path(name)


def response(headers=(), body=b"", status=200):
    return Response(URL, status, header_dict(headers), "2009-03-14T00:00:00Z", body)


@pytest.mark.parametrize("language", EDITIONS)
def test_wikitext(language):
    reader = ArticleReader(Site(language))

    def parse(data):
        article = reader.read(mediawiki.Page(1, "Title", 0, None, "", text(data)))
        json.dumps(
            [article.news, article.categories, *map(vars, article.citations)], ensure_ascii=False
        ).encode()

    fuzz([story["wikitext"] for name, story in STORIES if name == language], parse, 100)


@pytest.mark.parametrize("name", ["dump.xml", "dump.xml.gz", "dump.xml.bz2"])
def test_dumps(name):
    pages = [(story["title"], story["wikitext"][:80]) for _, story in STORIES[:2]]
    xml = make_dump("en", [*pages, ("Template:A", "#REDIRECT [[Template:B]]")])

    def parse(data):
        mediawiki.read_header(saved(name, data))
        list(mediawiki.read_pages(name))

    fuzz([packed(name, xml)], parse)


def packed(name, data):
    with xopen(f"sample-{name}", "wb", threads=0) as file:
        file.write(data)
    return Path(f"sample-{name}").read_bytes()


def test_sitemaps_and_feeds():
    samples = [
        '<?xml version="1.0" encoding="UTF-8"?><urlset xmlns="urn:s" xmlns:n="urn:n">'
        f"<url><loc>{URL}</loc>"
        "<n:news><n:publication_date>2009-03-14T10:00Z</n:publication_date></n:news></url></urlset>",
        f"<sitemapindex><sitemap><loc><![CDATA[{URL}]]></loc><lastmod>2009-03-14</lastmod></sitemap></sitemapindex>",
        f"<rss><channel><item><guid>{URL}</guid><pubDate>{DATE}</pubDate></item></channel></rss>",
        '<feed><entry><link href="/a/1"/><updated>2009-03-14</updated></entry></feed>',
        '<html><link type="application/rss+xml" href="/rss">',
        f"{URL}\n{URL}",
    ]

    def parse(data):
        listing = read_listing(data, URL)
        for entry in listing.articles + listing.listings:
            Period("2009", "2010").admits(entry.url, entry.date)
            request_key(Request(entry.url)).encode()

    fuzz([*samples, samples[0].encode("utf-16")], parse, 1000)


def test_robots_and_opt_outs():
    samples = [
        "User-agent: *\nDisallow: /2009/*.html$\nAllow: /2009/0\nCrawl-delay: 2\n"
        f"Request-rate: 1/5s 0900-1700\nVisit-time: 0100-0200\nSitemap: {URL}\n"
        "Content-Signal: /a search=yes, ai-train=no",
        '[{"location": "/2009/*", "tdm-reservation": 1}]',
        '<meta name="tdm-reservation" content="1"><!-- x --><meta name=robots content=noai>',
    ]

    def parse(data):
        policy = Policy(text(data), text(data))
        assert policy.refusal(URL) in ("", "robots", "tdm_opt_out")
        assert policy.delay >= 0 and isinstance(policy.sitemaps, list)
        opts_out(header_dict([("x-robots-tag", text(data))]), data)

    fuzz(samples, parse, 1000)


def test_addresses():
    policy = Policy("User-agent: *\nDisallow: /a")

    def parse(data):
        url = text(data)
        for function in (page_key, site_of, is_home_page, looks_like_article):
            function(url)
        request_key(Request(url))
        if isinstance(origin_of(url), str):
            policy.refusal(url)
        if playback := wayback.parse_playback(url):
            wayback.moment(playback.timestamp)

    fuzz(
        [URL, f"https://web.archive.org/web/20090314101112id_/{URL}", "http://[::1]:8/"],
        parse,
        1000,
    )


def test_archive_answers():
    asked = wayback.Playback("http://archive.example", "20090314000000", URL)
    headers = f"memento-datetime={DATE}\nretry-after={DATE}\nlocation=/web/2009id_/{URL}\n"
    headers += f'link=<{URL}>; rel="original"\ncontent-encoding=gzip'
    index = f"example,diari)/ 20090314101112 {URL} text/html 200 ABC 12\n" * 2 + "\nkey+%21\n"

    def parse(data):
        pairs = [line.partition("=")[::2] for line in data.decode("latin-1").split("\n")]
        for answer in (response(pairs, data), response(pairs, data, 302)):
            judge_playback(answer, asked, 2**20)
            retry_after(answer)
            answer.redirect()
            warc.response_record(answer)
            wayback.other_captures(wayback.parse_index(answer) or [], "2009", "")

    fuzz([headers, index, gzip.compress(index.encode(), mtime=0)], parse, 1000)


@pytest.mark.parametrize("zipped", [False, True])
def test_warc_files(zipped):
    chunked = (("Transfer-Encoding", "chunked"), ("Content-Length", "11"))
    responses = [
        SampleResponse(URL, 200, "<p>One", (("Content-Length", "6"),)),
        SampleResponse(f"{URL}2", 200, "1\r\na\r\n0\r\n\r\n", chunked),
    ]
    sample = write_warc(Path("sample.warc.gz"), responses).read_bytes()

    def parse(data):
        for page in warc.iter_responses(saved("pages.warc", data)):
            request_key(Request(page.url))

    fuzz([sample if zipped else gzip.decompress(sample)], parse)


@pytest.mark.parametrize("name", ["pages-00001.warc.gz", "index.sqlite"])
def test_a_damaged_store_never_gives_another_page(name):
    bodies = {Request(f"{URL[:30]}{n}"): f"page {n}".encode() for n in range(40)}
    with PageStore("store") as store:
        for request, body in bodies.items():
            store.put(request, Outcome("ok", record=store.journal.add(response(body=body))))
    files = {path: path.read_bytes() for path in Path("store").iterdir()}

    def parse(data):
        for path, whole in files.items():
            path.write_bytes(data if path.name == name else whole)
        if name != "index.sqlite":
            Path("store/index.sqlite").unlink()
        with PageStore("store") as store:
            for request, body in bodies.items():
                if outcome := store.get(request):
                    assert outcome == Outcome("ok", record=outcome.record)
                    assert read_body("store", outcome.record) == body

    fuzz([files[Path("store", name)]], parse, 40)


def table_samples(name):
    buffer = io.BytesIO()
    rows = [list(PAIRS[0]), *(list(pair.values()) for pair in PAIRS)]
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(PAIRS), buffer)
        return [buffer.getvalue()]
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(buffer)
        return [buffer.getvalue()]
    if ".json" in name:
        texts = ["\n".join(map(json.dumps, PAIRS)), json.dumps(PAIRS, indent=1), json.dumps(rows)]
        texts += [json.dumps({"data": PAIRS}), json.dumps(dict(enumerate(PAIRS)))]
    else:
        quoted = [['"' + cell.replace('"', '""') + '"' for cell in row] for row in rows]
        texts = ["\n".join(map(separator.join, quoted)) for separator in ",\t;"]
    return [packed(name, text.encode(code)) for text in texts for code in ("utf-8", "utf-16")]


@pytest.mark.parametrize(
    "kind", ["csv", "json", "parquet", "xlsx", "csv.gz", "csv.bz2", "json.xz", "json.zst"]
)
def test_tables(kind):
    name = f"table.{kind}"
    fuzz(table_samples(name), lambda data: list(read_table(saved(name, data), WANTED)), 60)


def test_extraction():
    data = {"@type": "NewsArticle", "datePublished": "2009-03-14T10:00:00+01:00", "headline": "A"}
    script = f'<script type="application/ld+json">{json.dumps(data)}</script>'
    script += f'<link rel="canonical" href="{URL}"><time datetime="{DATE}">14/03/2009</time>'
    samples = [page_html(page | {"text": page["text"][:500]}) for page in PAGES[:6]]
    samples += [sample.replace("<nav>", f"{script}<nav>") for sample in samples]

    def parse(data):
        json.dumps(vars(extract_article(data)), ensure_ascii=False).encode()

    fuzz(samples, parse, 150)


@pytest.mark.parametrize("language", ["en", "ca", "de", "ja", ""])
def test_sentences_lose_no_text(language):
    def parse(data):
        found = sentences(text(data), language)
        assert "".join("".join(found).split()) == "".join(text(data).split())
        words(text(data))
        detect_language(text(data))

    fuzz([page["text"][:400] for page in PAGES], parse, 60)
