"""The code in a model card runs."""

import re
from pathlib import Path

import pytest

from pipelines.release import publish
from tests.models.tiny import tiny_model


@pytest.mark.parametrize("kind", ["mbart", "mbart50"])
def test_the_card_of_a_joint_mbart_sets_the_language(kind):
    pytest.importorskip("torch")
    from pipelines.models.checkpoint import Recipe, write_recipe

    write_recipe(tiny_model("joint", kind), Recipe(languages=("es", "fr")))
    publish("joint", save="release")
    snippet = re.search("```python\n(.*?)```", Path("release/README.md").read_text(), re.S)[1]
    names = {"text": "Una noticia."}
    exec(snippet, names)
    written = names["model"].generate(**names["inputs"], **names["start"], max_length=4)[0]
    for ids in (names["inputs"]["input_ids"][0], written[:2]):
        assert "es_XX" in names["tokenizer"].convert_ids_to_tokens(ids)
