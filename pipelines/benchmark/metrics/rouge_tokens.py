"""A text as ROUGE sees it: sentences of tokens."""

import string
from collections.abc import Callable
from functools import cache, lru_cache

from pipelines.benchmark.metrics.settings import Scoring
from pipelines.console import log
from pipelines.text.codes import bare_code
from pipelines.text.sentences import sentences
from pipelines.text.words import words

_KEPT = (string.ascii_lowercase + string.digits).encode()
_BLANK_THE_REST = bytes(byte if byte in _KEPT else ord(" ") for byte in range(256))
_STEMS_KEPT = 200_000


def tokenised(text: str, language: str, scoring: Scoring) -> list[list[str]]:
    split = scoring.split_lines and "\n" not in text.strip()
    lines = sentences(text, language) if split else text.split("\n")
    found = list(filter(None, map(_ascii_words if scoring.paper else _words, lines)))
    if scoring.stem:
        stem = _porter() if scoring.paper else _snowball(language)
        return [list(map(stem, line)) for line in found]
    return found


def _ascii_words(text: str) -> list[str]:
    """Runs of a-z and 0-9, which is all that `rouge_score` keeps."""
    return text.lower().encode("ascii", "replace").translate(_BLANK_THE_REST).decode().split()


def _words(text: str) -> list[str]:
    return _ascii_words(text) if text.isascii() else words(text)  # the same words, sooner


@cache
def _porter() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    stem = PorterStemmer().stem
    return lru_cache(_STEMS_KEPT)(lambda word: stem(word) if len(word) > 3 else word)


@cache
def _snowball(language: str) -> Callable[[str], str]:
    import Stemmer

    code = bare_code(language)
    try:
        stemmer = Stemmer.Stemmer("no" if code in ("nb", "nn") else code, 0)
    except (KeyError, UnicodeError):
        log.warning("There is no stemmer for the language '%s': its words stay whole.", language)
        return str
    return lru_cache(_STEMS_KEPT)(stemmer.stemWord)
