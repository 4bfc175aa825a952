import pickle
import random

import numpy as np
import pytest

from pipelines.benchmark import score
from pipelines.errors import NewssumError
from pipelines.example import Example
from pipelines.metrics import embeddings
from pipelines.metrics.metric import Scoring
from pipelines.metrics.salience import Salience, features
from tests.models.tiny import tiny_classifier

pytest.importorskip("torch")
NEWS = "The harbour bridge was closed after engineers found cracks in its pillars."
ASIDE = "A nearby bakery has been selling more of its cakes than it usually does."
ARTICLE = f"{NEWS} The engineers say that the cracks make the harbour bridge unsafe. {ASIDE}"
RUSSIAN = "Мост в гавани закрыли после того, как инженеры нашли трещины в его опорах."


@pytest.fixture(scope="module")
def metric(tmp_path_factory):
    return Salience(Scoring(embedding_model=tiny_classifier(tmp_path_factory.mktemp("encoder"))))


def story(*documents):
    return Example("1", "en", documents)


def test_the_main_news_beats_an_aside_and_no_words_score_0(metric):
    summaries = [NEWS, ASIDE, "", " … "]
    news, aside, *empty = score(
        summaries,
        [NEWS] * 4,
        documents=[ARTICLE] * 4,
        metrics="salience",
        scoring=Scoring(embedding_model=metric.encoder.name),
    ).per_example["salience"]
    assert 100 > news > 50 > aside > 0
    assert empty == [0, 0]


def test_words_count_only_in_documents_of_the_summarys_language(metric):
    stories = [story(ARTICLE), story(RUSSIAN * 9, "", ARTICLE), story(RUSSIAN), story("?!")]
    alone, mixed, foreign, blank = features([NEWS] * 4, stories, metric.encoder)
    assert alone.main_words == mixed.main_words > 0.5
    assert (foreign.main_words, blank) == (None, None)
    assert 0 < metric.score([NEWS], stories[2:3])[0] < 100


def test_a_score_does_not_depend_on_its_batch(metric):
    chance, parts = random.Random(0), [NEWS, ASIDE, RUSSIAN, ARTICLE, "桥于周一关闭。"]
    summaries = [" ".join(chance.choices(parts, k=chance.choice([1, 2, 200]))) for _ in range(12)]
    stories = [story(*chance.sample(parts, chance.randint(1, 3))) for _ in summaries]
    alone = [metric.score([text], [e])[0] for text, e in zip(summaries, stories, strict=True)]
    fresh = pickle.loads(pickle.dumps(metric))
    assert fresh.score(summaries, stories) == pytest.approx(alone, abs=0.01)


@pytest.mark.parametrize("piece", [f"{ARTICLE} ", "x"])
def test_only_the_opening_of_a_huge_document_is_embedded(metric, monkeypatch, piece):
    read, encode = [], metric.encoder.encode
    monkeypatch.setattr(metric.encoder, "encode", lambda texts: read.extend(texts) or encode(texts))
    assert 0 < metric.score([NEWS], [story(piece * (1_000_000 // len(piece)))])[0] < 100
    assert len("".join(read)) < 5000


def test_the_encoder_reads_past_its_window_and_its_cache(metric, monkeypatch):
    monkeypatch.setattr(embeddings, "_REMEMBERED", 2)
    texts = [NEWS * 4 + ASIDE, NEWS * 4 + NEWS, "", NEWS * 4 + ASIDE]
    vectors = metric.encoder.encode(texts)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert np.abs(vectors[0] - vectors[1]).max() > 1e-3
    assert metric.encoder.encode(texts[::-1])[::-1] == pytest.approx(vectors, abs=1e-5)


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(NewssumError, match=r"Cannot load the model .* no config\.json"):
        Salience(Scoring(embedding_model=str(tmp_path))).score([NEWS], [story(ARTICLE)])
