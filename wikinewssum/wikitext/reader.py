"""Read one page into an article."""

from dataclasses import replace

from pipelines.corpus.mediawiki import Page
from wikinewssum.records import Article, Site
from wikinewssum.schema import story_url
from wikinewssum.wikitext.dates import publication_date
from wikinewssum.wikitext.names import Names
from wikinewssum.wikitext.prepare import MAX_CHARACTERS, Unreadable, hide_opaque
from wikinewssum.wikitext.prose import render_prose
from wikinewssum.wikitext.sections import is_citation, split_sections
from wikinewssum.wikitext.skips import content_reason, is_redirect, marked_reason
from wikinewssum.wikitext.sources import find_citations
from wikinewssum.wikitext.tree import Link, Nodes, Template, parse, plain, walk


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
