import pytest

from pipelines.web.urls import page_key, site_of
from pipelines.web.wayback import parse_playback

IA, URL = "https://web.archive.org", "http://a.example/1?b=2"


@pytest.mark.parametrize(
    ("address", "parts"),
    [
        (f"{IA}/web/20090316081502id_/{URL}", (IA, "20090316081502", URL)),
        (f"{IA}/web/2009/http:/a.example/1?b=2", (IA, "2009", URL)),
        (f"{IA}/web/2009/a.example/1?b=2", (IA, "2009", URL)),
        (f"{IA}/2009/{URL}", (IA, "2009", URL)),
        (f"{IA}/web/2009*/{URL}", None),
        (f"{IA}/web/2/{URL}", (IA, "", URL)),
        (f"{IA}/web/2009/{IA}/web/2005/{URL}", (IA, "2009", f"{IA}/web/2005/{URL}")),
        (f"http://mirror.example:8/w/web/2009/{URL}", ("http://mirror.example:8/w", "2009", URL)),
        (f"//web.archive.org/web/2009im_/{URL}", ("//web.archive.org", "2009", URL)),
        (f"/web/2009/{URL}", ("", "2009", URL)),
        ("http://paper.example/web/2009/story", None),
        (f"http://paper.example/share?u={IA}/web/2009/{URL}", None),
        ("https://archive.org/details/film", None),
    ],
)
def test_playback_addresses(address, parts):
    assert parse_playback(address) == parts


@pytest.mark.parametrize("archive", [IA, "http://mirror.example", f"{IA}/web/2012/{IA}"])
def test_a_capture_is_the_page_that_it_copies(archive):
    address = f"{archive}/web/2009/{URL}"
    assert (page_key(address), site_of(address)) == ("a.example/1?b=2", "a.example")


def test_escapes_in_an_old_charset_keep_pages_apart():
    assert page_key("http://a.example/%EC%E8%F0") != page_key("http://a.example/%F1%F3%E4")
    assert page_key("https://www.a.example/a%C3%B1o/?utm_source=x") == "a.example/año"
