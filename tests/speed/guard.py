"""The source guard under cross-validation by story: python -m tests.speed.guard

Each fold is judged with the threshold that does best on the other folds. The stock phrases and the
other limits are not refitted. Real junk is scarce, so more is made from other stories and pages.
"""

import hashlib
import random
import re
import tarfile
from collections import Counter
from unittest.mock import patch

import pyarrow as pa

from pipelines.text.sentences import sentences
from pipelines.web.extract import extract_article
from tests.real import real
from tests.text.corpora import json_lines
from wikinewssum.guard import verdicts
from wikinewssum.guard.judge import candidate

FOLDS = 5
THRESHOLDS = (0.08, 0.11, 0.14, 0.17)
# Home, tag, search and error pages, by their file names.
NO_ARTICLE = re.compile(
    "(tagtregua|peoplesearch|footersubscribe|euworld0_en|examplecom|travelgcca|sydneyeduau|wwforgbr"
    "|wwforjp|govcn|nytimescom|nytimescomglobal|wiredcom|archiveorg|archiveorgweb|mysitecom"
    "|fdsyspkgpl|machetecompage2)$"
)


def number_of(title):
    return int(hashlib.sha256(title.encode()).hexdigest(), 16)


def other_pages():
    with tarfile.open(real("pages-mixed/pages.tar.gz")) as archive:
        files = [
            archive.extractfile(file).read() for file in archive if NO_ARTICLE.search(file.name)
        ]
    # The extractor refuses many of them itself, and those never reach the guard.
    pages = [page for page in map(extract_article, files) if page.text and not page.problem]
    return [{"title": p.title, "text": p.text, "language": p.language or "und"} for p in pages]


def examples():
    """(story, kind, source), where every kind but "good" is junk."""
    stories = json_lines("wikinewssum/stories.jsonl")
    labels = {
        (row["title"], row["url"]): row["label"]
        for row in json_lines("wikinewssum/source-labels.jsonl")
    }
    labelled = [(s, labels[s["title"], x["url"]], x) for s in stories for x in s["sources"]]
    yield from (example for example in labelled if example[1] != "unsure")
    good = [(story, source) for story, label, source in labelled if label == "good"]
    rng, pages = random.Random(0), other_pages()
    for story, source in {story["title"]: (story, source) for story, source in good}.values():
        topics = set(story["categories"])
        others = [x for s, x in good if s is not story]
        near = max(
            (s for s, _ in good if s is not story), key=lambda s: len(topics & set(s["categories"]))
        )
        opening = " ".join(sentences(source["text"]))[:400].rpartition(" ")[0]
        headlines = [story["title"], *(x["title"] for x in rng.sample(others, 12))]
        yield story, "another story", rng.choice(others)
        yield story, "nearest story", next(x for s, x in good if s is near)
        yield story, "home, tag or error page", source | rng.choice(pages)
        yield story, "teaser", source | {"text": opening + rng.choice(["...", "… More »", " […]"])}
        yield story, "index with the headline", source | {"text": "\n".join(headlines)}


def judged(found, threshold):
    pages = [
        candidate(n, story | {"date": None}, {"url": x["url"], "title": None, "date": None}, x)
        for n, (story, _, x) in enumerate(found)
    ]
    with patch.object(verdicts, "_UNRELATED", threshold):
        table = verdicts.guard_pages(pa.Table.from_pylist(pages, verdicts.CANDIDATE))
    return table["reason"].to_pylist()


def cross_validated(found):
    """Each example's reason, from the threshold chosen without its story."""
    reasons = {threshold: judged(found, threshold) for threshold in THRESHOLDS}
    folds = [number_of(story["title"]) % FOLDS for story, _, _ in found]

    def merit(threshold, fold):
        seen = [n for n in range(len(found)) if folds[n] != fold]
        rates = shares([found[n] for n in seen], [reasons[threshold][n] for n in seen])
        # The aim is to miss 15% of junk and lose 3% of good sources, so a loss weighs five times.
        return (rates["junk"] + rates["another story"]) / 2 - 5 * rates["good"]

    best = [max(THRESHOLDS, key=lambda t: merit(t, fold)) for fold in range(FOLDS)]
    return [reasons[best[fold]][n] for n, fold in enumerate(folds)], best


def shares(found, reasons):
    dropped = Counter(kind for (_, kind, _), why in zip(found, reasons, strict=True) if why)
    return {kind: dropped[kind] / n for kind, n in Counter(kind for _, kind, _ in found).items()}


def main():
    found = list(examples())
    reasons, best = cross_validated(found)
    print("Thresholds chosen:", best)
    for name, every in (("The third of the stories set aside", 3), ("All stories", 1)):
        kept = [n for n, (story, _, _) in enumerate(found) if not number_of(story["title"]) % every]
        totals = Counter(found[n][1] for n in kept)
        dropped = Counter(found[n][1] for n in kept if reasons[n])
        print(
            name,
            *(f"  {kind}: {dropped[kind]} of {n} dropped" for kind, n in totals.items()),
            sep="\n",
        )


if __name__ == "__main__":
    main()
