"""A user's function or object as a `System`, with its inputs and its results checked."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from inspect import isclass, isroutine
from typing import Any

from pipelines.errors import NewssumError
from pipelines.example import Example
from pipelines.models.system import System
from pipelines.plugins import blaming, load_plugin, name_of
from pipelines.stages.fingerprint import fingerprint, object_fingerprint

_END = object()
# A field that is added to `Example` stays hidden until it is listed here.
_ALWAYS_SHOWN = ("id", "language", "documents", "split", "source", "cross_lingual", "changed")
# The attributes of `System` that a user may set.
_DECLARED: dict[str, Any] = {
    "fingerprint": str,
    "reads_reference": bool,
    "description": str,
    "weights": str,
    "details": Mapping,
}


class CustomSystem(System):
    def __init__(self, spec: object) -> None:
        self._title = f"The system {name_of(spec)}"
        code = find_code(spec)
        with blaming(self._title, "being loaded"):
            self._code: Any = code() if isclass(code) else code
            declared = {name: getattr(self._code, name, None) for name in _DECLARED}
        for name, value in declared.items():
            if isinstance(value, _DECLARED[name]):
                setattr(self, name, value)
            elif value is not None:
                raise NewssumError(
                    f"{self._title} has a {type(value).__name__} as its {name}: "
                    f"make that a {_DECLARED[name].__name__}."
                )
        with blaming(self._title, "saving its details as JSON"):
            self.details = json.loads(json.dumps(dict(self.details or {}), default=str))
        # A function may read globals or files, so nothing tells when its results are stale.
        cached = self.fingerprint is not None and not isroutine(self._code)
        source = cached and object_fingerprint(self._code)
        self.fingerprint = fingerprint(self.fingerprint, source) if source else None

    def summarize(self, examples: Sequence[Example]) -> Iterator[str]:
        if not examples:
            return
        summaries = self._checked(examples)
        # One skipped example shifts all later summaries, and that shows only at the end. So
        # nothing goes to the cache until they have been counted.
        may_shift = self.fingerprint and hasattr(self._code, "summarize")
        yield from list(summaries) if may_shift else summaries

    def _checked(self, examples: Sequence[Example]) -> Iterator[str]:
        shown = _Shown(examples, self.reads_reference)
        results = self._results(shown)
        for number, example in enumerate(examples):
            summary = self._next(results, shown, number)
            if summary is _END:
                raise NewssumError(
                    f"{self._title} gave {number:,} summaries for {len(examples):,} examples, and "
                    f"none for example {example.id}: give one for each, in order."
                )
            if not isinstance(summary, str):
                raise NewssumError(
                    f"{self._title} gave {type(summary).__name__} for example {example.id}: "
                    "return the summary as a str."
                )
            if number + 1 == len(examples) and self._next(results, shown, number) is not _END:
                raise NewssumError(
                    f"{self._title} gave another summary after that of the last example, "
                    f"{example.id}: give one for each, in order."
                )
            # Half a surrogate pair, as from a cut token, could not be saved.
            yield summary.encode(errors="replace").decode()

    def _results(self, examples: Sequence[Example]) -> Iterator[object]:
        if not hasattr(self._code, "summarize"):
            yield from (self._code(example) for example in examples)
            return
        results = self._code.summarize(examples)
        if isinstance(results, str | Mapping | Set) or not isinstance(results, Iterable):
            raise NewssumError(
                f"{self._title} returned {type(results).__name__} from summarize, which takes a "
                "list of examples: yield a summary for each, or return a list of them."
            )
        yield from results

    def _next(self, results: Iterator[object], shown: "_Shown", due: int) -> object:
        try:
            return next(results, _END)
        except (Exception, SystemExit):
            # A system that reads ahead may have failed on any example that it has not answered.
            first, last = shown.examples[due].id, shown.examples[max(due, shown.furthest)].id
            ahead = f" or a later one, up to example {last}" if shown.furthest > due else ""
            with blaming(self._title, f"example {first}{ahead}"):
                raise


def find_code(spec: object) -> Any:
    """The function, class or object that `spec` is or names."""
    code = load_plugin(spec) if isinstance(spec, str) else spec
    if not callable(getattr(code, "summarize", code)):
        raise NewssumError(
            f"{name_of(spec)} is no system: give a name, a function from an Example to its "
            "summary, or an object with a summarize method."
        )
    return code


class _Shown(Sequence[Example]):
    """The examples as a user's system sees them. A test set need not fit in memory."""

    def __init__(self, examples: Sequence[Example], with_reference: bool) -> None:
        self.examples, self._with_reference = examples, with_reference
        self.furthest = 0

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: Any) -> Any:
        place = range(len(self))[index]
        if isinstance(place, range):
            return [self[number] for number in place]
        self.furthest = max(self.furthest, place)
        example = self.examples[place]
        if self._with_reference:
            return example
        return Example(**{name: getattr(example, name) for name in _ALWAYS_SHOWN})
