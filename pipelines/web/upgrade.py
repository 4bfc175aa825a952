"""Migrates a page store from format 1, which wrongly kept bans and our own faults as final."""

import json
from pathlib import Path
from typing import Any

from pipelines.console import log
from pipelines.web import warc
from pipelines.web.journal import Journal
from pipelines.web.policy import Policy
from pipelines.web.records import CHALLENGE, DEAD_HOST, UNREAD_POLICY, origin_of
from pipelines.web.verdicts import is_challenge

_FROM_A_PROXY = ("http_407", "http_511")
# AWS WAF sends its challenges as 202 and 405.
_DENIALS = ("http_403", "http_406", "http_202", "http_405")
_DOUBTFUL = (*_FROM_A_PROXY, *_DENIALS, *UNREAD_POLICY)
# The largest WARC record, compressed, that is checked for being a bot challenge.
_CHALLENGE_RECORD = 1 << 14


def reopen_doubtful(journal: Journal, folder: Path) -> None:
    """Mark those outcomes for a retry. It can be interrupted and rerun: policies change last."""
    _name_archives(journal, folder)
    policies = {
        key.removeprefix("policy "): Policy(**value)
        for key, value in journal.notes("policy ")
        if value
    }
    denying, proxied, reopened = set(), False, 0
    for key, value in journal.notes("live "):
        reason = _doubt(value, policies, folder)
        if reason and value["status"] != "retry":
            reopened += _reopen(journal, key, value, reason)
        proxied |= value["reason"] in _FROM_A_PROXY
        if reason in (*_DENIALS, CHALLENGE):
            denying.add(origin_of(value["final_url"]))
    # Any refusal of robots.txt, even a proxy's, was taken to mean that the site has none.
    blank = {origin for origin, policy in policies.items() if "agent" not in policy.robots.lower()}
    unread = {origin for origin, p in policies.items() if p.problem not in ("", DEAD_HOST)}
    unread |= {origin for origin in blank if proxied and not policies[origin].problem}
    for key, value in journal.notes():
        if value.get("status") == "ok" and not key.startswith(("live ", "*")):
            origins = {origin_of(key.partition(" ")[2]), origin_of(value["final_url"])}
            if origins & unread:
                reopened += _reopen(journal, key, value, "robots_unavailable")
    for origin in sorted(unread | (blank & denying)):
        kept = {} if origin in blank else vars(policies[origin]) | {"read_at": 0.0}
        journal.put(f"policy {origin}", kept)
        journal.put(f"strikes policy {origin}", {"runs": 0})
    if reopened:
        log.warning(
            "%s held %d outcomes that a ban, a proxy or a certificate may have caused. "
            "The next run that fetches asks for those pages again.",
            folder,
            reopened,
        )


def _name_archives(journal: Journal, folder: Path) -> None:
    """Record which archive each miss came from: the one with captures in the same WARC file.

    A miss in a run without captures may come from a mistyped archive URL, and is retried.
    """
    archives: dict[str, str] = {}
    misses = set()
    for key, value in journal.notes():
        if "status" not in value or key.startswith(("live ", "*")):
            continue
        if value["record"] and value["archive_url"]:
            archives[value["record"][0]] = value["archive_url"].partition("/web/")[0]
        elif value["status"] == "gone" and not (value["archive_url"] or "archive" in value):
            misses.add(key)
    for name, archive in archives.items():
        for *_, note in warc.scan(folder / name, 0) if misses else ():
            key, value = json.loads(note or "[null, null]")
            if key in misses and value["status"] == "gone":
                journal.put(key, value | {"archive": archive})
                misses.remove(key)


def _doubt(value: dict[str, Any], policies: dict[str, Policy], folder: Path) -> str:
    """The reason under which a live outcome is to be asked for again, or ""."""
    reason, url = value["reason"], value["final_url"]
    if reason == "robots":
        # Format 1 took the robots.txt rules for the user agent `news` to be rules for us.
        policy = policies.get(str(origin_of(url)))
        return "robots_unavailable" if policy and not policy.refusal(url) else ""
    if value["status"] != "ok":
        return reason if reason in _DOUBTFUL else ""
    path, offset = folder / value["record"][0], value["record"][1]
    try:
        small = warc.ends_within(path, offset, _CHALLENGE_RECORD)
        return CHALLENGE if small and is_challenge(warc.response_at(path, offset)) else ""
    except (*warc.FAULTS, StopIteration):
        # Damage is reported by whoever needs the page.
        return ""


def _reopen(journal: Journal, key: str, value: dict[str, Any], reason: str) -> int:
    journal.put(key, value | {"status": "retry", "reason": reason, "record": None})
    if journal.get(f"strikes {key}"):
        journal.put(f"strikes {key}", {"runs": 0})
    return 1
