"""The released JSON as input: the filters and the split, with nothing to fetch."""

import json
import random
from pathlib import Path

import pytest

import wikinewssum
from pipelines.errors import NewssumError
from tests.commands import assert_balanced, dropped, json_lines, load, newssum, write_lines
from tests.invented import headline, prose, source_page, story
from tests.real import real
from tests.servers.dumps import make_dump


def released(topic, urls=None, language="en", **fields):
    sources = [
        {"language": language, "title": "", "text": prose(topic, 9, version=n + 1), "url": url}
        for n, url in enumerate(urls or [f"http://paper.example/{topic}"])
    ]
    row = {"language": language, "title": headline(topic), "news": prose(topic, 3)}
    return row | {"sources": sources} | fields


def build(rows, out="out", **options):
    return wikinewssum.build(out, stories=write_lines("stories.jsonl", rows), **options)


def splits_of(dataset):
    return {r["title"]: s for s in dataset.ledger["splits"] for r in dataset.rows(split=s)}


def test_real_stories_keep_their_text_and_addresses():
    path = real("wikinewssum/stories.jsonl")
    newssum("wikinews", "build", "--stories", path, "--out", "out", "--preset", "paper")
    assert_balanced("out")
    expected = {}
    for row in json_lines(path.read_text("utf-8")):
        sources = [s for s in row["sources"] if 100 < len(s["text"] or "") <= 10_000]
        long_enough = len(" ".join(s["text"] for s in sources)) >= 1.5 * len(row["news"])
        if 1 <= len(sources) <= 10 and 100 < len(row["news"]) <= 5000 and long_enough:
            expected[row["title"]] = [(s["text"], s["archive_url"]) for s in sources]
    rows = [row for rows in load("out", "en").values() for row in rows]
    assert len(expected) > 30
    assert {
        r["title"]: [(s["text"], s["archive_url"]) for s in r["sources"]] for r in rows
    } == expected


@pytest.mark.parametrize(
    ("news", "sources", "reason"),
    [
        (101, [152], None),
        (101, [151], "sources_too_short_for_news"),
        (100, [500], "news_too_short"),
        (5000, [10_000], None),
        (5001, [10_000], "news_too_long"),
        (101, [10_001], "source_too_long"),
        (101, [100], "source_too_short"),
        (135, [101, 101], None),
        (101, [101] * 10, None),
        (101, [101] * 11, "too_many_sources"),
    ],
)
def test_filters_at_their_bounds(news, sources, reason):
    texts = [{"url": f"http://a.example/{n}", "text": "s" * size} for n, size in enumerate(sources)]
    reasons = dropped(
        build([released(0), released(1, news="n" * news, sources=texts)], preset="paper")
    )
    assert reason in reasons if reason else not reasons


@pytest.mark.parametrize("seed", range(4))
def test_related_stories_share_a_split_and_shares_hold(seed):
    rows = [
        released(n, [f"http://a.example/{n}", "http://portal.example/live"]) for n in range(160)
    ]
    for n in range(10):
        rows.append(released(200 + n, [f"https://www.a.example/{n}/?utm_source=x"]))
        rows.append(released(300 + n, news=prose(50 + n, 3) + " It was updated later."))
    rows += [released(400 + n, language="no") for n in range(10)]
    random.Random(seed).shuffle(rows)
    dataset = build(rows, seed=seed, preset="paper")
    splits = splits_of(dataset)
    for n in range(10):
        assert splits[headline(200 + n)] == splits[headline(n)]
        assert splits[headline(300 + n)] == splits[headline(50 + n)]
    assert dataset.ledger["largest_group"]["stories"] == 2
    assert list(dataset.sizes["en"].values()) == pytest.approx([126, 36, 18], abs=2)
    assert [len(rows) for rows in load("out", "no").values()] == [7, 2, 1]
    assert splits_of(build(rows[::-1], "reversed", seed=seed, preset="paper")) == splits
    assert splits_of(build(rows, "reseeded", seed=seed + 1, preset="paper")) != splits


def test_linked_translations_share_a_split(web):
    english = [story(n, [web.site.url(f"/{n}")], extra=f"[[es:Viejo_{n}]]") for n in range(20)]
    spanish = [(f"Viejo {n}", f"#REDIRECT [[Nuevo {n}]]") for n in range(20)]
    for n in range(20):
        text = (
            f"{prose(n, 3, 'es')}\n== Fuentes ==\n* {web.site.url(f'/es/{n}')}\n{{{{publicado}}}}"
        )
        spanish.append((f"Nuevo {n}", text))
    web.site.add("/0", source_page(0))
    Path("es.xml").write_bytes(make_dump("es", spanish))
    known = web.build(english, dump=["dump.xml", "es.xml"]).known_splits()
    ids = wikinewssum.schema.story_id
    assert all(known[ids("en", headline(n))] == known[ids("es", f"Nuevo {n}")] for n in range(20))


def test_named_files_keep_their_splits():
    files = [
        write_lines(
            f"{split}.json", [released(f"{split} {n}", ["http://a.example/1"]) for n in range(2)]
        )
        for split in ("train", "validation", "test")
    ]
    splits = splits_of(wikinewssum.build("out", stories=files, preset="paper"))
    assert splits == {headline(f"{p.stem} {n}"): p.stem for p in files for n in range(2)}


def test_named_files_keep_their_leaks_and_report_them():
    files = [write_lines("train.json", [released(1)])]
    files.append(write_lines("dev.json", [released(1, title="The same again")]))
    dataset = wikinewssum.build("out", stories=files)
    assert dataset.sizes == {"en": {"train": 1, "validation": 1}}
    assert "2 rows share an input text" in dataset.ledger["warnings"][0]


def test_growing_corpus_moves_no_story_even_after_an_absence():
    first = splits_of(build([released(n) for n in range(30)]))
    build([released(n) for n in range(25, 60)], seed=1)
    rows = [released(n) for n in range(90)]
    assert first.items() <= splits_of(build(rows, seed=2)).items()
    assert first.items() <= splits_of(build(rows, "new", seed=3, keep_splits="out")).items()


def test_new_story_that_ties_two_splits_is_dropped():
    rows = [released(n) for n in range(10)]
    splits = splits_of(build(rows))
    cited = {splits[row["title"]]: row["sources"][0]["url"] for row in rows}
    assert dropped(build([*rows, released(99, list(cited.values()))])) == {"ties_two_splits": 1}


@pytest.mark.parametrize("layout", [{}, {"indent": 2}])
def test_json_list_reads_as_json_lines_do(layout):
    rows = [released(n) for n in range(5)]
    Path("list.json").write_text(json.dumps(rows, **layout), encoding="utf-8-sig")
    assert list(wikinewssum.build("a", stories="list.json").rows()) == list(build(rows).rows())


@pytest.mark.parametrize(
    ("row", "cause"),
    [({"title": "x"}, "no language"), (released(1, language="../x"), "no edition"), (3, "object")],
)
def test_bad_row_is_named_by_its_line(row, cause):
    with pytest.raises(NewssumError, match=f"line 2: .*{cause}"):
        build([released(0), row])


@pytest.mark.parametrize("seed", range(20))
def test_small_language_with_a_group_still_has_every_split(seed):
    rows = [released(n) for n in range(9)] + [released(9, ["http://paper.example/0"])]
    assert build(rows, seed=seed).sizes["en"] == {"train": 7, "validation": 2, "test": 1}


def test_editions_built_apart_do_not_leak_when_built_together(caplog):
    english = [released(n) for n in range(30)]
    german = [released(n + 50, [f"http://paper.example/{n}"], "de") for n in range(30)]
    build(english, preset="paper")
    build(german, preset="paper")
    assert "en had 30 rows and now has 0" in caplog.text
    splits = splits_of(build(english + german, preset="paper"))
    twins = [{splits.get(headline(n)), splits.get(headline(n + 50))} - {None} for n in range(30)]
    assert all(len(both) == 1 for both in twins)
    assert len(splits) == 60
