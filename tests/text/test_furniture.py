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


@pytest.mark.parametrize("joint", ["\n", " ", ""])
def test_planted_lines_go_and_the_news_stays(joint):
    left, stay = planted(TUNED, joint, shares=[1])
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


@pytest.mark.parametrize("joint", ["\n", " ", ""])
@pytest.mark.parametrize("line", ["欢迎订阅本报的每日新闻简报。", "（图片来源：{}）"])
def test_a_script_without_case_or_spaces(joint, line):
    rng = random.Random(0)

    def han(least, most):
        return "".join(chr(rng.randrange(0x4E00, 0x5600)) for _ in range(rng.randint(least, most)))

    def news():
        return "".join(f"{han(5, 20)}，{han(5, 20)}。" for _ in range(4))

    own = [(news(), news()) for _ in range(50)]
    texts = [
        joint.join(
            [
                f"北方社{han(2, 3)}{rng.randint(1, 12)}月电（记者{han(2, 3)}）",
                first,
                line.format(han(2, 4)),
                second,
                f"责任编辑：{han(2, 3)}",
            ]
        )
        for first, second in own
    ]
    furniture = learn(texts)
    assert ["".join(clean(t, furniture).text.split()) for t in texts] == list(map("".join, own))


@pytest.mark.parametrize("joint", ["\n", " "])
def test_news_stays_in_a_script_without_stops(joint):
    rng = random.Random(0)
    letters = [chr(code) for code in range(0xE01, 0xE2E)]
    own = [" ".join("".join(rng.choices(letters, k=40)) for _ in range(6)) for _ in range(50)]
    texts = [f"เผยแพร่ {rng.randint(1, 28)}/5/2563{joint}{text}" for text in own]
    furniture = learn(texts)
    for news, text in zip(own, texts, strict=True):
        assert news in clean(text, furniture).text


def test_a_dateline_with_a_doubled_stop_goes():
    own = real_articles("ca")[:50]
    furniture = learn(f"MADRID.- {text}" for text in own)
    assert clean("MADRID..- El paro baja.", furniture).text == "El paro baja."


def test_repair_adds_only_white_space():
    rng = random.Random(0)
    parts = ["inversores", "La", "ONU", "2016", ".", "?", "«", "»", "•", " ", "firma", "-"]
    for _ in range(500):
        text = "".join(rng.choices(parts, k=12))
        for separator in " \n":
            assert "".join(repair(text, separator).split()) == "".join(text.split())


def test_a_pasted_headline_and_standfirst_go():
    title, summary = "The bridge opens at last", "It took nine years to build."
    news = "Cars crossed it on Monday, nine years after the city began to build it."
    assert clean(f"{title}\n{summary}{news}", Furniture(), title, summary).text == news


def test_a_standfirst_without_a_stop_or_above_a_dateline_goes():
    summary, news = "The works took nine years", "Cars crossed it on Monday."
    assert clean(f"{summary}\n{news}", Furniture(), "", summary).text == news
    furniture = learn(f"MADRID.- {text}" for text in real_articles("ca")[:50])
    assert clean(f"{summary}.\nMADRID.- {news}", furniture, "", f"{summary}.").text == news


@pytest.mark.parametrize("joint", ["\n\n", " ", ""])
@pytest.mark.parametrize("missing", ["", ".", " Monday."])
def test_an_article_keeps_an_opening_that_its_summary_copies(joint, missing):
    lead = "The city opened its longest bridge on Monday."
    text = f"{lead}{joint}Drivers had waited nine years. Tolls begin in May."
    assert clean(text, Furniture(), "", lead.removesuffix(missing)).text == repair(text)


def test_breaks_and_entities_are_restored():
    assert repair("It ended.Then R&amp;D began.•One") == "It ended.\nThen R&D began.\n•One"
    assert repair("Buscan inversoresLa firma crece", " ") == "Buscan inversores La firma crece"


@pytest.mark.parametrize(
    "name", ["iPhone", "McLaren", "WikiLeaks", "EE.UU.", "Mr.Smith", "http://a.org/b.Html?c&copy=1"]
)
def test_names_and_addresses_stay_whole(name):
    assert repair(f"See {name} today") == f"See {name} today"
