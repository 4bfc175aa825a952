"""Bodies that are hidden, streamed, embedded as JSON or followed by another story."""

import json

import pytest

from tests.invented import headline, prose
from tests.web.test_extract import BODY, PARAGRAPHS, TEXT, TITLE, extract_article, page

OTHER = "".join(f"<p>{part}</p>" for part in prose("frost", 30).split("\n\n"))
ONE, TWO, THREE = (f"<p>{part}</p>" for part in PARAGRAPHS)


@pytest.mark.parametrize(("box", "rank"), [("article", "h1"), ("div", "h1"), ("article", "h2")])
def test_a_longer_story_under_the_first_stays_out(box, rank):
    stories = (TITLE, BODY), (headline("frost") + " at night", OTHER)
    html = "".join(f"<{box}><{rank}>{t}</{rank}><div>{b}</div></{box}>" for t, b in stories)
    assert extract_article(f"<title>{TITLE}</title><main>{html}</main>".encode()).text == TEXT


def test_a_subheading_of_the_headlines_rank_cuts_nothing():
    found = page(f"<div>{ONE}{TWO}<h1>What the harbour board does next</h1>{THREE}</div>")
    assert found.text.endswith(PARAGRAPHS[2])


@pytest.mark.parametrize(
    "place",
    [
        '<!--$?--><template id="B:4"></template><p>Loading the rest.</p><!--/$-->',
        "<template id=P:4></template>",
    ],
)
def test_a_streamed_part_is_read_in_its_place(place):
    late = f'<footer>Daily</footer><div hidden id="S:4">{TWO}</div>'
    assert page(f"<div>{ONE}{place}{THREE}</div>{late}").text == TEXT


def glossed(attributes, css):
    word, rest = PARAGRAPHS[0].split(" ", 1)
    first = f'<p><span class="term">{word}<span {attributes}>GLOSS</span></span> {rest}</p>'
    return page(f"<div>{first}{TWO}{THREE}</div>", f"<style>{css}</style>").text


@pytest.mark.parametrize(
    ("attributes", "css"),
    [
        ('class="k"', "p{color:red}.j, .k{top:0;display: none}.term:hover .k{display:block}"),
        ('class="k"', "@media print{a{display:none}} .term > span.k{visibility:hidden}"),
        ('class="sr-only"', ""),
        ('role="tooltip"', ""),
        ('style="clip:rect(0 0 0 0)"', ""),
    ],
)
def test_hidden_words_leave_their_sentence(attributes, css):
    assert glossed(attributes, css) == TEXT


@pytest.mark.parametrize(
    "css",
    [
        "@media print{.j{display:none}.k{display:none}}",
        ".k{display:none}@media(min-width:40em){.k{display:inline}}",
        ".menu .k{display:none}",
    ],
)
def test_words_that_a_reader_sees_stay(css):
    assert "GLOSS" in glossed('class="k"', css)


@pytest.mark.parametrize("veil", ["noscript", 'div style="display:none"'])
def test_a_page_that_shows_nothing_without_a_script(veil):
    text = prose("port", 15)
    assert page(f"<{veil}><p>" + text.replace("\n\n", "<p>")).text == text


def state(data, head=""):
    source = json.dumps({"props": data}).replace("</", "<\\/")
    return page(f'<script id="__NEXT_DATA__" type="application/json">{source}</script>', head)


@pytest.mark.parametrize(
    "body",
    [
        TEXT,
        BODY,
        PARAGRAPHS,
        [
            {"type": "image", "text": "A quay."},
            *({"type": "text", "content": p} for p in PARAGRAPHS),
        ],
        [{"type": "p", "children": [{"text": p[:9]}, {"text": p[9:]}]} for p in PARAGRAPHS],
    ],
)
def test_a_body_embedded_as_json(body):
    assert state({"body": body}).text == TEXT
    other = {"title": "Growers count the cost of a frost", "body": OTHER}
    assert state({"next": other, "story": {"title": TITLE, "content": body}}).text == TEXT
    assert state({"next": other}).text == ""


@pytest.mark.parametrize(
    ("marks", "head"),
    [
        ({"isPremium": True}, ""),
        ({"access": "subscribers"}, ""),
        ({}, '<meta property="article:content_tier" content="locked">'),
        ({}, '<script type="application/ld+json">{"isAccessibleForFree": "False"}</script>'),
    ],
)
def test_an_embedded_body_that_is_marked_as_paid_is_not_read(marks, head):
    assert state({"body": BODY} | marks, head).text == ""
