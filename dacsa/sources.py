"""One name for each newspaper, and the languages that it writes in."""

import unicodedata
from collections.abc import Sequence

from dacsa.keys import Pairs
from dacsa.outlets import Outlet
from dacsa.schema import NO_SOURCE
from pipelines.web.urls import site_of


def unify_sources(pairs: Pairs, outlets: Sequence[Outlet]) -> None:
    """Names that differ in case, accents or spacing, and a bare site, take the commonest name.

    An outlet's sites count as one, since each may carry one of its languages.
    """
    frame = pairs.frame
    main = {site_of(url): site_of(outlet.url) for outlet in outlets for url in outlet.also}
    free = frame["fixed"].isna()
    counted = frame[["source", "site"]].assign(free=free).value_counts().items()
    # A release's names cannot change, so they come first.
    ranked = sorted((is_free, -count, source, site) for (source, site, is_free), count in counted)
    spelled: dict[str, str] = {}
    by_site: dict[str, str] = {}
    for *_, source, site in sorted(ranked, key=lambda entry: entry[2] == entry[3]):
        name = spelled.setdefault(_plain(source), source)
        if site and source != NO_SOURCE:
            by_site.setdefault(main.get(site, site), name)
    names = {source: spelled[_plain(source)] for *_, source, _ in ranked}
    names |= {name: by_site[main.get(site, site)] for *_, name, site in ranked if name == site}
    if any(old != new for old, new in names.items()):
        frame.loc[free, "source"] = frame.loc[free, "source"].map(names)

    # Earlier datasets may have a newspaper under another spelling, or under its site.
    counts = (
        pairs.earlier[["source", "site"]].value_counts().sort_index().sort_values(kind="stable")
    )
    sites = dict(counts.index.tolist())

    def present(source: str) -> str:
        if source == NO_SOURCE:
            return source
        if spelling := spelled.get(_plain(source)):
            return names[spelling]
        site = sites.get(source) or source
        return by_site.get(main.get(site, site), source)

    now = {source: present(source) for source, _ in pairs.earlier_sources}
    pairs.earlier_sources = {(now[source], split) for source, split in pairs.earlier_sources}
    pairs.earlier["source"] = pairs.earlier["source"].map(now)


def _plain(name: str) -> str:
    parts = unicodedata.normalize("NFKD", name.casefold())
    return "".join(part for part in parts if not (part.isspace() or "\u0300" <= part <= "\u036f"))


# A bilingual paper's second language has this share of its pairs, or this many.
_OWN_SHARE, _OWN_PAIRS = 0.25, 1000
# A language that no source has more of than this is noise, unless it is the corpus's commonest.
_STRAY_PAIRS = 2


def settle_languages(pairs: Pairs, wanted: Sequence[str], strict: bool) -> None:
    """Drop strays, or under the paper's rules file them under their source's main language."""
    kept = pairs.kept()
    free = kept[kept["fixed"].isna()]
    if len(free) and not (strict and wanted):
        count = free.groupby(["source", "language"])["id"].transform("size")
        total = free.groupby("source")["id"].transform("size")
        usual = (count == count.groupby(free["source"]).transform("max")) | (
            (count >= _OWN_SHARE * total) | (count >= _OWN_PAIRS)
        )
        most = count.groupby(free["language"]).transform("max")
        usual &= (most > _STRAY_PAIRS) | (most == most.max())
        strays = free[~usual]
        if strict:
            pairs.drop(strays.index, "language", "wrong_language")
        elif len(strays):
            ranked = free.assign(count=count).sort_values(["count", "language"])
            main = ranked.groupby("source")["language"].last()
            pairs.frame.loc[strays.index, "language"] = strays["source"].map(main)
    if wanted:
        kept = pairs.kept()
        pairs.drop(kept.index[~kept["language"].isin(wanted)], "language", "wrong_language")
