"""A user's predictions meet their own examples, or are refused."""

from pathlib import Path

import pytest

import pipelines.benchmark as benchmark
from pipelines.errors import NewssumError
from tests.commands import error_of, json_lines, newssum, write_lines
from tests.dacsa import test_build as newspapers
from tests.invented import prose


def pairs(count, language="en", start=0, **more):
    return [
        {"article": prose(n, 4, language), "summary": prose(n, 1, language, 2), **more}
        for n in range(start, start + count)
    ]


def perfect(test, first_id=None):
    given = [{"prediction": row["summary"]} for row in test]
    return given if first_id is None else [r | {"id": n} for n, r in enumerate(given, first_id)]


def rouge(test, given, **options):
    """Every ROUGE-2 value of the results."""
    dataset = test if isinstance(test, str) else write_lines("test.jsonl", test)
    file = write_lines("mine.jsonl", given)
    results = benchmark.run(dataset, predictions=file, out="out", metrics="rouge", **options)
    return {row["value"] for row in results.rows if row["metric"] == "rouge2"}


BILINGUAL = [
    row | {"language": code} for n, code in enumerate(["ca", "es"]) for row in pairs(8, code, 8 * n)
]
SPLIT = [*pairs(8, split="train"), *pairs(8, start=8, split="test")]


@pytest.mark.parametrize(
    "options", [{}, {"limit": 1}, {"limit": 5}, {"lang": "ca"}, {"lang": "es", "limit": 2}]
)
def test_ids_that_are_off_by_one_are_refused_whatever_is_tested(options):
    assert rouge(BILINGUAL, perfect(BILINGUAL, 1), **options) == {100}
    with pytest.raises(NewssumError, match="numbered from 0, and the test set from 1"):
        rouge(BILINGUAL, perfect(BILINGUAL, 0), **options)
    from_zero = [row | {"id": n} for n, row in enumerate(BILINGUAL)]
    assert rouge(from_zero, perfect(from_zero, 0), **options) == {100}
    with pytest.raises(NewssumError, match=r"test ids|ids that the test set lacks"):
        rouge(from_zero, perfect(from_zero, 1), **options)


@pytest.mark.parametrize("options", [{"limit": 1}, {"limit": 1, "split": "test"}])
def test_a_shifted_id_does_not_pass_for_a_row_of_another_split(options):
    assert rouge(SPLIT, perfect(SPLIT[8:], 9), **options) == {100}
    with pytest.raises(NewssumError, match=r"test ids|ids that the test set lacks"):
        rouge(SPLIT, perfect(SPLIT[8:], 8), **options)


def test_order_is_refused_across_languages_and_splits():
    with pytest.raises(NewssumError, match=r"several languages.*newssum export"):
        rouge(BILINGUAL, perfect(BILINGUAL[::-1]))
    assert rouge(BILINGUAL, perfect(BILINGUAL[8:]), lang="es") == {100}
    dataset = newspapers.build(newspapers.corpus(a=60, b=60, c=9), "data")
    tested = [row for split in ("test.ni", "test.i") for row in dataset.rows(split=split)]
    with pytest.raises(NewssumError, match="several splits"):
        rouge("data", perfect(tested))
    assert rouge("data", perfect(dataset.rows(split="test.i")), split="test.i") == {100}


def test_a_file_that_names_no_languages_is_one_list():
    test = [*pairs(4, "es"), *pairs(4, "en", 4)]
    assert rouge(test, perfect(test)) == {100}


def test_under_a_limit_order_means_the_whole_test_set():
    test = pairs(12)
    assert rouge(test, perfect(test), limit=4) == {100}
    with pytest.raises(NewssumError, match="4 predictions for 12 test examples"):
        rouge(test, perfect(test[:4]), limit=4)


def test_references_vouch_for_an_order():
    given = [{"prediction": row["summary"], "reference": row["summary"]} for row in BILINGUAL]
    assert rouge(BILINGUAL, given) == {100}
    with pytest.raises(NewssumError, match="does not line up"):
        rouge(BILINGUAL, [given[1], given[0], *given[2:]])


@pytest.mark.parametrize("limit", [None, 3])
def test_an_exported_test_set_comes_back_by_its_ids(limit):
    write_lines("test.jsonl", BILINGUAL)
    command = [
        "export",
        "test.jsonl",
        "--out",
        "todo.jsonl",
        *(["--limit", limit] if limit else []),
    ]
    newssum(*command)
    exported = json_lines(Path("todo.jsonl").read_text(encoding="utf-8"))
    assert len(exported) == 2 * (limit or 8)
    assert all(row["documents"] == [BILINGUAL[int(row["id"]) - 1]["article"]] for row in exported)
    given = [{"id": row["id"], "prediction": row["summary"]} for row in reversed(exported)]
    assert rouge(BILINGUAL, given, limit=limit) == rouge("todo.jsonl", given) == {100}
    assert "would be overwritten" in error_of(*command)
