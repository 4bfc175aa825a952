"""Keep tokens, contact addresses and local paths out of a release."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from huggingface_hub import get_token

from pipelines.errors import NewssumError

VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt", "merges.txt", "added_tokens.json")
_BINARY = (".parquet", ".safetensors", ".bin", ".model")
# Anything shorter would be found in innocent text.
_SHORTEST_SECRET = 8
_PRIVATE_KEY = re.compile(r"_?name_or_path|.*_file|.*_dir|token|(hf|use_auth)_token|contact")
_VERBATIM_KEY = re.compile(r"\w+_tokens?|added_tokens_decoder|chat_template|prompt|prefix")
_FOLDERS = re.compile(r"(?:^|(?<=[:=]))(?:~|\.\.?|[A-Za-z]:)?[/\\](?!/)(?:.*[/\\])?(?=.)")


def scrubbed(value: Any) -> Any:
    """Without the entries that say where a file was, and with any other path cut to its name."""
    if isinstance(value, dict):
        return {
            key: item if _VERBATIM_KEY.fullmatch(key) else scrubbed(item)
            for key, item in value.items()
            if not (_PRIVATE_KEY.fullmatch(key) and isinstance(item, str))
        }
    if isinstance(value, list):
        return [scrubbed(item) for item in value]
    return _FOLDERS.sub("", value) if isinstance(value, str) else value


def check_secrets(staged: Path, names: Iterable[str], source: Path) -> None:
    """The last line of defence, for what a user or a library wrote where we do not expect it."""
    given = {"the Hub token": get_token(), "the contact address": os.getenv("NEWSSUM_CONTACT")}
    secrets = {n: re.escape(v) for n, v in given.items() if v and len(v) >= _SHORTEST_SECRET}
    places = [source.resolve().parent, staged.parent, Path.cwd(), Path.home()]
    folders = "|".join(re.escape(f"{place}{os.sep}") for place in places if place.name)
    for name in names:
        if name.endswith(_BINARY):
            continue
        text = (staged / name).read_text(encoding="utf-8", errors="replace")
        # A vocabulary may well have a piece such as /tmp/.
        paths = {} if Path(name).name in VOCABULARIES else {"a local path": folders}
        for what, pattern in (secrets | paths).items():
            # After a word, it is the tail of a web address and no path.
            if re.search(rf"(?<![\w.:-])(?:{pattern})" if what in paths else pattern, text):
                raise NewssumError(f"{name} would give away {what}: remove it from {source}.")
