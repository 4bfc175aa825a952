import inspect
import json
import random
import shutil
import subprocess
import time

import pytest

from pipelines.corpus.view import open_view
from pipelines.errors import NewssumError
from pipelines.models.checkpoint import Recipe, load_seq2seq, read_recipe
from pipelines.models.inputs import Encoder
from pipelines.models.training import data as pairs
from pipelines.models.training import train
from pipelines.models.training.settings import SETTINGS
from tests.commands import NEWSSUM, error_of, newssum, snapshot, write_lines
from tests.invented import prose
from tests.models.launch import torchrun
from tests.models.tiny import tiny_model

torch = pytest.importorskip("torch")
hf = pytest.importorskip("transformers")

QUICK = {
    "source_tokens": 48,
    "target_tokens": 16,
    "batch_size": 4,
    "learning_rate": 3e-3,
    "jobs": 1,
}


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """Sums depend on the number of threads, and commands must match calls to the last bit."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("models") / "t5")


def news(name="news.jsonl", topics=range(14), languages=("en",), documents=1):
    rows = [
        {
            "language": language,
            "documents": [prose(topic, 2, language, version) for version in range(documents)],
            "summary": " ".join(prose(topic, 1, language, 9).split()[: 3 + topic % 5]),
        }
        for topic in topics
        for language in languages
    ]
    return write_lines(name, rows)


def flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def weights(folder):
    return hf.AutoModelForSeq2SeqLM.from_pretrained(folder).state_dict()


def assert_same_training(start, ours, theirs):
    """Compares by norm, because Adam magnifies rounding in the few gradients that are near zero."""
    for name, first in weights(start).items():
        assert (ours[name] - theirs[name]).norm() < 0.01 * (theirs[name] - first).norm(), name


def without_dropout(model, folder):
    config = json.loads((shutil.copytree(model, folder) / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"dropout_rate": 0.0}))
    return folder


def plain_loss(folder, file):
    """The mean token loss, by transformers alone."""
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(folder)
    total = tokens = 0
    for example in list(open_view(file).examples("test")):
        inputs = tokenizer(example.documents[0], truncation=True, max_length=48)
        labels = tokenizer(text_target=example.summary, truncation=True, max_length=16).input_ids
        loss = model(torch.tensor([inputs.input_ids]), labels=torch.tensor([labels])).loss
        total, tokens = total + loss.item() * len(labels), tokens + len(labels)
    return total / tokens


@pytest.mark.parametrize("kind", ["mt5", "bart", "mbart", "mbart50"])
def test_plain_transformers_finds_the_reported_losses(tmp_path, kind):
    model, out = tiny_model(tmp_path / kind, kind), tmp_path / "out"
    held = news("held.jsonl", range(20, 25), ["ca"])
    (outcome,) = train(news(languages=["ca"]), model, out, validation=held, epochs=2, **QUICK)
    assert [row["step"] for row in outcome.record["losses"]] == [0, 2, 4, 6, 8]
    assert outcome.best_loss < outcome.initial_loss
    assert plain_loss(out, held) == pytest.approx(outcome.best_loss, rel=1e-5)
    trained = weights(out)
    shared = next(value for name, value in trained.items() if name.endswith("shared.weight"))
    assert torch.equal(trained["lm_head.weight"], shared) == (kind != "mt5")
    decoding = hf.GenerationConfig.from_pretrained(out)
    assert (decoding.num_beams, decoding.max_length) == (4, 17)
    if kind == "mbart":
        spanish = hf.AutoTokenizer.from_pretrained(out).convert_tokens_to_ids("es_XX")
        assert decoding.decoder_start_token_id == spanish
    assert not [name for name, held in snapshot(out).items() if str(tmp_path).encode() in held]


def test_the_updates_are_those_of_a_plain_torch_loop(tmp_path, t5):
    start, data = without_dropout(t5, tmp_path / "start"), news(topics=range(4))
    train(data, start, "out", validation=data, epochs=5, warmup_steps=2, micro_batch=3, **QUICK)
    tokenizer, model = load_seq2seq(start)
    encoder, examples = (
        Encoder(tokenizer, model.config, read_recipe("out")),
        list(open_view(data).examples("test")),
    )
    inputs = tokenizer.pad({"input_ids": encoder.sources(examples)}, return_tensors="pt")
    labels = tokenizer.pad({"input_ids": encoder.targets(examples)}, return_tensors="pt").input_ids
    groups = [
        {"params": [p for p in model.parameters() if p.ndim == rank], "weight_decay": decay}
        for rank, decay in ((1, 0.0), (2, 0.01))
    ]
    optimizer = torch.optim.AdamW(groups, 3e-3)
    rates = hf.get_linear_schedule_with_warmup(optimizer, 2, 5)
    for _ in range(5):
        model(**inputs, labels=labels.masked_fill(labels == 0, -100)).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        rates.step()
        optimizer.zero_grad()
    assert_same_training(start, weights("out"), model.state_dict())


def test_the_best_checkpoint_is_kept_and_not_the_last(t5):
    held = write_lines("held.jsonl", [{"article": prose(1, 2), "summary": "XQZ 1234 KJW 987"}])
    settings = QUICK | {"learning_rate": 0.03}
    (outcome,) = train(news(), t5, "out", validation=held, max_steps=24, **settings)
    losses = {row["step"]: row["validation"] for row in outcome.record["losses"][1:]}
    assert outcome.best_step == min(losses, key=losses.get) < 24
    assert plain_loss("out", held) == pytest.approx(losses[outcome.best_step], rel=1e-5)


def test_a_killed_run_resumes_to_the_same_weights_and_curves(tmp_path, t5):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    data, out = news(), tmp_path / "out"
    settings = QUICK | {"max_steps": 80, "save_every": 7, "micro_batch": 3}
    command = ["train", data, "--model", t5, "--out", out, *flags(settings)]
    with subprocess.Popen([*NEWSSUM, *map(str, command)]) as running:
        while not (out / "resume/best-20").exists():
            assert running.poll() is None
            time.sleep(0.002)
        running.kill()
    assert not (out / "config.json").exists()
    with pytest.raises(NewssumError, match=r"another run \(its schedule seed is 0, not 1\)"):
        train(data, t5, out, seed=1, **settings)
    resumed = newssum(*command, "--json")
    assert "Resuming after step" in resumed.stderr
    (whole,) = train(data, t5, tmp_path / "whole", **settings)
    assert whole.best_step > 20
    assert json.loads(resumed.stdout)["models"][0]["losses"] == whole.record["losses"]
    torch.testing.assert_close(weights(out), weights(whole.folder), atol=0, rtol=0)
    curves = [
        [
            (point.step, point.value)
            for point in EventAccumulator(path).Reload().Scalars("loss/train")
        ]
        for path in (str(out / "curves"), str(whole.folder / "curves"))
    ]
    assert curves[0] == curves[1] and len(curves[0]) == 80


def test_two_processes_match_one(tmp_path, t5):
    # 13 examples leave a last batch of one, so that a process has nothing to do.
    start, data = without_dropout(t5, tmp_path / "start"), news()
    command = [data, "--model", start, "--out", "two", "--device=cpu", "--json", *flags(QUICK)]
    done = torchrun("-m", "pipelines", "train", *command)
    (two,), (one,) = json.loads(done.stdout)["models"], train(data, start, "one", **QUICK)
    assert (two["processes"], two["dataset"]["train"]) == (2, 13)
    for ours, theirs in zip(two["losses"][1:], one.record["losses"][1:], strict=True):
        assert ours == pytest.approx(theirs, rel=1e-5)
    assert_same_training(start, weights("two"), weights("one"))


def test_processes_meet_again_for_a_second_run_whichever_comes_first(tmp_path):
    (tmp_path / "runs.py").write_text(
        "import os, time\n"
        "from pipelines.models.training.processes import processes\n"
        "for run in range(5):\n"
        "    time.sleep(0.3 * (int(os.environ['RANK']) == run % 2))\n"
        "    with processes() as team:\n"
        "        total = team.total(run)\n"
        "        team.on_main(lambda: print(total))\n"
    )
    assert torchrun("runs.py").stdout.split() == ["[0.0]", "[2.0]", "[4.0]", "[6.0]", "[8.0]"]


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_its_state(tmp_path, t5):
    from pipelines.models.training.folder import claimed
    from pipelines.models.training.loop import TrainingRun, fit
    from pipelines.models.training.processes import Processes
    from pipelines.models.training.settings import Schedule

    tokenizer, model = load_seq2seq(t5)
    batch, out = [([5, 6, 7, 1], [8, 9, 1])], tmp_path / "out"
    run, team = TrainingRun(out, {}, Schedule(20, 1e-3, validate_every=5), Recipe()), Processes()

    def fitted(batch_at):
        with claimed(out, team):
            return fit(run, team, torch.device("cpu"), model, tokenizer, batch_at, batch)

    def spoiling(step):
        if step == 7:
            model.shared.weight.data[5] = torch.inf
        return batch

    with pytest.raises(NewssumError, match=r"not finite at step 8.*step 5 is kept.*best-5"):
        fitted(spoiling)
    assert not (out / "config.json").exists()
    assert all(value.isfinite().all() for value in weights(out / "resume/best-5").values())
    assert fitted(lambda _: batch).best_step == 20


def test_an_ended_run_is_left_alone_and_never_mixed_with_another(tmp_path, t5):
    data, out, settings = news(), tmp_path / "out", QUICK | {"max_steps": 2}
    first, before = train(data, t5, out, **settings), snapshot(out)
    assert train(data, t5, out, micro_batch=1, **settings) == first
    assert [path.name for path in out.glob("resume/*") if path.name != "lock"] == ["run.json"]
    with pytest.raises(NewssumError, match="its recipe prompt is '', not 'tldr: '"):
        train(data, t5, out, prompt="tldr: ", **settings)
    with pytest.raises(NewssumError, match="its model weights"):
        train(data, tiny_model(tmp_path / "t5", seed=1), out, **settings)
    with pytest.raises(NewssumError, match="holds a model"):
        train(data, t5, out, scenario="per-language", **settings)
    with pytest.raises(NewssumError, match="its dataset hash"):
        train(news(topics=range(1, 15)), t5, out, **settings)
    assert snapshot(out) == before


def test_other_files_and_other_runs_are_respected(tmp_path, t5):
    from filelock import FileLock

    data, before = news(), snapshot(t5)
    with pytest.raises(NewssumError, match="is not from this run"):
        train(data, t5, t5, **QUICK)
    assert snapshot(t5) == before
    with FileLock(tmp_path / "out/resume/lock"), pytest.raises(NewssumError, match="Another run"):
        train(data, t5, "out", **QUICK)
    (tmp_path / "out/notes.txt").write_text("mine")
    train(data, t5, "out", max_steps=1, **QUICK)
    assert (tmp_path / "out/notes.txt").read_text() == "mine"


def test_the_three_scenarios(t5):
    data = news(topics=range(5), languages=("en", "es"), documents=2)

    def run(scenario):
        outcomes = train(data, t5, scenario, scenario=scenario, max_steps=1, **QUICK)
        return {
            outcome.folder.as_posix(): (outcome.record["dataset"]["train"], *described(outcome))
            for outcome in outcomes
        }

    def described(outcome):
        recipe = read_recipe(outcome.folder)
        return recipe.languages, recipe.prompt, recipe.selector

    prompt = "summarize in {language}: "
    assert run("joint") == {"joint": (8, ("en", "es"), prompt, "oracle")}
    assert run("zero-shot") == {"zero-shot": (4, ("en",), prompt, "oracle")}
    assert run("per-language") == {
        "per-language/en": (4, ("en",), "", "oracle"),
        "per-language/es": (4, ("es",), "", "oracle"),
    }


def test_each_corpus_gets_its_own_paper(t5):
    stories = news(topics=range(3), languages=("en", "es"), documents=2)
    (joint,) = train(stories, t5, "wiki", preset="paper", source_tokens=64, jobs=1)
    schedule, paper = joint.record["schedule"], joint.record["paper"]
    assert (schedule["steps"], schedule["learning_rate"], schedule["warmup_steps"]) == (
        8,
        5.6e-5,
        0,
    )
    assert (paper["name"], paper["changed"]) == ("WikinewsSum", {"source_tokens": 64})
    assert paper["assumed"]["prompt"] == "" and "learning_rate" not in paper["assumed"]
    assert hf.GenerationConfig.from_pretrained("wiki").min_length == 200
    articles = news(topics=range(3), languages=("ca", "es"))
    catalan, _ = train(articles, t5, "dacsa", preset="paper", max_steps=1)
    assert catalan.record["paper"]["assumed"]["learning_rate"] == 1e-4
    assert read_recipe("dacsa/ca") == Recipe("", 512, 512, None, ("ca",))


def test_a_folder_gives_its_train_and_validation_splits_and_never_its_test(tmp_path, t5):
    (tmp_path / "corpus").mkdir()
    for split, topics in (("train", range(6)), ("validation", [6, 7]), ("test", [8, 9, 10])):
        news(f"corpus/{split}.jsonl", topics)
    (outcome,) = train("corpus", t5, "out", max_steps=1, **QUICK)
    assert (outcome.record["dataset"]["train"], outcome.record["dataset"]["validation"]) == (6, 2)
    assert outcome.initial_loss == pytest.approx(plain_loss(t5, "corpus/validation.jsonl"), 1e-5)


def test_rows_that_a_rebuild_lost_are_left_out_and_counted(t5, caplog):
    rows = [{"article": prose(n, 2), "summary": prose(n, 1), "changed": False} for n in range(5)]
    data = write_lines("rows.jsonl", rows + [{"article": "", "summary": "", "changed": True}] * 2)
    (outcome,) = train(data, t5, "out", max_steps=1, **QUICK)
    assert (outcome.record["dataset"]["train"], outcome.record["dataset"]["validation"]) == (4, 1)
    assert caplog.text.count("2 rows of rows.jsonl are left out, as a rebuild found no text") == 1


def test_every_epoch_has_every_pair_once_in_a_new_order():
    batch_at = pairs.shuffled_batches(range(10), 4, seed=3)
    first, second = (
        [n for step in steps for n in batch_at(step)] for steps in ([0, 1, 2], [3, 4, 5])
    )
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second and batch_at(0) == first[:4]


@pytest.mark.parametrize("options", [{}, {"limit": 6}, {"selector": "ranker", "source_tokens": 64}])
def test_rows_in_memory_and_in_any_order_train_the_same_model(t5, options):
    data, settings = news("data.jsonl", range(10), ("en", "es")), QUICK | {"max_steps": 3} | options
    (saved,) = train(data, t5, "saved", **settings)
    rows = [json.loads(line) for line in data.read_text(encoding="utf-8").splitlines()]
    random.Random(0).shuffle(rows)
    (shuffled,) = train(rows, t5, "shuffled", **settings)
    assert shuffled.record == saved.record
    assert saved.record["dataset"]["train"] == 2 * (options.get("limit", 10) - 1)
    torch.testing.assert_close(weights("saved"), weights("shuffled"), atol=0, rtol=0)


def test_a_stopped_run_resumes_on_reordered_rows(t5, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    (whole,) = train(news(), t5, "whole", max_steps=3, **QUICK)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("pipelines.models.training.loop.fit", stop)
        train(news(), t5, "out", max_steps=3, **QUICK)
    (resumed,) = train(news(topics=range(13, -1, -1)), t5, "out", max_steps=3, **QUICK)
    assert resumed.record == whole.record


def test_every_setting_is_an_option_of_the_call():
    assert set(SETTINGS) < set(inspect.signature(train).parameters)


def test_a_corpus_in_several_files_trains_the_same(t5, monkeypatch):
    (whole,) = train(news(), t5, "whole", epochs=1, **QUICK)
    monkeypatch.setattr(pairs, "_FILE_ROWS", 5)
    monkeypatch.setattr(pairs, "_BATCH_ROWS", 2)
    assert train(news(), t5, "parts", epochs=1, **QUICK)[0].record == whole.record


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lang": "en,de"}, "no training example in de"),
        ({"scenario": "all"}, "Unknown scenario"),
        ({"scenario": "zero-shot", "lang": "es"}, "English alone"),
        ({"learning_rate": float("nan")}, "learning_rate must be more than 0"),
        ({"precision": "fp16"}, "Unknown precision"),
        ({"limit": 0}, "limit must be more than 0"),
        ({"limit": 1}, "too few"),
    ],
)
def test_wrong_settings_are_refused_before_anything_is_written(tmp_path, t5, settings, message):
    with pytest.raises(NewssumError, match=message):
        train(news(), t5, "out", **settings)
    assert not (tmp_path / "out").exists()


def test_the_config_file_sets_options(tmp_path, t5):
    (tmp_path / "run.toml").write_text('scenario = "bilingual"\nlearning-rate = 1e-3\n')
    line = error_of("train", news(), "--model", t5, "--out", "out", "--config", "run.toml")
    assert "Unknown scenario 'bilingual'" in line


def test_an_input_with_a_copy_in_training_is_never_held_out(t5):
    repeated, single = news(topics=[*range(9), *range(9), 30]), news("single.jsonl", [30])
    for seed in range(3):
        (outcome,) = train(repeated, t5, f"out{seed}", max_steps=1, seed=seed, **QUICK)
        assert outcome.initial_loss == pytest.approx(plain_loss(t5, single), rel=1e-5)
