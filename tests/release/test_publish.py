"""Publishing, with the real client against a stand-in Hub."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import dacsa
import pipelines.benchmark
from pipelines.corpus.folder import open_dataset
from pipelines.errors import NewssumError
from pipelines.models.system import Generation
from pipelines.models.training import train
from pipelines.release import publish
from pipelines.stages.fingerprint import weights_fingerprint
from tests.commands import error_of, newssum, snapshot, write_lines
from tests.invented import prose
from tests.models.tiny import tiny_model
from tests.servers.hub import Fault, HubServer

REPO = "lab/news"
LOAD_ROWS = """
import datasets, json
names = {"lab/dacsa": "ca", "lab/wikinewssum": "en"}
loaded = {name: datasets.load_dataset(name, config) for name, config in names.items()}
print(json.dumps({n: {s: d[s].to_list() for s in d} for n, d in loaded.items()}, default=str))
"""
SAME_WEIGHTS = """
import sys
from transformers import AutoModelForSeq2SeqLM as Model, AutoTokenizer as Tokenizer
a, b = (Model.from_pretrained(name).state_dict() for name in sys.argv[1:])
assert a.keys() == b.keys() and all(a[key].equal(b[key]) for key in a)
assert len({str(Tokenizer.from_pretrained(name)("The news.")) for name in sys.argv[1:]}) == 1
"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    newssum("demo", "--out", folder / "out", cwd=folder)
    return folder / "out"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HubServer() as server:
        own = {"HF_HOME": str(tmp_path / "home"), "HF_TOKEN": server.token}
        for name, value in (server.environment | own).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def model(tmp_path):
    """A training run's folder. Publishing never opens the weights."""
    files = {
        "config.json": {"model_type": "t5", "_name_or_path": "/home/ada/base"},
        "tokenizer_config.json": {"vocab_file": "/home/ada/spiece.model", "eos_token": "</s>"},
        "tokenizer.json": {},
        "model.safetensors": "weights",
        "newssum.json": {"format": 1, "languages": ["no"], "selector": "ranker:/home/ada/r"},
        "training.json": {"model": {"name": "google/mt5-base"}, "batch_size": 8},
        "resume/state.pt": "state",
        "curves/events": "curves",
        "notes.txt": "mine",
    }
    for name, content in files.items():
        (tmp_path / "model" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "model" / name).write_text(json.dumps(content))
    return tmp_path / "model"


def send(folder, *flags, run=newssum):
    return run("publish", folder, "--repo", REPO, *flags)


def writes(hub):
    return [request for request in hub.requests if request[0] not in ("GET", "HEAD")]


def python(*arguments):
    done = subprocess.run([sys.executable, "-c", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_both_corpora_load_and_are_benchmarked_by_name(demo, hub, tmp_path):
    for corpus in ("dacsa", "wikinewssum"):
        done = newssum("publish", demo / corpus, "--repo", f"lab/{corpus}", "--with-text")
        assert "new, private" in done.stdout and "INCLUDED" in done.stdout
    assert hub.private == {"lab/dacsa", "lab/wikinewssum"}
    loaded = json.loads(python(LOAD_ROWS))
    for corpus, language in (("dacsa", "ca"), ("wikinewssum", "en")):
        dataset = open_dataset(demo / corpus)
        rows = {split: list(dataset.rows(language, split)) for split in dataset.sizes[language]}
        assert loaded[f"lab/{corpus}"] == json.loads(json.dumps(rows, default=str))
    scores = []
    for name in ("lab/dacsa", demo / "dacsa"):
        newssum("benchmark", name, "--systems", "lead", "--metrics", "rouge", "--out", "scores")
        scores.append(json.loads((tmp_path / "scores/results.json").read_text())["rows"])
    assert scores[0] == scores[1] != []


def test_one_corpus_does_not_replace_another(demo, hub):
    send(demo / "wikinewssum")
    before = dict(hub.datasets[REPO])
    assert "holds WikinewsSum, which DACSA would replace" in send(demo / "dacsa", run=error_of)
    assert hub.datasets[REPO] == before


def test_republishing_replaces_stale_shards_and_remembers_text(demo, hub, tmp_path):
    send(demo / "dacsa", "--with-text")
    spanish = dacsa.build("spanish", demo / "dacsa", lang="es").folder
    hub.datasets[REPO]["mine/train-00000.parquet"] = b"the owner's"
    done = send(spanish)
    assert "history still holds" in done.stderr
    assert ["delete", "ca/train-00000.parquet"] in map(str.split, done.stdout.splitlines())
    publish(spanish, REPO, save="saved")
    saved = {path.as_posix(): body for path, body in snapshot(tmp_path / "saved").items()}
    there = dict(hub.datasets[REPO])
    assert there.pop("mine/train-00000.parquet") and there.pop(".gitattributes")
    assert there == saved
    hub.requests.clear()
    assert "no new commit" in send(spanish).stderr
    assert "must stay private" in send(spanish, "--public", run=error_of)
    assert (writes(hub), len(hub.commits[REPO]), hub.private) == ([], 2, {REPO})


def test_visibility_changes_only_when_asked(model, hub):
    send(model)
    assert "to be made PUBLIC" in send(model, "--public").stdout
    assert (hub.private, len(hub.commits[REPO])) == (set(), 1)
    hub.requests.clear()
    (model / "tokenizer.json").write_text("{ }")
    assert "exists and is public" in send(model, run=error_of)
    assert writes(hub) == []
    files = json.loads(send(model, "--public", "--json").stdout)["files"]
    assert [file["path"] for file in files if file["action"] != "keep"] == ["tokenizer.json"]


def test_without_a_token_only_a_dry_run_works(model, hub, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    assert "set HF_TOKEN" in send(model, run=error_of)
    assert "model.safetensors" in send(model, "--dry-run", "--public").stdout
    assert (writes(hub), hub.models) == ([], {})


@pytest.mark.parametrize(
    "fault",
    [
        Fault("/commit/", 429, headers={"RateLimit": '"api";r=0;t=0'}),
        Fault("/commit/", "lose"),
        Fault("PUT /storage/", "drop"),
        Fault("GET /api/models/", "stall"),
    ],
    ids=lambda fault: str(fault.answer),
)
def test_a_passing_fault_ends_in_one_commit(model, hub, fault):
    hub.faults.append(fault)
    assert "Published" in send(model, "--timeout", "1").stderr
    assert (fault.times, len(hub.commits[REPO])) == (0, 1)
    assert hub.models[REPO]["model.safetensors"] == b'"weights"'


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Fault("/commit/", 403), "write access"),
        (Fault("PUT /storage/", 429, 99, {"Retry-After": "9000"}), "wait 9000 s"),
        (Fault("/commit/", 429, 99, {"Retry-After": "0"}), "(429)"),
    ],
)
def test_a_lasting_fault_leaves_nothing_half_made(model, hub, fault, message):
    hub.faults.append(fault)
    done = newssum("publish", model, "--repo", REPO, "--public", fails=True)
    assert message in done.stderr.splitlines()[-1]
    assert hub.token not in done.stdout + done.stderr
    assert (list(hub.models[REPO]), hub.private) == ([".gitattributes"], {REPO})


def test_an_ignored_file_stops_the_commit(model, hub):
    hub.models[REPO] = {".gitignore": b"*.safetensors"}
    assert "shuts out model.safetensors" in send(model, "--public", run=error_of)
    assert hub.commits == {}


def test_an_incomplete_build_is_published_only_when_asked(demo, tmp_path):
    folder = shutil.copytree(demo / "dacsa", tmp_path / "dacsa")
    ledger = open_dataset(folder).ledger | {"complete": False}
    (folder / "ledger.json").write_text(json.dumps(ledger))
    with pytest.raises(NewssumError, match="--allow-incomplete"):
        publish(folder, REPO, save="saved")
    assert "ledger.json" in publish(folder, save="saved", allow_incomplete=True).paths("write")


def test_saving_replaces_a_release_and_nothing_else(model, tmp_path):
    (model / "LICENSE").write_text("terms")
    publish(model, save="saved")
    (model / "LICENSE").unlink()
    publish(model, save="saved")
    assert not (tmp_path / "saved/LICENSE").exists()
    (tmp_path / "saved/thesis.tex").write_text("years of work")
    before = snapshot(tmp_path)
    for target in ("saved", model, tmp_path):
        with pytest.raises(NewssumError, match="new"):
            publish(model, save=target)
    assert snapshot(tmp_path) == before


def test_a_model_release_has_its_own_scores_and_nothing_private(model, tmp_path, monkeypatch):
    row = {"split": "test", "language": "no", "metric": "rouge1", "low": 1, "high": 50, "n": 9}
    systems = {f"model:{model}": (weights_fingerprint(str(model)), 31.416), "other": ("0", 47.0)}
    results = {
        "format": 1,
        "signature": "bertscore:/home/ada/bert|n:9",
        "dataset": "news",
        "systems": {name: {"weights": w, "oracle": False} for name, (w, _) in systems.items()},
        "rows": [row | {"system": name, "value": value} for name, (_, value) in systems.items()],
    }
    (tmp_path / "results.json").write_text(json.dumps(results))
    plan = publish(model, REPO, save="saved", results=tmp_path)
    assert not {"resume/state.pt", "curves/events", "notes.txt"} & set(plan.paths("write"))
    everything = b"".join(snapshot(tmp_path / "saved").values())
    assert b"/home/ada" not in everything and os.fsencode(tmp_path) not in everything
    card = (tmp_path / "saved/README.md").read_text()
    metadata = yaml.safe_load(card.split("---\n")[1])
    assert (metadata["language"], metadata["base_model"]) == (["no"], ["google/mt5-base"])
    (result,) = metadata["model-index"][0]["results"]
    assert result["metrics"] == [{"type": "rouge1", "value": 31.42}]
    assert "| test | no | rouge1 | 31.42 | 1.00 to 50.00 | 9 |" in card and "47.00" not in card
    (model / "model.safetensors").write_text("trained again")
    with pytest.raises(NewssumError, match="these very weights"):
        publish(model, save="saved", results=tmp_path)
    monkeypatch.setenv("NEWSSUM_CONTACT", "ada@example.org")
    (model / "NOTICE").write_text("Ask ada@example.org.")
    with pytest.raises(NewssumError, match="NOTICE would give away the contact address"):
        publish(model, save="saved")


def test_a_model_for_each_language(model, tmp_path):
    for language in ("ca", "es"):
        shutil.copytree(model, tmp_path / "each" / language)
    assert {"ca/config.json", "es/config.json"} < set(publish("each", save="saved").paths("write"))
    assert 'subfolder="es"' in (tmp_path / "saved/README.md").read_text()
    (tmp_path / "each/es/training.json").unlink()
    with pytest.raises(NewssumError, match="has not ended"):
        publish("each", save="saved")


def test_a_model_loads_by_name(hub, tmp_path):
    pytest.importorskip("torch")
    send(tiny_model(tmp_path / "tiny"))
    python(SAME_WEIGHTS, REPO, "tiny")


def test_card_takes_the_scores_of_a_real_benchmark_run():
    rows = [{"article": prose(n), "summary": prose(n, 1, version=1)} for n in range(24)]
    train(write_lines("train.jsonl", rows[4:]), str(tiny_model("base")), "model", max_steps=1)
    test = write_lines("test.jsonl", rows[:4])
    results = pipelines.benchmark.run(
        test, "model:model", out="scores", generation=Generation(max_tokens=8)
    )
    publish("model", "me/model", save="saved", results="scores")
    assert results.signature.split("|test:")[1][:12] in Path("saved/README.md").read_text()
