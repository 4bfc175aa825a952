"""Users' own filters and data in memory, on both builds."""

from collections import Counter
from pathlib import Path

import datasets
import pandas as pd
import pyarrow.parquet as pq
import pytest

import dacsa
import wikinewssum
from pipelines.errors import NewssumError
from tests.commands import assert_balanced, dropped, newssum, write_lines
from tests.dacsa.test_build import corpus, pair, splits_of
from tests.wikinewssum.test_stories import released


def build(rows, filters=None, jobs=1):
    return dacsa.build("out", rows, filters=filters, jobs=jobs)


def test_filter_runs_before_deduplication_and_splitting():
    rows = [*corpus(a=30, b=30, c=30), pair("a1", url="https://www.a.example/kept-twin-0")]
    seen = []

    def odd(row):
        seen.append(row)
        return "odd_page" if row["source"] == "a.example" and row["url"][-1] in "13579" else None

    data = build(pd.DataFrame(rows), [dacsa.Filters(min_article=50), odd, lambda row: None], 2)
    assert dropped(data) == {"odd_page": 15}
    assert_balanced("out")
    kept = {row["id"]: row for row in data.rows()}
    assert all(row == kept[row["id"]] for row in seen if row["id"] in kept)
    assert len(set(Counter(row["source"] for row in data.rows(split="test.i")).values())) == 1
    assert data.ledger["settings"]["filters"] == ["odd", "lambda"]
    assert data.ledger["settings"]["min_article"] == 50
    assert pq.read_table("out/rejected.parquet")["reason"].to_pylist() == ["odd_page"] * 15
    for name in ("README.md", "report.html"):
        assert "odd_page" in Path("out", name).read_text("utf-8").replace("\\", "")


@pytest.mark.parametrize("corpus_name", ["dacsa", "wikinews"])
def test_filter_is_never_cached(corpus_name):
    is_dacsa = corpus_name == "dacsa"
    path = write_lines("in.jsonl", corpus(a=8) if is_dacsa else map(released, range(8)))
    banned = set()

    def run(filters=lambda row: "banned" if row["id"] in banned else None):
        if is_dacsa:
            return build(path, filters)
        return wikinewssum.build("out", stories=path, filters=filters, jobs=1)

    first = splits_of(run())
    banned.add(next(run().rows())["id"])
    assert dropped(run()) == {"banned": 1} | ({} if is_dacsa else {"story_dropped": 1})
    assert splits_of(run(None)) == first


def test_filter_by_name_on_the_command_line():
    Path("my_rules.py").write_text("def first(row): return 'first' if '/0' in str(row) else None")
    path = write_lines("in.jsonl", map(released, range(5)))
    command = ["wikinews", "build", "--stories", path, "--out", "out", "--jobs", 1]
    newssum(*command, "--filter", "py:my_rules:first")
    assert pq.read_table("out/rejected.parquet")["reason"][0].as_py() == "first"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda row: row["body"], "failed on row .*KeyError"),
        (lambda row: False, "type bool for row"),
        (lambda row: "", "not one line"),
        (lambda row: "=1+1", "not one line"),
        (lambda row: row["article"], "not one line"),
        (lambda row: f"bad: {row['summary'][:50]}", "quotes the publisher"),
        (lambda row: "_".join(row["article"].split()[:4]), "quotes the publisher"),
        (lambda row: row["id"], "after 50 different"),
    ],
)
def test_errors_and_bad_reasons_name_the_filter(function, message):
    with pytest.raises(NewssumError, match=f"The filter lambda .*{message}"):
        build(corpus(a=52), function)
    assert not Path("out/ledger.json").exists()


def test_another_corpus_s_thresholds_are_refused():
    with pytest.raises(NewssumError, match="Filters is not a filter"):
        build(corpus(a=3), wikinewssum.Filters())


def test_dataset_dict_keeps_its_splits():
    def by_split(rows):
        parts = {"train": rows[:2], "dev": rows[2:5], "test": rows[5:]}
        return datasets.DatasetDict({k: datasets.Dataset.from_list(v) for k, v in parts.items()})

    assert build(by_split(corpus(a=9))).sizes == {"es": {"train": 2, "validation": 3, "test.i": 4}}
    stories = wikinewssum.build("w", stories=by_split([*map(released, range(9))]), jobs=1)
    assert stories.sizes == {"en": {"train": 2, "validation": 3, "test": 4}}
