"""Keep passwords, tokens, contacts and local paths out of a release."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from huggingface_hub import get_token

from pipelines.corpus.description import Columns, key
from pipelines.errors import NewssumError
from pipelines.release.contents import strings_in
from pipelines.web.urls import without_secrets
from pipelines.web.wayback import original_address, parse_playback

# The keys that hold a URL in a ledger or in rejected.parquet, and whether it is of a capture.
_URL_KEYS = {"url": False, "archive_url": True}
# In running text, an address ends before the punctuation that follows it.
ADDRESS = re.compile(r"""(?:\b[a-z]{2,10}://|\bwww\.)[^\s<>"]*[^\s<>".,;:!?)\]'`|]""", re.I)
MAY_HIDE_SOMETHING = re.compile(r"[@=%(]|/web/")
_PUBLIC_ARCHIVE = re.compile(r"(?:https?:)?//(?:(?:web|wayback|www)\.)?archive\.org(?:/|$)", re.I)
_LEFT_OUT = "(address left out)"
VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt", "merges.txt", "added_tokens.json")
_WEIGHTS = (".safetensors", ".bin", ".model")
_TOKEN = "the Hub token"
# Anything shorter would be found in innocent text.
_SHORTEST_SECRET = 8
_PRIVATE_KEY = re.compile(r"_?name_or_path|.*_file|.*_dir|token|(hf|use_auth)_token|contact")
_VERBATIM_KEY = re.compile(r"\w+_tokens?|added_tokens_decoder|chat_template|prompt|prefix")
_FOLDERS = re.compile(r"(?:^|(?<=[:=]))(?:~|\.\.?|[A-Za-z]:)?[/\\](?!/)(?:.*[/\\])?(?=.)")


def url_keys(columns: Columns) -> dict[str, bool]:
    """The keys that hold a URL in a corpus's rows, and whether it is of a capture."""
    roles = {columns.url: False, columns.document_url: False, columns.archive_url: True}
    return _URL_KEYS | {key(name): is_capture for name, is_capture in roles.items() if name}


def shareable(value: Any, name: str = "", urls: Mapping[str, bool] = _URL_KEYS) -> Any:
    """A row, a ledger or a text with every address in it cleaned. `name` is its column or key."""
    if isinstance(value, str):
        if name in urls:
            return _address(value, urls[name])
        if name in ("warnings", "wayback_url"):
            # A message about a server of the user's own looks like any other, so none is named.
            value = ADDRESS.sub(lambda a: a[0] if _PUBLIC_ARCHIVE.match(a[0]) else _LEFT_OUT, value)
        if "://" in value or "www." in value:
            return ADDRESS.sub(lambda found: _address(found[0]), value)
        return value
    if isinstance(value, dict):
        return {shareable(k): item and shareable(item, k, urls) for k, item in value.items()}
    if isinstance(value, list):
        return [shareable(item, name, urls) for item in value]
    return value


def _address(url: str, is_capture: bool = False) -> str:
    if not MAY_HIDE_SOMETHING.search(url):
        return url
    url = without_secrets(url)
    capture = parse_playback(url)
    if not capture or _PUBLIC_ARCHIVE.match(capture.archive):
        return url
    # The time and the page are all that a rebuild takes from a capture's address.
    page = original_address(url)
    return f"/web/{capture.timestamp}/{page}" if is_capture and capture.timestamp else page


def scrubbed(value: Any) -> Any:
    """Without the entries that say where a file was, and with any other path cut to its name."""
    if isinstance(value, dict):
        return {
            name: item if _VERBATIM_KEY.fullmatch(name) else scrubbed(item)
            for name, item in value.items()
            if not (_PRIVATE_KEY.fullmatch(name) and isinstance(item, str))
        }
    if isinstance(value, list):
        return [scrubbed(item) for item in value]
    return _FOLDERS.sub("", shareable(value)) if isinstance(value, str) else value


def check_secrets(
    staged: Path, names: Iterable[str], source: Path, columns: Columns | None
) -> None:
    """The last line of defence, for what a user or a library wrote where we do not expect it."""
    given = {_TOKEN: get_token(), "the contact address": os.getenv("NEWSSUM_CONTACT")}
    secrets = {n: re.escape(v) for n, v in given.items() if v and len(v) >= _SHORTEST_SECRET}
    places = [source.resolve().parent, staged.parent, Path.cwd(), Path.home()]
    folders = "|".join(re.escape(f"{place}{os.sep}") for place in places if place.name)
    # After a word, it is the tail of a web address and no path.
    path = {"a local path": rf"(?:^|[^\pL\pN_.:-])(?:{folders})"}
    # News and its URLs may name any path, and the contact may be a public page.
    news = {"title", *_URL_KEYS}
    if columns:
        texts = (
            columns.summary,
            columns.documents,
            columns.title,
            *columns.extracted,
            *columns.free,
        )
        news |= {*map(key, texts), *url_keys(columns)}
    for name in names:
        for what, pattern, texts in _searches(staged / name, secrets, path, news):
            if pc.any(pc.match_substring_regex(texts, pattern)).as_py():
                raise NewssumError(f"{name} would give away {what}: remove it from {source}.")


def _searches(
    file: Path, secrets: dict[str, str], path: dict[str, str], news: set[str]
) -> Iterator[tuple[str, str, pa.Array]]:
    """What to look for in a file, with its pattern and the texts to search."""
    if file.suffix == ".parquet":
        for column, cells in strings_in(file):
            for what, pattern in (secrets | path).items():
                if what == _TOKEN or key(column) not in news:
                    yield what, pattern, cells
    elif file.suffix not in _WEIGHTS:
        text = pa.array([file.read_text(encoding="utf-8", errors="replace")], pa.large_string())
        # A vocabulary may well have a piece such as /tmp/.
        for what, pattern in (secrets if file.name in VOCABULARIES else secrets | path).items():
            yield what, pattern, text
