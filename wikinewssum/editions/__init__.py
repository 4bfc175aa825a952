"""The 36 Wikinews editions. Each one's particulars are data: shared.toml plus its own file."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pipelines.config import read_toml
from pipelines.errors import NewssumError

_FOLDER = Path(__file__).parent
LANGUAGES = tuple(sorted(path.stem for path in _FOLDER.glob("*.toml") if path.stem != "shared"))


@dataclass(frozen=True)
class Edition:
    """One edition's conventions. Names are in the form that `fold` gives."""

    code: str
    headings: dict[str, str]  # Heading -> sources, related or links.
    templates: dict[str, str]  # Template -> role.
    prefixes: dict[str, str]  # Start of a template's name -> role.
    formats: dict[str, str]  # Template -> what it shows, with {1} for its first argument.
    parameters: dict[str, str]  # Parameter -> meaning.
    namespaces: dict[str, str]  # Alias -> file, category or interwiki.
    categories: dict[str, str]  # Category -> skip reason.
    titles: dict[str, list[str]]  # Skip reason -> regular expressions.
    licenses: list[tuple[str, str]]  # First day and licence, oldest first.
    category_licenses: dict[str, str]
    locales: list[str]  # Whose month names the edition uses.
    months: list[str]  # January to December, where no locale has them.
    variants: list[str]  # Script variants of -{...}- markup, the preferred first.
    cites_under_links: bool

    def license(self, date: str | None, categories: list[str]) -> str:
        """The licence of a story published on this day."""
        for category in map(fold, categories):
            if category in self.category_licenses:
                return self.category_licenses[category]
        if date is None and len(self.licenses) > 1:
            return "unknown"
        return [name for start, name in self.licenses if start <= (date or "")][-1]


def fold(name: str) -> str:
    """The form in which names are compared: case, underscores and spacing do not count."""
    return " ".join(name.replace("_", " ").lower().split())


@cache
def load_edition(code: str) -> Edition:
    """Read an edition's file. Its entries add to the shared ones, and win where they clash."""
    if code not in LANGUAGES:
        raise NewssumError(
            f"There is no Wikinews edition {code!r}. Choose from: {', '.join(LANGUAGES)}."
        )
    files = shared, own = [read_toml(_FOLDER / f"{name}.toml") for name in ("shared", code)]
    settings = shared | own

    def roles(table: str) -> dict[str, str]:
        groups = [group for file in files for group in file.get(table, {}).items()]
        return {fold(name): role for role, names in groups for name in names}

    def values(table: str) -> dict[str, str]:
        return {fold(name): value for file in files for name, value in file.get(table, {}).items()}

    return Edition(
        code=code,
        headings=roles("headings"),
        templates=roles("templates"),
        prefixes=roles("prefixes"),
        formats=values("formats"),
        parameters=roles("parameters"),
        namespaces=roles("namespaces"),
        categories=roles("categories"),
        titles=own.get("titles", {}),
        licenses=[(start, name) for start, name in settings["licenses"]],
        category_licenses=values("category_licenses"),
        locales=own.get("locales", [code]),
        months=own.get("months", []),
        variants=own.get("variants", []),
        cites_under_links=own.get("cites_under_links", False),
    )
