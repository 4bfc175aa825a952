"""Quality floors on real pages."""

import gzip
import tarfile

import pytest

from pipelines.web.extract import extract_article
from tests.real import real
from tests.speed.extract import (
    body_f1,
    labelled,
    paragraph_figures,
    segment_figures,
    standfirst_figures,
)


def extracted(name):
    return [(page, extract_article(page["body"], page["url"])) for page in labelled(real(name))]


def test_bodies():
    assert body_f1(extracted("pages-body")) >= 0.97


def test_paragraphs():
    assert paragraph_figures(extracted("pages-paragraphs"))["F1"] >= 0.95


def test_pages_of_all_kinds():
    figures = segment_figures(extracted("pages-segments"))
    assert figures["snippet F1"] >= 0.94
    assert figures["missed whole"] <= 10


def test_standfirsts_and_dates():
    figures = standfirst_figures(extracted("pages-standfirst"))
    assert figures["right"] >= 0.85
    # The aim is 0.02. Two labels of 91 name a first paragraph that is set like all the others.
    assert figures["left"] <= 0.025
    assert figures["lost"] <= 0.15
    assert figures["dates"] >= 0.95
    assert figures["body"] >= 0.92


def test_spanish_and_catalan_pages():
    files = sorted(real("pages-es-ca").glob("*.gz"))
    found = {f.name.split(".")[0]: extract_article(gzip.decompress(f.read_bytes())) for f in files}
    assert all(page.text and page.title and page.date for page in found.values())
    assert {name for name, page in found.items() if page.language == "ca"} == {
        "ara",
        "naciodigital",
    }
    assert sum(page.summary_origin == "page" for page in found.values()) >= 0.85 * len(found)


@pytest.fixture(scope="module")
def mixed():
    with tarfile.open(real("pages-mixed/pages.tar.gz")) as archive:
        return [extract_article(archive.extractfile(f).read()) for f in archive if f.isfile()]


def test_home_and_tag_pages_are_not_articles(mixed):
    listings = " ".join(page.url for page in mixed if page.problem == "not_an_article")
    assert all(
        part in listings for part in ("/tag/tregua", "wired.com", "nytimes.com/international")
    )
    assert sum(page.problem is None for page in mixed) >= 70


def test_pages_saved_under_an_old_charset_keep_their_letters(mixed):
    assert not [page.url for page in mixed if "Ã©" in page.text or page.text.count("\ufffd") > 5]
