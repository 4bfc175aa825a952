"""What a corpus declares about itself, so that shared code names no corpus's columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipelines.errors import NewssumError
from pipelines.stages.shards import Row


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Which column plays which role, and which may be published. A role may be None if absent.

    A row is either one publisher's page, or holds a list of pages. For a list, name the pages'
    fields with a dot: `documents="sources.text"`.

    Every column of text counts as publishers' text, which a default release leaves out, unless it
    is listed in `free` or holds an id, a language, a URL, a source, a date, a licence or a hash.
    Numbers and flags, such as scores, are always published.

    Example:
        Columns(
            summary="lede", documents="body", title="headline", url="link", changed="edited",
            extracted={"body": "text", "lede": "summary", "headline": "title"},
            hashes={"body": "body_hash", "lede": "lede_hash"},
        )
    """

    summary: str
    documents: str
    id: str = "id"
    language: str = "language"
    title: str | None = None
    url: str | None = None
    source: str | None = None
    date: str | None = None
    license: str | None = None
    cross_lingual: str | None = None
    # A flag that a rebuild sets where a text is not the original one. `hashes` needs it.
    changed: str | None = None
    # Of each page in a list. A row that is itself the page has `url`, `language` and `changed`.
    document_url: str | None = None
    document_language: str | None = None
    document_changed: str | None = None
    # Of each page: its capture in a web archive, and when it was fetched.
    archive_url: str | None = None
    captured_at: str | None = None
    # The columns that a rebuild restores, each from a field of the extracted page: "title",
    # "summary", "text" or "full_text".
    extracted: Mapping[str, str] = field(default_factory=dict)
    # For each text that a rebuild verifies, the column with its `text_digest`.
    hashes: Mapping[str, str] = field(default_factory=dict)
    # Columns of text that is not the publishers'.
    free: Sequence[str] = ()

    @property
    def within(self) -> str | None:
        """The column that lists a row's pages, or None if the row is the page."""
        return self.documents.rpartition(".")[0] or None

    @property
    def page_url(self) -> str | None:
        return self.document_url if self.within else self.url

    @property
    def page_changed(self) -> str | None:
        return self.document_changed if self.within else self.changed

    def pages(self, rows: Iterable[Row]) -> Iterator[tuple[Row, Row]]:
        """Each row with each of its publishers' pages. `key` gives a column's name in a page."""
        within = self.within
        for row in rows:
            for page in (row[within] or ()) if within else [row]:
                yield row, page

    def documents_of(self, row: Row) -> list[str | None]:
        return [page.get(key(self.documents)) for _, page in self.pages([row])]

    def withheld(self, schema: pa.Schema) -> list[str]:
        """The columns of publishers' text, those that were added after the build included."""
        public = {self.id, self.language, self.url, self.source, self.date, self.license}
        public |= {self.document_url, self.document_language, self.archive_url, self.captured_at}
        public |= {*self.hashes.values(), *self.free}
        return [
            name
            for name, kind in self.types(schema).items()
            if name in self.extracted or (name not in public and _holds_text(kind))
        ]

    def check(self, schema: pa.Schema) -> None:
        """Refuse a description that does not fit the schema."""
        roles = [name for name in vars(self).values() if isinstance(name, str)]
        restored = [*self.extracted, *self.hashes, *self.hashes.values()]
        types = self.types(schema)
        for name in (*roles, *restored, *self.free):
            if name not in types:
                raise NewssumError(f"The corpus names a column {name!r} that its schema lacks.")
        for name in filter(None, (*restored, self.page_url, self.archive_url, self.captured_at)):
            if (name.rpartition(".")[0] or None) != self.within:
                raise NewssumError(f"The column {name!r} must be a field of {self.within!r}.")
        for name in self.hashes.keys() - self.extracted.keys():
            raise NewssumError(f"The column {name!r} has a hash: list it in `extracted` too.")
        if self.hashes and not self.changed:
            raise NewssumError(
                "A rebuild marks the rows whose text differs: name a `changed` column."
            )

    def types(self, schema: pa.Schema) -> dict[str, pa.DataType]:
        """Of every column, with the pages' fields in place of their list."""
        types = dict(zip(schema.names, schema.types, strict=True))
        if self.within in types:
            page = types.pop(self.within).value_type
            types |= {f"{self.within}.{each.name}": each.type for each in page}
        return types


@dataclass(frozen=True)
class Card:
    """What the dataset card says of this corpus, in plain text.

    `rows` follows the number of rows, `license` says who owns what, and `limits` is a caveat.
    """

    rows: str = "newspaper articles with their summaries"
    license: str = (
        "The titles, summaries and articles belong to their publishers, and no licence to them "
        "is granted here."
    )
    limits: str = (
        "A summary is the newspaper's own lead or description, and may state what the article "
        "does not."
    )


@dataclass(frozen=True)
class Corpus:
    """A kind of dataset that a recipe builds.

    Attributes:
        name: The title of its card and report.
        kind: What the ledger calls a row, such as "pair".
        schema: The columns of its Parquet files.
        splits: The names of its splits, in order.
        columns: The columns' roles, and which of them are publishers' text.
        citation: BibTeX entries for the card.
        card: The card's sentences about this corpus.
        pooled_config: Whether the card has a config "all" that joins the languages.
        split_settings: The settings of a build that decide where a new row goes.
    """

    name: str
    kind: str
    schema: pa.Schema = field(repr=False)
    splits: tuple[str, ...]
    columns: Columns = field(repr=False)
    citation: tuple[str, ...] = field(default=(), repr=False)
    card: Card = field(default=Card(), repr=False)
    pooled_config: bool = False
    split_settings: tuple[str, ...] = ("seed",)

    def __post_init__(self) -> None:
        self.columns.check(self.schema)


def key(column: str | None) -> str:
    """A column's name within its row or page. An absent role gives a name that no row has."""
    return (column or "").rpartition(".")[2]


class Texts(NamedTuple):
    """Strings that are not blank, and the row of each."""

    values: list[str]
    rows: np.ndarray


def cells(table: pa.Table, column: str | None) -> list[Any]:
    """A value for each row or, for a dotted name, each page. An absent column gives Nones."""
    within, _, name = (column or "").rpartition(".")
    if within:
        return pc.struct_field(pc.list_flatten(table[within]), name).to_pylist()
    return table[name].to_pylist() if name in table.column_names else [None] * table.num_rows


def texts_in(table: pa.Table, column: str | None) -> Texts:
    within = (column or "").rpartition(".")[0]
    rows = (
        pc.list_parent_indices(table[within].combine_chunks()).to_numpy()
        if within
        else np.arange(len(table))
    )
    kept = {n: str(cell) for n, cell in enumerate(cells(table, column)) if _is_filled(cell)}
    return Texts(list(kept.values()), rows[list(kept)].astype(np.int64))


def _is_filled(cell: object) -> bool:
    return bool(cell) and not cell.isspace() if isinstance(cell, str) else cell is not None


def _holds_text(kind: pa.DataType) -> bool:
    if pa.types.is_nested(kind):
        return any(_holds_text(kind.field(n).type) for n in range(kind.num_fields))
    # Arrow's primitive types are its numbers, flags and times.
    return not pa.types.is_primitive(kind)


def described_by_format_1(texts: Mapping[str, Any]) -> tuple[Columns, Card]:
    """Ledgers of format 1 say only where the texts are: the other columns had fixed names."""
    prefix = f"{texts['within']}." if texts["within"] else ""
    shared: dict[str, Any] = {
        **{role: role for role in ("title", "url", "date", "changed")},
        **{role: prefix + role for role in ("archive_url", "captured_at")},
        "extracted": {prefix + name: part for name, part in texts["columns"].items()},
        "hashes": {prefix + name: prefix + digest for name, digest in texts["hashes"].items()},
    }
    if not prefix:
        shared |= {"source": "source", "free": ["summary_origin"]}
        return Columns(summary="summary", documents="article", **shared), Card()
    shared |= {f"document_{role}": prefix + role for role in ("url", "language", "changed")}
    shared |= {"license": "license", "cross_lingual": "cross_lingual"}
    return (
        Columns(
            summary="news",
            documents=f"{prefix}text",
            free=["title", "news", "categories"],
            **shared,
        ),
        Card(
            "Wikinews stories, each the summary of the sources that it cites",
            "The stories are by the contributors of Wikinews. A row's licence follows from its "
            "edition and date; credit Wikinews and link to the row's URL, whose history names the "
            "authors. The text was converted from wiki markup. The sources' titles and texts "
            "belong to their publishers, and no licence to them is granted here.",
            "A story may state what its surviving sources do not: pages vanish, and older stories "
            "lose more.",
        ),
    )
