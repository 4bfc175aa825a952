"""What the released newssum stored opens whole in today's.

The released code writes each folder once, and every test works on its own copy. Today's code is
reached only by commands and documented calls.
"""

import json
import logging
import re
import shutil
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

import pipelines.benchmark
import pipelines.release
import pipelines.report
from pipelines.samples import page_html
from tests.commands import assert_balanced, newssum, snapshot, write_lines
from tests.invented import headline, prose, story
from tests.models.tiny import tiny_model
from tests.released import released_python
from tests.servers.dumps import DumpServer, make_dump
from tests.servers.wayback import Wayback
from tests.servers.web import Site

CORPORA = ("wikinews", "dacsa")
OUTLET_OF_PAGE = [0, 1] * 24 + [2] * 3
ARCHIVED, GONE = (4, 5), 6
NETWORK = "[network]\nhost_delay = 0.0\narchive_rate = 500.0\nindex_rate = 500.0\nbackoff = 0.01\n"
TRAINING = {"source_tokens": 48, "target_tokens": 16, "batch_size": 4, "learning_rate": 3e-3}
PRETRAINING = {"size": "tiny", "vocab_size": 300, "max_length": 160, "batch_size": 2}
STEPS = {"max_steps": 6, "validate_every": 2, "jobs": 1}

# One process runs all the commands, since starting takes longer than most of them. A command for
# the folder `stopped-*` is cut off at its second saved state, so it keeps the first.
COMMANDS = """
import json, sys
from pipelines.cli.main import build_app

class Stopped(BaseException):
    pass

saved = set()

def stop(event, arguments):
    if event == "os.rename" and "stopped-" in (path := str(arguments[1])) and "state.pt" in path:
        if path in saved:
            raise Stopped
        saved.add(path)

sys.addaudithook(stop)
for command in json.loads(sys.argv[1]):
    try:
        assert not build_app()(command, standalone_mode=False)
    except Stopped:
        pass
"""


def write_with_released(folder, *commands):
    released_python("-c", COMMANDS, json.dumps([c.split() for c in commands]), cwd=folder)


def today(command):
    return newssum(*command.split())


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def rows(folder):
    """Each row with its split, by id, as any Parquet reader finds them."""
    return {
        row["id"]: row | {"split": path.stem.rpartition("-")[0]}
        for path in Path(folder).glob("*/*.parquet")
        for row in pq.read_table(path).to_pylist()
    }


def as_in(old, new):
    """`new` without the columns that came after `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: as_in(value, new[name]) for name, value in old.items()}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_in, old, new))
    return new


def assert_same_rows(old, new, but=()):
    assert old and new.keys() == old.keys()
    for key, row in old.items():
        kept = {name: value for name, value in row.items() if name not in but}
        assert as_in(kept, new[key]) == kept


def rouge(folder):
    found = {
        (row["system"], row["split"], row["language"], row["metric"]): row["value"]
        for row in read(Path(folder) / "results.json")["rows"]
        if row["metric"].startswith("rouge")
    }
    assert found
    return found


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    """Both corpora from three sites and an archive, with their releases and results."""
    folder = tmp_path_factory.mktemp("corpora")
    with ExitStack() as stack:
        sites = [stack.enter_context(Site(f"127.0.0.{n}")) for n in (1, 2, 3)]
        archive, dumps = stack.enter_context(Wayback()), stack.enter_context(DumpServer())
        urls = []
        for number, outlet in enumerate(OUTLET_OF_PAGE):
            path = f"/2009/03/13/story-{number:02}-"
            texts = {"text": prose(number, 9, version=1), "standfirst": prose(number, 1, version=2)}
            html = page_html(texts | {"title": headline(number), "date": "2009-03-13"})
            urls.append(sites[outlet].url(path))
            if number in ARCHIVED:
                archive.add(urls[-1], "20090315101112", html)
            elif number != GONE:
                sites[outlet].add(path, html)
        for site in sites:
            site.add("/sitemap.xml", "\n".join(url for url in urls if url.startswith(site.url())))
        stories = [story(number, [url]) for number, url in enumerate(urls)]
        dump = dumps.add_legacy("en", "20261101", make_dump("en", stories))
        (folder / "quick.toml").write_text(NETWORK)
        online = "--config quick.toml --contact tests@example.org --allow-private --jobs 1"
        online += f" --wayback-url {archive.url}"
        outlets = " ".join(site.url() for site in sites)
        crawl = f"dacsa crawl {outlets} --since 2009 --until 2009-06 --work dacsa-work {online}"
        build = {
            "wikinews": f"wikinews build --lang en --dumps-url {dumps.url} {online}",
            "dacsa": "dacsa build --jobs 1",
        }
        build = {name: f"{command} --work {name}-work --out" for name, command in build.items()}
        later = (
            "{build} {name}",
            "publish {name} --repo me/{name} --save {name}-release",
            "publish {name} --repo me/{name} --save {name}-text --with-text",
            "benchmark {name} --systems lead,centroid --out {name}-results --jobs 1",
        )
        steps = (step.format(name=name, build=build[name]) for name in CORPORA for step in later)
        write_with_released(folder, crawl, *steps)
        assert {len(rows(folder / name)) for name in CORPORA} == {len(urls) - 1}

        def downloads():
            pages = [path for server in (*sites, archive) for path in server.paths]
            return sum("story-" in path for path in pages) + sum(
                path == dump for path, _ in dumps.requests
            )

        yield SimpleNamespace(
            folder=folder, crawl=crawl, build=build, online=online, downloads=downloads
        )


@pytest.fixture
def old(corpora):
    shutil.copytree(corpora.folder, ".", dirs_exist_ok=True)
    return corpora


@pytest.mark.parametrize("corpus", CORPORA)
def test_a_work_folder_gives_the_same_rows_and_nothing_is_fetched_again(old, corpus):
    before, downloads = rows(corpus), old.downloads()
    today(f"status --work {corpus}-work")
    if corpus == "dacsa":
        today(old.crawl)
    today(f"{old.build[corpus]} {corpus}")
    assert_same_rows(before, rows(corpus))
    assert_balanced(corpus)
    # From the stored responses alone, and with no splits to keep.
    shutil.rmtree(f"{corpus}-work/stages")
    today(f"{old.build[corpus]} fresh")
    assert_same_rows(before, rows("fresh"), but=["split"])
    assert old.downloads() == downloads


@pytest.mark.parametrize("corpus", CORPORA)
def test_a_dataset_is_reported_on_and_published_over_its_release(old, corpus):
    before = rows(corpus)
    Path(corpus, "report.html").unlink()
    pipelines.report.report(corpus)
    assert f">{len(before)}<" in Path(corpus, "report.html").read_text(encoding="utf-8")
    pipelines.release.publish(corpus, f"me/{corpus}", save=f"{corpus}-release")
    splits = {key: row["split"] for key, row in rows(f"{corpus}-release").items()}
    assert splits == {key: row["split"] for key, row in before.items()}
    assert rows(corpus) == before


@pytest.mark.parametrize("corpus", CORPORA)
def test_a_release_is_rebuilt(old, corpus):
    downloads = old.downloads()
    today(f"rebuild {corpus}-release --out again --work new-work {old.online}")
    assert old.downloads() > downloads
    assert_same_rows(rows(corpus), rows("again"))
    assert "identical text, rebuild with newssum==0.1.0" in str(read("again/ledger.json"))


@pytest.mark.parametrize("corpus", CORPORA)
def test_results_are_continued_and_their_predictions_scored(old, corpus):
    results = f"{corpus}-results"
    before = rouge(results)
    theirs = {name: f"{results}/predictions/{name}.jsonl" for name in ("lead", "centroid")}
    pipelines.benchmark.run(f"{corpus}-text", None, predictions=theirs, out="given", jobs=1)
    assert rouge("given") == pytest.approx(before)
    pipelines.benchmark.run(corpus, "lead,centroid", out=results, jobs=1)
    assert rouge(results) == pytest.approx(before)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Both kinds of training, each ended and stopped, and a model's results and release."""
    pytest.importorskip("torch")
    folder = tmp_path_factory.mktemp("models")
    tiny_model(folder / "start")
    for name, topics in (("news", range(14)), ("unseen", range(20, 24))):
        pairs = ({"article": prose(n, 4), "summary": prose(n, 1, version=9)} for n in topics)
        write_lines(folder / f"{name}.jsonl", [pair | {"language": "en"} for pair in pairs])

    def flags(settings):
        return " ".join(f"--{k.replace('_', '-')} {v}" for k, v in (settings | STEPS).items())

    runs = {
        "train": f"train news.jsonl --model start {flags(TRAINING)}",
        "pretrain": f"pretrain news.jsonl {flags(PRETRAINING)} --save-every 2",
    }
    write_with_released(
        folder,
        *(f"{runs[name]} --out {state}-{name}" for name in runs for state in ("ended", "stopped")),
        "benchmark unseen.jsonl --systems mine=model:ended-train --out results --jobs 1",
        "publish ended-train --repo me/model --save model-release --results results",
    )
    return folder


@pytest.fixture
def old_models(models):
    shutil.copytree(models, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("command", ["train", "pretrain"])
def test_an_ended_run_is_left_alone_and_a_stopped_one_goes_on(old_models, caplog, command):
    import torch
    from safetensors.torch import load_file

    from pipelines.models.pretraining import pretrain
    from pipelines.models.training import train

    def run(out):
        if command == "train":
            return train("news.jsonl", "start", out, **TRAINING, **STEPS)[0]
        return pretrain("news.jsonl", out, save_every=2, **PRETRAINING, **STEPS)

    ended, stopped = Path(f"ended-{command}"), Path(f"stopped-{command}")
    before, loss = snapshot(ended), read(ended / "training.json")["best_loss"]
    assert run(ended).best_loss == loss
    assert snapshot(ended) == before
    assert not (stopped / "config.json").exists()
    with caplog.at_level(logging.INFO, "newssum"):
        assert run(stopped).best_loss == pytest.approx(loss, rel=1e-5)
    assert "Resuming after step 2" in caplog.text
    weights = (load_file(folder / "model.safetensors") for folder in (ended, stopped))
    torch.testing.assert_close(*weights, atol=1e-3, rtol=0)


@pytest.mark.parametrize("model", ["ended-train", "model-release"])
def test_a_checkpoint_writes_the_same_summaries(old_models, model):
    def summaries(results):
        lines = Path(results, "predictions/mine.jsonl").read_text(encoding="utf-8").splitlines()
        return sorted(json.loads(line)["prediction"] for line in lines)

    pipelines.benchmark.run("unseen.jsonl", f"mine=model:{model}", out="again", jobs=1)
    assert summaries("again") == summaries("results")
    assert any(summaries("again"))


def test_a_model_card_shows_the_stored_results(old_models):
    def scores():
        card = Path("model-release/README.md").read_text(encoding="utf-8")
        return re.findall(r"value: ([\d.]+)", card)

    before = scores()
    pipelines.release.publish("ended-train", "me/model", save="model-release", results="results")
    assert scores() == before
    assert any(map(float, before))
