"""Generated Wikinews dumps, and a cheap loopback web with their sources and newspapers (Linux).

Real sentences are drawn at random, so languages and words are real. A page is computed from its
number, so the server holds none.
"""

import asyncio
import bz2
import gzip
import multiprocessing
import random
import re
import resource
from contextlib import contextmanager
from functools import cache

from pipelines.text.sentences import sentences
from tests.commands import json_lines
from tests.real import real
from tests.servers.dumps import make_dump

HOSTS, PAGES_PER_STORY, NEWSPAPERS = 400, 3, 20
_LANGUAGES = ("en", "es", "en", "es", "ca")
_WIKITEXT = {
    "en": ("date|March 14, 2009", "Sources", "source|url={}|title={}", "publish"),
    "es": ("fecha|14 de marzo de 2009", "Fuentes", "fuente|url={}|título={}", "publicado"),
    "ca": ("data|14 de març de 2009", "Fonts", "font|url={}|títol={}", "publicat"),
}
# Of 20 pages. An archived or gone page gives 404 on its site, and junk a notice with status 200.
_FATES = ["live"] * 15 + ["archived"] * 3 + ["gone", "junk"]
_CAPTURED = "20090315101112"
_MEMENTO = "Memento-Datetime: Sun, 15 Mar 2009 10:11:12 GMT\r\n"
_NOTICE = "Sorry, the page you requested could not be found. It may have been moved or deleted."
# No markup and no address gets from the real text into a dump.
_PLAIN = re.compile(r"[A-Z][\w ,'’-]{60,260}\.")


@cache
def _pool(language):
    if language == "ca":
        texts = re.split(r"[\t\n]", real("pairs/ca-vilaweb.tsv").read_text("utf-8"))
    elif language == "es":
        texts = [r["article"] for r in json_lines(real("pairs/es-2016.jsonl").read_text("utf-8"))]
    else:
        rows = json_lines(real("multinews/examples.jsonl").read_text("utf-8"))
        texts = [text for row in rows for text in row["documents"]]
    found = {sentence for text in texts for sentence in sentences(text, language)}
    return sorted(filter(_PLAIN.fullmatch, found))


def _topic(story):
    """A story's language and title, and the sentences that it and its sources draw on."""
    language = _LANGUAGES[story % len(_LANGUAGES)]
    drawn = random.Random(story).sample(_pool(language), 41)
    return language, f"{' '.join(drawn[0].split()[:8]).strip('.,')} {story}", drawn[1:]


def _wikitext(story, origins):
    language, title, drawn = _topic(story)
    date, heading, source, published = _WIKITEXT[language]
    lines = [f"{{{{{date}}}}}", *(" ".join(drawn[n : n + 2]) + "\n" for n in range(0, 10, 2))]
    lines.append(f"== {heading} ==")
    for page in range(story * PAGES_PER_STORY, (story + 1) * PAGES_PER_STORY):
        # A few hosts are cited far more than the rest: the first has one page in 20.
        origin = origins[int(len(origins) * random.Random(f"host {page}").random() ** 2)]
        lines.append(f"*{{{{{source.format(f'{origin}/news/{page}', title)}}}}}")
    return title, "\n".join([*lines, f"{{{{{published}}}}}"])


def write_dumps(folder, stories, origins):
    paths = []
    for language in _WIKITEXT:
        numbers = (n for n in range(stories) if _LANGUAGES[n % len(_LANGUAGES)] == language)
        xml = make_dump(language, (_wikitext(number, origins) for number in numbers))
        paths.append(folder / f"{language}wikinews.xml.bz2")
        paths[-1].write_bytes(bz2.compress(xml))
    return paths


@cache
def _furniture(language):
    """What surrounds an article: a script, a menu and a column of other headlines."""
    rng = random.Random(language)
    script = ";".join(f"window.slot{n}={{id:'{rng.getrandbits(32):x}',w:300}}" for n in range(500))
    links = [
        f'<li class="item"><a href="/section/{n}">{" ".join(line.split()[: 2 + n // 15])}</a></li>'
        for n, line in enumerate(rng.sample(_pool(language), 120))
    ]
    return (
        f"<script>{script}</script></head><body><nav><ul>{''.join(links[:60])}</ul></nav>",
        f"<aside><ul>{''.join(links[60:])}</ul></aside><footer>© 2009</footer></body></html>",
    )


def _page(page, junk=False):
    language, title, drawn = _topic(page // PAGES_PER_STORY)
    rng = random.Random(f"text {page}")
    lines = rng.sample(drawn[10:], 18) + rng.sample(drawn[:10], 2)
    paragraphs = [" ".join(lines[n : n + 2]) for n in range(0, len(lines), 2)]
    if junk:
        title, paragraphs = "Page not found", [_NOTICE] * 2
    return _html(language, title, paragraphs)


def _article(number):
    """A newspaper's page, with a standfirst in the article's words."""
    language, title, drawn = _topic(number)
    said = random.Random(number).choices(re.findall(r"\w+", " ".join(drawn[:20])), k=22)
    standfirst = f'<p class="standfirst">{" ".join(said).capitalize()} {number}.</p>'
    return _html(language, title, [" ".join(drawn[n : n + 2]) for n in range(0, 20, 2)], standfirst)


def sitemaps(origins, pages):
    """The addresses of the newspapers' sitemaps, which share `pages` articles among them."""
    each = pages // NEWSPAPERS
    return [f"{origins[n]}/sitemap-{n * each}-{each}.xml" for n in range(NEWSPAPERS)]


def _html(language, title, paragraphs, standfirst=""):
    before, after = _furniture(language)
    return (
        f'<!doctype html><html lang="{language}"><head><meta charset="utf-8"><title>{title}</title>'
        f'<meta property="article:published_time" content="2009-03-13">{before}'
        f"<main><article><h1>{title}</h1>{standfirst}"
        f"<p>{'</p><p>'.join(paragraphs)}</p></article></main>{after}"
    )


def _answer(host, path):
    """Status, headers and body, as a site or as the archive, which has no junk page's original."""
    if listed := re.fullmatch(r"/sitemap-(\d+)-(\d+)\.xml", path):
        first, count = map(int, listed.groups())
        urls = (f"http://{host}/2009/03/13/story-{n}" for n in range(first, first + count))
        return 200, "", f"<urlset>{''.join(f'<url><loc>{u}</loc></url>' for u in urls)}</urlset>"
    if story := re.fullmatch(r"/2009/03/13/story-(\d+)", path):
        return 200, "", _article(int(story[1]))
    asked = re.fullmatch(r"(?:/web/(\d+)id_/(http://[^/]+))?/news/(\d+)", path)
    if not asked:
        return 200 if path.startswith("/cdx/") else 404, "", ""
    timestamp, origin, page = asked[1], asked[2], int(asked[3])
    fate = random.Random(f"fate {page}").choice(_FATES)
    if not timestamp:
        return (200, "", _page(page, fate == "junk")) if fate in ("live", "junk") else (404, "", "")
    if fate in ("gone", "junk"):
        return 404, "", ""
    if timestamp != _CAPTURED:
        return 302, f"Location: /web/{_CAPTURED}id_/{origin}/news/{page}\r\n", ""
    return 200, _MEMENTO, _page(page)


class _Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        if self.received.endswith(b"\r\n\r\n"):
            request = self.received.decode()
            host = re.search(r"(?im)^host: (\S+)", request)[1]
            status, headers, text = _answer(host, request.split()[1])
            body, self.received = gzip.compress(text.encode(), 1, mtime=0), b""
            headers += "Content-Type: text/html; charset=utf-8\r\nContent-Encoding: gzip\r\n"
            head = f"HTTP/1.1 {status} X\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
            self.transport.write(head.encode() + body)


async def _listen(pipe):
    loop = asyncio.get_running_loop()
    hosts = [f"127.0.{1 + n // 250}.{1 + n % 250}" for n in range(HOSTS + 1)]
    servers = [await loop.create_server(_Connection, host, 0) for host in hosts]
    pipe.send(["http://{}:{}".format(*server.sockets[0].getsockname()) for server in servers])
    await asyncio.Event().wait()


def _serve(pipe):
    resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
    asyncio.run(_listen(pipe))


@contextmanager
def served():
    """Yield the archive's address and those of the sites, all served by one other process."""
    for language in _WIKITEXT:
        _furniture(language)
    pipe, other_end = multiprocessing.Pipe()
    server = multiprocessing.Process(target=_serve, args=(other_end,), daemon=True)
    server.start()
    try:
        archive, *origins = pipe.recv()
        yield archive, origins
    finally:
        server.terminate()
        server.join()
