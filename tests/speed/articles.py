"""Reading speed on one core, against plain mwparserfromhell: python -m tests.speed.articles"""

import subprocess
import tempfile
import time
from pathlib import Path

import mwparserfromhell

import wikinewssum
from tests.commands import NEWSSUM
from tests.servers.dumps import make_dump
from tests.wikinewssum.test_wikitext_real import real_wikinews, real_wikipedia
from wikinewssum.schema import Site
from wikinewssum.wikitext import ArticleReader


def compare(name, pages):
    """`pages` are pairs of an edition and a page. Only pages that get a full parse are timed."""
    readers = {code: ArticleReader(Site(code)) for code, _ in pages}
    pages = [(code, page) for code, page in pages if not readers[code].read(page).skipped]
    start = time.process_time()
    for code, page in pages:
        readers[code].read(page)
    middle = time.process_time()
    for _, page in pages:
        mwparserfromhell.parse(page.text).strip_code()
    ours, plain = middle - start, time.process_time() - middle
    print(
        f"{name}: newssum {len(pages) / ours:.0f} pages/s, "
        f"mwparserfromhell {len(pages) / plain:.0f} pages/s, {plain / ours:.1f} times as fast"
    )


def whole_dump(count):
    """From the file to the last row, through the command and the Python call."""
    texts = [page.text for code, page in real_wikinews() if code == "en"]
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder) / "dump.xml"
        dump.write_bytes(make_dump("en", [(f"S{n}", texts[n % len(texts)]) for n in range(count)]))
        for jobs in (1, 2):
            start = time.perf_counter()
            command = [*NEWSSUM, "wikinews", "articles", dump, "--jobs", str(jobs)]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            middle = time.perf_counter()
            assert sum(1 for _ in wikinewssum.articles(dump, jobs=jobs)) == count
            call = time.perf_counter() - middle
            print(f"{count} pages, {jobs} jobs: command {middle - start:.1f} s, call {call:.1f} s")


if __name__ == "__main__":
    compare("Wikinews", real_wikinews() * 50)
    compare("Wikipedia", [("en", page) for page in real_wikipedia()])
    whole_dump(1500)
    whole_dump(15_000)
