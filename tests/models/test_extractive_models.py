"""What needs transformers: Miller's method and budgets in tokens, on a tiny random model."""

import shutil

import pytest

from pipelines.errors import NewssumError
from pipelines.example import Example
from pipelines.models.extractive.kmeans import embed, with_onednn
from pipelines.models.registry import load_system
from pipelines.models.system import Budget, Setup
from pipelines.pretrained import load_encoder, pick_device
from tests.models.stories import FLOOD, REFERENCE, floods

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

STORY = Example("1", "en", tuple(map(" ".join, FLOOD)), REFERENCE)


def save_weights(folder, seed):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=400, num_hidden_layers=3, **sizes)
    transformers.BertModel(config).save_pretrained(folder)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    from tokenizers import ByteLevelBPETokenizer

    folder = tmp_path_factory.mktemp("tiny")
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(STORY.documents, 400, special_tokens=["<pad>"], show_progress=False)
    pieces.save(str(folder / "tokenizer.json"))
    transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), pad_token="<pad>"
    ).save_pretrained(folder)
    save_weights(folder, 0)
    return str(folder)


def miller(model, text, size, preset="default"):
    system = load_system(f"kmeans:{model}", Setup(Budget(size), preset=preset))
    return next(system.summarize([Example("1", "en", (text,))])).split("\n")


def test_batches_equal_the_second_to_last_layer_of_each_sentence_alone(tiny):
    texts = [*FLOOD[0], *FLOOD[1], FLOOD[0][0]]
    tokenizer, whole = load_encoder(tiny, "cpu")
    cut = with_onednn(load_encoder(tiny, "cpu", -1)[1])
    vectors = embed(texts, tokenizer, cut, special_tokens=False)
    for text, vector in zip(texts, vectors, strict=True):
        ids = tokenizer(text, return_tensors="pt")["input_ids"]
        alone = whole(ids, output_hidden_states=True).hidden_states[-2][0].mean(0)
        assert vector == pytest.approx(alone.tolist(), abs=1e-5)


def test_the_first_sentence_and_one_of_each_cluster(tiny):
    groups = [[text.replace(".", f" {n}.") for n in range(3)] for text in FLOOD[1]]
    text = " ".join(["Too short.", FLOOD[0][0], *(s for group in groups for s in group)])
    first, *rest = miller(tiny, text, 4, "paper")
    assert first == FLOOD[0][0]
    assert all(line in group for line, group in zip(rest, groups, strict=True))


def test_short_sentences_fill_the_budget_except_in_the_paper(tiny):
    text = f"Too short. {FLOOD[0][0]}"
    assert miller(tiny, text, 3) == ["Too short.", FLOOD[0][0]]
    assert miller(tiny, text, 3, "paper") == [FLOOD[0][0]]
    assert miller(tiny, "Too short.", 3, "paper") == ["Too short."]
    assert len(miller(tiny, f"{FLOOD[0][0]} " * 9, 3)) == 3


@pytest.mark.parametrize("name", ["lead", "textrank", "centroid", "ranker", "oracle", "kmeans:"])
def test_a_token_budget_is_kept_and_never_left_empty(tiny, name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)
    for size in (1, 8, 50, 100):
        setup = Setup(Budget(size, tiny), floods)
        text = next(load_system(name.replace(":", f":{tiny}"), setup).summarize([STORY]))
        assert size / 3 < len(tokenizer(text)["input_ids"]) <= size
        assert all(line in " ".join(STORY.documents) for line in text.split("\n"))


def test_the_fingerprint_follows_the_weights_and_not_their_place(tiny, tmp_path):
    def fingerprint(folder):
        return load_system(f"kmeans:{folder}", Setup(Budget(3))).fingerprint

    copy = shutil.copytree(tiny, tmp_path / "copy")
    assert fingerprint(copy) == fingerprint(tiny)
    save_weights(copy, 1)
    assert fingerprint(copy) != fingerprint(tiny)


def test_bad_models_and_devices(tiny, tmp_path):
    for name in (tmp_path, tmp_path / "missing"):
        with pytest.raises(NewssumError, match="Cannot load the model"):
            miller(name, STORY.documents[0], 2)
    with pytest.raises(NewssumError, match="no layer 9"):
        load_encoder(tiny, "cpu", 9)
    with pytest.raises(NewssumError, match="device 'abacus'"):
        pick_device("abacus")
