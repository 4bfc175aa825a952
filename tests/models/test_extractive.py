import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from pipelines.corpus.view import open_view
from pipelines.errors import NewssumError
from pipelines.example import Example
from pipelines.models.registry import check_name, load_system
from pipelines.models.system import Budget, Setup
from pipelines.text.sentences import sentences
from tests.models.stories import FLOOD, REFERENCE, fitted_folds, floods, real_stories, rouge2
from tests.real import real

SYSTEMS = ["lead", "textrank", "centroid", "ranker", "oracle"]
STORY = Example("1", "en", tuple(map(" ".join, FLOOD)), REFERENCE)


def loaded(name, size=3, **settings):
    return load_system(name, Setup(Budget(size), **{"training": floods} | settings))


def lines(name, example=STORY, size=3, **settings):
    return next(loaded(name, size, **settings).summarize([example])).split("\n")


def test_lead_shares_the_budget_between_documents():
    assert lines("lead") == [FLOOD[0][0], FLOOD[0][1], FLOOD[1][0]]


@pytest.mark.parametrize("name", ["textrank", "centroid", "ranker"])
def test_the_main_event_is_chosen_and_the_reference_is_not_read(name):
    assert "river" in lines(name, size=1)[0]
    assert lines(name) == lines(name, replace(STORY, summary=FLOOD[0][2]))
    assert not loaded(name).reads_reference


@pytest.mark.parametrize("name", ["textrank", "centroid", "ranker"])
def test_a_copied_source_is_not_repeated(name):
    found = lines(name, replace(STORY, documents=STORY.documents * 2), size=5)
    assert len(set(found)) == len(found) == 5


def test_oracle_takes_what_adds_bigrams_and_fills_up_only_as_the_paper_did():
    assert lines("oracle", size=4) == [FLOOD[0][1], FLOOD[1][2]]
    assert len(lines("oracle", size=4, preset="paper")) == 4
    assert loaded("oracle").reads_reference
    with pytest.raises(NewssumError, match="needs a reference"):
        lines("oracle", replace(STORY, summary=""))


@pytest.mark.parametrize("name", SYSTEMS)
@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", ""),
        ("en", "* * *"),
        ("en", "Yes"),
        ("en", "It is. It is. He was."),
        ("zh", "河水昨天淹没了小镇。居民已经撤离。市长请求援助。"),
        ("ru", "Река затопила город. Жителей вывезли. Мэр попросил о помощи."),
        ("und", "Odd \ud800 text stays. It is short."),
    ],
)
def test_odd_texts_give_their_own_sentences_in_order(name, language, text):
    found = lines(name, Example("1", language, ("", text), text or "x"), size=2)
    source = iter(sentences(text, language) or [""])
    assert 1 <= len(found) <= 2
    assert all(line in source for line in found)


@pytest.mark.parametrize("name", SYSTEMS)
def test_a_huge_document(name):
    text = " ".join(f"The council of town {n} met on day {n % 97} again." for n in range(10_000))
    assert len(lines(name, Example("1", "en", (text,), text[:900]))) == 3


def test_fingerprints_tell_settings_and_fitted_models_apart():
    systems = [
        *map(loaded, SYSTEMS),
        loaded("lead", 4),
        loaded("lead", seed=1),
        loaded("lead", preset="paper"),
        loaded("ranker", training=lambda: floods()[1:]),
    ]
    assert len({system.fingerprint for system in systems}) == len(systems)
    assert loaded("ranker", jobs=2).fingerprint == loaded("ranker", jobs=1).fingerprint


def test_no_torch_and_no_hash_seed_is_involved():
    script = f"""
import sys
sys.modules.update(torch=None, transformers=None)
from tests.models.stories import *
for name in {SYSTEMS}:
    system = load_system(name, Setup(Budget(3), floods))
    print(system.fingerprint, list(system.summarize(floods())))
load_system("kmeans:mbert", Setup(Budget(3)))
"""
    first, second = (
        subprocess.run(
            [sys.executable, "-c", script],
            capture_output=True,
            text=True,
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in "12"
    )
    assert first.stdout == second.stdout
    assert first.stdout.count("\n") == len(SYSTEMS)
    assert "newssum[models]" in first.stderr


def test_workers_and_neighbours_change_nothing():
    examples = real_stories("multinews")
    system = loaded("ranker", 11, training=lambda: examples[:20], jobs=2)
    alone = [next(system.summarize([example])) for example in examples]
    assert list(system.summarize(examples + examples[::-1])) == alone + alone[::-1]


def test_a_dead_worker_is_a_plain_error(monkeypatch):
    monkeypatch.setattr("pipelines.stages.workers._WORKER_START_SECONDS", -1)
    here, lead = os.getpid(), loaded("lead", jobs=2)
    system = replace(lead, select=lambda s: lead.select(s) if os.getpid() == here else os._exit(1))
    with pytest.raises(NewssumError, match=r"A worker died.*fewer --jobs"):
        list(system.summarize([STORY] * 40_000))


@pytest.mark.parametrize("name", ["", "Lead", "lead:3", "kmeans", "kmeans:"])
def test_unknown_names(name):
    with pytest.raises(NewssumError, match="choose from lead, textrank"):
        check_name(name)


@pytest.mark.parametrize("training", [None, list, lambda: [replace(STORY, summary="Other.")]])
def test_ranker_without_training_data(training):
    with pytest.raises(NewssumError, match=r"no training data.*--train"):
        loaded("ranker", training=training)


def mean_f(name, examples, size):
    predictions = [""] * len(examples)
    folds = (
        fitted_folds(examples, size, 2) if name == "ranker" else [(slice(None), loaded(name, size))]
    )
    for fold, system in folds:
        predictions[fold] = system.summarize(examples[fold])
    return rouge2(predictions, examples)[0].mean()


@pytest.mark.parametrize(
    ("name", "floor"),
    [("lead", 12), ("textrank", 11.8), ("centroid", 12.5), ("ranker", 16), ("oracle", 29)],
)
def test_quality_on_multinews(name, floor):
    assert mean_f(name, real_stories("multinews"), 11) > floor


def test_ranker_beats_lead_at_one_sentence_in_spanish():
    examples = list(open_view(real("pairs/es-2016.jsonl")).examples("test"))[:600]
    assert mean_f("ranker", examples, 1) > mean_f("lead", examples, 1) + 1
