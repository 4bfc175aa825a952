"""Users' own metrics, systems and data, through the public calls and commands."""

import json
import random
from pathlib import Path

import numpy as np
import pandas
import pytest

import pipelines.benchmark as benchmark
import pipelines.experiments as experiments
from pipelines.errors import NewssumError
from pipelines.metrics.metric import Metric, Remark, Value
from tests.benchmark.test_benchmark import cell, rows
from tests.commands import json_lines, newssum, write_lines


def run(systems="lead", data=None, **options):
    return benchmark.run(rows() if data is None else data, systems, out="out", jobs=1, **options)


def characters(prediction, example):
    return len(prediction)


class Gap(Metric):
    name = "gap"
    values = (Value("gap", "Gap <b>", better="lower"), Value("ratio", better=None, table="Sizes"))
    reads = ("reference",)
    cacheable = True

    def __init__(self, scale=1):
        self.settings, self.batches = {"scale": scale}, []

    def score(self, predictions, examples):
        self.batches.append(len(predictions))
        for text, example in zip(predictions, examples, strict=True):
            gap = abs(len(text) - len(example.summary)) * self.settings["scale"]
            yield {"ratio": len(text) / len(example.summary), "gap": gap}

    def explain(self, prediction, example):
        return [Remark(prediction[:5], "opens <i>here</i>")]


def test_own_metrics_and_systems_are_in_every_table_and_the_signature():
    systems = {"short": lambda example: example.documents[0][:9], "lead": "lead"}
    results = run(systems, metrics=[characters, "rouge", Gap(), {"none": lambda p, e: None}])
    assert cell(results, "short", "characters")["value"] == 9
    assert (cell(results, "lead", "none")["value"], cell(results, "lead", "none")["n"]) == (None, 0)
    marks = [cell(results, "lead", name)["mark"] for name in ("gap", "characters", "ratio")]
    assert marks == ["best", "best", None]
    assert cell(results, "short", "gap")["mark"] is None
    assert "|lsum:sentences|metric:characters|metric:gap|gap.scale:1|" in results.signature
    for name in ("results.md", "results.tex", "results.csv", "results.json", "report.html"):
        text = Path("out", name).read_text()
        assert all(word in text for word in ("characters", "ratio", "short"))
    page = Path("out/report.html").read_text()
    assert "opens &lt;i&gt;here" in page and "Gap &lt;b&gt;" in page
    assert "Gap <b>" in repr(results) and len(repr(results)) < 1000
    assert repr(results).index("characters") < repr(results).index("Words")
    assert "Gap &lt;b&gt;" in results._repr_html_()
    frame = results.to_pandas().set_index(["system", "language", "metric"])
    assert frame.loc[("short", "all", "characters"), "value"] == 9


def test_only_a_metric_that_opts_in_is_cached_and_systems_share_a_batch():
    first, again, other, unsure = Gap(), Gap(), Gap(2), Gap()
    unsure.cacheable = False
    for metric in (first, again, other, unsure):
        run("lead,centroid", metrics=metric)
    assert [m.batches for m in (first, again, other, unsure)] == [[24], [], [24], [24]]


def test_functions_always_run_again():
    state = {}
    systems, metrics = {"s": lambda e: state["text"]}, {"m": lambda p, e: len(p) * state["scale"]}
    for state["text"], state["scale"], expected in [("a", 1, 1), ("ab", 1, 2), ("ab", 3, 6)]:
        assert cell(run(systems, metrics=metrics), "s", "m")["value"] == expected


class FailsOnThree(Metric):
    def score(self, predictions, examples):
        return np.array([1 / (int(example.id) - 3) for example in examples])


class TooFew(Metric):
    def score(self, predictions, examples):
        return [1]


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda p, e: 1 / (int(e.id) - 3), "mine failed on example 3: ZeroDivisionError"),
        (FailsOnThree, "mine failed on example 3: ZeroDivisionError"),
        (lambda p, e: "0.5" if e.id == "2" else 1, "mine gave '0.5' for example 2"),
        (lambda p, e: float("inf"), "mine gave inf for example 1"),
        (lambda p, e: {"f": 1}, "mine gave {'f': 1} for example 1"),
        (TooFew(), "mine gave 1 scores for 4 predictions"),
        (Gap(), "mine needs the references"),
        (7, "mine is no metric"),
    ],
)
def test_errors_name_the_metric_and_the_example(metric, message):
    with pytest.raises(NewssumError, match=message):
        benchmark.score(list("abcd"), metrics={"mine": metric})


def test_two_values_never_share_a_name():
    with pytest.raises(NewssumError, match="Two metrics are labelled lambda"):
        run(metrics=[lambda p, e: 1, lambda p, e: 2])
    with pytest.raises(NewssumError, match="value called words"):
        run(metrics={"words": characters})
    results = run(metrics={"length": characters})  # also the name of the metric that counts words
    assert cell(results, "lead", "length")["value"] > cell(results, "lead", "words")["value"]
    scored = benchmark.score(["ab"], ["a"], metrics={"one": Gap(), "two": Gap(2)})
    assert [scored.metrics[name].value for name in ("one_gap", "two_gap")] == [1, 2]


def test_commands_and_experiments_take_code_by_name():
    Path("own_sizes.py").write_text("def size(p, e):\n return len(p)\ndef two(e):\n return 'ab'\n")
    table = write_lines("table.jsonl", [{"prediction": "abc"}])
    printed = newssum("score", table, "--metrics", "py:own_sizes:size", "--per-example").stdout
    assert json_lines(printed) == [{"size": 3}]
    options = ["--systems", "py:own_sizes:two", "--metrics", "rouge,py:own_sizes:size", "--stem"]
    printed = newssum("benchmark", write_lines("t.jsonl", rows()), "--out", "o", *options).stdout
    assert "size" in printed and "two" in printed and "stem:snowball" in printed
    step = 'systems = ["py:own_sizes:two"]\nmetrics = ["rouge", "py:own_sizes:size"]\nstem = true'
    Path("plan.toml").write_text(f"[benchmark.main]\n{step}")
    results = experiments.run("plan.toml", rows(), out="e", systems="lead", metrics=characters)
    assert cell(results["main"], "two", "size")["value"] == 2
    assert cell(results["main"], "lead", "characters")["n"] == 12
    assert (
        "stem:snowball" in json.loads(Path("e/results/main/results.json").read_text())["signature"]
    )


def test_predictions_in_memory_line_up_or_are_refused():
    data = pandas.DataFrame([row | {"id": f"n{n}"} for n, row in enumerate(rows())])
    texts = list(data["summary"])
    by_id = dict(reversed(list(zip(data["id"], texts, strict=True))))
    table = data.rename(columns={"summary": "prediction"})[::-1]
    given = {"list": texts, "dict": by_id, "series": pandas.Series(by_id), "table": table}
    results = run(None, data, predictions=given)
    assert {cell(results, name, "rouge2")["value"] for name in given} == {100}
    for bare in given.values():
        assert cell(run(None, data, predictions=bare), "predictions", "rouge2")["value"] == 100
    for bad, message in [(texts[1:], "11 predictions for 12"), ({"n0": "a"}, "lacks 11 test ids")]:
        with pytest.raises(NewssumError, match=message):
            run(None, data, predictions={"mine": bad})


def test_a_table_in_memory_scores_as_its_columns_do():
    draw = random.Random(0)
    texts = [[" ".join(draw.choices("abcde", k=6)) for _ in range(9)] for _ in range(3)]
    frame = pandas.DataFrame(dict(zip(["mine", "reference", "document"], texts, strict=True)))
    expected = benchmark.score(*texts)
    for table in (frame, frame.to_dict("records"), frame.to_dict("list")):
        assert benchmark.score(table, columns={"prediction": "mine"}).metrics == expected.metrics
    assert expected.to_pandas().loc["rouge1", "value"] == expected.metrics["rouge1"].value
    assert len(expected.to_pandas(per_example=True)) == 9
    marked = benchmark.score(["a"], metrics={"<b>": characters})
    assert "<b>" in repr(marked) and "<b>" not in marked._repr_html_()
