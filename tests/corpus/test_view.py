from pathlib import Path

import datasets
import pytest

from pipelines.corpus.view import open_view
from pipelines.errors import NewssumError
from tests.commands import write_lines
from tests.dacsa import test_build as newspapers

ROW = {"article": "It rained all day.", "summary": "Rain.", "language": "en"}


@pytest.fixture(autouse=True)
def own_cache(monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", Path("cache"))


def examples(dataset, split="test"):
    return list(open_view(dataset).examples(split))


@pytest.mark.parametrize("splits", [["", "train"], ["train", ""]])
def test_a_file_names_the_split_of_every_row_or_of_none(splits):
    with pytest.raises(NewssumError, match="line 2: only some rows name a split"):
        examples(write_lines("t.jsonl", [ROW | {"split": split} for split in splits]))


def test_documents_stay_apart_in_a_csv_that_datasets_wrote():
    documents = ["It rained all day.", 'She said "it\'s wet".']
    datasets.Dataset.from_list([{"documents": documents, "summary": "Rain."}]).to_csv("t.csv")
    assert examples("t.csv")[0].documents == tuple(documents)


def test_columns_of_another_dataset_are_found_as_in_a_file():
    Path("data").mkdir()
    write_lines("data/test.jsonl", [{"Article": "It rained.", "Summary": "Rain.", "id": None}])
    assert [(e.id, e.documents) for e in examples("data")] == [("1", ("It rained.",))]
    Path("other").mkdir()
    write_lines("other/test.jsonl", [{"story": "It rained.", "summary": "Rain."}])
    with pytest.raises(NewssumError, match="Its columns are story, summary"):
        examples("other")


def test_configs_that_are_left_out_are_named(caplog):
    Path("data").mkdir()
    card = "---\nconfigs:\n"
    for config in ("es", "tu"):
        write_lines(f"data/{config}.jsonl", [ROW])
        card += f"- config_name: {config}\n  data_files: [{{split: test, path: {config}.jsonl}}]\n"
    Path("data/README.md").write_text(card + "---\n")
    assert [example.language for example in examples("data")] == ["es"]
    assert "left out: tu." in caplog.text


def test_a_damaged_file_of_a_dataset_is_named():
    newspapers.build(newspapers.corpus(a=60, b=60, c=9), "data")
    [path] = Path("data").glob("*/test.ni-*.parquet")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(NewssumError, match=f"{path.name} is missing or damaged"):
        examples("data", "test.ni")


def test_multi_news_rows_hold_several_documents():
    row = ROW | {"article": "It rained. NEWLINE_CHAR NEWLINE_CHAR A lot. ||||| It snowed. |||||"}
    assert examples(write_lines("t.jsonl", [row]))[0].documents == (
        "It rained.\nA lot.",
        "It snowed.",
    )


def test_a_sample_is_the_same_in_any_order():
    rows = [ROW | {"summary": f"Rain on day {n}."} for n in range(200)]

    def sample(rows, seed):
        return [e.summary for e in open_view(write_lines("t.jsonl", rows)).sample("test", seed, 5)]

    assert sample(rows, 0) == sample(rows[::-1], 0) != sample(rows, 1)
