"""What is asked of the web, and what came of it."""

from dataclasses import dataclass
from typing import Literal

Via = Literal["live", "archive"]
Status = Literal["ok", "gone", "refused", "retry"]
PRIVATE = "private_address"


@dataclass(frozen=True, slots=True)
class Request:
    """One page, from its site or from the archive.

    `near` is a Wayback timestamp or its prefix, and "" asks for the newest capture. Attempt 0 is
    the capture nearest to it; attempt n is the n-th nearest other good capture in the index.
    """

    url: str
    via: Via = "live"
    near: str = ""
    attempt: int = 0


@dataclass(frozen=True, slots=True)
class Record:
    """Where a response lies in the store's folder, and the SHA-256 of its body as it came."""

    file: str
    offset: int
    digest: str


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of a request.

    "gone" and "refused" are final, and after "refused" nothing else may be tried for that URL.
    "retry" is temporary: a rerun asks again.
    """

    status: Status
    reason: str = ""
    final_url: str = ""
    archive_url: str | None = None
    captured_at: str | None = None
    content_type: str = ""
    record: Record | None = None


@dataclass(frozen=True, slots=True)
class Failure:
    """No response. `unreachable` marks the failures that our own connection could explain."""

    reason: str
    temporary: bool = False
    unreachable: bool = False

    def outcome(self, url: str = "") -> Outcome:
        if self.reason in (PRIVATE, "bad_scheme"):
            return Outcome("refused", self.reason, url)
        return Outcome("retry" if self.temporary else "gone", self.reason, url)


class BadBody(Exception):
    """A body that cannot be used. The message is the reason."""
