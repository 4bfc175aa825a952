import random
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import dacsa
from pipelines.errors import NewssumError
from pipelines.text.sentences import sentences
from tests.commands import (
    assert_balanced,
    dropped,
    error_of,
    json_lines,
    load,
    newssum,
    snapshot,
    write_lines,
)
from tests.invented import prose
from tests.real import real


def pair(topic, source="a", language="es", **fields):
    return {
        "url": f"https://www.{source}.example/{topic}",
        "article": prose(topic, 8, language),
        "summary": prose(topic, 1, language, version=1),
    } | fields


def corpus(**sizes):
    return [pair(f"{source}{n}", source) for source, size in sizes.items() for n in range(size)]


def build(rows, out="out", **options):
    return dacsa.build(out, write_lines("pairs.jsonl", rows), **options)


def splits_of(dataset):
    return {r["url"]: s for s in dataset.ledger["splits"] for r in dataset.rows(split=s)}


def test_real_pairs_make_four_useful_splits():
    printed = newssum("dacsa", "build", real("pairs/es-2016.jsonl"), "--out", "out").stdout
    assert "publico.es" in printed
    assert_balanced("out")
    splits = load("out", "es")
    assert list(splits) == ["train", "validation", "test.i", "test.ni"]
    assert len(splits["train"]) > 1500
    assert min(map(len, splits.values())) > 80
    sources = {split: [row["source"] for row in rows] for split, rows in splits.items()}
    assert sources["validation"].count("abc.es") == sources["test.i"].count("eldiario.es")
    assert not set(sources["test.ni"]) & set(sources["train"])
    assert [path.name for path in Path("out").iterdir() if path.is_dir()] == ["es"]


def test_other_real_files_build_or_are_refused_for_the_right_reason():
    assert dacsa.build("a", real("pairs/es-elpais.json")).sizes["es"]["train"] > 50
    catalan = [real("pairs/ca-vilaweb.tsv"), "--article-column", 3, "--summary-column", 4]
    assert "summary_cut_off" in error_of("dacsa", "build", *catalan, "--out", "b")
    newssum("dacsa", "build", *catalan, "--out", "b", "--preset", "paper")
    assert len(load("b", "ca")["train"]) > 100
    for name, option in [("eldiarioes.xlsx", "--summary"), ("pagina12.csv", "--article")]:
        assert option in error_of("dacsa", "build", real(f"user-files/{name}"), "--out", "c")


def test_edited_copies_of_real_articles_are_caught_and_distinct_stories_kept():
    rows = json_lines(real("pairs/es-2016.jsonl").read_text("utf-8"))
    plain = build(rows, "plain")
    assert dropped(plain).get("near_duplicate", 0) <= 12
    originals, copies = random.Random(0).sample(list(plain.rows()), 400), []
    for number, (row, other) in enumerate(zip(originals, reversed(originals), strict=True)):
        own = sentences(row["article"], "es")
        last = sentences(other["article"], "es")[-3:]
        body = ["Por Agencia de Noticias, Madrid.", *own[: -max(1, min(3, len(own) // 4))], *last]
        url = f"https://agencia.example/{number}"
        copies.append({"url": url, "article": " ".join(body), "summary": f"Hoy: {row['summary']}"})
    kept = splits_of(build(rows + copies))
    twice = [
        row
        for row, copy in zip(originals, copies, strict=True)
        if {row["url"], copy["url"]} <= kept.keys()
    ]
    assert twice == []


ARTICLE, SUMMARY = pair(0)["article"], pair(0)["summary"]


@pytest.mark.parametrize(
    ("fields", "reason", "in_paper"),
    [
        ({"article": " ".join(ARTICLE.split()[:100])}, None, False),
        ({"article": " ".join(ARTICLE.split()[:99])}, "article_too_short", True),
        ({"summary": " ".join(SUMMARY.split()[-10:])}, None, False),
        ({"summary": " ".join(SUMMARY.split()[-9:])}, "summary_too_short", True),
        ({"summary": ""}, "no_summary", True),
        ({"summary": " ".join(["Un", *ARTICLE.split()[1:19]])}, "summary_is_prefix", True),
        ({"summary": sentences(ARTICLE)[4].upper()}, "summary_in_article", False),
        ({"summary": SUMMARY[:-9] + " […]"}, "summary_cut_off", False),
        ({"summary": SUMMARY[:-1] + " de la"}, "summary_cut_off", False),
        (
            {"summary": "The mayor has said that the new bridge will open before the end of May."},
            "summary_in_another_language",
            False,
        ),
        (pair(0, language="en"), "wrong_language", False),
        (
            {"article": pair("a1")["article"].upper(), "summary": pair("a1")["summary"]},
            "duplicate",
            False,
        ),
        (pair("a1", "b", article="Agencias. " + pair("a1")["article"]), "near_duplicate", False),
    ],
)
def test_each_filter_and_the_paper_preset(fields, reason, in_paper):
    rows = [*corpus(a=6), pair(0) | fields]
    assert dropped(build(rows)) == ({reason: 1} if reason else {})
    paper = build(rows, "paper", preset="paper")
    assert (dropped(paper), list(paper.sizes)) == ({reason: 1} if in_paper else {}, ["es"])


def long_text(topic, parts):
    return " ".join(prose(f"{topic} {part}", 8, "es") for part in range(parts))


def test_agency_copy_is_kept_once_at_whatever_lengths_it_was_cut():
    cuts = [long_text(n, 12).split()[:size] for n in range(20) for size in (110, 330, 1200)]
    rows = [pair(n, article=" ".join(cut), url=None) for n, cut in enumerate(cuts)]
    assert dropped(build(rows)) == {"near_duplicate": 40}


@pytest.mark.parametrize(("papers", "each"), [(1, 2), (3, 2), (10, 2), (1, 30)])
def test_a_notice_above_different_stories_makes_no_copies(papers, each):
    notice = " ".join(long_text("notice", 2).split()[:105])
    rows = [
        pair(n, f"paper{n % papers}", article=f"{notice} {long_text(n, 4)}")
        for n in range(papers * each)
    ]
    assert dropped(build(rows)) == {}


def test_a_changed_filter_measures_nothing_again():
    rows = [*corpus(a=6), pair(0, article=" ".join(ARTICLE.split()[:60]))]
    assert dropped(build(rows)) == {"article_too_short": 1}
    stages = snapshot("newssum-work/stages")
    assert dropped(build(rows, filters=dacsa.Filters(min_article=60))) == {}
    assert snapshot("newssum-work/stages") == stages


def test_a_folder_of_tables_may_hold_a_report():
    Path("tables").mkdir()
    write_lines("tables/pairs.jsonl", corpus(a=6))
    Path("tables/report.html").write_text("<p>Six pairs</p>")
    assert sum(dacsa.build("out", "tables").sizes["es"].values()) == 6


def test_recurring_summary_goes_everywhere():
    slogan = "Todas las noticias de la ciudad y de la provincia en el diario que más se lee."
    rows = [pair(n, summary=slogan) for n in range(2)]
    assert dropped(build(corpus(a=3) + rows)) == {"recurring_summary": 2}


def test_bilingual_source_keeps_both_languages_unless_one_is_asked_for():
    rows = corpus(a=8) + [pair(n, language="ca") for n in range(5)]
    assert list(build(rows).sizes) == ["ca", "es"]
    assert list(build(rows, "ca", lang="ca").sizes) == ["ca"]


def test_script_without_spaces_is_counted_in_characters():
    rng = random.Random(0)
    common = "的一是不了在人有我他这个们中来上大为和国地到以说时"
    common += "要就出会可也你对生能而子那得于着下自之年过发后作里"
    rows = [
        {
            "article": "".join(rng.choices(common, k=300)),
            "summary": "".join(rng.choices(common, k=20)),
        }
        for _ in range(5)
    ]
    assert sum(build(rows).sizes["zh"].values()) == 5


def test_bad_row_is_rejected_with_its_file_and_line():
    path = write_lines("pairs.jsonl", corpus(a=3))
    path.write_text(path.read_text() + '{"article": "cut\n')
    dacsa.build("out", path)
    (row,) = pq.read_table("out/rejected.parquet").to_pylist()
    assert (row["stage"], row["place"]) == ("read", "pairs.jsonl:4")


def test_options_override_the_rule():
    write_lines("pairs.jsonl", corpus(a=40, b=40, c=30))
    newssum(
        "dacsa",
        "build",
        "pairs.jsonl",
        "--out",
        "o",
        "--hold-out",
        "a.example",
        "--per-source",
        "es=5",
    )
    assert [len(rows) for rows in load("o", "es").values()] == [50, 10, 10, 40]
    with pytest.raises(NewssumError, match=r"b\.example"):
        dacsa.build("p", "pairs.jsonl", hold_out="typo.example")


def test_too_few_sources_is_said_and_the_folder_loads():
    assert "no test.ni" in build(corpus(a=10)).ledger["warnings"][0]
    assert list(load("out", "es")) == ["train", "validation", "test.i"]
    assert "too few pairs" in build(corpus(a=2), "tiny").ledger["warnings"][1]
    assert list(load("tiny", "es")) == ["train"]


def test_splits_follow_the_seed_alone():
    rows = corpus(a=1500, b=900, c=300)
    rows += [row | {"url": row["url"].replace("a.ex", "b.ex")} for row in rows[:50]]
    first = splits_of(build(rows, jobs=1))
    build(rows, "two", jobs=2, work="other")
    assert snapshot("two") == snapshot("out")
    assert splits_of(build(rows[::-1], "reversed")) == first
    assert splits_of(build(rows, "reseeded", seed=1)) != first


def test_growing_corpus_moves_no_row_and_keeps_the_test_copy():
    rows = corpus(a=40, b=40, c=10)
    first = splits_of(build(rows))
    copies = [row | {"url": f"https://d.example/{n}"} for n, row in enumerate(rows)]
    grown = build(copies + corpus(a=200, b=100, c=50), seed=5)
    assert first.items() <= splits_of(grown).items()
    sources = grown.ledger["sources"]["es"]
    assert sources["c.example"] == {"test.ni": 50}
    assert sources["a.example"]["test.i"] == sources["b.example"]["validation"] == 8
    with pytest.raises(NewssumError, match="earlier build trained"):
        build(rows, hold_out="a.example")


def test_different_articles_under_one_address_all_stay():
    rows = list(build([pair(n, url="https://a.example/section") for n in range(5)]).rows())
    assert len({row["id"] for row in rows}) == 5


def test_release_is_imported_unchanged_unless_asked():
    first = build(
        [*corpus(a=30, b=30, c=10), pair(1, summary=SUMMARY[:-1] + " y de...")], preset="paper"
    )
    again = dacsa.build("again", "out", seed=9)
    assert (splits_of(again), list(again.rows())) == (splits_of(first), list(first.rows()))
    assert dropped(dacsa.build("clean", "out", refilter=True)) == {"summary_cut_off": 1}
    assert splits_of(dacsa.build("anew", "out", resplit=True, seed=9)) != splits_of(first)


def test_rows_keep_their_splits_when_their_table_gains_addresses():
    def by_article(dataset):
        return {r["article"]: s for s in dataset.ledger["splits"] for r in dataset.rows(split=s)}

    rows = [row | {"source": row["url"][12]} for row in corpus(a=60, b=60, c=9)]
    first = by_article(build([row | {"url": None} for row in rows]))
    again = build(rows, seed=3)
    assert by_article(again) == first
    assert again.ledger["settings"]["known_rows_split_with"]["seed"] == 0
    assert "build into a new folder" in again.ledger["warnings"][-1]


def test_newspaper_under_several_spellings_is_one_source():
    names = ["El País"] * 30 + ["el pais"] * 5 + [""] * 5
    rows = [row | {"source": name} for row, name in zip(corpus(a=40), names, strict=True)]
    assert list(build(rows + corpus(b=40)).ledger["sources"]["es"]) == ["El País", "b.example"]
