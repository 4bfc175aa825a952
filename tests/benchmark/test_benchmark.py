import csv
import json
import random
import shutil
import tracemalloc
from pathlib import Path

import datasets
import pandas
import pytest

import pipelines.benchmark as benchmark
from pipelines.errors import NewssumError
from pipelines.metrics.chosen import ChosenMetric
from pipelines.text.sentences import sentences
from tests.browser import MARKUP, assert_markup_stays_text
from tests.commands import error_of, json_lines, newssum, write_lines
from tests.dacsa import test_build as newspapers
from tests.invented import prose
from tests.wikinewssum import test_stories as stories


def rows(count=12, start=0):
    """Each summary is its article's first two sentences."""
    articles = [prose(n) for n in range(start, start + count)]
    return [{"article": text, "summary": " ".join(sentences(text)[:2])} for text in articles]


def run(systems=None, test=None, **options):
    return benchmark.run(write_lines("test.jsonl", test or rows()), systems, out="out", **options)


def cell(results, system, metric, split="test", language="all"):
    wanted = {"system": system, "metric": metric, "split": split, "language": language}
    (row,) = (row for row in results.rows if wanted.items() <= row.items())
    return row


def own(name, texts):
    return write_lines(f"{name}.jsonl", [{"prediction": text} for text in texts])


def test_command_writes_every_format():
    write_lines("test.jsonl", rows())
    printed = newssum("benchmark", "test.jsonl", "--systems", "lead,oracle", "--out", "out").stdout
    assert "100.00 (100.00, 100.00)" in printed
    results = json.loads(Path("out/results.json").read_text())
    assert "budget:2sent" in results["signature"]
    assert {row["language"] for row in results["rows"]} == {"all", "en"}
    predictions = json_lines(Path("out/predictions/lead.jsonl").read_text())
    assert [p["prediction"].split() for p in predictions] == [r["summary"].split() for r in rows()]
    assert {p.name for p in Path("out").glob("re*")} == {
        *(f"results.{suffix}" for suffix in ("json", "csv", "md", "tex")),
        "report.html",
    }


def test_values_are_the_means_of_the_scores():
    texts = [prose(n, 2, version=4) for n in range(12)]
    row = cell(run(predictions={"mine": own("mine", texts)}), "mine", "rouge2")
    pairs = [
        {"prediction": t, "reference": r["summary"]} for t, r in zip(texts, rows(), strict=True)
    ]
    lines = json_lines(newssum("score", write_lines("p.jsonl", pairs), "--per-example").stdout)
    assert row["value"] == pytest.approx(sum(line["rouge2"] for line in lines) / 12)
    assert row["low"] < row["value"] < row["high"]


def test_best_and_tied_are_marked_and_the_oracle_stands_apart():
    good = [row["summary"][:-30] for row in rows()]
    files = {"good": good, "near": [good[0][:-9], *good[1:]], "poor": ["the end"] * 12}
    results = run("oracle", predictions={name: own(name, texts) for name, texts in files.items()})
    marks = {name: cell(results, name, "rouge1")["mark"] for name in ["oracle", *files]}
    assert marks == {"oracle": None, "good": "best", "near": "tied", "poor": None}


def test_rerun_computes_only_what_is_missing_and_nothing_stale(monkeypatch):
    scored, rows_of = [], ChosenMetric.rows

    def counted(metric, predictions, examples):
        scored.append((metric.name, len(predictions)))
        return rows_of(metric, predictions, examples)

    monkeypatch.setattr(ChosenMetric, "rows", counted)
    first = run("lead", metrics="rouge")
    assert run("lead", metrics="rouge") == first
    run("lead")
    edited = run(
        "lead", [*rows(11), {"article": prose(50), "summary": prose(51, 2)}], metrics="rouge"
    )
    assert scored == [
        ("rouge", 12),
        ("length", 12),
        ("abstractivity", 12),
        ("rouge", 1),
        ("length", 1),
    ]
    assert edited.signature != first.signature
    assert cell(run("lead", sentences=3), "lead", "sentences")["value"] == 3


def test_testi_stands_beside_testni_and_each_newspaper_is_scored():
    newspapers.build(newspapers.corpus(a=60, b=60, c=9), "data")
    results = benchmark.run("data", "lead,ranker", out="out")
    assert [cell(results, "ranker", "rouge1", split)["n"] for split in ("test.i", "test.ni")] == [
        6,
        9,
    ]
    assert {
        (row["split"], row["subset"], row["n"])
        for row in results.breakdowns
        if row["metric"] == "rouge1"
    } == {
        ("test.i", "source:a.example", 3),
        ("test.i", "source:b.example", 3),
        ("test.ni", "source:c.example", 9),
    }
    assert (
        cell(benchmark.run("data", "lead", out="out", limit=2), "lead", "rouge1", "test.ni")["n"]
        == 2
    )


def test_languages_and_cross_lingual_samples_are_told_apart():
    test = [stories.released(n, language="en" if n < 4 else "it") for n in range(7)]
    test[0]["sources"][0]["language"] = "fr"
    stories.wikinewssum.build("data", stories=write_lines("test.json", test), preset="paper")
    results = benchmark.run("data", "lead", out="out", preset="paper")
    assert "budget:11sent" in results.signature
    assert [cell(results, "lead", "rouge1", language=x)["n"] for x in ("all", "en", "it")] == [
        7,
        4,
        3,
    ]
    sizes = {(row["language"], row["subset"]): row["n"] for row in results.breakdowns}
    assert (sizes["all", "monolingual"], sizes["en", "cross_lingual"]) == (6, 1)


def test_any_hugging_face_folder_is_a_dataset(monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", Path("cache"))
    Path("data").mkdir()
    write_lines("data/train.jsonl", rows(5, 20))
    write_lines("data/test.jsonl", rows(3))
    row = cell(benchmark.run("data", "lead", out="out"), "lead", "rouge2")
    assert (row["n"], row["value"]) == (3, 100)


def test_own_predictions_are_matched_by_id_or_by_line():
    texts = [row["summary"] for row in rows()]
    write_lines("ids.jsonl", [{"id": n + 1, "prediction": texts[n]} for n in reversed(range(12))])
    Path("lines.txt").write_text("\n".join(texts) + "\n")
    results = run(predictions={"ids": "ids.jsonl", "lines": "lines.txt"})
    assert [cell(results, name, "rouge2")["value"] for name in ("ids", "lines")] == [100, 100]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([{"prediction": "x"}] * 11, "11 predictions for 12"),
        ([{"id": n, "prediction": "x"} for n in range(12)], "lacks 1 test ids"),
        ([{"id": n, "prediction": "x"} for n in range(13)], "1 ids that the test set lacks"),
        ([{"id": 1, "prediction": "x"}] * 12, "repeated"),
    ],
)
def test_files_that_do_not_line_up_are_an_error(given, cause):
    with pytest.raises(NewssumError, match=cause):
        run(predictions={"mine": write_lines("mine.jsonl", given)})


def test_rows_without_text_are_refused():
    write_lines("test.jsonl", [*rows(2), {"article": None, "summary": "Something."}])
    assert "Row 3" in error_of("benchmark", "test.jsonl", "--systems", "lead", "--out", "out")


def test_ranker_never_learns_from_the_test_set():
    with pytest.raises(NewssumError, match="also being tested"):
        run("ranker", train="test.jsonl")


def test_foreign_report_is_not_overwritten():
    Path("out").mkdir()
    Path("out/report.html").write_text("mine")
    with pytest.raises(NewssumError, match="overwritten"):
        run("lead")


def test_markup_formulas_and_commands_stay_text():
    test = [row | {"summary": f"{MARKUP} {row['summary']}", "source": MARKUP} for row in rows(3)]
    name = r"=cmd|\input{x}_50%"
    run("lead", test, predictions={name: own("mine", [MARKUP] * 3)})
    with Path("out/results.csv").open() as file:
        assert {row["system"] for row in csv.DictReader(file)} == {"lead", f"'{name}"}
    latex = Path("out/results.tex").read_text()
    assert r"=cmd\textbar{}\textbackslash{}input\{x\}\_50\%" in latex
    assert r"\input" not in latex
    assert "<script>" not in Path("out/results.md").read_text()
    document = assert_markup_stays_text("out/report.html")
    assert len(document.css("svg")) == 5
    assert sentences(prose(0))[0][:-1] in " ".join(mark.text() for mark in document.css("mark"))


def test_references_in_a_predictions_file_are_checked_and_never_scored():
    given = [{"summary": row["summary"], "pred": "Nothing of note."} for row in rows()]
    results = run(predictions={"mine": write_lines("mine.jsonl", given)})
    assert cell(results, "mine", "rouge2")["value"] == 0
    with pytest.raises(NewssumError, match="no prediction column"):
        run(predictions={"mine": write_lines("gold.jsonl", rows())})
    other = [given[0] | {"summary": "Quite another story, told elsewhere."}, *given[1:]]
    with pytest.raises(NewssumError, match="does not line up"):
        run(predictions={"mine": write_lines("other.jsonl", other)})


def test_csv_with_lists_of_documents_scores_as_json_does():
    test = [{"documents": [r["article"], prose(99)], "summary": r["summary"]} for r in rows()]
    pandas.DataFrame(test).to_csv("test.csv", index=False)
    assert benchmark.run("test.csv", "lead", out="csv").rows == run("lead", test).rows


def test_file_with_a_split_column_is_tested_on_its_test_rows():
    test = [row | {"split": "train" if n < 9 else "Test"} for n, row in enumerate(rows())]
    assert cell(run("ranker", test), "ranker", "rouge1")["n"] == 3


def test_predictions_for_another_test_set_do_not_linger():
    run("lead,centroid")
    run("lead")
    assert Path("out/predictions/centroid.jsonl").exists()
    run("lead", limit=2)
    assert [path.name for path in Path("out/predictions").iterdir()] == ["lead.jsonl"]


def test_the_users_own_file_among_the_predictions_is_never_lost():
    Path("out/predictions").mkdir(parents=True)
    mine = own("out/predictions/centroid", [row["summary"] for row in rows()])
    content = mine.read_bytes()
    run(predictions={"centroid": mine})
    run("lead", limit=2)
    with pytest.raises(NewssumError, match="centroid would overwrite it"):
        run("centroid", predictions={"earlier": mine})
    assert mine.read_bytes() == content


def test_predictions_can_be_scored_again_when_each_split_numbers_its_own_rows():
    test = [r | {"id": n % 6, "split": f"test{n // 6}"} for n, r in enumerate(rows())]
    run("lead", test)
    given = json_lines(Path("out/predictions/lead.jsonl").read_text())
    results = run(test=test, predictions={"mine": write_lines("mine.jsonl", given)})
    assert cell(results, "mine", "rouge2", "test1")["value"] == 100
    assert run(test=test, predictions=write_lines("mine.jsonl", given[::-1])).rows == results.rows
    # The ids alone read the same with the splits swapped.
    bare = [{"id": row["id"], "prediction": row["prediction"]} for row in given[6:] + given[:6]]
    with pytest.raises(NewssumError, match="the test set repeats its ids"):
        run(test=test, predictions=write_lines("mine.jsonl", bare))


def test_a_file_may_have_an_equals_sign_in_its_path_and_an_empty_prediction():
    write_lines("test.jsonl", rows())
    own("lr=3e-5", ["", *(row["summary"] for row in rows()[1:])])
    options = ["--predictions", "mine=lr=3e-5.jsonl", "--out", "out", "--json"]
    results = json.loads(newssum("benchmark", "test.jsonl", *options).stdout)
    assert list(results["systems"]) == ["mine"]
    assert results["rows"][0]["value"] == pytest.approx(100 * 11 / 12)
    assert results["notes"][0].startswith("Empty predictions of mine: 1.")


def test_the_papers_budget_does_not_depend_on_the_limit():
    test = [{"documents": [r["article"]], "summary": r["summary"]} for r in rows(3)]
    test[2]["documents"].append(prose(99))
    assert "budget:11sent" in run("lead", test, preset="paper", limit=1).signature


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"limit": 0}, "--limit must be 1 or more"),
        ({"sentences": 0}, "budget must be 1 or more"),
        ({"metrics": "bertscore", "bertscore_model": "other"}, "--bertscore-layer"),
    ],
)
def test_bad_options_are_refused_before_any_system_runs(options, cause):
    with pytest.raises(NewssumError, match=cause):
        run("lead", **options)
    assert not Path("out").exists()


def test_documents_are_not_held_in_memory(monkeypatch):
    monkeypatch.setattr("pipelines.files._SPILL_BYTES_IN_MEMORY", 1000)
    monkeypatch.setattr("pipelines.benchmark.cache._EXAMPLES_AT_ONCE", 10)
    test = [
        {"article": f"Day {n}.\n{'x' * 50_000}", "summary": f"Day {n}.", "language": "en"}
        for n in range(1000)
    ]
    run("lead", test[:2])  # imports are not to count
    write_lines("test.jsonl", test)
    tracemalloc.start()
    results = benchmark.run("test.jsonl", "lead", out="out", metrics="rouge", jobs=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert cell(results, "lead", "rouge2")["value"] == 100
    assert peak < Path("test.jsonl").stat().st_size / 2


def test_options_repeat_and_a_rerun_says_which_systems_leave_the_tables():
    write_lines("test.jsonl", rows())
    command = ["benchmark", "test.jsonl", "--out", "out"]
    printed = newssum(*command, "--systems", "lead", "--systems", "centroid", "--json").stdout
    assert list(json.loads(printed)["systems"]) == ["lead", "centroid"]
    assert "no longer show centroid" in newssum(*command, "--systems", "lead").stderr


def test_one_example_ranks_no_system():
    results = run("lead", rows(1), predictions=own("mine", ["Other words."]))
    assert {(row["mark"], row["p"]) for row in results.rows} == {(None, None)}


def test_p_is_corrected_for_every_pair_of_systems():
    good = [row["summary"] for row in rows()]
    files = [own(f"cut{cut}", [text[:-cut] for text in good]) for cut in (1, 30, 60)]
    assert cell(run(predictions=files[:2]), "cut30", "rouge1")["p"] == 2 / 2**12
    assert cell(run(predictions=files), "cut30", "rouge1")["p"] == 3 * 2 / 2**12
    few = cell(run(predictions=files[:2], limit=3), "cut30", "rouge1")
    assert (few["p"], few["mark"]) == (0.25, "tied")


def test_indicators_that_describe_mark_no_system():
    results = run("lead", predictions=own("mine", [prose(n, 2, version=4) for n in range(12)]))
    marked = {row["metric"] for row in results.rows if row["mark"] or row["p"] is not None}
    assert marked and all(metric.startswith("rouge") for metric in marked)


def test_every_table_states_the_budget_and_what_each_label_stands_for():
    results = run("ours=lead", predictions={"theirs": own("run_7", ["Words."] * 12)}, sentences=3)
    assert [system["system"] for system in results.about["systems"].values()] == [
        "lead",
        "predictions",
    ]
    tables = Path("out/results.tex").read_text().split(r"\begin{table*}")[1:]
    for text in [*tables, Path("out/results.md").read_text(), Path("out/report.html").read_text()]:
        assert "3 sentences" in text and "ours: lead." in text
        assert "theirs: the file run_7.jsonl" in text.replace("\\", "")


@pytest.mark.parametrize("options", [{}, {"limit": 7}, {"preset": "paper", "limit": 30}])
def test_the_order_of_the_rows_changes_no_result(options):
    test = [
        {
            "article": prose(n, language=language),
            "summary": prose(n, 1 + n % 3, language, version=n % 2),
            "language": language,
            "source": f"paper{n % 5}",
            "split": ["train", "test.i", "test.ni"][n % 3],
        }
        for n, language in enumerate(["en", "es"] * 45)
    ]
    first = run("lead,centroid,ranker", test, jobs=1, **options)
    latex = Path("out/results.tex").read_text()
    shutil.rmtree("out")
    random.Random(1).shuffle(test)
    assert run("lead,centroid,ranker", test, jobs=1, **options) == first
    assert Path("out/results.tex").read_text() == latex


def test_a_story_far_into_the_file_still_sets_the_papers_budget():
    test = [
        {"documents": [f"Day {n}."], "summary": "A day.", "language": "en"} for n in range(1100)
    ]
    test[-1]["documents"].append("Night.")
    assert "budget:11sent" in run("lead", test, preset="paper", limit=1).signature


def test_marks_in_a_test_set_divide_documents_and_sentences():
    test = [
        {"document": f"{a} ||||| {b} |||||", "summary": f"{sentences(a)[0]}<q>{sentences(b)[0]}"}
        for a, b in ((prose(n), prose(n + 50)) for n in range(4))
    ]
    results = run(
        "lead", test, predictions=own("mine", [r["summary"].replace("<q>", "<n>") for r in test])
    )
    assert [cell(results, name, "rouge2")["value"] for name in ("lead", "mine")] == [100, 100]
    assert cell(results, "mine", "novel1")["value"] == 0
