"""Scores as columns: adding them, resuming, and what later steps do with them."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import dacsa
from pipelines.corpus.description import Columns
from pipelines.corpus.folder import open_dataset
from pipelines.errors import NewssumError
from pipelines.metrics.metric import Metric, Scoring, Value
from pipelines.release import publish, rebuild
from pipelines.report.annotating import annotate
from tests.browser import MARKUP
from tests.commands import NEWSSUM, load, snapshot, wait_until, write_lines
from tests.corpus.test_cluster import cluster  # noqa: F401
from tests.corpus.test_report import build, pair
from tests.invented import prose, source_page
from tests.models.tiny import tiny_classifier
from tests.release.test_rebuild import again, wikinews
from tests.released import released

SPLITS = ("train", "validation", "test")
MINE = """
import os, time, newssum

def size(summary, example):
    with open("calls.txt", "a") as calls:
        print(example.id, file=calls)
    while example.id == os.getenv("STUCK_AT"):
        time.sleep(0.05)
    return len(summary)

class Loads(newssum.Metric):
    model = None

    def score(self, predictions, examples):
        if self.model is None:
            self.model = time.time()
        return [self.model] * len(predictions)
"""


def size(summary, example):
    return len(summary)


def scaled(summary, example, by):
    return by * len(summary)


def small(folder="out", count=12, edited=()):
    def row(n):
        summary = prose(n, 1, version=1 + (n in edited))
        return pair(n, prose(n, 4), summary, f"{n % 2}.example", "es" if n % 4 == 3 else "en")

    build(Path(folder), [(SPLITS[n % 3], row(n)) for n in range(count)])
    return open_dataset(folder)


def column(name, folder="out", **where):
    return {row["id"]: row[name] for row in open_dataset(folder).rows(**where)}


@pytest.fixture
def mine(monkeypatch):
    Path("own_metrics.py").write_text(MINE)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("own_metrics", None)


def test_later_runs_fill_in_more_and_every_file_has_the_same_columns(caplog):
    caplog.set_level(logging.INFO, "newssum")
    before, calls = list(small().rows()), []

    def counted(summary, example):
        calls.append(example.id)
        return len(summary)

    annotate("out", ["abstractivity", counted], split="test", lang="en")
    for split, rows in load("out", "en").items():
        assert {row["coverage"] is None for row in rows} == {split != "test"}
    assert {row["counted"] for rows in load("out", "es").values() for row in rows} == {None}
    dataset = annotate("out", ["abstractivity", counted])
    assert sorted(calls) == sorted(row["id"] for row in before)
    assert "the rest will take about" in caplog.text
    for old, new in zip(before, dataset.rows(), strict=True):
        assert new.items() >= old.items() and new["counted"] == len(old["summary"])
        assert 0 < new["coverage"] <= 100
    written = snapshot("out")
    annotate("out", counted)
    assert snapshot("out") == written and not Path("out/.newssum").exists()

    figures = json.loads(Path("out/statistics.json").read_text())["scores"]["columns"]["counted"]
    [spanish] = [group for group in figures["sources"] if group["language"] == "es"]
    lengths = column("counted", language="es").values()
    assert spanish["mean"] == pytest.approx(sum(lengths) / 3, abs=1e-3)
    assert sum(sum(group["bins"]) for group in figures["splits"]) == 12
    assert "By source" in Path("out/report.html").read_text()
    assert "fragments:greedy" in Path("out/README.md").read_text()


@pytest.mark.parametrize(
    ("metrics", "options", "cause"),
    [
        ("rouge", {}, "compares a summary with the reference"),
        (lambda summary, example: summary == example.summary, {}, "reads example.summary"),
        ({"Title": size}, {}, "that of another column"),
        ({"split": size}, {}, "that of another column"),
        ({"a.b": size}, {}, "has a dot"),
        (lambda summary, example: 1 / 0, {}, "ZeroDivisionError"),
        (size, {"split": "dev"}, "Unknown split 'dev'"),
        (size, {"lang": "ca"}, "Unknown language 'ca'"),
        ([], {}, "give --metrics"),
    ],
)
def test_refusal_leaves_the_folder_as_it_was(metrics, options, cause):
    small(count=3)
    before = snapshot("out")
    with pytest.raises(NewssumError, match=cause):
        annotate("out", metrics, **options)
    assert snapshot("out") == before


def weighted(weights):
    return lambda summary, example: weights["length"] * len(summary)


class Scaled(Metric):
    values = (Value("mine"),)

    def __init__(self, by):
        self.settings = {"by": by}

    def score(self, predictions, examples):
        return [self.settings["by"] * len(text) for text in predictions]


@pytest.mark.parametrize(
    "made", [Scaled, lambda by: partial(scaled, by=by), lambda by: weighted({"length": by})]
)
def test_scores_of_other_settings_never_share_a_column(made):
    small(count=3)
    annotate("out", {"mine": made(1)}, split="test")
    annotate("out", {"mine": made(1)}, split="validation")
    with pytest.raises(NewssumError, match="--overwrite"):
        annotate("out", {"mine": made(2)}, split="train")
    dataset = annotate("out", {"mine": made(2)}, split="train", overwrite=True)
    assert [row["mine"] for row in dataset.rows()] == [2 * len(prose(0, 1, version=1)), None, None]


def test_killed_run_goes_on_where_it_stopped(mine):
    ids = [row["id"] for row in small().rows()]
    shutil.copytree("out", "whole")
    before, calls = snapshot("out"), Path("calls.txt")
    calls.touch()
    command = [*NEWSSUM, "annotate", "out", "--metrics", "py:own_metrics:size"]
    with subprocess.Popen(command, env=os.environ | {"STUCK_AT": ids[7]}) as run:
        wait_until(lambda: run.poll() or ids[7] in calls.read_text().split())
        run.kill()
    assert snapshot("out").items() >= before.items()
    calls.unlink()
    annotate("out", "py:own_metrics:size")
    assert calls.read_text().split() in [ids[first:] for first in range(3, 8)]
    annotate("whole", "py:own_metrics:size")
    assert snapshot("out") == snapshot("whole")


def test_dask_worker_finds_a_users_module_and_loads_its_model_once(mine, cluster):  # noqa: F811
    address, start_worker = cluster
    start_worker()
    small()
    annotate("out", ["py:own_metrics:Loads", "length"], scheduler=address)
    assert len(set(column("Loads").values()) - {None}) == 1
    assert set(column("sentences").values()) == {1}
    Path("own_metrics.py").write_text(f"{MINE}# edited")
    with pytest.raises(NewssumError, match="restart the workers"):
        annotate("out", "py:own_metrics:Loads", scheduler=address, overwrite=True)


def test_new_build_keeps_the_scores_of_unchanged_rows(caplog):
    annotate(small(), size)
    before = column("size")
    small(count=13, edited=[4])
    after = column("size")
    assert {name for name in after if after[name] != before.get(name, 0)} == {"4", "12"}
    assert after["4"] is after["12"] is None
    assert "1 rows that had scores of size" in caplog.text
    annotate("out", size)
    assert None not in column("size").values()


def test_annotated_dataset_is_up_to_date_until_it_is_touched(caplog):
    caplog.set_level(logging.INFO, "newssum")
    rows = [
        {"article": prose(n, 11, "es"), "summary": prose(n, 1, "es", 3), "source": "a"}
        for n in range(6)
    ]
    rebuilt = partial(dacsa.build, "out", write_lines("pairs.jsonl", rows), jobs=1)
    annotate(annotate(rebuilt(), size), "length")
    before = snapshot("out")
    rebuilt()
    assert "is up to date" in caplog.text and snapshot("out") == before
    Path("out/report.html").unlink()
    rebuilt()
    after = snapshot("out")
    assert {name for name in before if after[name] != before[name]} == {Path("ledger.json")}


def test_scores_survive_a_release_and_its_rebuild_where_the_text_does(web):
    annotate(wikinews(web, 4), size)
    scores = column("size")
    publish("out", save="full", with_text=True)
    publish("out", save="release")
    assert column("size", "release") == column("size", "full") == scores
    assert "## Scores" in Path("release/README.md").read_text()
    with pytest.raises(NewssumError, match="without text"):
        annotate("release", "length")
    web.site.add("/2", source_page(2, version=5))
    rows = list(again(web, jobs=1).rows())
    assert sum(row["changed"] for row in rows) == 1
    assert all(row["size"] == (None if row["changed"] else scores[row["id"]]) for row in rows)
    annotate("again", [size, "length"])
    rebuild("release", "again", network=web.network, work="empty", jobs=1)
    assert column("size", "again") == scores and None not in column("words", "again").values()


def test_released_dataset_can_be_annotated():
    rows = [{"article": prose(n, 11, "es"), "summary": prose(n, 1, "es", 3)} for n in range(4)]
    released("dacsa", "build", write_lines("pairs.jsonl", rows), "--out", "out", "--jobs", 1)
    before = list(open_dataset("out").rows())
    dataset = annotate("out", size)
    assert list(dataset.rows()) == [row | {"size": len(row["summary"])} for row in before]
    publish("out", save="release")


def test_support_keeps_its_findings_and_counts_what_each_source_backs(tmp_path):
    pytest.importorskip("torch")
    closed, cars = "The city closed its oldest bridge on Monday.", "Many cars cross it every day."
    invented = f"Pirates sank the bridge {MARKUP}"
    texts = [" ", "Shops stayed open.", f"It rained. {closed} {cars}"]
    pages = [{"text": text, "url": f"https://site{n}.example/"} for n, text in enumerate(texts)]
    story = {"id": "a", "language": "en", "news": f"{closed} {cars} {invented}", "pages": pages}
    other = story | {"id": "b", "pages": [{"text": prose(1), "url": "https://other.example/"}]}
    columns = Columns(summary="news", documents="pages.text", document_url="pages.url")
    built = partial(build, Path("out"), [("train", other), ("test", story)], columns=columns)
    built()
    model = tiny_classifier(tmp_path / "denier", answer="contradiction")
    scoring = Scoring(support_model=model, embedding_model=model)
    annotate("out", "support", split="test", scoring=scoring, device="cpu")
    built()
    [unscored], [row] = load("out", "en").values()
    assert unscored["support_sentences"] is unscored["pages"][0]["support_backed"] is None
    assert [page["support_backed"] for page in row["pages"]] == [0, 0, 2]
    first = row["support_sentences"][0]
    [place] = first["evidence"]
    assert row["news"][first["start"] : first["end"]] == closed
    assert texts[place["document"]][place["start"] : place["end"]] == closed
    page = Path("out/report.html").read_text()
    underlined = "".join(re.findall(r'<u class="unsupported".*?</u>', page, re.S))
    assert "Pirates" in underlined and "Monday" not in underlined and MARKUP not in page
    assert "site2.example" in page and str(tmp_path) not in Path("out/ledger.json").read_text()
