import random

import numpy as np
import pytest

from pipelines.benchmark import score
from pipelines.errors import NewssumError
from pipelines.metrics.bertscore import MULTILINGUAL_BERT
from pipelines.stages.fingerprint import weights_fingerprint

bert_score = pytest.importorskip("bert_score")
PARTS = ["bertscore_precision", "bertscore_recall", "bertscore"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    from tests.speed.bertscore import invented_model

    folder = str(tmp_path_factory.mktemp("encoder"))
    shape = {"hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 3}
    return folder, invented_model(folder, 200, max_position_embeddings=32, **shape)


def scored(predictions, references, model, layer=2, **settings):
    settings |= {"bertscore_model": model, "bertscore_layer": layer, "device": "cpu"}
    values = score(predictions, references, metrics="bertscore", **settings).per_example
    return np.array([values[name] for name in PARTS])


def assert_as_peer(predictions, references, model, layer):
    theirs = bert_score.score(predictions, references, model, layer, device="cpu")
    ours = scored(predictions, references, model, layer, preset="paper")
    np.testing.assert_allclose(ours, 100 * np.array([part.numpy() for part in theirs]), 0, 1e-3)


def test_long_texts_and_several_references_equal_bert_score(tiny):
    folder, words = tiny
    chance = random.Random(0)

    def text():
        return " ".join(chance.choices([*words, "[SEP]", "é"], k=chance.randint(2, 50)))

    references = [[text() for _ in range(chance.randint(1, 3))] for _ in range(60)]
    assert_as_peer([text() for _ in references], references, folder, 2)


def test_text_past_the_window_counts_unless_the_preset_cuts_it(tiny):
    folder, words = tiny
    reference, other_end = " ".join(words[:90]), " ".join(words[:30] + words[100:160])
    pair = [reference, other_end, " "], [reference] * 3
    assert scored(*pair, folder, preset="paper")[2] == pytest.approx([100, 100, 0], abs=1e-3)
    same, different, empty = scored(*pair, folder).T
    assert same == pytest.approx(100, abs=1e-3)
    assert different.max() < 90
    assert list(empty) == [0, 0, 0]


@pytest.mark.parametrize(("layer", "message"), [(None, "--bertscore-layer"), (4, "has 3 layers")])
def test_a_layer_is_never_guessed(tiny, layer, message):
    with pytest.raises(NewssumError, match=message):
        scored(["baba"], ["baba"], tiny[0], layer)


def test_multilingual_bert_equals_bert_score(monkeypatch):
    monkeypatch.setenv("NEWSSUM_TEST_DOWNLOADS", "1")
    model = MULTILINGUAL_BERT
    try:
        weights_fingerprint(model)
    except NewssumError:
        pytest.skip(f"{model} cannot be downloaded")
    predictions = ["La col·lecció obre demà.", "В Москве идёт снег.", "北京今天下雨。"]
    references = ["Demà s'inaugura l'exposició.", "Снегопад в столице.", "首都有雨。"]
    assert_as_peer(predictions, references, model, 9)
