"""A page's address, date, title and standfirst, on invented pages."""

import json
import subprocess
import sys

import pytest

from pipelines.web.extract import extract_article
from tests.invented import prose
from tests.web.test_extract import BODY, LEAD, TEASERS, TEXT, TITLE, described, page

STORY = "https://gazette.test/city/tram-returns"
LINES = ["The depot has stood empty since the flood", "Trams return in June", "Fares stay put"]


def linked_data(**fields):
    return f'<script type="application/ld+json">{json.dumps(fields)}</script>'


@pytest.mark.parametrize("lines", [LINES, LINES[::-1], [LINES[1], LINES[0], LINES[2]]])
@pytest.mark.parametrize(
    ("start", "between", "end"),
    [
        ('<p class="standfirst">', "<br>", "</p>"),
        ('<ul class="summary"><li>', "</li><li>", "</li></ul>"),
        ('<div class="standfirst"><p>', "</p><p>", "</p></div>"),
    ],
)
def test_a_standfirst_keeps_its_short_lines(lines, start, between, end):
    found = page(f"{start}{between.join(lines)}{end}<div>{BODY}</div>")
    assert (found.summary.replace("\n", " "), found.text) == (" ".join(lines), TEXT)


def test_a_byline_under_a_standfirst_is_no_part_of_it():
    assert page(f'<p class="lead">{LEAD}<br>By Ann Reed</p><div>{BODY}</div>').summary == LEAD


def test_a_standfirst_is_known_by_its_place_alone():
    found = page(f'<div class="x1">{LEAD}</div><div class="x2">{BODY}</div>')
    assert (found.summary, found.summary_origin, found.text) == (LEAD, "page", TEXT)


def test_a_headline_repeated_after_a_kicker_is_no_standfirst():
    head = f'<meta property="og:title" content="{TITLE}">'
    kicker = "The long story of the harbour works"
    found = page(f"<h2>{kicker}: {TITLE}</h2><p>{LEAD}</p><div>{BODY}</div>", head)
    assert kicker not in found.summary


@pytest.mark.parametrize(
    ("description", "kept"),
    [
        ("The council promised trams by June, and the passengers are still waiting…", True),
        ("The council promised trams by June, and the passengers are still waiting […]", False),
        ("The council promised trams by June, and the passengers are waiting for a...", False),
        ("The council promised trams by June, and the waiting passeng…", False),
        ("Passengers were waiting in June for the trams that the council…", False),
    ],
)
def test_a_writers_ellipsis_is_not_a_cut(description, kept):
    first = "Passengers were waiting in June for the trams that the council promised to passengers."
    found = page(f"<div><p>{first}</p>{BODY}</div>", described(description))
    assert found.summary == (description if kept else "")


@pytest.mark.parametrize("home", ["https://gazette.test", "https://gazette.test/en/index.html"])
@pytest.mark.parametrize(
    "tag", ['<meta property="og:url" content="{}">', '<link rel="canonical" href="{}">']
)
def test_the_home_page_is_not_a_storys_address(home, tag):
    head = tag.format(home)
    article = {"@type": "NewsArticle"}
    assert page(head=head + linked_data(**article, url=STORY)).url == STORY
    assert page(head=head + linked_data(**article, mainEntityOfPage={"@id": STORY})).url == STORY
    assert page(head=head + linked_data(**article)).url == ""
    assert page(head=head, url=STORY).url == STORY
    title = "The trams will return to the old town in June"
    assert extract_article(f"<title>{title}</title>{head}<h1>{title}</h1>{BODY}".encode()).url == ""


def test_a_saved_home_page_is_still_known_by_its_address():
    head = '<title>Gazette</title><link rel="canonical" href="https://gazette.test/">'
    assert extract_article(f"{head}{TEASERS}".encode()).url == "https://gazette.test/"


def published(time):
    return f'<meta property="article:published_time" content="{time}">'


@pytest.mark.parametrize(
    ("head", "line", "day"),
    [
        (linked_data(**{"@type": "Recipe"}, datePublished="2018-04-17"), "", "2018-04-17"),
        (linked_data(**{"@type": "WebSite"}, datePublished="2001-01-05"), "", None),
        ("", '<abbr class="published" title="2018-04-17T09:00">09:00</abbr>', "2018-04-17"),
        ("", "<h3>17.04.2018</h3>", "2018-04-17"),
        ("", "<div>City, 17.04.18</div>", "2018-04-17"),
        ("", f"<p>Bern, 17 April 2018 - {prose('tram', 2)}</p>", "2018-04-17"),
        ("", f"<p>It closed on 17 April 2018 - {prose('tram', 2)}</p>", None),
        ("", '<h5 class="entry-date"><a href="/1">17 April 2018</a></h5>', "2018-04-17"),
        ("", '<main><ul class="byline"><li class="date">17 April 2018</ul></main>', "2018-04-17"),
        ("", "<div>Version 17.4.18</div>", None),
        ('<script>s={"publishedAt":"2018-04-17"}</script>', "", "2018-04-17"),
        ('<script>s=[{pubDate:"2018-04-17"},{pubDate:"2018-05-01"}]</script>', "", None),
        (published("2018-04-18T01:30:00Z"), "<div>April 17, 2018</div>", "2018-04-17"),
        (published("2018-04-18T15:30:00Z"), "<div>April 17, 2018</div>", "2018-04-18"),
    ],
)
def test_dates(head, line, day):
    assert page(f"{line}<div>{BODY}</div>", head).date == day


def test_the_mastheads_day_is_the_captures():
    html = f"<header><div>Tuesday, April 17, 2018</div></header><h1>{TITLE}</h1>{BODY}"
    assert extract_article(html.encode()).date is None


@pytest.mark.parametrize(
    ("stated", "shown"),
    [
        ("Old town - Trams return after nine long years", "{}"),
        ("Trams return after nine long years", "<span>Transport</span>{}"),
        ("Trams return after nine long years", "{} | The Gazette"),
        ("Transport: Trams return at last", "<i>Transport</i> Trams return at last"),
    ],
)
def test_titles(stated, shown):
    html = f"<title>{stated}</title><h1>{shown.format(stated)}</h1><p>{prose('tram', 3)}</p>"
    assert extract_article(html.encode()).title == stated


def test_only_the_child_process_loads_the_extractor():
    code = (
        "import sys; from pipelines.web.extract import extract_safely, extract_files;"
        f"assert extract_safely({BODY.encode()!r}).text;"
        "assert not {'chardet', 'pycld2', 'rapidfuzz'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
