"""Read one page into an article, or say why it is no news story."""

import re
from dataclasses import replace

from pipelines.text.mediawiki import Page
from wikinewssum.editions import fold
from wikinewssum.schema import Article, Site, story_url
from wikinewssum.wikitext.dates import publication_date
from wikinewssum.wikitext.names import Names
from wikinewssum.wikitext.prepare import MAX_CHARACTERS, Unreadable, hide_opaque
from wikinewssum.wikitext.prose import Prose, render_prose
from wikinewssum.wikitext.sections import is_citation, split_sections
from wikinewssum.wikitext.sources import find_citations
from wikinewssum.wikitext.tree import Link, Nodes, Template, parse, plain, walk

_REDIRECT = re.compile(
    r"\s*#(?:redirect|[^\W\d]{2,20}(?=:?\[\[)|(?-i:[^\Wa-z\d]{2,20}))\s*:?\s*\[\[", re.I
)
_TEMPLATE_NAME = re.compile(r"\{\{([^{}|]{1,200}+)[|}]")
MIN_LISTING_ITEMS = 8
MIN_LISTING_SHARE = 0.85


def is_redirect(page: Page) -> bool:
    return page.redirect is not None or _REDIRECT.match(page.text) is not None


def marked_reason(title: str, text: str, names: Names) -> str | None:
    """A reason that shows in the title or in a template's name, and so needs no parse."""
    roles = {names.template(name)[1] for name in _TEMPLATE_NAME.findall(text)}
    for reason in ("bot_import", "draft", "brief", "listing"):
        patterns = names.edition.titles.get(reason, [])
        if reason in roles or any(re.search(pattern, title, re.I) for pattern in patterns):
            return reason
    return None


def content_reason(prose: Prose, categories: list[str], names: Names) -> str | None:
    for category in categories:
        if reason := names.edition.categories.get(fold(category)):
            return reason
    if not prose.paragraphs:
        return "no_text"
    share = sum(map(len, prose.items)) / sum(map(len, prose.paragraphs))
    if len(prose.items) >= MIN_LISTING_ITEMS and share >= MIN_LISTING_SHARE:
        return "listing"
    return None


class ArticleReader:
    """Reads the main-namespace pages of one wiki."""

    def __init__(self, site: Site) -> None:
        self._language = site.language
        self._names = Names(site)

    def read(self, page: Page) -> Article:
        """The page as an article. One that is not a story, or cannot be read, has `skipped` set."""
        article = Article(page.title, self._language, story_url(self._language, page.title))
        if is_redirect(page):
            return replace(article, skipped="redirect")
        if len(page.text) > MAX_CHARACTERS:
            return replace(article, skipped="too_large")
        text = hide_opaque(page.text)
        reason = marked_reason(page.title, text, self._names)
        if reason == "bot_import":
            return replace(article, skipped=reason)
        try:
            return self._fill(article, parse(text, self._names), reason)
        except Unreadable as error:
            return replace(article, skipped=reason or str(error))

    def _fill(self, article: Article, nodes: Nodes, reason: str | None) -> Article:
        names = self._names
        sections = split_sections(nodes, names)
        prose = render_prose([part.nodes for part in sections if part.role == "body"], names)
        everything = list(walk(nodes))
        categories = _categories(everything)
        templates = [node for node in everything if isinstance(node, Template)]
        published = [template for template in templates if template.role == "published"]
        date = publication_date(prose.dating + published, prose.dateline, categories, names)
        links = (node for node in everything if isinstance(node, Link))
        unknown = (each for each in templates if not (each.role or is_citation(each, names)))
        return replace(
            article,
            date=date,
            license=names.edition.license(date, categories),
            news="\n\n".join(prose.paragraphs),
            categories=categories,
            citations=find_citations(sections, names),
            translations=list(dict.fromkeys(x.target for x in links if x.kind == "translation")),
            unknown_templates=list(dict.fromkeys(template.name for template in unknown)),
            guessed_templates=list(dict.fromkeys(prose.guessed)),
            skipped=reason or content_reason(prose, categories, names),
        )


def _categories(nodes: Nodes) -> list[str]:
    found = []
    for node in nodes:
        if isinstance(node, Link) and node.kind == "category":
            found.append(node.target)
        elif isinstance(node, Template) and node.role == "categories":
            values = [plain(value) for key, value in node.arguments.items() if key.isdecimal()]
            # The Japanese template ends with a sort key.
            found += values[:-1] if node.name == "category-n" else values
    return list(dict.fromkeys(filter(None, found)))
