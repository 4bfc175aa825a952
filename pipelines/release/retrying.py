"""Calls to the Hub with timeouts and bounded retries, and its failures in one line."""

import gc
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import huggingface_hub as hub
from huggingface_hub.errors import OfflineModeIsEnabled
from huggingface_hub.utils import _http

from pipelines.console import log
from pipelines.errors import NewssumError, cause_of
from pipelines.release.upload import Repository

ATTEMPTS = 4
# The Hub counts requests in windows of five minutes.
_LONGEST_WAIT = 330

Result = TypeVar("Result")


class _Busy(Exception):
    """A 429 or a server error, raised past the client, whose own waits have no bound."""

    def __init__(self, response: Any) -> None:
        super().__init__(f"HTTP {response.status_code}")
        self.response = response


def patiently(
    step: Callable[[], Result], repo: Repository, timeout: float, attempts: int = ATTEMPTS
) -> Result:
    """Runs `step`, which must be safe to repeat, and turns the client's failures into one line."""
    attempt = 0
    with _guarded_client(timeout):
        while True:
            attempt += 1
            try:
                return step()
            except NewssumError:
                raise
            except Exception as error:
                cause, remedy, wait = _diagnose(error, repo, 2 ** (attempt - 1))
            # A broken upload's progress bar draws itself when collected: let that precede our line.
            gc.collect()
            if wait is None or wait > _LONGEST_WAIT or attempt == attempts:
                raise NewssumError(f"{cause}: {remedy}.")
            log.warning(f"{cause}: trying again in {wait} s.")
            time.sleep(wait)


def _diagnose(error: BaseException, repo: Repository, pause: int) -> tuple[str, str, int | None]:
    """The cause, the remedy, and the seconds to wait if another try may help."""
    chain = [error]
    while chain[-1].__cause__:
        chain.append(chain[-1].__cause__)
    response = next((r for e in chain if (r := getattr(e, "response", None)) is not None), None)
    status = getattr(response, "status_code", None)
    again = "run the same command again"
    if isinstance(error, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set", "unset it, or use --save", None
    if response is not None and status == 429:
        asked = re.search(r"\bt=(\d+)", response.headers.get("RateLimit", ""))
        asked = asked or re.fullmatch(r"(\d+)", response.headers.get("Retry-After", ""))
        wait = int(asked[1]) if asked else pause
        return "The Hub limits the request rate (429)", f"wait {wait} s, then {again}", wait
    if status == 401:
        return "The Hub does not accept the token (401)", "set HF_TOKEN to a valid one", None
    if status == 403:
        remedy = "use a token with write access to it, and check the owner's storage quota"
        return f"The Hub forbids this on {repo.name} (403)", remedy, None
    if status == 412:
        return f"{repo.name} changed during the upload", again, None
    if isinstance(error, _Busy) or (status or 0) >= 500:
        return f"The Hub failed ({status})", f"{again} later", pause
    # By name: the client's HTTP library differs between its versions.
    if any(kind.__name__ == "TransportError" for e in chain for kind in type(e).__mro__):
        cause = f"The connection to the Hub failed ({type(chain[-1]).__name__})"
        return cause, f"check the network and {again}", pause
    # An address may carry a signature, and a malformed header is quoted whole.
    reason = re.sub(r"https?://\S+", "...", cause_of(error))
    reason = reason.replace(hub.get_token() or "\0", "...")[:200]
    return f"Publishing to {repo.name} failed ({reason})", f"mend that and {again}", None


@contextmanager
def _guarded_client(timeout: float) -> Iterator[None]:
    """The process's own client, but with timeouts, and without logs that quote signed addresses."""

    def limit(request: Any) -> None:
        # On the request, because some calls pass a timeout of None.
        request.extensions["timeout"] = dict.fromkeys(("connect", "read", "write", "pool"), timeout)

    def check(response: Any) -> None:
        if response.status_code in (408, 429) or response.status_code >= 500:
            raise _Busy(response)

    def factory() -> Any:
        client = usual()
        client.event_hooks["request"].append(limit)
        client.event_hooks["response"].append(check)
        return client

    usual = _http._GLOBAL_CLIENT_FACTORY
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    hub.set_client_factory(factory)
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
        hub.set_client_factory(usual)
