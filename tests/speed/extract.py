"""Extraction beside trafilatura and resiliparse: `python -m tests.speed.extract`.

Each extractor is a command that reads the same files. Its speed is pages for each second of CPU
time, start-up and child processes included. resiliparse is left out unless it can be imported.
"""

import gzip
import hashlib
import json
import re
import resource
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from statistics import harmonic_mean, mean

from pipelines.web.extract import Extracted
from pipelines.web.urls import site_of
from tests.real import REAL

_PEER = """
import gzip, json, sys
{}
for name in sys.argv[1:]:
    print(json.dumps(read(gzip.open(name).read())))
"""
_TRAFILATURA = """
from trafilatura import bare_extraction
def read(body):
    got = bare_extraction(body, with_metadata=True, include_comments=False)
    return got and dict(title=got.title, date=got.date, summary=got.description, text=got.text)
"""
_RESILIPARSE = """
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, detect_encoding
def read(body):
    html = bytes_to_str(body, detect_encoding(body))
    return dict(text=extract_plain_text(html, main_content=True, alt_texts=False))
"""
COMMANDS = {
    "newssum": ["-m", "pipelines", "extract", "--jobs", "1"],
    "trafilatura": ["-c", _PEER.format(_TRAFILATURA)],
    "resiliparse": ["-c", _PEER.format(_RESILIPARSE)],
}


def labelled(folder):
    lines = (folder / "gold.jsonl").read_text(encoding="utf-8").split("\n")
    rows = [json.loads(line) for line in lines if line]
    return [row | {"body": gzip.decompress((folder / row["file"]).read_bytes())} for row in rows]


def site_number(page):
    return int(hashlib.sha256(site_of(page["url"]).encode()).hexdigest(), 16)


def is_unseen(page):
    """A third of the sites is set aside: nothing is fitted on it."""
    return site_number(page) % 3 == 0


def grams(text, n):
    words = re.findall(r"\w+", (text or "").lower())
    return Counter(tuple(words[i : i + n]) for i in range(max(1, len(words) - n + 1)) if words)


def overlap(found, gold, n):
    """Precision and recall over word n-grams."""
    ours, theirs = grams(found, n), grams(gold, n)
    shared = (ours & theirs).total()
    return shared / max(1, ours.total()), shared / max(1, theirs.total())


def _f1(scores):
    return harmonic_mean([mean(column) for column in zip(*scores, strict=True)])


def body_f1(pairs):
    return _f1([overlap(found.text, gold["text"], 4) for gold, found in pairs])


def shown(found):
    """The body with the standfirst that was taken out of it, since some labels cover both."""
    return f"{found.summary if found.summary_origin == 'page' else ''} {found.text or ''}"


def paragraph_figures(pairs):
    """Optional paragraphs count neither for nor against."""
    scores = []
    for gold, found in pairs:
        needed = [text for text in gold["paragraphs"] if text not in gold["optional"]]
        precision = overlap(shown(found), " ".join(gold["paragraphs"]), 4)[0]
        extra = overlap(shown(found), " ".join(set(gold["optional"]) - {*gold["paragraphs"]}), 4)[0]
        scores.append((min(1, precision + extra), overlap(shown(found), " ".join(needed), 4)[1]))
    return {"F1": _f1(scores)}


def snippets_in(found, snippets):
    text = " ".join(shown(found).split())
    return [snippet for snippet in snippets if " ".join(snippet.split()) in text]


def segment_figures(pairs):
    right = [len(snippets_in(found, gold["with"])) for gold, found in pairs]
    wrong = sum(len(snippets_in(found, gold["without"])) for gold, found in pairs)
    wanted = [len(gold["with"]) for gold, _ in pairs]
    return {
        "snippet F1": 2 * sum(right) / (sum(right) + wrong + sum(wanted)),
        "missed whole": sum(want and not got for want, got in zip(wanted, right, strict=True)),
        "dates": _dates(pairs),
    }


def _dates(pairs):
    return mean(float(found.date == gold["date"]) for gold, found in pairs if gold["date"])


def is_right(gold, found):
    return harmonic_mean(overlap(found.summary, gold["summary"], 1)) >= 0.9


def is_left(gold, found):
    # Where the labelled body repeats the standfirst, so may ours.
    share = [overlap(text, gold["summary"], 4)[1] for text in (found.text, gold["text"])]
    return share[0] >= 0.8 > share[1]


def loses_paragraph(gold, found):
    return found.summary_origin == "page" and overlap(found.summary, gold["text"], 4)[0] >= 0.5


def standfirst_figures(pairs):
    having = [pair for pair in pairs if pair[0]["summary"]]
    return {
        "right": mean(is_right(*pair) for pair in having),
        "left": mean(is_left(*pair) for pair in having),
        "lost": mean([loses_paragraph(*pair) for pair in pairs if not pair[0]["summary"]] or [0]),
        "dates": _dates(pairs),
        "titles": mean(
            harmonic_mean(overlap(found.title, gold["title"], 1)) >= 0.9 for gold, found in pairs
        ),
        "body": body_f1(pairs),
    }


SETS = {
    "pages-segments": segment_figures,
    "pages-body": lambda pairs: {"F1": body_f1(pairs)},
    "pages-paragraphs": paragraph_figures,
    "pages-standfirst": standfirst_figures,
}


def show(label, figures):
    print(f"  {label:30}", ", ".join(f"{k} {round(v, 3)}" for k, v in figures.items()), flush=True)


def run(name, files):
    """Each file's result, and the CPU seconds that the command took."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, *COMMANDS[name], *files]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    rows = [json.loads(line) or {} for line in lines]
    return [Extracted(**{k: v for k, v in r.items() if v and k != "file"}) for r in rows], seconds


def main():
    pages = [page | {"set": name} for name in SETS for page in labelled(REAL / name)]
    for title, unseen in (("The sites set aside", True), ("The other sites", False)):
        part = [page for page in pages if is_unseen(page) == unseen]
        files = [Path(REAL, page["set"], page["file"]) for page in part]
        results = {name: run(name, files) for name in COMMANDS if find_spec(name)}
        print(f"{title}: {len(part)} pages")
        for name, (_, seconds) in results.items():
            ratio = results["trafilatura"][1] / seconds
            show(name, {"pages/s": round(len(part) / seconds), "times trafilatura": ratio})
        for folder, figures in SETS.items():
            print(f" {folder}: {sum(page['set'] == folder for page in part)} pages")
            for name, (found, _) in results.items():
                pairs = zip(part, found, strict=True)
                show(name, figures([pair for pair in pairs if pair[0]["set"] == folder]))


if __name__ == "__main__":
    main()
