"""Three sites, an archive and a dump server, with stories for both corpora and faults to order."""

from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

from pipelines.samples import page_html
from tests.invented import headline, prose, story
from tests.servers import hostile
from tests.servers.dumps import DumpServer, make_dump
from tests.servers.wayback import Wayback
from tests.servers.web import Site

PAGES = 48
# Pages that never come whole from their site. The archive has the first of each kind.
LASTING = {1: hostile.endless, 2: hostile.bomb, 3: hostile.loop}
LASTING |= {number + 10: fault for number, fault in LASTING.items()}
WRONG_CHARSET, ARCHIVED, LAST_ARCHIVED = 5, range(20, 30), 29
ACCENTS = "señorío"
CONFIG = """[network]
host_delay = 0.0
archive_rate = 500.0
index_rate = 500.0
archive_connections = 2
archive_pause = 0.05
backoff = 0.005
retries = 4
read_timeout = 1.0
page_timeout = 1.5
outage_pause = 0.1
max_size = 8000000
"""


def path_of(number):
    return f"/2009/03/13/story-{number:02}-"


def page(number):
    # Inside a sentence, since a sentence that every page had would be cleaned away.
    text = f"{prose(number, 9, version=1)[:-1]} {ACCENTS}."
    standfirst = prose(number, 1, version=2)
    fields = {"title": headline(number), "standfirst": standfirst, "date": "2009-03-13"}
    return page_html(fields | {"text": text})


@contextmanager
def open_world():
    """`faults[number]` lists what the next requests for a page get."""
    with ExitStack() as stack:
        sites = [stack.enter_context(Site(f"127.0.0.{n}")) for n in (1, 2, 3)]
        archive, dumps = stack.enter_context(Wayback()), stack.enter_context(DumpServer())
        urls, faults = [], {}
        for number in range(PAGES):
            site, path, html = sites[number % 3], path_of(number), page(number)
            urls.append(site.url(path))
            if number in LASTING:
                site.handle(path, LASTING[number])
            elif number == WRONG_CHARSET:
                site.add(path, html, headers={"Content-Type": "text/html; charset=iso-8859-1"})
            elif number not in ARCHIVED:
                site.handle(path, hostile.at_first(faults.setdefault(number, []), html))
            if number in ARCHIVED or number in (1, 2, 3):
                archive.add(urls[-1], "20090315101112", html)
        for first, site in enumerate(sites):
            site.add("/sitemap.xml", "\n".join(urls[first::3]))
        xml = make_dump("en", [story(number, [url]) for number, url in enumerate(urls)])
        dump = dumps.add_legacy("en", "20261101", xml)
        Path("world.toml").write_text(CONFIG)
        online = ["--config", "world.toml", "--contact", "tests@example.org", "--allow-private"]
        online += ["--wayback-url", archive.url]

        def commands(work, out, jobs=2):
            common = ["--work", str(work), "--jobs", str(jobs)]
            download = ["--lang", "en", "--dumps-url", dumps.url]
            outlets = [*(site.url() for site in sites), "--since", "2009", "--until", "2009-06"]
            return SimpleNamespace(
                wikinews=["wikinews", "build", "--out", str(out), *download, *online, *common],
                crawl=["dacsa", "crawl", *outlets, *online, *common],
                dacsa=["dacsa", "build", "--out", str(out), *common],
            )

        yield SimpleNamespace(
            sites=sites, archive=archive, dumps=dumps, dump=dump, faults=faults, commands=commands
        )


def content(folder):
    """Every row by its split, and every rejection, less the times when live pages were fetched."""
    import pyarrow.parquet as pq

    found = {}
    for path in Path(folder).rglob("*.parquet"):
        rows = found[path.relative_to(folder).as_posix()] = pq.read_table(path).to_pylist()
        for source in (source for row in rows for source in row.get("sources", [row])):
            if not source.get("archive_url"):
                source.pop("captured_at", None)
    return found
