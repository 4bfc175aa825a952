import json
import re
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import dacsa
import pipelines.benchmark
from pipelines.corpus.folder import open_dataset
from pipelines.errors import NewssumError
from pipelines.files import text_digest
from pipelines.release import publish, rebuild
from pipelines.release.dataset import write_release
from pipelines.samples import page_html
from pipelines.text.words import words
from tests.commands import assert_balanced, json_lines, load, newssum
from tests.invented import headline, prose, source_page, story
from tests.real import real


def release(dataset, with_text=False):
    return write_release(dataset, Path("release"), with_text, None)


def again(web, **options):
    return rebuild("release", "again", **{"network": web.network, "work": "empty"} | options)


def as_released(rows, web):
    """A release does not name the stand-in archive, which is a private one."""
    return json.loads(json.dumps(rows).replace(f"{web.archive.url}/web/", "/web/"))


def wikinews(web, count=10):
    """Even stories cite a live page, and odd ones a capture."""
    for n in range(count):
        if n % 2:
            web.archive.add(web.site.url(f"/{n}"), "20090313080000", source_page(n))
        else:
            web.site.add(f"/{n}", source_page(n))
    return web.build([story(n, [web.site.url(f"/{n}")]) for n in range(count)])


def newspaper_page(n, version=1):
    text, standfirst = prose(n, 11, "es"), prose(n, 1, "es", version)
    return page_html({"title": headline(n), "standfirst": standfirst, "text": text})


def newspaper(web, **options):
    urls = [
        web.site.add(f"/2020/01/0{n}/una-noticia-del-dia", newspaper_page(n)) for n in range(1, 7)
    ]
    listed = "".join(f"<url><loc>{url}</loc></url>" for url in urls)
    web.site.add("/sitemap.xml", f"<urlset>{listed}</urlset>")
    dacsa.crawl([web.site.url()], network=web.network, **options)
    return dacsa.build("out", **options)


def everything_in(folder):
    """The words of every file, with Parquet decoded: its bytes are compressed."""
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    parts = [path.read_bytes().decode(errors="replace") for path in files]
    parts += [
        json.dumps(json.loads(p.read_bytes()), ensure_ascii=False)
        for p in files
        if p.suffix == ".json"
    ]
    for path in files:
        if path.suffix == ".parquet":
            table = pq.read_table(path).to_pylist()
            parts.append(json.dumps(table, ensure_ascii=False).replace("\\n", " "))
    return "\n".join(parts)


def runs(text):
    """Six-word runs. An address may spell out its headline, and is what a release is for."""
    found = words(re.sub(r"https?://\S+", " ", text))
    return set(zip(*(found[n:] for n in range(6)), strict=False))


def test_default_release_holds_no_publishers_text():
    path = real("pairs/es-2016.jsonl")
    release(dacsa.build("out", path))
    released, rows = everything_in("release"), json_lines(path.read_text("utf-8"))
    shown = runs(released)
    for name in ("title", "summary", "article"):
        assert not any(shown & runs(row[name]) for row in rows)
        assert not any(row[name] in released for row in rows if len(row[name]) > 20)
    assert runs(everything_in("out")) >= runs(next(open_dataset("out").rows())["article"])


def test_default_release_holds_wikinews_and_none_of_its_sources(web):
    lost = web.site.add("/lost", source_page("other"))
    urls = [
        web.site.add("/a", page_html({"title": "Zebra crossing", "text": prose(1, 9, "es")})),
        lost,
    ]
    messages = release(web.build([story(1, urls)]))
    released = everything_in("release")
    assert runs(prose(1, 3)) <= runs(released)
    assert not runs(released) & runs(prose(1, 9, "es"))
    assert "Zebra" not in released
    assert "tests@example.org" not in released and str(Path.cwd()) not in released
    assert "1 of 1 pages (100%)" in messages[0] and "--prefer archive" in messages[0]
    with pytest.raises(NewssumError, match="newssum rebuild"):
        pipelines.benchmark.run("release", "lead", out="scores", split="train")


@pytest.mark.parametrize("build", [wikinews, newspaper])
def test_rebuild_in_an_empty_work_folder_gives_identical_rows(web, build):
    dataset = build(web)
    newssum("publish", "out", "--repo", "me/news", "--save", "release")
    done = newssum("rebuild", "release", "--out", "again", "--work", "empty", "--json", *web.flags)
    pages = len(list(dataset.rows()))
    assert json.loads(done.stdout) == {
        "identical": pages,
        "changed": 0,
        "gone": 0,
        "complete": True,
    }
    (language,) = dataset.sizes
    assert load("again", language) == as_released(load("out", language), web)
    assert_balanced("again")


def test_edited_and_removed_pages_are_counted_exactly_and_marked(web):
    dataset = wikinews(web)
    release(dataset)
    web.site.add("/0", source_page(0, version=2))
    web.site.add("/2", status=404)
    web.archive.exclude(web.site.url("/3"))
    # Edited, but the archive has the page as it was.
    web.site.add("/4", source_page(4, version=2))
    web.archive.add(web.site.url("/4"), "20260101000000", source_page(4))
    rebuilt = again(web)
    assert rebuilt.ledger["rebuild"] == {"identical": 7, "changed": 1, "gone": 2}
    assert (rebuilt.sizes, rebuilt.known_splits()) == (dataset.sizes, dataset.known_splits())
    changed = {row["title"]: row["sources"][0] for row in rebuilt.rows() if row["changed"]}
    assert changed.keys() == {headline(0), headline(2), headline(3)}
    edited = changed[headline(0)]
    assert (edited["text"], edited["changed"]) == (prose(0, 9, version=2), True)
    assert edited["sha256"] == text_digest(edited["text"])
    assert changed[headline(2)]["text"] is None
    listed = json_lines(Path("again/differences.jsonl").read_text())
    assert {row["reason"] for row in listed} == {None, "http_404", "archive_excluded"}
    splits = "train,validation,test"
    assert (
        "n:8|changed:1|gone:2"
        in pipelines.benchmark.run("again", "lead", out="b", split=splits).signature
    )


def test_changed_standfirst_is_a_change(web):
    release(newspaper(web))
    web.site.add("/2020/01/01/una-noticia-del-dia", newspaper_page(1, version=2))
    assert again(web).ledger["rebuild"] == {"identical": 5, "changed": 1, "gone": 0}
    assert sum(row["changed"] for row in dacsa.build("imported", "again").rows()) == 1


def test_css_rules_travel_with_the_release(web):
    rules = 'rules = { remove = ".article-body p:first-child" }'
    Path("mine.toml").write_text(f'[[outlet]]\nname = "mine"\nurl = "{web.site.url()}"\n{rules}')
    dataset = newspaper(web, outlets_file="mine.toml")
    release(dataset)
    assert all(row["article"].count("\n\n") == 2 for row in dataset.rows())
    assert list(again(web).rows()) == list(dataset.rows())


def test_temporary_failure_leaves_the_rebuild_incomplete_until_a_rerun(web):
    dataset = wikinews(web, 3)
    release(dataset)
    web.site.add("/0", "Busy", status=503)
    assert not again(web).complete
    web.site.add("/0", source_page(0))
    rebuilt = again(web)
    assert rebuilt.complete and list(rebuilt.rows()) == as_released(list(dataset.rows()), web)


def test_rebuild_that_finds_no_page_fails_with_the_remedy(web):
    release(wikinews(web, 3))
    with pytest.raises(NewssumError, match=r"No page came back.*\(offline 3\): run without --off"):
        again(web, network=replace(web.network, offline=True))
    assert not Path("again").exists()


def test_a_release_is_no_input_for_a_build(web):
    release(newspaper(web))
    with pytest.raises(NewssumError, match="release is a release without text"):
        dacsa.build("other", "release")


def test_page_that_fails_in_three_runs_is_gone(web):
    release(wikinews(web, 3))
    web.site.add("/0", "Busy", status=503)
    runs = [again(web) for _ in range(3)]
    assert [run.complete for run in runs] == [False, False, True]
    assert runs[-1].ledger["rebuild"] == {"identical": 2, "changed": 0, "gone": 1}


def test_addresses_in_a_release_get_the_guards(web):
    release(wikinews(web, 2))
    web.site.log.clear()
    with pytest.raises(NewssumError, match=r"private_address 2\): pass --allow-private"):
        again(web, network=replace(web.network, allow_private=False))
    assert web.site.paths == []


def test_other_extractor_is_named_and_a_damaged_release_refused(web):
    release(wikinews(web, 1))
    ledger = json.loads(Path("release/ledger.json").read_text())
    ledger["extractor"]["selectolax"] = "0.1"
    Path("release/ledger.json").write_text(json.dumps(ledger))
    assert "selectolax 0.1 (here" in again(web).ledger["warnings"][-1]
    with pytest.raises(NewssumError, match="original build"):
        rebuild("release", "out")
    Path("release/en/train-00000.parquet").write_bytes(b"PAR1")
    with pytest.raises(NewssumError, match="not the file that its build wrote"):
        again(web)


def test_release_with_text_is_checked_without_a_request(web):
    dataset = wikinews(web, 2)
    release(dataset, with_text=True)
    rebuilt = rebuild("release", "again", work="empty")
    assert list(rebuilt.rows()) == as_released(list(dataset.rows()), web)


def test_rerun_keeps_verified_text_and_a_saved_release_gains_none(web):
    dataset = wikinews(web, 4)
    publish("out", "me/news", save="release")
    again(web)
    rerun = again(web, work="another", network=replace(web.network, offline=True))
    assert rerun.complete and list(rerun.rows()) == as_released(list(dataset.rows()), web)
    with pytest.raises(NewssumError, match="must not gain text"):
        rebuild("release", "release")
