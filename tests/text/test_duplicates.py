import random

from pipelines.text.duplicates import OPENING, signature, signatures_and_openings
from pipelines.text.words import joined_words, words


def texts(count):
    rng = random.Random(0)
    latin = ["el", "Año", "ÉL", "7", "—", "“sí”", "?", " ", "\n", "\xa0", "€", "a.b", "µ"]
    others = ["col·legi", "so\xadft", "e\u0301", "Łódź", "東京", "😀"]
    for _ in range(count):
        pieces = rng.choice([latin, latin + others])
        yield rng.choice(["", " "]).join(rng.choices(pieces, k=rng.choice([0, 1, 3, 5, 8, 300])))


def test_joined_words_are_the_words():
    for text in [*texts(500), "half \ud83d a pair"]:
        assert joined_words(text) == " ".join(words(text))


def test_a_text_has_the_same_minhashes_alone_and_among_others():
    found = list(map(words, texts(300)))
    # A hundred runs of four words.
    alone = [(signature(own), signature(own[:103])[: OPENING.byte_width]) for own in found]
    assert list(signatures_and_openings(list(map(" ".join, found)))) == alone
    assert list(signatures_and_openings([""])) == [(signature([]), signature([])[:48])]
    assert not list(signatures_and_openings([]))
