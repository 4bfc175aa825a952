"""What the names on one wiki mean: its edition's file joined with what its dump declares."""

import re
from functools import cache

from pipelines.text.codes import language_names
from wikinewssum.editions import LANGUAGES, fold, load_edition
from wikinewssum.schema import Site

_MEDIA = re.compile(r"\.(jpe?g|png|gif|svg|tiff?|webp|webm|og[gva]|mp[34]|wav|pdf)\s*$", re.I)


def is_media(name: str) -> bool:
    return _MEDIA.search(name) is not None


@cache
def _language_codes() -> frozenset[str]:
    return frozenset([*language_names(), *LANGUAGES, "simple"])


class Names:
    def __init__(self, site: Site) -> None:
        self.edition = load_edition(site.language)
        declared = {6: "file", 14: "category", 10: "template"}
        self._namespaces = {"template": "template", **self.edition.namespaces} | {
            fold(name): declared[key] for key, name in site.namespaces.items() if key in declared
        }
        self._aliases = site.template_aliases
        self._templates: dict[str, tuple[str, str | None]] = {}

    def template(self, written: str) -> tuple[str, str | None]:
        """A template's proper name and its role, which is None if nothing is known of it."""
        if written not in self._templates:
            self._templates[written] = self._resolve(written)
        return self._templates[written]

    def _resolve(self, written: str) -> tuple[str, str | None]:
        title = " ".join(written.replace("_", " ").split()).lstrip(": ")
        prefix, colon, rest = title.partition(":")
        if colon and self._namespaces.get(fold(prefix)) == "template":
            title = rest.strip()
        chain: list[str] = []
        while (name := fold(title)) not in chain:
            chain.append(name)
            # Only the first letter of a title is free in its case.
            title = self._aliases.get(title[:1].upper() + title[1:]) or self._aliases.get(
                title, title
            )
        for name in chain:
            if name in self.edition.formats:
                return name, "format"
            if name in self.edition.templates:
                return name, self.edition.templates[name]
        name = chain[-1]
        roles = (role for start, role in self.edition.prefixes.items() if name.startswith(start))
        return name, next(roles, None)

    def heading(self, title: str) -> str | None:
        return self.edition.headings.get(fold(title.strip("':： \t\xa0")))

    def parameter(self, name: str) -> str | None:
        return self.edition.parameters.get(name.lower())

    def link(self, target: str) -> tuple[str, str]:
        """A link's kind (file, category, translation or text) and what it names."""
        target = target.strip()
        prefix, colon, rest = target.partition(":")
        if not colon:
            return "text", target
        prefix = prefix.strip()
        kind = self._namespaces.get(fold(prefix))
        if kind in ("file", "category"):
            return kind, " ".join(rest.replace("_", " ").split())
        if kind is None and prefix:
            if is_media(rest):
                return "file", rest
            if prefix.lower() in LANGUAGES or prefix.split("-")[0] in _language_codes():
                return "translation", f"{prefix.lower()}:{rest.replace('_', ' ').strip()}"
        *prefixes, title = target.lstrip(":").split(":")
        while prefixes and (
            self._namespaces.get(fold(prefixes[0])) == "interwiki"
            or prefixes[0] in _language_codes()
        ):
            del prefixes[0]
        return "text", ":".join([*prefixes, title])
