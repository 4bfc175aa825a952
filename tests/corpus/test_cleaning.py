"""Cleaning as the builds, the report, a release and a rebuild show it."""

import json
import random
import re
from pathlib import Path

import pytest

import dacsa
import wikinewssum
from pipelines.errors import NewssumError
from pipelines.release import publish, rebuild
from pipelines.samples import page_html
from tests.commands import assert_balanced, newssum, write_lines
from tests.invented import headline, prose, story
from tests.real import real

APPEAL = "Hazte socio hoy mismo y ayuda a mantener nuestro periodismo libre e independiente."
ENGLISH = "Readers who value our independent journalism can become supporting members today."


def pair(n, source=None, sentences=9):
    return {
        "article": f"{prose(n, sentences, 'es')}\n\n{APPEAL}",
        "summary": prose(n, 1, "es", 1),
        "source": source or f"Diario {n % 2}",
    }


def build(out, rows, **options):
    return dacsa.build(out, rows, jobs=1, **options)


def splits(dataset):
    return dict(dataset.to_pandas()[["id", "split"]].values)


def holds(folder, text):
    files = [*Path(folder).glob("*.json"), *Path(folder).glob("*.html"), Path(folder, "README.md")]
    return {path.name for path in files if text in path.read_text(encoding="utf-8")}


def test_furniture_goes_before_the_filters_and_is_counted_whatever_the_order():
    # Two spellings of one name are one newspaper. The last article is long only with the appeal.
    rows = [*map(pair, range(40)), pair(40, "DIARIO 0"), pair(41, sentences=4)]
    limits = dacsa.Filters(min_article=len(rows[-1]["article"].split()))
    data = build("out", rows, filters=limits)
    assert {row["article"] for row in data.rows()} == {prose(n, 9, "es") for n in range(41)}
    assert data.ledger["cleaning"] == {"pages": 41, "changed": 41, "patterns": 2, "removals": 41}
    assert holds("out", APPEAL) == {"cleaning.json", "report.html"}
    assert_balanced("out")
    random.Random(0).shuffle(rows)
    assert build("shuffled", rows, filters=limits).ledger["files"] == data.ledger["files"]
    assert Path("shuffled/cleaning.json").read_bytes() == Path("out/cleaning.json").read_bytes()


def test_cleaning_is_off_on_request_under_the_paper_preset_and_for_a_release():
    write_lines(Path("pairs.jsonl"), list(map(pair, range(30))))
    newssum("dacsa", "build", "pairs.jsonl", "--out", "raw", "--no-clean", "--jobs", "1")
    paper = build("paper", "pairs.jsonl", preset="paper")
    for data in (paper, build("imported", "raw"), build("refiltered", "raw", refilter=True)):
        assert sum(APPEAL in row["article"] for row in data.rows()) == 30
        assert "cleaning" not in data.ledger


@pytest.mark.parametrize("earlier", ["out", "raw", "release"])
def test_rows_keep_their_ids_and_splits_when_cleaning_begins(earlier):
    # Without an address the id is made from the text. Texts that share one get a suffix from it.
    rows = list(map(pair, range(60)))
    for n in (0, 2, 4):
        rows[n]["url"] = "https://diario.example/directo"
    rows = [{"url": None} | row for row in rows]
    before = splits(build("out" if earlier == "out" else "raw", rows, clean=False))
    if earlier == "release":
        publish("raw", "me/raw", save="release")
    keep = None if earlier == "out" else earlier
    assert splits(build("out", rows, keep_splits=keep, seed=5)) == before
    assert splits(build("out", rows, seed=6)) == before
    assert splits(build("out", rows, clean=False, seed=7)) == before


@pytest.mark.parametrize("cleaned", [False, True])
def test_a_release_without_text_knows_its_articles_at_new_addresses(cleaned):
    def at(path):
        return [pair(n) | {"url": f"https://d{n % 2}.example/{path}/{n}"} for n in range(60)]

    def by_summary(dataset):
        return dict(dataset.to_pandas()[["summary", "split"]].values)

    before = by_summary(build("first", at("old"), clean=cleaned))
    publish("first", "me/first", save="release")
    assert by_summary(build("out", at("new"), keep_splits="release", seed=5)) == before


@pytest.mark.parametrize("corpus", ["dacsa", "wikinews"])
def test_a_rebuild_repeats_the_cleaning_from_a_release_without_its_words(web, corpus):
    language, appeal = ("es", APPEAL) if corpus == "dacsa" else ("en", ENGLISH)
    urls = []
    for n in range(20):
        texts = {"text": f"{prose(n, 11, language, 1)} {appeal}", "title": headline(n)}
        texts |= {"standfirst": prose(n, 1, language, 2), "date": "2009-03-13"}
        urls.append(web.site.add(f"/2009/03/13/una-noticia-del-dia-{n}", page_html(texts)))
    if corpus == "dacsa":
        web.site.add("/sitemap.xml", "\n".join(urls))
        dacsa.crawl([web.site.url()], network=web.network, jobs=1)
        data = dacsa.build("out", jobs=1)
    else:
        data = web.build([story(n, [url]) for n, url in enumerate(urls)])
    assert data.ledger["cleaning"]["removals"] == 20
    assert appeal not in str(list(data.rows()))
    publish(data, "me/news", save="release")
    assert not holds("release", appeal[:20])
    [outlet] = json.loads(Path("release/cleaning.json").read_bytes()).values()
    assert "report.html" in holds("release", outlet["removed"][0]["pattern"])

    again = rebuild("release", "again", network=web.network, work="empty", jobs=1)
    assert again.ledger["rebuild"] == {"identical": 20, "changed": 0, "gone": 0}
    assert list(again.rows()) == list(data.rows())
    assert holds("again", appeal) == {"cleaning.json", "report.html"}
    if corpus == "dacsa":
        publish(dacsa.build("imported", "out", jobs=1), "me/imported", save="second")
        again = rebuild("second", "second-again", network=web.network, work="empty", jobs=1)
        assert again.ledger["rebuild"]["identical"] == 20
    Path("release/cleaning.json").unlink()
    with pytest.raises(NewssumError, match=r"cleaning\.json is missing"):
        rebuild("release", "third", network=web.network, work="empty", jobs=1)


@pytest.mark.parametrize("first, second", [("default", "paper"), ("paper", "default")])
def test_a_rebuild_joins_imported_pages_as_their_own_build_did(web, first, second):
    urls, pager = [], '<a rel="next" href="?page=2">Next page</a></article>'
    for n in range(6):
        path = f"/2009/03/13/una-noticia-del-dia-{n}x"
        top = {"title": headline(n), "standfirst": prose(n, 1, "es", 2), "date": "2009-03-13"}
        start = page_html(top | {"text": prose(n, 9, "es", 1)}).replace("</article>", pager)
        urls.append(web.site.add(path, start))
        web.site.add(f"{path}?page=2", page_html(top | {"text": prose(n, 7, "es", 3)}))
    web.site.add("/sitemap.xml", "\n".join(urls))
    dacsa.crawl([web.site.url()], network=web.network, jobs=1)
    rows = list(build("out", None, preset=first).rows())
    assert any(prose(0, 7, "es", 3) in row["article"] for row in rows) == (first == "default")
    publish(build("imported", "out", preset=second), "me/imported", save="release")
    again = rebuild("release", "again", network=web.network, work="empty", jobs=1)
    assert again.ledger["rebuild"] == {"identical": 6, "changed": 0, "gone": 0}


def test_released_stories_lose_their_markup_except_under_the_paper_preset():
    def news(preset):
        path = real("wikinewssum/stories.jsonl")
        data = wikinewssum.build(preset, stories=path, preset=preset, jobs=1)
        return {row["id"]: row["news"] for row in data.rows()}

    markup = re.compile(r"''|==|^[*:]|\bw:|\A\s|\s\Z", re.M)
    cleaned, given = news("default"), news("paper")
    assert not any(map(markup.search, cleaned.values()))
    assert sum("''" in text for text in given.values()) > 10
    both = cleaned.keys() & given.keys()
    assert sum(len(cleaned[id_]) for id_ in both) > 0.97 * sum(len(given[id_]) for id_ in both) > 0
