import json
import random

import pytest

from pipelines.text.furniture import Furniture, clean, learn, repair
from tests.speed.cleaning import planted, real_outlet
from tests.text.planted import TUNED, plant, real_articles


def test_real_stamps_and_glue_go():
    found = real_outlet("abc.es")
    assert found["stamped"] <= 0.02
    assert found["glued"] <= 0.05


def test_planted_lines_go_and_the_news_stays():
    left, stay = planted(TUNED, "\n", shares=[1])
    assert left <= 0.05
    assert stay >= 0.99


def test_learning_ignores_order_and_copies_and_stores_no_text():
    own = real_articles("ca")[:50]
    texts = [f"{article}\nSubscriu-te al nostre butlletí" for article in own]
    texts += [f"Versió {n}. {texts[0]}" for n in range(20)]
    furniture = learn(texts)
    assert learn(reversed(texts)) == furniture
    stored = json.dumps(furniture.to_json())
    assert "Subscriu" not in stored
    assert clean(texts[0], Furniture.from_json(json.loads(stored))).text == own[0]


def test_a_sentence_of_a_running_story_stays():
    news, rng = "El jutge va obrir la causa contra el regidor el mes passat.", random.Random(0)
    texts = real_articles("ca")[:50]
    texts[:12] = [plant(text, ("", news, ""), " ", "ca", rng) for text in texts[:12]]
    furniture = learn(texts)
    assert all(news in clean(text, furniture).text for text in texts[:12])


def test_a_pasted_headline_and_standfirst_go():
    title, summary = "The bridge opens at last", "It took nine years to build."
    text = f"{title}\n{summary}Cars crossed it on Monday."
    assert clean(text, Furniture(), title, summary).text == "Cars crossed it on Monday."


def test_breaks_and_entities_are_restored():
    assert repair("It ended.Then R&amp;D began.•One") == "It ended.\nThen R&D began.\n•One"
    assert repair("Buscan inversoresLa firma crece", " ") == "Buscan inversores. La firma crece"


@pytest.mark.parametrize(
    "name", ["iPhone", "McLaren", "WikiLeaks", "EE.UU.", "Mr.Smith", "http://a.org/b.Html?c&copy=1"]
)
def test_names_and_addresses_stay_whole(name):
    assert repair(f"See {name} today") == f"See {name} today"
