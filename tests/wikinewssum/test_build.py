import bz2
import gzip
import json
from collections import Counter
from pathlib import Path

import pytest

import wikinewssum
from pipelines.corpus.folder import open_dataset
from pipelines.errors import NewssumError
from pipelines.files import text_digest
from pipelines.text.words import words
from tests.commands import (
    assert_balanced,
    dropped,
    error_of,
    json_lines,
    load,
    newssum,
    snapshot,
)
from tests.invented import headline, prose, source_page, story
from tests.real import real
from tests.servers.dumps import DumpServer, make_dump


def live_stories(web, count):
    return [story(n, [web.site.add(f"/news/{n}", source_page(n))]) for n in range(count)]


def only_source(dataset):
    ((source,),) = (row["sources"] for row in dataset.rows())
    return source


def test_main_job_on_real_pages(web):
    folder = real("pages-body")
    pages, expected = [], {}
    for number, gold in enumerate(json_lines((folder / "gold.jsonl").read_text("utf-8"))):
        url, html = (
            web.site.url(f"/story/{number}"),
            gzip.decompress((folder / gold["file"]).read_bytes()),
        )
        if number % 3 == 0:
            web.site.add(f"/story/{number}", html)
            expected[url] = (gold["text"], None)
        elif number % 3 == 1:
            web.archive.add(url, "20010101000000", "<p>A capture from long before.</p>")
            expected[url] = (gold["text"], web.archive.add(url, "20090315101112", html))
        # The story retells its source: the same words in another order.
        news = " ".join(reversed(words(gold["text"])[:45])).ljust(101, "x") + "."
        pages.append(story(number, [url], news))
    with DumpServer() as dumps:
        dumps.add_legacy("en", "20261101", make_dump("en", pages))
        command = ["--lang", "en", "--out", "out", "--dumps-url", dumps.url, *web.flags]
        newssum("wikinews", "build", *command)

    assert_balanced("out")
    splits = load("out", "en")
    assert list(splits) == ["train", "validation", "test"]
    assert load("out", "all") == splits
    sources = [row["sources"][0] for rows in splits.values() for row in rows]
    reasons = dropped(open_dataset("out"))
    assert reasons["http_404"] == 30
    assert len(sources) >= 52
    recalls = []
    for source in sources:
        text, archive_url = expected[source["url"]]
        assert source["archive_url"] == archive_url
        assert source["sha256"] == text_digest(source["text"])
        gold = Counter(words(text))
        recalls.append((gold & Counter(words(source["text"]))).total() / gold.total())
    assert min(recalls) > 0.5
    assert sum(recalls) / len(recalls) > 0.97


def test_row_has_the_story_and_its_sources(web):
    urls = [web.site.add("/a", source_page(1)), web.site.add("/b", source_page(1, 2, "es"))]
    (row,) = web.build([story(1, urls, extra="[[Category:Science]]")]).rows()
    assert (row["title"], row["news"]) == (headline(1), prose(1, 3))
    assert (row["date"], row["license"]) == ("2009-03-14", "cc-by-2.5")
    assert (row["categories"], row["cross_lingual"]) == (["Science"], True)
    assert [(s["url"], s["language"]) for s in row["sources"]] == [(urls[0], "en"), (urls[1], "es")]
    assert row["sources"][0]["text"].split() == prose(1, 9, version=1).split()


def test_page_without_an_article_comes_from_the_archive(web):
    url = web.site.add("/a", "<html><body></body></html>")
    capture = web.archive.add(url, "20090313080000", source_page(1))
    source = only_source(web.build([story(1, [url])]))
    assert (source["archive_url"], source["captured_at"]) == (capture, "2009-03-13T08:00:00Z")
    assert not any("cdx" in path for path in web.archive.paths)


def test_index_is_asked_only_after_a_bad_capture(web):
    url = web.site.url("/a")
    web.archive.add(url, "20090313080000", "Gone", status=404)
    capture = web.archive.add(url, "20090401080000", source_page(1))
    assert only_source(web.build([story(1, [url])]))["archive_url"] == capture


def test_prefer_archive_leaves_the_live_page_alone(web):
    url = web.site.add("/a", source_page(1))
    capture = web.archive.add(url, "20090313080000", source_page(1, 2))
    assert only_source(web.build([story(1, [url])], prefer="archive"))["archive_url"] == capture
    assert "/a" not in web.site.paths


@pytest.mark.parametrize("prefer", ["live", "archive"])
def test_archive_is_no_way_round_robots(web, prefer):
    web.site.add("/robots.txt", "User-agent: *\nDisallow: /closed")
    url = web.site.add("/closed", source_page(7))
    web.archive.add(url, "20090313080000", source_page(7))
    dataset = web.build([*live_stories(web, 1), story(7, [url])], prefer=prefer)
    assert dropped(dataset) == {"robots": 1, "no_source_left": 1}
    assert not any("closed" in path for path in web.site.paths + web.archive.paths)


def test_temporary_failure_marks_the_build_and_a_rerun_fetches_only_that(web):
    pages = live_stories(web, 3)
    web.site.add("/news/1", "Busy", status=503)
    first = web.build(pages)
    assert (first.complete, first.ledger["to_retry"], len(list(first.rows()))) == (False, 1, 2)
    web.site.add("/news/1", source_page(1))
    web.site.log.clear()
    second = web.build(pages)
    assert (second.complete, len(list(second.rows()))) == (True, 3)
    assert web.site.paths == ["/news/1"]


def test_rerun_and_job_count_change_nothing(web):
    pages = live_stories(web, 12)
    web.build(pages, jobs=1)
    before, stages = snapshot("out"), snapshot("newssum-work/stages")
    web.site.log.clear()
    web.build(pages, jobs=1)
    assert (snapshot("out"), snapshot("newssum-work/stages")) == (before, stages)
    web.build(pages, out="other", jobs=2)
    assert snapshot("other") == before
    assert web.site.paths == []


def test_changed_filter_redoes_only_the_filter(web):
    pages = live_stories(web, 3)
    web.build(pages)
    before = snapshot("newssum-work/stages")
    dataset = web.build(pages, filters=wikinewssum.Filters(titles=(headline(0).upper(),)))
    assert dropped(dataset) == {"excluded_title": 1, "story_dropped": 1}
    new = snapshot("newssum-work/stages").keys() - before.keys()
    assert {path.parts[0] for path in new} == {"apply_thresholds"}


def test_splits_do_not_depend_on_fetches_or_the_limit(web):
    def placed(dataset):
        return {
            (r["id"], split) for split in dataset.sizes["en"] for r in dataset.rows("en", split)
        }

    pages = live_stories(web, 20)
    full = web.build(pages)
    assert full.sizes == {"en": {"train": 14, "validation": 4, "test": 2}}
    assert placed(web.build(pages, out="trial", limit=5)) < placed(full)
    for number in range(0, 20, 2):
        web.site.add(f"/news/{number}", status=404)
    assert placed(web.build(pages, out="half", work="other")) < placed(full)


def test_skipped_pages_are_never_fetched(web):
    title, text = story(8, [web.site.add("/draft", source_page(8))])
    pages = [
        (title, text.replace("publish", "develop")),
        ("Old", "#REDIRECT [[New]]"),
        story(9, []),
    ]
    dataset = web.build(live_stories(web, 1) + pages)
    assert dropped(dataset) == {"draft": 1, "redirect": 1, "no_source_cited": 1}
    assert "/draft" not in web.site.paths


def test_edition_with_few_sources_gets_a_warning(web):
    dataset = web.build(live_stories(web, 1) + [story(n, []) for n in range(1, 30)])
    assert "only 1 of 30 articles cite a source" in dataset.ledger["warnings"][0]


def test_template_aliases_come_from_the_dump():
    title, text = story(1, [])
    pages = [(title, text + "{{wip}}"), ("Template:Wip", "#REDIRECT [[Template:Develop]]")]
    Path("dump.xml").write_bytes(
        make_dump("en", [(t, x.replace("{{publish}}", "")) for t, x in pages])
    )
    (article,) = json_lines(newssum("wikinews", "articles", "dump.xml").stdout)
    assert (article["title"], article["skipped"], article["source_urls"]) == (title, "draft", [])


def test_bad_input_gets_one_line_and_leaves_the_output_intact(web):
    pages = live_stories(web, 3)
    web.build(pages)
    before = snapshot("out")
    packed = bz2.compress(make_dump("en", pages))
    Path("cut.xml.bz2").write_bytes(packed[:-40])
    Path("corrupt.xml.bz2").write_bytes(packed[:200] + b"junk" + packed[204:])
    Path("page.xml").write_text("<html><body>Hello</body></html>")
    with DumpServer() as dumps:
        path = dumps.add_legacy("en", "20261101", make_dump("en", pages))
        dumps.files[path] = dumps.files[path][:-1] + b"?"
        cases = {
            "cut.xml.bz2": ["--dump", "cut.xml.bz2"],
            "corrupt.xml.bz2": ["--dump", "corrupt.xml.bz2"],
            "page.xml": ["--dump", "page.xml"],
            "absent.xml": ["--dump", "absent.xml"],
            "xx": ["--lang", "xx"],
            "checksum": ["--lang", "en", "--dumps-url", dumps.url],
        }
        for cause, arguments in cases.items():
            assert cause in error_of("wikinews", "build", "--out", "out", *arguments, *web.flags)
            assert snapshot("out") == before


def test_contact_is_required_before_the_first_request(web):
    Path("dump.xml").write_bytes(make_dump("en", live_stories(web, 1)))
    assert "--contact" in error_of("wikinews", "build", "--dump", "dump.xml", "--out", "out")
    assert (web.site.paths, Path("out").exists()) == ([], False)


def test_nothing_left_names_the_reasons(web):
    with pytest.raises(NewssumError, match="http_404 1"):
        web.build([story(1, [web.site.url("/gone")])])


def test_config_sets_options_and_refuses_unknown_settings(web):
    Path("dump.xml").write_bytes(make_dump("en", live_stories(web, 3)))
    config = Path("quick.toml")
    config.write_text('dump = "dump.xml"\nlimit = 2\n' + config.read_text())
    ledger = json.loads(newssum("wikinews", "build", "--out", "o", "--json", *web.flags).stdout)
    assert sum(file["rows"] for file in ledger["files"]) == 2
    config.write_text("[filters]\nmax_sorces = 3\n")
    assert "max_sorces" in error_of("wikinews", "build", "--out", "o", *web.flags)
