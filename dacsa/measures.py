"""All that a pair's text can tell: its faults, its lengths, and keys to compare it by."""

import re

import pyarrow as pa
from rapidfuzz.distance import Levenshtein
from xxhash import xxh3_64_intdigest

from dacsa.schema import NO_SOURCE
from pipelines.files import text_digest
from pipelines.stages.shards import Row
from pipelines.text.duplicates import OPENING, SIGNATURE, signature_and_opening
from pipelines.text.language import detect_language, same_language
from pipelines.text.words import words
from pipelines.web.urls import is_home_page, page_key, site_of

KEYS = pa.schema(
    [
        *[
            (name, pa.string())
            for name in ("id", "source", "site", "language", "fixed", "given", "stage", "reason")
        ],
        *[(name, pa.uint64()) for name in ("content", "digest", "article_key", "summary_key")],
        # `address` is 0 where a row has none of its own. `details` tells equal texts apart.
        *[(name, pa.uint64()) for name in ("address", "details")],
        ("length", pa.int32()),
        # Null where the paper's rules have no say.
        *[(name, pa.int32()) for name in ("article_words", "summary_words")],
        ("prefix_similarity", pa.float64()),
        ("signature", SIGNATURE),
        ("opening", OPENING),
    ]
)
# What is kept of an earlier dataset's row, whose split is `known`.
EARLIER = pa.schema(
    [
        *map(KEYS.field, ("id", "source", "site", "digest", "address", "article_key", "length")),
        *map(KEYS.field, ("signature", "opening")),
        ("known", pa.string()),
    ]
)
_DETAILS = ("url", "title", "date", "language", "summary_origin", "archive_url", "captured_at")

_ELLIPSIS = re.compile(r"(?:\.\.\.|…|[,;→])[\])\s]*$")
_READ_ON = re.compile(
    r"(?:\.\.\.|…)\W*(?:continue reading|read more|(?:leer|ver) más|seguir leyendo|llegi\w+ més)",
    re.I,
)
# No sentence ends in one of these. English prepositions can, so it has articles alone.
_DANGLING = {
    "es": "a al con de del el en entre la las los o para por que sin sobre su sus un y",
    "ca": "a al als amb de del dels el els en entre i la les o pel per que un",
    "en": "a an and or the",
}


def measure_pairs(pairs: pa.Table, strict: bool, refilter: bool) -> pa.Table:
    """`strict` adds our rules to the paper's. Rows of a release are judged only with `refilter`."""
    rows = [_measure(pair, strict, refilter) for pair in pairs.to_pylist()]
    return pa.Table.from_pylist(rows, KEYS)


def measure_earlier(rows: pa.Table) -> pa.Table:
    def measured(row: Row) -> Row:
        found, url = words(row.get("article") or ""), row["url"]
        keys = {"digest": short_digest(row["sha256"]), "site": site_of(url) if url else ""}
        return row | keys | {"address": _address(url)} | _text_keys(found, " ".join(found))

    return pa.Table.from_pylist(list(map(measured, rows.to_pylist())), EARLIER)


def short_digest(sha256: str) -> int:
    return int(sha256[:16], 16)


def _measure(pair: Row, strict: bool, refilter: bool) -> Row:
    article, summary, url = pair["article"] or "", pair["summary"] or "", pair["url"]
    content = f"{summary}\n{article}".encode()
    # The address outlives edits and extractor versions, so a known page keeps its split.
    address, content_key = _address(url), xxh3_64_intdigest(content)
    keys: Row = {
        "id": pair["id"] or f"{address or content_key:016x}",
        "source": pair["source"] or NO_SOURCE,
        "site": site_of(url) if url else "",
        "digest": short_digest(text_digest(article)),
        "language": pair["language"] or "und",
        "fixed": pair["split"],
        "given": pair["given"],
        "content": content_key,
        "address": address if strict else 0,
        "details": xxh3_64_intdigest(repr([pair[name] for name in _DETAILS]).encode()),
        "length": 0,
        "article_key": 0,
        "summary_key": 0,
        "signature": bytes(SIGNATURE.byte_width),
        "opening": bytes(OPENING.byte_width),
    }
    judged = refilter or not pair["split"]
    if pair["problem"]:
        return keys | {"stage": "read", "reason": pair["problem"]}
    if judged:
        body, lead = _spaced(article), _spaced(summary)
        if not (body and lead):
            return keys | {"stage": "filter", "reason": "no_summary" if body else "no_article"}
        keys["article_words"], keys["summary_words"] = len(body), len(lead)
        keys["prefix_similarity"] = 1 - Levenshtein.distance(body[: len(lead)], lead) / len(lead)
    detected = detect_language(article)
    keys["language"] = pair["language"] or detected
    if not strict:
        return keys
    article_words, summary_words = words(article), words(summary)
    whole = " ".join(article_words)
    if judged and (reason := _fault(summary, summary_words, whole, detected, keys["language"])):
        return keys | {"stage": "filter", "reason": reason}
    keys["summary_key"] = xxh3_64_intdigest(" ".join(summary_words).encode())
    return keys | _text_keys(article_words, whole)


def _address(url: str | None) -> int:
    return xxh3_64_intdigest(page_key(url).encode()) if url and not is_home_page(url) else 0


def _text_keys(article: list[str], whole: str) -> Row:
    signature, opening = signature_and_opening(article)
    keys = {"length": len(article), "article_key": xxh3_64_intdigest(whole.encode())}
    return keys | {"signature": signature, "opening": opening}


def _fault(summary: str, lead: list[str], article: str, detected: str, declared: str) -> str | None:
    """Our own rules. `lead` has the summary's words, and `article` the article's, joined."""
    if detected == "und" or not same_language(detected, declared):
        return "wrong_language"
    if _is_cut_off(summary, detected):
        return "summary_cut_off"
    if " ".join(lead) in article:
        return "summary_in_article"
    if _in_another_language(summary, lead, article, detected):
        return "summary_in_another_language"
    return None


def _spaced(text: str) -> list[str]:
    """The words between white space, or the characters of a script that has none."""
    parts = text.split()
    if text.isascii() or len(text) < 15 * (text.count(" ") + 1):
        return parts
    return max(parts, words(text), key=len)


def _is_cut_off(summary: str, language: str) -> bool:
    ending = summary.rstrip()[-40:]
    dangling = ending.split()[-1] in _DANGLING.get(language, "").split()
    return dangling or bool(_ELLIPSIS.search(ending) or _READ_ON.search(summary))


def _in_another_language(summary: str, lead: list[str], article: str, language: str) -> bool:
    # Detection errs on a few words, and is slow there. A summary in the article's own words is
    # in its language.
    found = sum(f" {word} " in article for word in lead)
    return found < 0.6 * len(lead) and not same_language(detect_language(summary), language)
