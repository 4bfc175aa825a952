"""One name for each newspaper, and the languages that it writes in."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from dacsa.keys import Pairs
from dacsa.outlets import Outlet
from dacsa.schema import NO_SOURCE
from pipelines.web.urls import site_of

# A bilingual paper's second language has this share of its pairs, or this many.
_OWN_SHARE, _OWN_PAIRS = 0.25, 1000
# A language that no source has more of than this is noise, unless it is the corpus's commonest.
_NOISE_PAIRS = 2


class SourceNames:
    """Names that differ in case, accents or spacing, and a bare site, take the commonest name.

    An outlet's sites count as one, since each may carry one of its languages.
    """

    def __init__(self, rows: pd.DataFrame, outlets: Sequence[Outlet]) -> None:
        """`rows` has the `source`, `site` and `fixed` split of every pair."""
        self._main = {site_of(url): site_of(o.url) for o in outlets for url in o.also}
        free = rows["fixed"].isna()
        counted = rows[["source", "site"]].assign(free=free).value_counts().items()
        # A release's names cannot change, so they come first.
        ranked = sorted((is_free, -n, source, site) for (source, site, is_free), n in counted)
        self._spelled: dict[str, str] = {}
        self._by_site: dict[str, str] = {}
        for *_, source, site in sorted(ranked, key=lambda entry: entry[2] == entry[3]):
            name = self._spelled.setdefault(_plain(source), source)
            if site and source != NO_SOURCE:
                self._by_site.setdefault(self._main.get(site, site), name)
        self._names = {source: self._spelled[_plain(source)] for *_, source, _ in ranked}
        self._names |= {site: self._at(site, site) for *_, name, site in ranked if name == site}
        self.renamed = {old: name for old, name in self._names.items() if old != name}

    def rename(self, pairs: Pairs) -> Pairs:
        sources = pairs.frame["source"]
        renamed = sources[pairs.frame["fixed"].isna() & sources.isin(self.renamed)]
        return pairs.changed(renamed.index, source=renamed.map(self.renamed))

    def rename_earlier(self, pairs: Pairs) -> Pairs:
        """Earlier datasets may have a newspaper under another spelling, or under its site."""
        counts = pairs.earlier[["source", "site"]].value_counts()
        sites = dict(counts.sort_index().sort_values(kind="stable").index.tolist())

        def present(source: str) -> str:
            if source == NO_SOURCE:
                return source
            if spelling := self._spelled.get(_plain(source)):
                return self._names[spelling]
            return self._at(sites.get(source) or source, source)

        now = {source: present(source) for source, _ in pairs.earlier_sources}
        return replace(
            pairs,
            earlier=pairs.earlier.assign(source=pairs.earlier["source"].map(now)),
            earlier_sources={(now[source], split) for source, split in pairs.earlier_sources},
        )

    def _at(self, site: str, default: str) -> str:
        return self._by_site.get(self._main.get(site, site), default)


def settle_languages(pairs: Pairs, wanted: Sequence[str], strict: bool) -> Pairs:
    """Drop pairs in a language that is rare for their source; unless `strict`, relabel them."""
    kept = pairs.kept()
    free = kept[kept["fixed"].isna()]
    if len(free) and not (strict and wanted):
        count = free.groupby(["source", "language"])["id"].transform("size")
        total = free.groupby("source")["id"].transform("size")
        usual = (count == count.groupby(free["source"]).transform("max")) | (
            (count >= _OWN_SHARE * total) | (count >= _OWN_PAIRS)
        )
        most = count.groupby(free["language"]).transform("max")
        usual &= (most > _NOISE_PAIRS) | (most == most.max())
        rare = free[~usual]
        if strict:
            pairs = pairs.without(rare.index, "language", "wrong_language")
        elif len(rare):
            ranked = free.assign(count=count).sort_values(["count", "language"])
            main = ranked.groupby("source")["language"].last()
            pairs = pairs.changed(rare.index, language=rare["source"].map(main))
    if wanted:
        kept = pairs.kept()
        pairs = pairs.without(
            kept.index[~kept["language"].isin(wanted)], "language", "wrong_language"
        )
    return pairs


def _plain(name: str) -> str:
    parts = unicodedata.normalize("NFKD", name.casefold())
    return "".join(part for part in parts if not (part.isspace() or "\u0300" <= part <= "\u036f"))
