"""The extractor on invented pages."""

import json

import pytest

from pipelines.errors import NewssumError
from pipelines.samples import page_html
from pipelines.web.extract import Extracted, Rules, extract_article
from tests.invented import headline, prose
from tests.web.pdfs import pdf

TITLE, TEXT = headline("port"), prose("port", 9)
PARAGRAPHS = TEXT.split("\n\n")
BODY = "".join(f"<p>{part}</p>" for part in PARAGRAPHS)
LEAD = prose("port", 1, version=5)
TEASERS = "".join(
    f'<div><h2><a href="/{n}">{headline(n)} again</a></h2><p>{prose(n, 1)}</p></div>'
    for n in range(12)
)


def page(inside=BODY, head="", **keywords):
    html = f"<html><head><title>{TITLE} | Daily</title>{head}</head><body><h1>{TITLE}</h1>{inside}"
    return extract_article(html.encode(), **keywords)


def described(text):
    return f'<meta name="description" content="{text}">'


@pytest.mark.parametrize("language", ["en", "es", "ca"])
@pytest.mark.parametrize("sentences", [1, 4, 9])
def test_every_field(language, sentences):
    text = prose("port", sentences, language)
    html = page_html({"title": TITLE, "standfirst": LEAD, "text": text, "date": "2009-03-13"})
    found = extract_article(html.encode(), "http://a.test/1")
    expected = language if sentences > 1 else found.language
    assert found == Extracted(
        TITLE, "2009-03-13", expected, LEAD, "page", text, None, "http://a.test/1"
    )


@pytest.mark.parametrize(
    "markup",
    ["<h2>{}</h2>", "<p><b>{}</b></p>", '<p class="entradilla">{}</p>', '<p class="x7k">{}</p>'],
)
def test_a_displayed_standfirst_leaves_the_body(markup):
    found = page(f"<div>{markup.format(LEAD)}{BODY}</div>", described(LEAD))
    assert (found.summary, found.summary_origin, found.text) == (LEAD, "page", TEXT)


@pytest.mark.parametrize("opening", ["<p>", '<p class="has-drop-cap">'])
def test_a_description_that_copies_the_opening_leaves_it_in(opening):
    found = page(f"<div>{BODY.replace('<p>', opening, 1)}</div>", described(PARAGRAPHS[0]))
    assert (found.summary, found.summary_origin, found.text) == (PARAGRAPHS[0], "meta", TEXT)


@pytest.mark.parametrize(
    "description",
    [TEXT[:90] + "…", TEXT[:90], TITLE, "Breaking stories, weather and sport every morning."],
)
def test_cut_descriptions_headlines_and_slogans_are_no_summary(description):
    found = page(head=described(description))
    assert (found.summary, found.summary_origin, found.text) == ("", None, TEXT)


def test_furniture_and_longer_comments_stay_out():
    one, two, three = (f'<div class="part"><p>{part}</p></div>' for part in PARAGRAPHS)
    other = prose("other", 2)
    found = page(
        f"<div>{one}<figure><figcaption>{other}</figcaption></figure>{two}<p hidden>{other}</p>"
        f'{three}{three}<p>Follow us on <a href="/f">this network</a> for more.</p></div>'
        f'<div id="comments"><p>{prose("talk", 30)}</p></div>'
    )
    assert found.text == TEXT


def test_a_table_layout_with_breaks_under_the_wayback_toolbar():
    found = extract_article(
        f'<title>Daily - {TITLE}</title><link rel="canonical" href="/web/2005/http://a.test/7">'
        f'<div id="wm-ipp-base"><p>{prose("toolbar", 20)}</p></div>'
        '<table><tr><td><a href="/">Home</a><br><a href="/s">Sport</a></td>'
        f"<td><font size=5><b>{TITLE}</b></font><br>March 3, 2005<br><font size=2>"
        f"{'<br><br>'.join(PARAGRAPHS)}</font></td></tr></table>".encode()
    )
    assert found == Extracted(TITLE, "2005-03-03", "en", text=TEXT, url="http://a.test/7")


SPANISH = "El señor Muñoz dijo que la reunión “terminó bien”, y que costó 30 € más de lo previsto."
POLISH = "Według urzędników, którzy przyjechali wczoraj, żadna łódź nie wypłynęła już z portu."
RUSSIAN = "По словам чиновников, которые приехали вчера, ни одна лодка не вышла из порта."


@pytest.mark.parametrize(
    ("text", "actual", "header", "meta"),
    [
        (SPANISH, "cp1252", "", "iso-8859-1"),
        (SPANISH, "cp1252", "iso-8859-1", "utf-8"),
        (SPANISH, "cp1252", "", ""),
        (SPANISH, "utf-8", "", "iso-8859-1"),
        (SPANISH, "utf-8", "x-user-defined", "nonsense"),
        (SPANISH, "utf-16", "", "utf-8"),
        (POLISH, "cp1250", "windows-1250", ""),
        (RUSSIAN, "cp1251", "windows-1251", "iso-8859-1"),
        (RUSSIAN, "cp1251", "", ""),
    ],
)
def test_charsets(text, actual, header, meta):
    body = f'<meta charset="{meta}"><p>{text}</p>'.encode(actual)
    assert extract_article(body, content_type=f"text/html; charset={header}").text == text


@pytest.mark.parametrize(
    ("text", "actual", "stated"),
    [(SPANISH, "cp1252", "utf-8"), (RUSSIAN, "cp1251", "utf-8"), (RUSSIAN, "cp1251", "latin1")],
)
def test_text_in_a_wrong_charset_is_no_article(text, actual, stated):
    found = extract_article(f'<meta charset="{stated}"><p>{text} {text}</p>'.encode(actual))
    assert (found.problem, found.text) == ("wrong_charset", "")


def test_a_stray_byte_does_not_spoil_a_page():
    body = b'<meta charset="utf-8"><meta name="x" content="\xc3">' + f"<p>{SPANISH}</p>".encode()
    assert extract_article(body).text == SPANISH


@pytest.mark.parametrize(
    ("line", "day"),
    [
        ("Published 13 March 2009", "2009-03-13"),
        ("13/03/2009 10:15", "2009-03-13"),
        ("03/13/2009", "2009-03-13"),
        ("03/04/2009", None),
        ("31 February 2009", None),
        ("© 2009", None),
    ],
)
def test_datelines(line, day):
    assert page(f"<div>{line}</div><div>{BODY}</div>").date == day


@pytest.mark.parametrize(("path", "day"), [("story", None), ("2009/03/13/story", "2009-03-13")])
def test_the_time_of_a_capture_is_not_the_date(path, day):
    found = page(url=f"https://web.archive.org/web/20150610120000id_/http://a.test/{path}")
    assert (found.date, found.url) == (day, f"http://a.test/{path}")


def test_a_page_that_a_script_fills_in():
    data = {"@type": "NewsArticle", "articleBody": TEXT, "datePublished": "2020-01-02T23:30-05:00"}
    found = page("", f'<script type="application/ld+json">{json.dumps(data)}</script>')
    assert (found.text, found.date) == (TEXT, "2020-01-02")


@pytest.mark.parametrize(
    "url", ["http://a.test/", "http://a.test/tag/ports", "http://a.test/world"]
)
def test_lists_of_stories_are_not_articles(url):
    html = f"<title>Daily</title><div>{TEASERS}</div>"
    assert extract_article(html.encode(), url).problem == "not_an_article"


def test_an_error_page_keeps_its_words():
    found = extract_article(
        b"<title>Not found</title><h1>Not found</h1><p>This page has moved.</p>"
    )
    assert (found.title, found.text, found.problem) == ("Not found", "This page has moved.", None)


def test_rules_overrule():
    inside = f"<i>Other title</i><div>{BODY}</div><section><p><u>Short lead</u></p>"
    inside += '<p>One.</p><p class="x">Two.</p></section>'
    found = page(inside, rules=Rules("i", "u", "section", ".x"))
    assert (found.title, found.summary, found.text) == ("Other title", "Short lead", "One.")
    assert page(rules=Rules(body=".absent")).text == TEXT
    with pytest.raises(NewssumError, match="body rule"):
        Rules(body="div[")


def test_pdf():
    lines = [
        "The harbour board met on Monday and agreed that the old",
        "quay would close.",
        "Its members said that the repairs would take all winter.",
    ]
    found = extract_article(pdf(lines))
    assert (found.text, found.language) == (f"{lines[0]} {lines[1]}\n\n{lines[2]}", "en")
    assert extract_article(pdf([])).problem == "no_article"
    problems = [extract_article(pdf(lines, pages)).problem for pages in (500, 501)]
    assert problems == [None, "too_large"]


PATHOLOGICAL = {
    "empty": (b"", "no_article"),
    "frames": (b"<frameset><frame src=a></frameset>", "no_article"),
    "picture": (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, "not_text"),
    "json": (b'{"error": "There is no such page here, so try another."}', "not_text"),
    "broken pdf": (b"%PDF-1.4 and no more", "unreadable_pdf"),
    "deep": (b"<div>" * 100_000, "too_large"),
    "deep inline": (b"<span>a" * 5_000, "too_large"),
    "wide": (b"<p>a</p>" * 150_000, "too_large"),
    "deep json": (
        b'<script type="application/ld+json">' + b"[" * 99_999 + b"</script>",
        "no_article",
    ),
}


@pytest.mark.parametrize("name", PATHOLOGICAL)
def test_pathological_pages(name):
    body, problem = PATHOLOGICAL[name]
    assert extract_article(body).problem == problem
