"""What cleaning leaves, takes and costs: python -m tests.speed.cleaning"""

import re
import time
from collections import Counter

from pipelines.text.furniture import clean, learn
from tests.text.corpora import json_lines
from tests.text.planted import SET_ASIDE, TUNED, real_articles, score

STAMP = re.compile(r"Actualizado:|\d\d/\d\d/\d{4} \d\d:\d\d")
GLUED = re.compile(r"[a-záéíóúñ]{2}[»”)]?[.!?][«¿¡]?[A-ZÁÉÍÓÚÑ][a-záéíóúñ]")


def real_outlet(site):
    rows = [row for row in json_lines("pairs/es-2016.jsonl") if site in row["url"]]
    start = time.process_time()
    furniture = learn(row["article"] for row in rows)
    learned = time.process_time()
    texts = [clean(row["article"], furniture, row["title"], row["summary"]).text for row in rows]
    return {
        "stamped": sum(bool(STAMP.search(text)) for text in texts) / len(rows),
        "glued": sum(bool(GLUED.search(text)) for text in texts) / len(rows),
        "ms to learn": 1000 * (learned - start) / len(rows),
        "ms to clean": 1000 * (time.process_time() - learned) / len(rows),
    }


def planted(outlets, joint, shares=(1, 0.4)):
    """The share of planted words that is left, and of the articles' own words that stay."""
    total = Counter()
    for language, sets in outlets.items():
        articles = real_articles(language)
        for seed, templates in enumerate(sets):
            for share in shares:
                total += score(templates, language, articles, joint, share, seed)
    return total["left"] / total["planted"], 1 - total["lost"] / total["own"]


def main():
    for site in ("publico.es", "abc.es", "eldiario.es"):  # the first is set aside
        print(site, {name: round(value, 3) for name, value in real_outlet(site).items()})
    for name, outlets in (("set aside", SET_ASIDE), ("tuned", TUNED)):
        for joint in ("\n", " ", ""):
            left, stay = planted(outlets, joint)
            print(f"{name}, joined by {joint!r}: {left:.1%} left, {stay:.2%} of own words stay")


if __name__ == "__main__":
    main()
