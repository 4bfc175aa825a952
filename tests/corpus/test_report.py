"""The statistics, the page and the card, on datasets small enough to count by hand."""

import json
import random
import shutil

import numpy as np
import pyarrow as pa
import pytest
from huggingface_hub import DatasetCard

from pipelines.corpus.description import Columns, Corpus
from pipelines.corpus.folder import open_dataset
from pipelines.corpus.writer import write_dataset
from pipelines.errors import NewssumError
from pipelines.report import report
from pipelines.report import statistics as compute
from pipelines.report.dataset import write_description, write_release_description
from pipelines.report.vocabulary import count_words
from pipelines.text.duplicates import connected_groups, near_copies, signature, signature_matrix
from pipelines.text.words import words
from tests.browser import MARKUP, assert_markup_stays_text
from tests.commands import error_of, load, newssum, snapshot
from tests.invented import prose

SPLITS = ("train", "validation", "test")
CITATION = "@article{paper, title={A paper}}"
FLAT = Columns(summary="summary", documents="article", title="title", url="url", source="source")


def build(folder, rows, jobs=1, leaks_fail=False, columns=FLAT, **notes):
    table = pa.Table.from_pylist([row for _, row in rows])
    corpus = Corpus("Tiny", "pair", table.schema, SPLITS, columns, (CITATION,))
    with write_dataset(folder, corpus, jobs=jobs, describe=write_description) as writer:
        writer.ledger.declare("pair", "filter")
        writer.ledger.enter("pair", len(rows) + 1)
        writer.ledger.drop("filter", "too_short", f"Droppedtitle {MARKUP}", "javascript:alert(1)")
        writer.count_page("2016-01-01", "archived")
        writer.notes.update(notes)
        writer.leaks_fail = leaks_fail
        writer.add(table, [split for split, _ in rows])
    return json.loads((folder / "statistics.json").read_text())


def pair(number, article, summary, source="a.example", language="en", **more):
    names = {"id": str(number), "url": f"https://{source}/{number}", "source": source}
    texts = {"title": "Secrettitle", "article": article, "summary": summary}
    return names | texts | {"language": language} | more


PAIRS = [
    ("train", pair(1, "The cat sat down. The dog ran off.", "The dog ran home.")),
    ("train", pair(2, "Zebras graze, all day long!", "Zebras graze. They rest.", "b.example")),
    ("test", pair(3, "The cat sat down. The dog ran off.", "The cat sat.")),
    ("test", pair(4, None, None)),
]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    return folder, build(folder, PAIRS, assumed=["A rule is assumed."])


def test_counts_leave_out_gone_texts(tiny):
    english = tiny[1]["counts"]["languages"]["en"]
    assert english["all"]["rows"] == 4
    assert english["all"]["input"] == {
        "rows": 3,
        "texts": 3,
        "words": 21,
        "sentences": 5,
        "vocabulary": 12,
        "words_per_row": 7,
        "sentences_per_row": 5 / 3,
        "words_per_sentence": 4.2,
    }
    assert english["splits"]["test"]["summary"]["vocabulary"] == 3
    assert english["sources"]["b.example"]["input"]["vocabulary"] == 5
    assert english["sources"]["a.example"]["splits"] == {"train": 1, "test": 2}


def test_a_dataset_whose_texts_are_all_gone(tmp_path):
    rows = [("train", pair(1, " ", " ")), ("test", pair(2, None, None))]
    found = build(tmp_path, rows, rebuild={"identical": 0, "changed": 0, "gone": 2})
    assert found["counts"]["all"]["input"]["words_per_row"] is None
    assert "2 have no input" in (tmp_path / "README.md").read_text()


def test_leaks(tiny):
    leaks = tiny[1]["counts"]["leaks"]
    assert leaks["text"] == {"train": 1, "validation": 0, "test": 1}
    assert not any(n for kind in ("id", "summary", "address") for n in leaks[kind].values())
    assert tiny[1]["sample"]["near_copies"] == 2


@pytest.mark.parametrize(
    ("twin", "shared"),
    [
        ({"article": prose(0)}, "an input text"),
        ({"article": f"EFE. {prose(0).upper()} More soon."}, "a near-copy"),
        ({"url": "http://www.a.example/0/?utm_source=feed"}, "an address"),
    ],
)
def test_a_leak_fails_the_build_or_is_reported(tmp_path, twin, shared):
    rows = [(SPLITS[n % 3], pair(n, prose(n), "One summary.")) for n in range(9)]
    rows += [(split, pair(split, prose(split), "A.", url="https://a.example/")) for split in SPLITS]
    build(tmp_path, rows, leaks_fail=True)
    before = snapshot(tmp_path)
    assert "splits leak" not in (tmp_path / "README.md").read_text()
    rows.append(("test", pair(99, prose(99), "Altre.", language="ca") | twin))
    with pytest.raises(NewssumError, match=f"2 rows share {shared}"):
        build(tmp_path, rows, leaks_fail=True)
    assert snapshot(tmp_path) == before
    build(tmp_path, rows)
    (warning,) = open_dataset(tmp_path).ledger["warnings"]
    assert f"2 rows share {shared}" in warning
    assert f"2 rows share {shared}" in (tmp_path / "README.md").read_text()


def test_the_last_check_passes_what_a_recipe_has_cleared_in_another_order(tmp_path):
    rng = random.Random(0)
    notice = [f"n{rng.random()}".replace(".", "") for _ in range(60)]
    texts = [[*notice, *(f"w{n}x{k}" for k in range(rng.randint(20, 300)))] for n in range(1500)]
    links = near_copies(signature_matrix(b"".join(map(signature, texts))), 0.4)
    firsts = sorted(set(connected_groups(len(texts), links)))
    rng.shuffle(firsts)
    rows = [(SPLITS[n % 3], pair(n, " ".join(texts[n]), "Short.")) for n in firsts]
    assert build(tmp_path, rows, leaks_fail=True)["counts"]["all"]["rows"] > 1000


def test_the_scan_signs_texts_as_the_recipes_do():
    pieces = "Él the col·legi l'Ajuntament «hola» 3,5 a_b 東京 हिन्दी e\u0301l so\xadft — x\xa0y …"
    rng = random.Random(1)
    texts = [" ".join(rng.choices(pieces.split(" "), k=rng.randint(1, 12))) for _ in range(200)]
    found = count_words(texts, np.zeros(len(texts), int), sign=True).signatures
    assert found == b"".join(signature(words(text)) for text in texts)


def test_recall_before_and_after_a_selector(tiny, tmp_path):
    folder = shutil.copytree(tiny[0], tmp_path / "copy")
    (folder / "README.md").write_text("edited")
    measures = report(folder, "lead", sentences=1)["sample"]["all"]["measures"]
    assert measures["input_rouge1_recall"] == {"mean": (75 + 50 + 100) / 3, "margin": 0}
    assert measures["input_rouge2_recall"]["mean"] == pytest.approx(200 / 3, abs=1e-3)
    assert measures["lead_rouge1_recall"]["mean"] == pytest.approx(175 / 3, abs=1e-3)
    assert (folder / "README.md").read_text() == "edited"


def test_a_sample_weighs_languages_by_their_rows(tmp_path):
    rows = [pair(n, "one two", "one two") for n in range(90)]
    rows += [pair(n, "un deux", "trois", language="fr") for n in range(90, 100)]
    build(tmp_path, [("train", row) for row in rows])
    sample = report(tmp_path, sample=5)["sample"]
    assert sample["all"]["rows"] == 10
    assert sample["all"]["measures"]["input_rouge1_recall"]["mean"] == 90
    assert "Estimated from a sample of 10 rows" in (tmp_path / "report.html").read_text()


def test_words_are_those_of_the_metrics_whatever_the_jobs(tmp_path, monkeypatch):
    pieces = "Él él col·legi l'Ajuntament «hola» 3,5 a_b 東京 हिन्दी e\u0301l so\xadft — x\xa0y …"
    rng = random.Random(0)
    texts = [" ".join(rng.choices(pieces.split(" "), k=9)) for _ in range(40)]
    rows = [(SPLITS[n % 3], pair(n, text, "…")) for n, text in enumerate(texts)]
    found = build(tmp_path / "one", rows)["counts"]["all"]["input"]
    expected = [word for text in texts for word in words(text)]
    assert (found["words"], found["vocabulary"]) == (len(expected), len(set(expected)))
    monkeypatch.setattr("pipelines.stages.workers._WORKER_START_SECONDS", -1)
    build(tmp_path / "two", rows, jobs=2)
    assert snapshot(tmp_path / "one") == snapshot(tmp_path / "two")


def test_stories(tmp_path):
    def story(number, date, *texts):
        cited = [{"language": "en", "text": t, "url": f"http://www.x.example/{t}"} for t in texts]
        row = {"id": str(number), "language": "no", "news": "Kort nytt.", "sources": cited}
        return row | {"date": date, "license": "cc-by-2.5", "cross_lingual": number == 1}

    rows = [("train", story(1, "2009-01-02", "A b.", None, "C d e."))]
    rows += [("test", story(2, "2011-03-04", "A b."))]
    columns = Columns(
        summary="news",
        documents="sources.text",
        document_url="sources.url",
        document_language="sources.language",
        date="date",
        license="license",
        cross_lingual="cross_lingual",
    )
    counts = build(tmp_path, rows, columns=columns)["counts"]
    assert counts["all"]["cross_lingual"] == 1
    assert (counts["all"]["input"]["texts"], counts["all"]["input"]["words_per_row"]) == (3, 3.5)
    assert counts["cited_sites"] == {"x.example": {"train": 3, "test": 1}}
    assert [counts["leaks"][kind]["test"] for kind in ("text", "summary", "address")] == [1, 1, 1]
    card = DatasetCard.load(tmp_path / "README.md")
    assert card.data.language == ["no"]
    assert "| no | cc-by-2.5 | 2 | 2009-01-02 | 2011-03-04 |" in card.text
    assert "| no | 2 | 1 (50.0%) | 3.5 |" in card.text


def test_only_changed_data_is_counted_again(tiny, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny[0], tmp_path / "copy")
    with monkeypatch.context() as patch:
        patch.delattr(compute, "count_rows")
        write_description(open_dataset(folder), earlier=open_dataset(tiny[0]))
    assert snapshot(folder) == snapshot(tiny[0])
    assert build(folder, PAIRS[:2])["counts"]["all"]["rows"] == 2


def test_the_card_loads(tiny):
    assert {split: len(rows) for split, rows in load(tiny[0], "en").items()} == {
        "train": 2,
        "test": 2,
    }
    card = DatasetCard.load(tiny[0] / "README.md")
    assert card.data.size_categories == ["n<1K"]
    assert CITATION in card.text
    assert "A rule is assumed." in card.text


def test_a_release_without_text_shows_none(tiny, tmp_path):
    folder = shutil.copytree(tiny[0], tmp_path / "release")
    ledger = open_dataset(folder).ledger | {"with_text": False}
    (folder / "ledger.json").write_text(json.dumps(ledger))
    write_release_description(folder, ledger, tiny[1], "me/tiny")
    for word in ("secrettitle", "droppedtitle", "zebras"):
        assert word in (tiny[0] / "report.html").read_text().lower()
        for name in ("report.html", "README.md", "statistics.json"):
            assert word not in (folder / name).read_text().lower()
    assert "newssum rebuild me/tiny" in (folder / "README.md").read_text()
    assert "newssum rebuild" in error_of("report", folder)


def test_markup_stays_text(tmp_path):
    build(tmp_path, [("train", pair(1, MARKUP, MARKUP, MARKUP, title=MARKUP))])
    document = assert_markup_stays_text(tmp_path / "report.html")
    assert {link.attributes["href"][:6] for link in document.css("a")} == {"#leaks", "https:"}


def test_the_command_prints_the_tables(tiny):
    lines = [line.split() for line in newssum("report", tiny[0]).stdout.splitlines()]
    assert ["b.example", "1", "5", "5", "1.00", "5.00", "4", "2.00", "2.00"] in lines


def test_bad_requests(tiny, tmp_path):
    for options, message in [
        ({"selector": "lead", "tokens": 5}, "--tokenizer"),
        ({"sentences": 5}, "give --selector"),
        ({"selector": "best"}, "no system"),
    ]:
        with pytest.raises(NewssumError, match=message):
            report(tiny[0], **options)
    folder = shutil.copytree(tiny[0], tmp_path / "copy")
    shutil.copy(folder / "en/train-00000.parquet", folder / "en/test-00000.parquet")
    with pytest.raises(NewssumError, match="not the file that its build wrote"):
        report(folder)
