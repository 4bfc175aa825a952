import textwrap
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pipelines.cli import options
from pipelines.errors import NewssumError
from pipelines.example import Example
from pipelines.models.summarizing import summarize
from pipelines.models.system import Generation
from tests.commands import error_of, json_lines, newssum, write_lines
from tests.models.stories import FLOOD, floods


@pytest.fixture(autouse=True)
def files(own_folder):
    Path("a.txt").write_text(" ".join(FLOOD[0]), encoding="utf-16")
    paragraphs = "".join(f"<p>{sentence}</p>" for sentence in FLOOD[1])
    Path("b.html").write_text(
        f"<html><body><nav><a href='/'>Home</a></nav><article>{paragraphs}</article></body></html>"
    )


def test_one_file_gives_bare_sentences():
    done = newssum("summarize", "a.txt", "--system", "lead", "--sentences", 2)
    assert done.stdout.splitlines() == FLOOD[0][:2]


def test_each_file_or_all_as_one_story():
    command = ["summarize", "a.txt", "b.html", "--system", "lead", "--json", "--sentences"]
    assert json_lines(newssum(*command, 1).stdout) == [
        {"files": ["a.txt"], "language": "en", "summary": FLOOD[0][0]},
        {"files": ["b.html"], "language": "en", "summary": FLOOD[1][0]},
    ]
    [story] = json_lines(newssum(*command, 2, "--together").stdout)
    assert story["summary"] == f"{FLOOD[0][0]}\n{FLOOD[1][0]}"


def test_ranker_learns_from_a_file():
    rows = [{"documents": story.documents, "summary": story.summary} for story in floods()]
    [found] = summarize("a.txt", "ranker", sentences=1, train=write_lines("train.jsonl", rows))
    assert found.summary == FLOOD[0][0]
    assert "--train" in error_of("summarize", "a.txt", "--system", "ranker")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("gone.txt", None, "is missing"),
        ("empty.txt", b" \n", "holds no text"),
        ("photo.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "holds no text"),
        ("bad.txt.gz", b"\x1f\x8b\x08" + b"\xff" * 40, r"bad\.txt\.gz cannot be read"),
        ("rows.jsonl", b'{"article": "Text."}', "is a table"),
        ("blank.html", b"<html></html>", "no text to summarise"),
    ],
)
def test_files_without_an_article(name, content, cause):
    if content:
        Path(name).write_bytes(content)
    with pytest.raises(NewssumError, match=cause):
        summarize(name)


def test_oracle_is_for_benchmarks():
    with pytest.raises(NewssumError, match="needs reference summaries"):
        summarize("a.txt", "oracle")


@pytest.mark.parametrize("width", [40, 60, 72, 80])
def test_hard_wrapped_text_gives_whole_sentences(width):
    paragraphs = ["Town under water", " ".join(FLOOD[0])]
    Path("a.txt").write_text("\n".join(textwrap.fill(text, width) for text in paragraphs))
    [found] = summarize("a.txt", "lead", sentences=3)
    assert found.summary.splitlines() == [paragraphs[0], *FLOOD[0][:2]]


def test_texts_and_rows_in_memory():
    import pandas as pd

    texts = [" ".join(sentences) for sentences in FLOOD[:2]]
    leads = [([], "en", sentences[0]) for sentences in FLOOD[:2]]
    frame = pd.DataFrame({"article": texts})
    for given in (texts, iter(texts), frame, frame["article"], [{"text": text} for text in texts]):
        assert summarize(given, "lead", sentences=1) == leads
    assert summarize(texts[0], "lead", sentences=1) == leads[:1]
    assert summarize(Example("x", "en", (texts[0],)), "lead", sentences=1) == leads[:1]
    mixed = summarize([texts[1], "a.txt"], "lead", sentences=2, together=True)
    assert mixed == [(["a.txt"], "en", f"{FLOOD[1][0]}\n{FLOOD[0][0]}")]
    assert summarize("河水上涨了。桥被关闭了。", "lead", sentences=1)[0].summary == "河水上涨了。"


@pytest.mark.parametrize("name", ["gone", "my pages", "the news of last May.txt", "新闻.txt"])
def test_a_mistyped_file_name_is_never_summarised(name):
    with pytest.raises(NewssumError, match="is missing"):
        summarize([name])


def test_a_users_system_and_its_errors():
    assert (
        summarize("a.txt", lambda example: example.documents[0][:3])[0].summary == FLOOD[0][0][:3]
    )
    with pytest.raises(NewssumError, match=r"lambda failed on example a\.txt: ZeroDivisionError"):
        summarize("a.txt", lambda example: 1 / 0)
    with pytest.raises(NewssumError, match="Input 2 holds no text"):
        summarize(["a.txt", " "])


def test_every_field_of_generation_is_an_option():
    app, found = options.new_app(""), []

    @app.command()
    @options.passed_on(generation=Generation)
    def command(keywords, seed: int = 0):
        found.append((keywords["seed"], keywords["generation"]))

    flags = ["--seed=1", "--beams=2", "--min-tokens=0", "--llm-prompt={text}"]
    assert CliRunner().invoke(app, flags).exit_code == 0
    assert found == [(1, Generation(beams=2, min_tokens=0, prompt="{text}"))]
    assert CliRunner().invoke(app, ["--beams", "0"]).exit_code == 2
