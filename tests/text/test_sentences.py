import random

import pytest

from pipelines.text.sentences import sentences
from tests.text.corpora import english_summaries, pages, pairs, tokenised_articles

# A bar marks each boundary.
CASES = [
    ("en", "Dr. J. A. Smith paid $3.50 on Jan. 5. |He left at 5 p.m. |Then it rained."),
    ("en", "The U.S. Senate met then-Gov. Lee. |She left the U.S. |It was No. 1. |I said no."),
    ("en", '"Why?" he asked. |"Stop." |(It did.) |Wait... what? |iPhones sold.'),
    ("en", "1. Buy Acme Inc. shares at example.com now. |It ended.|The next began."),
    ("de", "Am 3. Oktober kamen ca. 5 Mio. Gäste, z. B. Dr. Roth. |Er wurde 80. |Das war es."),
    ("de", "„Der 1. FC Köln siegt.“ |Es stand 3:1. |»Gut.« |Fans bzw. Gäste jubelten."),
    ("fr", "M. Dupont a dit : « C'est fini. » |Pourquoi ? |J.-P. Roy le sait, cf. p. 3."),
    ("es", "La Sra. Gil fue a EE. UU. en mayo. |¿Volverá? |¡Sí! |—¿Cuándo? —preguntó."),
    ("es", "Viven en EE.UU. |El Dr. Paz ganó 1.500 euros, etc. |Nadie lo sabía."),
    ("es", 'Vive en Irán.|«Es así».|Fue en 2014.|"Sí, claro."|La Sra.Gil usa www.abc.Es hoy.'),
    ("pt", "O Sr. Silva mora na Av. Paulista. |Assim é. |Lula leu a pág. 4."),
    ("pl", "Był tam m.in. Jan Nowak i prof. Lis. |W 2020 r. Polska wygrała. |Ma ok. 5 tys. zł."),
    ("it", "Il dott. Rossi cita l'art. 5 e l'avv. Neri. |È finita."),
    ("ca", "La Sra. Puig i Josep M. Pou viuen a l'av. Diagonal. |—Per què? |—No ho sé."),
    ("ru", "А. С. Пушкин жил в г. Москве на ул. Арбат. |Это было в 1831 г. |Он уехал."),
    ("nl", "Dhr. Vos opent de zgn. Zuidbrug. |Ze kost 8 mln. |Het was op tv. |Anna keek."),
    ("nl", "Ze wonen in de gmnt. Zeist. |Ze liep 5 km. |Piet niet."),
    ("", "Dit is de zgn. Zuidbrug. |Anna keek."),
    ("cs", "Přijel doc. Novák a tzv. Zelení. |Hrozí mu smrt. |Petr mlčí."),
    ("sr", "Дошао је проф. Илић. |Пао је на трг. |Петар ћути."),
    ("uk", "Театр ім. Франка стоїть у м. Києві. |Це було 2020 р. |Він поїхав."),
    ("sv", "Där fanns bl.a. Anna och prof. Berg. |De kom kl. 5."),
    ("tr", "Doç. Dr. Kaya 2. Dünya Savaşı dedi. |Ali geldi."),
    ("ta", "திரு. மு. கருணாநிதி பேசினார். |மழை பெய்தது."),
    ("el", "Ήρθε ο κ. Νίκου; |Όχι. |Τι είπε το BBC; |«Γιατί;» ρώτησε. |Πού\u037e |Εδώ."),
    ("", "Θα βρέξει αύριο; |Ίσως."),
    ("", "The α rays were weak; Curie knew it."),
    ("hy", "Ո՞վ եկավ։ |Նա եկավ 10:30: |Անձրև է:"),
    ("am", "ማን መጣ፧ |እሱ፡መጣ፡፡ |ዝናብ ነው:: |አዎ።"),
    ("my", "မိုးရွာသည်။ |သူလာသည်။"),
    ("ur", "کون آیا؟ |وہ آیا۔ |ہاں۔"),
    ("en", "Yahoo! Inc. sold Yahoo! News. |He left Yahoo! |The buyer is Zing! Corp. of Ohio."),
    ("zh", "他说：“下雨了。”|“真的吗？”|增长3.5%！|好。"),
    ("ja", "「行く。」と彼は言った。|雨だ。"),
    ("ar", "وصل د. أحمد اليوم. |هل غادر؟ |نعم."),
    ("hi", "डॉ. शर्मा आए। |वे चले गए।"),
    (
        "th",
        "นายกรัฐมนตรีเดินทางไปเยี่ยมประชาชนในจังหวัดเชียงใหม่เมื่อวันที่ 5 ม.ค. ตามกำหนดการเดิม "
        "|ประชาชนจำนวนมากมารอต้อนรับตั้งแต่ช่วงเช้า",
    ),
    ("", "Sen. Lee kam am 3. Mai. |The car was red. |Bob was 30. |Ann was not."),
    ("", "dr. lee left the u.s. on monday . |`` why ? '' he asked . |it cost 3.5 dollars ."),
    ("", "the vote failed. |mr. lee resigned."),
    ("en-GB", "A headline\n|A line with Dr.\r\n\n|Last"),
]


@pytest.mark.parametrize(("language", "marked"), CASES, ids=[case[0] for case in CASES])
def test_boundaries(language, marked):
    expected = [sentence.strip() for sentence in marked.split("|")]
    assert sentences(marked.replace("|", ""), language) == expected


def assert_lossless(text, language):
    found = sentences(text, language)
    assert all(sentence == sentence.strip() for sentence in found)
    assert all(len(sentence.splitlines()) == 1 for sentence in found)
    assert "".join("".join(found).split()) == "".join(text.split())


def test_random_text_loses_nothing():
    pieces = [*".....    !?…。」”\"'»«()¿—-\n\t\xa0\x1f\x00\ud800aA3中ก", "Dr", "The", "word", "''"]
    rng = random.Random(0)
    for _ in range(20_000):
        text = "".join(rng.choices(pieces, k=rng.randrange(16)))
        assert_lossless(text, rng.choice(["", "en", "de", "th", "xx"]))


@pytest.mark.parametrize("unit", [".", ". ", " ", "A. ", "a.", '."', " »", "(", "1.", "ก "])
def test_long_runs_lose_nothing(unit):
    assert_lossless("ก. " + unit * 30_000 + "x", "")


def test_real_articles_lose_nothing():
    for page in pages():
        assert_lossless(page["text"], "")


@pytest.mark.parametrize("language", ["en", "es", "ca"])
def test_real_text_leaves_few_fragments_and_few_run_ons(language):
    texts = english_summaries() if language == "en" else [a for a, _ in pairs(language)[:400]]
    lengths = [len(sentence) for text in texts for sentence in sentences(text, language)]
    assert sum(length < 6 for length in lengths) / len(lengths) < 0.01
    assert sum(length > 600 for length in lengths) / len(lengths) < 0.01


def test_case_hardly_matters_in_tokenised_text():
    cased = {s.lower() for text in tokenised_articles() for s in sentences(text)}
    lowered = {s for text in tokenised_articles() for s in sentences(text.lower())}
    assert len(cased) > 1000
    assert len(cased & lowered) / len(cased) > 0.95
