"""Filters: functions from a row to the reason for dropping it, or to None to keep it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any, TypeAlias, TypeVar

from pipelines.errors import NewssumError
from pipelines.plugins import blaming, load_plugin, name_of
from pipelines.stages.shards import Row
from pipelines.text.words import words

Filter = Callable[[Row], str | None]
Thresholds = TypeVar("Thresholds")
# What a build takes as `filters`.
FilterChoice: TypeAlias = Thresholds | Filter | str | Sequence[Thresholds | Filter | str] | None

# Reasons are published with the ledger, so they must be a few short labels, and quote no row.
_LABEL = re.compile(r"\w[^\x00-\x1f\x7f]{0,59}")
_MOST_REASONS = 50
_QUOTED_WORDS = 4


def first_reason(filters: Iterable[Filter], row: Row) -> str | None:
    return next(filter(None, (rule(row) for rule in filters)), None)


class UserFilters:
    """A user's filters, applied in order.

    They run in the main process on every build. So they need not be picklable, and they may read
    globals and files without a cached result going stale.
    """

    def __init__(self, given: Iterable[Filter | str] = ()) -> None:
        self._filters = [(name_of(each), _loaded(each)) for each in given]
        self._reasons: dict[int, set[str]] = defaultdict(set)
        self.names = [name for name, _ in self._filters]

    def __bool__(self) -> bool:
        return bool(self._filters)

    def reason(self, row: Row, texts: Sequence[str | None], place: str) -> str | None:
        """Why to drop `row`. `texts` are its publishers' texts, and errors name its `place`."""
        item = f"row {row['id']} ({place})"
        for number, (name, function) in enumerate(self._filters):
            with blaming(f"The filter {name}", item):
                reason = function(deepcopy(row))
            if reason is None:
                continue
            if fault := _fault(reason, texts, self._reasons[number]):
                raise NewssumError(
                    f"The filter {name} returned {fault} for {item}. Return None to keep a row, "
                    "or a fixed label such as 'too_short' to drop it."
                )
            self._reasons[number].add(reason)
            return str(reason)
        return None


def choose_filters(
    given: FilterChoice[Thresholds], default: Thresholds
) -> tuple[Thresholds, UserFilters]:
    """Separate a build's `filters` into the corpus's thresholds and the user's own filters."""
    items: Sequence[Any] = (
        given if isinstance(given, list | tuple) else [] if given is None else [given]
    )
    thresholds = [item for item in items if isinstance(item, type(default))] or [default]
    if len(thresholds) > 1:
        raise NewssumError("`filters` has two sets of thresholds: put them all in one Filters.")
    return thresholds[0], UserFilters(item for item in items if item is not thresholds[0])


def _loaded(given: Filter | str) -> Filter:
    function = load_plugin(given) if isinstance(given, str) else given
    if not callable(function) or isinstance(function, type):
        raise NewssumError(
            f"{name_of(given)} is not a filter: give a function that takes a row, its name as "
            "py:module:name, or an instance of this corpus's Filters."
        )
    return function


def _fault(reason: object, texts: Sequence[str | None], seen: set[str]) -> str | None:
    if not isinstance(reason, str):
        return f"a value of type {type(reason).__name__}"
    if not _LABEL.fullmatch(reason):
        return "text that is not one line of 1 to 60 characters starting with a letter or digit"
    if reason not in seen and len(seen) == _MOST_REASONS:
        return f"a new reason after {_MOST_REASONS} different ones"
    if any(_quotes(reason, text) for text in texts if text):
        return "a reason that quotes the publisher's text, which a release must not contain,"
    return None


def _quotes(reason: str, text: str) -> bool:
    if " " in text and text in reason:
        return True
    found = words(reason.replace("_", " "))
    starts = range(len(found) - _QUOTED_WORDS + 1)
    runs = [" ".join(found[start : start + _QUOTED_WORDS]) for start in starts]
    whole = " ".join(words(text)) if runs else ""
    return any(run in whole for run in runs)
