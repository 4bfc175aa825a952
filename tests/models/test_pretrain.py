"""`newssum pretrain`, from texts to a checkpoint."""

import json
import logging
import shutil
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from pipelines.errors import NewssumError  # noqa: E402
from pipelines.models.pretraining import pretrain  # noqa: E402
from pipelines.models.pretraining.settings import SIZES, new_bart  # noqa: E402
from tests.commands import newssum, write_lines  # noqa: E402
from tests.invented import prose  # noqa: E402

SHORT = {"size": "tiny", "vocab_size": 400, "max_length": 96, "batch_size": 4, "max_steps": 12}
SHORT |= {"validate_every": 4, "save_every": 3, "preset": "paper", "device": "cpu", "jobs": 1}


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    path = tmp_path_factory.mktemp("texts") / "news.txt"
    path.write_text("\n".join(" ".join(prose(n % 3, version=n).split()) for n in range(30)))
    return path


@pytest.fixture(scope="module")
def whole(texts):
    return pretrain(texts, texts.with_name("whole"), **SHORT)


def weights(folder):
    return (Path(folder) / "model.safetensors").read_bytes()


def test_a_stopped_run_resumes_to_the_same_weights_and_encodes_nothing(texts, whole, caplog):
    def interrupt(record):
        if record.getMessage().startswith("Step 8/"):
            raise KeyboardInterrupt
        return True

    caplog.set_level(logging.INFO, "newssum")
    logging.getLogger("newssum").addFilter(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            pretrain(texts, "out", **SHORT)
    finally:
        logging.getLogger("newssum").removeFilter(interrupt)
    written = {path: path.stat().st_mtime_ns for path in Path("out/resume/corpus").iterdir()}

    Path("other.txt").write_text(texts.read_text() + " One more.")
    with pytest.raises(NewssumError, match="a run with other texts"):
        pretrain("other.txt", "out", **SHORT)
    with pytest.raises(NewssumError, match="another run"):
        pretrain(texts, "out", tasks="infilling", **SHORT)
    resumed = pretrain(shutil.copy(texts, "moved.txt"), "out", **SHORT)

    assert "Resuming after step 6." in caplog.messages
    assert "no better than token frequencies" in caplog.messages[-1]
    assert weights("out") == weights(whole.folder)
    assert resumed.record["losses"] == whole.record["losses"]
    assert (resumed.best_step, resumed.best_loss < resumed.initial_loss - 0.3) == (12, True)
    assert {path: path.stat().st_mtime_ns for path in written} == written


def test_texts_in_memory_train_the_same_model(texts, whole):
    lines = texts.read_text().splitlines()
    assert weights(pretrain(lines, "out", **SHORT).folder) == weights(whole.folder)
    with pytest.raises(NewssumError, match="looks like a path"):
        pretrain([*lines, "N/A"], "other", **SHORT)


def test_the_checkpoint_loads_in_transformers_and_fine_tunes(whole):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    from pipelines.models.training.finetune import train

    tokenizer = AutoTokenizer.from_pretrained(whole.folder)
    model = AutoModelForSeq2SeqLM.from_pretrained(whole.folder)
    inputs = tokenizer("L'àvia </s> diu\n\n<mask> 猫.", return_tensors="pt")
    start, *ids, end = inputs.input_ids[0].tolist()
    assert (start, end) == (model.config.bos_token_id, model.config.eos_token_id)
    assert tokenizer.decode(ids, skip_special_tokens=True) == "L'àvia </s> diu <mask> 猫."
    assert len(tokenizer) == model.config.vocab_size == 400
    assert model.generate(**inputs, min_length=6, max_length=6).shape == (1, 6)

    rows = [{"article": prose(n), "summary": prose(n, 1)} for n in range(12)]
    files = write_lines("a.jsonl", rows[:10]), write_lines("b.jsonl", rows[10:])
    (tuned,) = train(files[0], whole.folder, "tuned", validation=files[1], max_steps=2, jobs=1)
    assert tuned.best_loss < tuned.initial_loss


def test_the_command_reads_a_config_and_lists_what_the_preset_assumes(texts, whole):
    Path("run.toml").write_text("".join(f"{key} = {value!r}\n" for key, value in SHORT.items()))
    done = newssum("pretrain", texts, "--out", whole.folder, "--config", "run.toml", "--json")
    (record,) = json.loads(done.stdout)["models"]
    assert record["best_loss"] == whole.best_loss
    assert record["tasks"] == ["permutation", "infilling", "gap-sentences", "next-segment"]
    assert record["paper"]["assumed"]["learning_rate"] == 0.0007
    assert record["paper"]["changed"]["layers"] == 2
    assert "Assumed, as the DACSA paper does not say: batch_size" in done.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tasks": "infilling,cloze"}, "Unknown task 'cloze'"),
        ({"size": "huge"}, "Unknown size 'huge'"),
        ({"vocab_size": 100}, "--vocab-size must be 262 or more"),
        ({"max_length": 16}, "raise --max-length"),
    ],
)
def test_wrong_settings_are_refused(texts, settings, message):
    with pytest.raises(NewssumError, match=message):
        pretrain(texts, "out", **SHORT | settings)


def test_lang_all_reads_every_language():
    rows = [{"text": prose(n, 4, code), "lang": code} for n in range(5) for code in ("ca", "es")]
    settings = SHORT | {"max_steps": 1, "max_length": 256}
    outcome = pretrain(write_lines("rows.jsonl", rows), "out", lang="all", **settings)
    assert outcome.record["corpus"]["documents"] == 10


def test_large_has_the_shape_of_nasca():
    with torch.device("meta"):
        model = new_bart(SIZES["large"], SIZES["large"].vocab_size, 0)
    bart_large = 406_291_456
    assert model.num_parameters() == bart_large + 1024 * (60_000 - 50_265 - 2 * (1024 - 512))
    assert model.config.encoder_attention_heads == model.config.decoder_attention_heads == 16


def test_the_seed_sets_the_initial_weights():
    first, same, other = (new_bart(SIZES["tiny"], 300, seed).lm_head.weight for seed in (1, 1, 2))
    assert torch.equal(first, same)
    assert not torch.equal(first, other)
