import pytest

from pipelines.errors import NewssumError
from pipelines.text.mediawiki import Page
from wikinewssum.editions import LANGUAGES, load_edition
from wikinewssum.schema import Site
from wikinewssum.wikitext import ArticleReader


def test_there_are_36_editions():
    assert len(LANGUAGES) == 36
    assert {"no", "guw", "shn"} <= set(LANGUAGES)


@pytest.mark.parametrize("code", ["xx", "shared", "../en", ""])
def test_an_unknown_edition_is_a_one_line_error(code):
    with pytest.raises(NewssumError, match=r"^There is no Wikinews edition .*zh\.$"):
        load_edition(code)


@pytest.mark.parametrize("code", LANGUAGES)
def test_every_edition_reads_a_page_whose_names_it_does_not_know(code):
    text = "{{qq|2011-03-09}}\nA dam opened.\n== Zz ==\n{{yy|xx=http://a.example/1}}"
    article = ArticleReader(Site(code)).read(Page(1, "Dam", 0, None, "", text))
    assert (article.news, article.date) == ("A dam opened.", "2011-03-09")
    assert [citation.url for citation in article.citations] == ["http://a.example/1"]


@pytest.mark.parametrize(
    ("code", "date", "expected"),
    [
        ("en", "2005-09-24", "public-domain"),
        ("en", "2005-09-25", "cc-by-2.5"),
        ("en", "2025-01-01", "cc-by-4.0"),
        ("en", None, "unknown"),
        ("fr", "2025-01-02", "cc-by-sa-4.0"),
        ("de", "2026-01-01", "cc-by-2.5"),
        ("it", "2025-01-26", "cc-by-2.5"),
        ("it", "2025-01-30", "unknown"),
        ("it", "2025-02-10", "cc-by-4.0"),
        ("de", None, "cc-by-2.5"),
    ],
)
def test_the_licence_follows_the_date(code, date, expected):
    assert load_edition(code).license(date, []) == expected
