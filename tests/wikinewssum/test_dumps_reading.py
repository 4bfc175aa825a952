import bz2
import gzip
import subprocess
import sys
from pathlib import Path

import pytest

from pipelines.errors import NewssumError
from pipelines.text.mediawiki import Page, read_header, read_pages
from tests.real import real
from tests.servers.dumps import make_dump

PAGES = [
    ("Pont & riu", "Text <b>u</b> &amp; dos\n\n  més "),
    ("Plantilla:Font", "{{{url}}}"),
    ("Pont", "#REDIRECT [[Pont & riu]]"),
]
XML = make_dump("ca", PAGES)


def multistream(xml):
    return b"".join(bz2.compress(line) for line in xml.splitlines(keepends=True))


def write(folder, content, name="dump.xml"):
    (folder / name).write_bytes(content)
    return folder / name


def only_page(folder, inside):
    xml = f"<mediawiki><page><title>T</title><ns>0</ns><id>7</id>{inside}</page></mediawiki>"
    [page] = read_pages(write(folder, xml.encode()))
    return page


@pytest.mark.parametrize("schema", ["0.8", "0.9", "0.10", "0.11"])
@pytest.mark.parametrize(
    ("name", "pack"),
    [("d.xml", bytes), ("d.xml.gz", gzip.compress), ("d.xml-p1p9.bz2", multistream)],
)
def test_every_schema_and_compression(tmp_path, schema, name, pack):
    path = write(tmp_path, pack(make_dump("ca", PAGES, schema=schema)), name)
    when = "2026-05-01T00:00:00Z"
    assert list(read_pages(path)) == [
        Page(1, "Pont & riu", 0, None, when, PAGES[0][1]),
        Page(2, "Plantilla:Font", 10, None, when, "{{{url}}}"),
        Page(3, "Pont", 0, "Pont & riu", when, PAGES[2][1]),
    ]
    assert read_header(path).namespaces == {0: "", 6: "Fitxer", 10: "Plantilla", 14: "Categoria"}


@pytest.mark.parametrize(
    ("lang", "site", "expected"),
    [
        ("nb", "<dbname>nowikinews</dbname>", ("no", "nowikinews")),
        ("nb", "<base>http://no.wikinews.org/wiki/Forside</base>", ("no", "nowikinews")),
        ("nb", "", ("no", "")),
        ("en", "<dbname>guwwikinews</dbname>", ("guw", "guwwikinews")),
        ("de", "<base>http://de.wikipedia.org/wiki/H</base>", ("de", "dewiki")),
        ("fr", "<dbname>my_wiki</dbname>", ("fr", "my_wiki")),
    ],
)
def test_language(tmp_path, lang, site, expected):
    xml = f'<mediawiki xml:lang="{lang}"><siteinfo>{site}</siteinfo></mediawiki>'
    header = read_header(write(tmp_path, xml.encode()))
    assert (header.language, header.database) == expected


def test_newest_revision_wins_in_any_order(tmp_path):
    revisions = [(5, "2010", "old"), (10, "2012", "new"), (9, "2012", "tied"), (11, "2009", "x")]
    inside = "".join(
        f"<revision><id>{id}</id><timestamp>{when}</timestamp><text>{text}</text></revision>"
        for id, when, text in revisions
    )
    assert only_page(tmp_path, inside) == Page(7, "T", 0, None, "2012", "new")


def test_other_slots_and_hidden_text(tmp_path):
    slot = "<content><role>extra</role><text>other</text></content>"
    assert only_page(tmp_path, f"<revision><text>main</text>{slot}</revision>").text == "main"
    old = "<revision><id>1</id><text>old</text></revision>"
    hidden = f'<revision><id>2</id><text deleted="deleted"/>{slot}</revision>'
    assert only_page(tmp_path, old + hidden).text == ""


@pytest.mark.parametrize(
    ("marker", "text", "target"),
    [
        ("<redirect/>", "#WEITERLEITUNG [[Das_Ziel#Teil]]", "Das Ziel"),
        ("", "#redirect:[[Target|label]]", "Target"),
        ("", "#First [[item]]", None),
    ],
)
def test_old_redirects(tmp_path, marker, text, target):
    page = only_page(tmp_path, f"{marker}<revision><text>{text}</text></revision>")
    assert page.redirect == target


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("d.xml", b"", "is empty"),
        ("d.bz2", b"", "is empty"),
        ("d.xml", b"<!DOCTYPE html><html><body>404<br></body></html>", "not a MediaWiki"),
        ("d.xml", b"<rss><page/></rss>", "not a MediaWiki"),
        ("index.txt.bz2", bz2.compress(b"612:1:Main Page\n"), "not a MediaWiki"),
        ("d.xml", b'<!DOCTYPE mediawiki [<!ENTITY a "b">]>' + XML, "not a MediaWiki"),
        ("d.bz2", b"<html>Not found</html>", "corrupt"),
        ("d.bz2", bz2.compress(XML)[:-30], "truncated"),
        ("d.bz2", multistream(XML.removesuffix(b"</mediawiki>\n")), "truncated"),
        ("d.gz", gzip.compress(XML, mtime=0)[:-8] + bytes(8), "corrupt"),
        ("d.xml", XML.replace(b"dos", b"\xff"), "corrupt"),
        ("d.xml", XML.replace(b"dos", b"&nbsp;"), "corrupt"),
        ("d.xml", XML.replace(b"<ns>10</ns>", b""), "has no <ns>"),
        ("d.xml", XML + XML, "corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_get_one_line(tmp_path, name, content, cause):
    path = write(tmp_path, content, name)
    with pytest.raises(NewssumError, match=cause) as error:
        list(read_pages(path))
    assert str(path) in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(("name", "cause"), [("absent.bz2", "No such file"), ("", "directory")])
def test_no_file(tmp_path, name, cause):
    with pytest.raises(NewssumError, match=cause):
        read_header(tmp_path / name)


def test_a_cut_anywhere_fails_and_yields_no_partial_page(tmp_path):
    whole = list(read_pages(write(tmp_path, XML)))
    for length in range(len(XML) - 1):
        pages = []
        with pytest.raises(NewssumError):
            pages.extend(read_pages(write(tmp_path, XML[:length])))
        assert pages == whole[: len(pages)]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_stays_flat(tmp_path):
    path = write(tmp_path, make_dump("en", [("T", "word " * 400)] * 20_000))
    script = (
        "import re, sys; from pipelines.text.mediawiki import read_pages\n"
        "peak = lambda: int(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])\n"
        "before = peak(); print(sum(1 for _ in read_pages(sys.argv[1])), peak() - before)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, path], cwd=Path(__file__).parents[2]
    )
    count, kilobytes = map(int, output.split())
    assert count == 20_000
    assert kilobytes < 3_000


def test_real_export():
    path = real("wikinews/en-export.xml")
    header, page = read_header(path), next(read_pages(path))
    assert (header.language, header.namespaces[14]) == ("en", "Category")
    assert (page.id, page.timestamp) == (2838764, "2018-03-30T17:20:14Z")
    assert "Great Mills" in page.text


def test_real_wikipedia_dump():
    path = real("wikipedia/enwiki-shortened.xml.bz2")
    assert read_header(path).database == "enwiki"
    xml, pages = bz2.decompress(path.read_bytes()), list(read_pages(path))
    assert len(pages) == xml.count(b"<page>")
    assert sum(page.redirect is not None for page in pages) == xml.count(b"<redirect ")
