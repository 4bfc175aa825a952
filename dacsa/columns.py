"""The columns of a table of articles: their usual names, and their look when they have none."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from dacsa.dates import is_date
from pipelines.tables import Column

_ARTICLE = (
    "article articulo body cuerpo cos text texto content contenido contingut maintext fulltext "
    "article_text article_body article_content body_text texto_completo text_complet document "
    "cuerpo_noticia texto_noticia cos_noticia text_noticia cuerpo_de_la_noticia cos_de_la_noticia",
    "noticia story news",
)
_SUMMARY = (
    "summary resumen resum",
    "abstract highlights standfirst lead lede entradilla entradeta bajada copete sumario sumari",
    "subtitle subtitulo subtitol subheadline",
    "description descripcion descripcio meta_description",
)
_SOURCE = (
    "source fuente font",
    "newspaper outlet periodico periodic diario diari medio mitja source_name",
    "source_domain domain dominio domini site sitio",
)
_URL = (
    "url",
    "link enlace enllac article_url source_url permalink",
)
_TITLE = ("title titulo titol", "headline titular")
_DATE = (
    "date_published date_publish published published_at published_date publish_date pub_date "
    "publication_date fecha_publicacion fecha_de_publicacion data_publicacio data_de_publicacio",
    "date fecha",
    "data",
)
_LANGUAGE = ("language lang idioma lengua llengua",)
# Median lengths in words.
_LEAST_BODY, _LONGEST_HEADLINE, _LEAST_PROSE = 80, 25, 4


@dataclass(frozen=True)
class Columns:
    """The user's choice of columns, each a name or a 1-based position."""

    article: str | None = None
    summary: str | None = None
    source: str | None = None
    url: str | None = None


def wanted(columns: Columns) -> list[Column]:
    return [
        Column("article", _ARTICLE, True, columns.article, "--article-column"),
        Column("summary", _SUMMARY, True, columns.summary, "--summary-column"),
        Column("source", _SOURCE, False, columns.source, "--source-column"),
        Column("url", _URL, False, columns.url, "--url-column"),
        Column("title", _TITLE),
        Column("date", _DATE),
        Column("language", _LANGUAGE),
        Column("split", ("split",)),
    ]


def guess_columns(rows: Sequence[Sequence[Any]]) -> dict[str, int]:
    """The columns of a table with no header, as far as their content leaves no doubt."""
    columns = [[str(c) for c in column if c] for column in zip(*rows, strict=False)]
    places = {}
    for key, test in (("url", is_url), ("date", is_date)):
        fit = [p for p, cells in enumerate(columns) if sum(map(test, cells)) > 0.9 * len(cells)]
        if len(fit) == 1:
            places[key] = fit[0]
    words = {p: median(len(c.split()) for c in cells) for p, cells in enumerate(columns) if cells}
    prose = [p for p in words if words[p] >= _LEAST_PROSE and p not in places.values()]
    prose.sort(key=words.__getitem__, reverse=True)
    body, second, third, *_ = [words[place] for place in prose] + [0, 0, 0]
    if len(rows) >= 3 and body >= max(_LEAST_BODY, 3 * second):
        places["article"] = prose[0]
        if second > _LONGEST_HEADLINE >= third and second >= 2 * third:
            places["summary"] = prose[1]
            if len(prose) == 3:
                places["title"] = prose[2]
    return places


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://", "www."))
