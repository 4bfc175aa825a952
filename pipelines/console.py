"""Messages and progress. Both go to stderr, so that stdout holds results alone."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TypedDict

log = logging.getLogger("newssum")

_TERMINAL_EVERY = 0.2
_LOG_FILE_EVERY = 30.0
_WATCHER_EVERY = 1.0


class Step(TypedDict):
    """How far a `progress` block has come, `seconds` after it began."""

    label: str
    done: int
    total: int | None
    unit: str
    note: str
    seconds: float
    facts: dict[str, float] | None


Watcher = Callable[[Step], None]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched(watcher: Watcher) -> Iterator[None]:
    """Within the block, every `progress` also tells `watcher` where it stands."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def progress(
    label: str, total: int | None, unit: str, facts: dict[str, float] | None = None
) -> Iterator[Callable[..., None]]:
    """Yield `advance(count=1, note="")`, which shows the rate, the note and the time left.

    A terminal gets one line that is redrawn; a log file gets a line every half minute. `facts`,
    which the caller may keep changing, go to the watcher alone.
    """
    terminal = sys.stderr.isatty()
    every = _TERMINAL_EVERY if terminal else _LOG_FILE_EVERY
    started = shown = told = time.monotonic()
    done = 0
    watcher = _watcher.get() if total != 0 else None

    def tell(note: str) -> None:
        if watcher:
            watcher(
                Step(
                    label=label,
                    done=done,
                    total=total,
                    unit=unit,
                    note=note,
                    seconds=told - started,
                    facts=facts,
                )
            )

    def advance(count: int = 1, note: str = "") -> None:
        nonlocal done, shown, told
        done += count
        now = time.monotonic()
        if now - told >= _WATCHER_EVERY:
            told = now
            tell(note)
        if now - shown < every:
            return
        shown = now
        line = _progress_line(label, done, total, unit, now - started, note)
        # Wrapping is switched off while drawing: a wrapped line cannot be redrawn in place.
        sys.stderr.write(f"\x1b[?7l\x1b[K{line}\x1b[?7h\r" if terminal else f"{line}\n")
        sys.stderr.flush()

    tell("")
    try:
        yield advance
    finally:
        if terminal and shown != started:
            sys.stderr.write("\x1b[K")


def _progress_line(
    label: str, done: int, total: int | None, unit: str, seconds: float, note: str
) -> str:
    rate = done / seconds
    parts = [f"{label}: {done:,}{f'/{total:,}' if total else ''} {unit}", f"{rate:,.1f}/s"]
    if total and rate:
        parts.append(f"{timedelta(seconds=round(max(total - done, 0) / rate))} left")
    return ", ".join([*parts, note] if note else parts)
