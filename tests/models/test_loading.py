"""Checkpoints laid out as mT5 and mBART are published, and why a model fails to load."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pipelines.benchmark
from pipelines.errors import NewssumError
from pipelines.models.checkpoint import Recipe, load_seq2seq
from pipelines.models.inputs import Encoder, plain_ids
from pipelines.models.system import Generation
from pipelines.models.training import train
from pipelines.release import publish
from tests.commands import snapshot, write_lines
from tests.invented import prose
from tests.servers.hub import Fault, HubServer
from tests.servers.web import dead_url

torch = pytest.importorskip("torch")
hf = pytest.importorskip("transformers")
sentencepiece = pytest.importorskip("sentencepiece")

PIECES = 120
# The tokeniser's file and class, the ids beyond its pieces, and those of them before es_XX.
LAYOUTS = {
    "mt5": ("spiece.model", "T5Tokenizer", 12, None),
    "mbart": ("sentencepiece.bpe.model", None, 27, 5),
    "mbart50": ("sentencepiece.bpe.model", "MBart50Tokenizer", 54, 5),
}
TEXTS = [prose(topic, 4, "es") for topic in range(12)]


def publish_as(kind, folder):
    """A config, .bin weights and a SentencePiece model, with no tokenizer.json."""
    file, tokenizer_class, more, _ = LAYOUTS[kind]
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1} if kind == "mt5" else {}
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS), model_writer=pieces, vocab_size=PIECES,
        character_coverage=1.0, num_threads=1, minloglevel=2, **ids,
    )  # fmt: skip
    if kind == "mt5":
        config = hf.MT5Config(d_model=32, d_kv=8, d_ff=64, num_layers=2, num_heads=4)
    else:
        config = hf.MBartConfig(
            d_model=32, encoder_layers=2, decoder_layers=2, encoder_ffn_dim=64, decoder_ffn_dim=64,
            encoder_attention_heads=4, decoder_attention_heads=4, max_position_embeddings=512,
        )  # fmt: skip
    config.vocab_size = PIECES + more
    torch.manual_seed(0)
    weights = hf.AutoModelForSeq2SeqLM.from_config(config).state_dict()
    stated = config.to_diff_dict() | {"tokenizer_class": tokenizer_class}
    folder.mkdir()
    if kind == "mt5":
        weights["lm_head.weight"] = torch.randn_like(weights["lm_head.weight"]) / 5
        stated["tie_word_embeddings"] = False
        (folder / "tokenizer_config.json").write_text('{"extra_ids": 0}')
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "config.json").write_text(json.dumps(stated))
    (folder / file).write_bytes(pieces.getvalue())
    return folder


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return {kind: publish_as(kind, tmp_path_factory.mktemp("models") / kind) for kind in LAYOUTS}


@pytest.fixture
def news():
    rows = [{"article": text, "summary": text[:40], "language": "es"} for text in TEXTS]
    return write_lines("news.jsonl", rows)


@pytest.mark.parametrize("kind", LAYOUTS)
def test_tokens_and_weights_are_the_published_ones_also_after_training(published, news, kind):
    folder, (file, _, _, before_spanish) = published[kind], LAYOUTS[kind]
    texts = [*TEXTS, "el\u00a0ｄｅ  los\nque"]
    reference = sentencepiece.SentencePieceProcessor(model_file=str(folder / file))
    # mBART's <pad> moves every piece up by one.
    expected = [[n + (kind != "mt5") for n in ids] for ids in reference.encode(texts)]
    stored = torch.load(folder / "pytorch_model.bin")
    torch.testing.assert_close(load_seq2seq(folder)[1].state_dict(), stored, atol=0, rtol=0)

    settings = {"max_steps": 4, "learning_rate": 3e-3, "source_tokens": 48, "target_tokens": 16}
    (outcome,) = train(news, folder, "trained", jobs=1, **settings)
    assert outcome.best_loss < outcome.initial_loss
    publish("trained", save="release")
    for name in (folder, "release"):
        tokenizer, model = load_seq2seq(name)
        assert plain_ids(tokenizer, texts) == expected
        tied = torch.equal(model.lm_head.weight, model.get_input_embeddings().weight)
        assert tied == (kind != "mt5")
        if before_spanish:
            start = Encoder(tokenizer, model.config, Recipe()).start("es")
            assert PIECES + before_spanish in start.values()


@pytest.mark.parametrize("kind", LAYOUTS)
def test_they_generate_cluster_count_tokens_and_score(published, news, kind):
    folder = published[kind]
    results = pipelines.benchmark.run(
        news,
        f"written=model:{folder},clustered=kmeans:{folder}",
        predictions={"right": write_lines("right.jsonl", [{"prediction": t[:40]} for t in TEXTS])},
        out="results",
        metrics="bertscore",
        bertscore_model=str(folder),
        bertscore_layer=1,
        tokens=120,
        tokenizer=str(folder),
        generation=Generation(max_tokens=4),
        jobs=1,
    )
    lowest = {}
    for row in results.as_json()["rows"]:
        if row["metric"].startswith("bert"):
            lowest[row["system"]] = min(row["value"], lowest.get(row["system"], 100))
    assert lowest.pop("right") == pytest.approx(100, abs=0.01)
    assert lowest.keys() == {"written", "clustered"}
    assert 0 < lowest["clustered"] < 99 and lowest["written"] < 99


@pytest.mark.parametrize(
    ("kind", "file", "content", "cause"),
    [
        ("mt5", "spiece.model", None, "no tokeniser files .spiece.model"),
        ("mbart", "sentencepiece.bpe.model", None, "no tokeniser files"),
        ("mbart50", "sentencepiece.bpe.model", None, "no tokeniser files"),
        ("mt5", "spiece.model", "damaged", "is no SentencePiece model"),
        ("mt5", "pytorch_model.bin", None, "no file named model.safetensors"),
        ("mt5", "pytorch_model.bin", "version https://git-lfs.github.com/spec/v1\n", "lfs pull"),
        ("mt5", "pytorch_model.bin", "PK\3\4 cut short", "weights are damaged"),
        ("mt5", "model.safetensors", "cut short", "weights are damaged"),
        ("mt5", "config.json", None, "no config.json"),
        ("mt5", "config.json", "{", "not a valid JSON"),
    ],
)
def test_a_damaged_folder_is_refused_with_its_cause(published, kind, file, content, cause):
    path = shutil.copytree(published[kind], Path("copy")) / file
    path.write_text(content) if content else path.unlink()
    with pytest.raises(NewssumError, match=cause) as refusal:
        load_seq2seq("copy")
    assert "network" not in str(refusal.value)


LOAD = """
import sys
from pipelines.errors import NewssumError
from pipelines.models.checkpoint import load_seq2seq, read_recipe

for name in sys.argv[1:]:
    try:
        read_recipe(name), load_seq2seq(name)
        print("loaded")
    except NewssumError as error:
        print(error)
"""


def outcomes(names, environment, before=""):
    """In a process of their own, as the Hub's client reads its environment at import."""
    environment = os.environ | {"HF_HOME": str(Path("cache").resolve())} | environment
    command = [sys.executable, "-c", before + LOAD, *map(str, names)]
    return subprocess.check_output(command, env=environment, text=True).splitlines()


def test_the_network_is_blamed_only_when_it_fails(published):
    files = {path.name: content for path, content in snapshot(published["mt5"]).items()}
    expected = {
        "org/mt5": "loaded",
        "org/absent": "no such checkpoint",
        "org/gated": "it is gated",
        "org/barred": "answered 403",
        "org/damaged": "is no SentencePiece model",
        "./runs/absent/model": "there is no such folder: ",
    }
    with HubServer() as hub:
        hub.models = {f"org/{name}": files for name in ("mt5", "gated", "barred")}
        hub.models["org/damaged"] = files | {"spiece.model": b"damaged"}
        hub.gates["org/gated"] = "another token"
        hub.faults.append(Fault("org/barred", 403, 99))
        found = outcomes(expected, hub.environment)
    for line, cause in zip(found, expected.values(), strict=True):
        assert cause in line and "network" not in line
    assert not [path for _, path in hub.requests if "discussions" in path or "commits" in path]

    # Now with the Hub down, and as if sentencepiece were not installed.
    hidden = "import sys; sys.modules['sentencepiece'] = None"
    down = hub.environment | {"HF_ENDPOINT": dead_url("")}
    cached, new = outcomes(["org/mt5", "org/new"], down, hidden)
    assert "needs sentencepiece" in cached and "network" not in cached
    assert "cannot be reached" in new and "network" in new
