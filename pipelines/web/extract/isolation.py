"""Extraction in a child process, so that a hang or a crash in native code costs only one page.

The child is a plain subprocess: that works from any thread and from inside a pool's worker.
"""

import atexit
import faulthandler
import gc
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from pipelines.console import log
from pipelines.errors import NewssumError
from pipelines.web.extract.records import Extracted, Rules

SECONDS = 60.0
Result = TypeVar("Result")
_Child = subprocess.Popen[bytes]
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Otherwise glibc hands each page's memory back to the system, and asks for it again for the next.
_KEEP_MEMORY = {"MALLOC_TOP_PAD_": str(32 << 20)}
# By process id, so that a forked process never talks to its parent's children.
_idle: dict[int, list[_Child]] = {}


class Died(Exception):
    """The call ended its process. The argument is "too_slow" or "crashed"."""


def extract_safely(
    body: bytes,
    url: str = "",
    content_type: str = "",
    rules: Rules | None = None,
    seconds: float = SECONDS,
) -> Extracted:
    """`extract_article` in a child process: a page that hangs or crashes it gets a `problem`."""
    try:
        return isolated(_extractor_call, body, url, content_type, rules, seconds=seconds)
    except Died as death:
        return Extracted(problem=str(death), url=url)
    except (NewssumError, ImportError, OSError):
        # These are faults of the installation or the machine, not of this page.
        raise
    except Exception as error:
        log.warning("The extractor failed on %r: %r", url or "a page", error)
        return Extracted(problem="crashed", url=url)


def _extractor() -> Callable[..., Extracted]:
    # Only the child loads the extractor and its libraries.
    from pipelines.web.extract.article import extract_article

    return extract_article


def _extractor_call(*arguments: Any) -> Extracted:
    return _extractor()(*arguments)


def isolated(function: Callable[..., Result], *arguments: Any, seconds: float) -> Result:
    """`function(*arguments)`. What it raises is raised here."""
    with suppress(_Killed):
        return _call(function, arguments, seconds, fresh=False)
    # The cause may lie outside this call, as when memory ran short, so a new child tries again.
    try:
        return _call(function, arguments, seconds, fresh=True)
    except _Killed:
        raise Died("crashed") from None


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever a library prints must not land among the answers.
    answers = os.dup(1)
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    # Loading must not count against the first page's time. It leaves no garbage worth looking for.
    gc.disable()
    _extractor()
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    with suppress(EOFError, OSError, pickle.UnpicklingError), os.fdopen(answers, "wb") as out:
        answer: tuple[Any, Exception | None] = None, None
        while True:
            pickle.dump(answer, out)
            out.flush()
            function, arguments, seconds = pickle.load(sys.stdin.buffer)
            # This watchdog needs neither the interpreter's lock nor a living parent.
            faulthandler.dump_traceback_later(seconds, exit=True, file=silence)
            try:
                answer = function(*arguments), None
            except Exception as error:
                answer = None, error
            faulthandler.cancel_dump_traceback_later()


class _Killed(Exception):
    pass


def _call(
    function: Callable[..., Result], arguments: tuple[Any, ...], seconds: float, fresh: bool
) -> Result:
    idle = _idle.setdefault(os.getpid(), [])
    try:
        child = _start() if fresh else idle.pop()
    except IndexError:
        child = _start()
    assert child.stdin and child.stdout
    began = time.monotonic()
    try:
        pickle.dump((function, arguments, seconds), child.stdin)
        child.stdin.flush()
        result, error = pickle.load(child.stdout)
    except BaseException as cause:
        _stop(child)
        if not isinstance(cause, EOFError | OSError | pickle.UnpicklingError):
            raise
        raise (Died("too_slow") if time.monotonic() - began >= seconds else _Killed()) from None
    idle.append(child)
    if error:
        raise error
    return result


def _start() -> _Child:
    child = subprocess.Popen(
        [sys.executable, "-c", _START, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=_KEEP_MEMORY | os.environ | _ONE_THREAD,
    )
    assert child.stdout
    try:
        pickle.load(child.stdout)
    except (EOFError, pickle.UnpicklingError):
        _stop(child)
        raise NewssumError(
            "The extractor's process did not start: check free memory, or reinstall newssum."
        ) from None
    return child


def _stop(child: _Child) -> None:
    child.kill()
    with suppress(OSError), child:
        pass


@atexit.register
def _stop_idle() -> None:
    for child in _idle.pop(os.getpid(), []):
        _stop(child)
