from collections import Counter

import pyarrow.parquet as pq
import pytest

import wikinewssum
from pipelines.samples import page_html
from tests.commands import assert_balanced, dropped, json_lines
from tests.invented import prose, source_page, story
from tests.real import real
from tests.speed import guard
from tests.wikinewssum.test_build import only_source
from tests.wikinewssum.test_stories import build, released

FILLER = " Thank you for your patience while we work to give all of our readers a better service."
NEWS = (
    "A ferry ran aground off Port Salnera on Monday, and the coastguard took its 212 passengers to "
    "Vallcendra. The operator, Marinada Lines, blamed fog in the Strait of Orsa for the accident."
)


def guard_reasons(folder):
    rejected = pq.read_table(f"{folder}/rejected.parquet").to_pylist()
    return {
        (row["title"], row["url"]): row["reason"] for row in rejected if row["stage"] == "guard"
    }


def verdict(text, title="", language="en", news=NEWS):
    source = {"url": "http://a.example/1", "text": text, "title": title, "language": language}
    build([released(0), released(1, news=news, sources=[source])])
    return next(iter(guard_reasons("out").values()), None)


def test_quality_on_the_labelled_sample():
    wikinewssum.build("out", stories=real("wikinewssum/stories.jsonl"))
    assert_balanced("out")
    reasons = {key for key, reason in guard_reasons("out").items() if reason != "repeated_source"}
    labels = json_lines(real("wikinewssum/source-labels.jsonl").read_text("utf-8"))
    lost = Counter(row["label"] for row in labels if (row["title"], row["url"]) in reasons)
    assert lost["junk"] >= 12
    assert lost["good"] <= 3


def test_floor_under_cross_validation():
    found = list(guard.examples())
    dropped = guard.shares(found, guard.cross_validated(found)[0])
    assert dropped.pop("good") <= 0.03
    # A story on the same subject is often a fair source too.
    assert dropped.pop("nearest story") >= 0.35
    assert min(dropped.values()) >= 0.85


@pytest.mark.parametrize(
    ("text", "language", "reason"),
    [
        (NEWS[:140] + "... Full story »", "en", "paywall"),
        (
            "Ferry aground off Port Salnera\nCoastguard gets new boat\nFog on Monday\n" * 3,
            "en",
            "not_an_article",
        ),
        ("Главная Политика Экономика Спорт Культура Погода Контакты " * 3, "ru", "not_an_article"),
        ("Η σελίδα που ζητήσατε δεν βρέθηκε. " * 4, "el", "error_page"),
        (
            "جنحت عبارة في الضباب يوم الاثنين، ونقل خفر السواحل جميع الركاب إلى الشاطئ " * 9,
            "ar",
            None,
        ),
        ("เรือข้ามฟากเกยตื้นท่ามกลางหมอกหนาเมื่อวันจันทร์ ผู้โดยสารทุกคนปลอดภัย " * 6, "th", None),
        ("Ferry passengers, Port Salnera\n" + "2007 41,200 38,950\n" * 9, "en", None),
    ],
)
def test_shape_tells_teasers_and_menus_from_sources(text, language, reason):
    assert verdict(text, language=language) == reason


@pytest.mark.parametrize(("date", "kept"), [("2009-03-13", 2), ("2012-06-01", 1)])
def test_later_story_on_the_same_subject(web, date, kept):
    text = f"{prose(1, 3, version=2)} {prose(7, 5)}"
    url = web.site.add("/b", page_html({"title": "A day", "text": text, "date": date}))
    title, wikitext = story(1, [web.site.add("/a", source_page(1)), url])
    wikitext = wikitext.replace(f"url={url}", f"url={url}|title=Ferry aground in thick fog")
    (row,) = web.build([(title, wikitext)]).rows()
    assert len(row["sources"]) == kept


def test_sources_swapped_between_real_stories_are_caught():
    rows = json_lines(real("multinews/examples.jsonl").read_text("utf-8"))
    stories = [
        released(n, news=row["summary"], sources=[{"url": f"http://s{n}.example/a", "text": text}])
        for n, row in enumerate(rows)
        for text in rows[n - 1]["documents"][:1]
    ]
    build([released("kept"), *stories])
    assert len(guard_reasons("out")) >= 0.8 * len(stories)


@pytest.mark.parametrize(
    ("text", "language", "reason"),
    [
        ("Sorry, the page that you asked for could not be found.", "en", "error_page"),
        ("Die gewünschte Seite wurde leider nicht gefunden.", "de", "error_page"),
        ("Запрошенная страница не найдена.", "ru", "error_page"),
        ("Subscribe today to continue reading.", "en", "paywall"),
        ("Cet article est réservé aux abonnés.", "fr", "paywall"),
        ("Utilizamos cookies propias y de terceros.", "es", "cookie_wall"),
        ("Please verify that you are human.", "en", "bot_wall"),
        ("This domain may be for sale.", "en", "parked_domain"),
        (prose(5), "en", "unrelated"),
    ],
)
def test_each_kind_of_junk_has_its_reason(text, language, reason):
    assert verdict(text + FILLER, language=language) == reason


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("В понедельник паром сел на мель в густом тумане, всех пассажиров спасли. " * 5, "ru"),
        ("周一，一艘渡轮在浓雾中搁浅，海岸警卫队救出了全部乘客。" * 12, "zh"),
        (
            "Lautta ajoi karille sumussa Salneran edustalla, ja 212 matkustajaa vietiin maihin. "
            * 4,
            "fi",
        ),
    ],
)
def test_good_source_in_another_language_or_script_survives(text, language):
    assert verdict(text, language=language) is None


def test_story_about_cookies_keeps_its_source():
    news = "Regulators fined a retailer whose site would use cookies without consent, " + prose(
        3, 2
    )
    assert verdict("The shop may not use cookies. " + prose(3, 6, version=1), news=news) is None


def test_teaser_at_a_wall_goes_and_a_whole_article_with_a_plug_stays():
    plug = " Subscribe now to continue reading."
    assert verdict(prose(3, 4, version=1) + plug, news=prose(3, 2)) == "paywall"
    assert verdict(prose(3, 12, version=1) + plug, news=prose(3, 2)) is None


def test_text_that_recurs_on_a_site_goes_in_any_script():
    text = "Наш сайт переехал, и все старые материалы скоро появятся по новым адресам. " * 5

    def stories(count):
        sources = [{"url": f"http://w{n}.gazeta.example/{n}", "text": text} for n in range(count)]
        return [released(n, sources=[source]) for n, source in enumerate(sources)]

    assert dropped(build([released(9), *stories(3)]))["recurring_text"] == 3
    assert "recurring_text" not in dropped(build([released(9), *stories(2)], "two"))


def test_repeats_and_copies_go_unless_the_preset_is_paper():
    twice = released(1, ["http://a.example/1", "http://b.example/1"])
    twice["sources"][1]["text"] = "Updated at noon. " + twice["sources"][0]["text"]
    copy = released(2)
    copy["news"] = copy["sources"][0]["text"][:300]
    expected = {"repeated_source": 1, "copy_of_source": 1, "story_dropped": 1}
    assert dropped(build([twice, copy])) == expected
    assert dropped(build([twice, copy], preset="paper")) == {}


def test_rejected_page_is_sought_in_the_archive_a_bounded_number_of_times(web):
    def wall(number):
        return page_html({"title": "Notice", "text": f"We use cookies ({number})." + FILLER * 3})

    url, hopeless = web.site.add("/a", wall(0)), web.site.add("/b", wall(0))
    web.archive.add(url, "20090313080000", wall(1))
    good = web.archive.add(url, "20090320080000", source_page(1))
    for day in range(10, 20):
        web.archive.add(hopeless, f"200903{day}080000", wall(day))
    dataset = web.build([story(1, [url, hopeless])])
    assert (only_source(dataset)["archive_url"], dropped(dataset)) == (good, {"cookie_wall": 1})
    assert sum(path.startswith("/web/") and path.endswith("/b") for path in web.archive.paths) <= 4


def test_redirect_to_the_home_page(web):
    web.site.add("/", source_page(8))
    urls = [web.site.redirect("/old", "/"), web.site.add("/a", source_page(1))]
    assert dropped(web.build([story(1, urls)])) == {"redirect_to_home": 1}


@pytest.mark.parametrize(("date", "kept"), [("2009-03-13", 2), ("2021-06-01", 1)])
def test_citation_is_the_evidence_across_scripts(web, date, kept):
    text = "Городской совет утвердил новый бюджет, и школы получат больше денег на ремонт. " * 6
    url = web.site.add("/ru", page_html({"title": "Бюджет утверждён", "text": text, "date": date}))
    title, wikitext = story(1, [web.site.add("/a", source_page(1)), url])
    wikitext = wikitext.replace(f"url={url}", f"url={url}|title=Паром сел на мель в тумане")
    (row,) = web.build([(title, wikitext)]).rows()
    assert len(row["sources"]) == kept


def test_standfirst_is_joined_to_the_body_again(web):
    standfirst, text = prose(1, 1, version=5), prose(1, 9, version=1)
    url = web.site.add("/a", page_html({"title": "A day", "standfirst": standfirst, "text": text}))
    assert only_source(web.build([story(1, [url])]))["text"] == f"{standfirst}\n\n{text}"


@pytest.mark.parametrize("title", ["400 pasajeros, a salvo", "Breaking news: ferri varado"])
def test_headline_that_resembles_a_notice_is_no_notice(title):
    text = "Un ferri encalló el lunes frente a Port Salnera, y el pasaje fue llevado a Vallcendra. "
    assert verdict(text * 4, title, "es") is None


def test_german_story_keeps_its_english_source():
    news = "Nach starkem Regen stehen in München viele Keller unter Wasser, und die Feuerwehr "
    news += "musste mehrere Straßen sperren. Der Pegel soll am Abend wieder sinken."
    text = "Heavy rain flooded cellars across Munich, where firefighters closed several roads. "
    source = {"url": "http://a.example/1", "text": text * 4, "language": "en"}
    assert not dropped(build([released(1, language="de", news=news, sources=[source])]))
