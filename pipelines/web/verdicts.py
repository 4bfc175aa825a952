"""From a page's last response to its outcome, whether fetched now or read from a WARC file."""

from dataclasses import replace
from datetime import datetime
from email.utils import parsedate_to_datetime

from pipelines.web import wayback
from pipelines.web.client.bans import is_challenge
from pipelines.web.policy import OPT_OUT, opts_out
from pipelines.web.records import CHALLENGE, BadBody, Outcome, Response, iso
from pipelines.web.settings import MAX_BODY


def is_temporary(status: int) -> bool:
    return status in (407, 408, 425, 429) or status >= 500


def judge_live(response: Response, cap: int) -> Outcome:
    outcome = Outcome(
        "ok",
        final_url=response.url,
        captured_at=response.date,
        content_type=response.headers.get("content-type", ""),
    )
    if is_challenge(response):
        return replace(outcome, status="retry", reason=CHALLENGE)
    if response.status not in (200, 203):
        reason = f"http_{response.status}"
        temporary = is_temporary(response.status)
        return replace(outcome, status="retry" if temporary else "gone", reason=reason)
    if response.truncated:
        return replace(outcome, status="gone", reason="truncated")
    try:
        body = response.body(cap)
    except BadBody as error:
        return replace(outcome, status="gone", reason=str(error))
    if opts_out(response.headers, body):
        return replace(outcome, status="refused", reason=OPT_OUT)
    return outcome


def judge_playback(response: Response, asked: wayback.Playback, cap: int) -> Outcome:
    if wayback.is_exclusion(response):
        return Outcome("gone", "archive_excluded", asked.url)
    if not wayback.is_capture(response) and response.status != 200:
        if response.status == 404:
            return Outcome("gone", "no_capture", asked.url)
        reason = f"archive_http_{response.status}"
        return Outcome("gone" if response.status in (400, 414) else "retry", reason, asked.url)
    outcome = judge_live(response, cap)
    if outcome.reason.startswith(("http_", CHALLENGE)):
        # An error that was archived will never mend.
        outcome = replace(outcome, status="gone", reason=f"archived_{outcome.reason}")
    captured = _capture_time(response, asked)
    url = wayback.captured_url(response, asked.url)
    return replace(
        outcome,
        final_url=url,
        archive_url=f"{asked.archive}/web/{captured:%Y%m%d%H%M%S}/{url}",
        captured_at=iso(captured),
    )


def judge_recorded(response: Response) -> Outcome:
    """A response of a WARC file, which only its address tells to be the archive's or a site's."""
    asked = wayback.parse_playback(response.url)
    return judge_playback(response, asked, MAX_BODY) if asked else judge_live(response, MAX_BODY)


def _capture_time(response: Response, asked: wayback.Playback) -> datetime:
    try:
        stated = parsedate_to_datetime(response.headers.get("memento-datetime", ""))
        return datetime.fromisoformat(iso(stated))
    except (ValueError, OverflowError):
        return wayback.moment(asked.timestamp)
