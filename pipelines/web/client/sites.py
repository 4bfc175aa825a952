"""Live sites: each one's policy, read once and kept, and a page through its redirects."""

import asyncio
import time
from collections import defaultdict
from dataclasses import asdict, replace

from pipelines.web.client.bans import Bans, Strikes, is_denial
from pipelines.web.client.hosts import Hosts, Visit
from pipelines.web.policy import OPT_OUT, Policy
from pipelines.web.records import (
    BANNED,
    CHALLENGE,
    DEAD_HOST,
    OUR_FAULTS,
    PRIVATE,
    BadBody,
    Failure,
    Outcome,
    Response,
    origin_of,
)
from pipelines.web.settings import Network
from pipelines.web.store import PageStore
from pipelines.web.verdicts import is_temporary, judge_live

# RFC 9309 asks that 500 KiB of robots.txt be read.
MAX_POLICY = 1 << 20
DENIALS = ("http_403", "http_406", CHALLENGE)
_FROM_RULES = {"robots", OPT_OUT, "crawl_delay_too_long"}


def stored_policy(store: PageStore, origin: str) -> Policy | None:
    value = store.journal.get(f"policy {origin}")
    return Policy(**value) if value else None


def _head(text: str) -> str:
    """Whole lines only: half of an Allow rule would allow more than the site meant."""
    return text if len(text) <= MAX_POLICY else text[:MAX_POLICY].rpartition("\n")[0]


class Sites:
    def __init__(self, store: PageStore, network: Network, hosts: Hosts, strikes: Strikes) -> None:
        self._store, self._network, self._hosts, self._strikes = store, network, hosts, strikes
        self.bans = Bans(store.journal, network, strikes)
        self._policies: dict[str, Policy] = {}
        self._reading: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def start_batch(self) -> None:
        """Give failing hosts another chance."""
        self._policies = {key: p for key, p in self._policies.items() if not p.temporary}
        self._hosts.forget_failures()

    async def page(self, url: str) -> Outcome:
        visit, asked = Visit(self._network.page_timeout), url
        for _ in range(self._network.max_redirects + 1):
            if obstacle := await self.obstacle(url):
                return obstacle
            result = await self._hosts.get(url, visit)
            if isinstance(result, Failure):
                return self.bans.obstacle(str(origin_of(url)), url) or result.outcome(url)
            if target := result.redirect():
                self._store.journal.add(result)
                url = target
                continue
            outcome = judge_live(result, self._network.max_decoded_size)
            if outcome.reason in DENIALS:
                # A site may send us to a challenge on another host. A link shortener is no site.
                origin = str(origin_of(asked))
                own = origin == origin_of(url) or self.bans.witness(origin)
                if ban := await self._denied(asked if own else url, outcome.reason, url):
                    return replace(outcome, status=ban.status, reason=BANNED)
            if outcome.status == "refused":
                return outcome
            record = self._store.journal.add(result)
            return replace(outcome, record=record if outcome.status == "ok" else None)
        return Outcome("gone", "too_many_redirects", url)

    async def obstacle(self, url: str) -> Outcome | None:
        """Why the site cannot or may not be asked for `url`, if there is a reason."""
        origin = origin_of(url)
        if isinstance(origin, Failure):
            return origin.outcome(url)
        policy = await self.policy(origin)
        if reason := policy.refusal(url):
            return Outcome("refused", reason, url)
        if ban := self.bans.obstacle(origin, url):
            return ban
        if policy.problem:
            return Failure(policy.problem, policy.temporary).outcome(url)
        if policy.delay > self._network.max_crawl_delay:
            return Outcome("gone", "crawl_delay_too_long", url)
        return None

    async def policy(self, origin: str, recheck: bool = False) -> Policy:
        """With `recheck`, an earlier run's failure to read it does not stand."""
        async with self._reading[origin]:
            policy = self._policies.get(origin) or stored_policy(self._store, origin)
            retried = self._network.retry
            if (
                policy is None
                or time.time() - policy.read_at > self._network.policy_lifetime
                or (
                    origin not in self._policies
                    and ((policy.problem and (recheck or retried)) or _FROM_RULES & {*retried})
                )
            ):
                policy = await self._renew_policy(origin, policy)
            if self._policies.get(origin) is not policy:
                self._policies[origin] = policy
                self._hosts.slow_down(origin, policy.delay)
            return policy

    async def _denied(self, url: str, reason: str, wall: str) -> Outcome | None:
        """The ban, if the site denies us and not this one address, which led to `wall`."""
        origin = str(origin_of(url))
        if not self.bans.obstacle(origin, url):
            streak = self.bans.streak(origin)
            streak.denials += 1
            witness = self.bans.witness(origin) or f"{origin}/"
            if self._policies.get(origin, Policy()).refusal(witness):
                witness = f"{origin}/robots.txt"
            # A cache may go on serving the witness while the site behind it denies all else.
            if streak.denials >= self._network.host_failures or await self._denies(witness, wall):
                self._ban(origin, reason)
        return self.bans.obstacle(origin, url)

    async def _denies(self, url: str, wall: str) -> bool:
        result = await self._hosts.get(url, Visit(self._network.page_timeout))
        if not isinstance(result, Response):
            return False
        sent_there = (result.redirect() or "").partition("?")[0] == wall.partition("?")[0]
        return sent_there or is_denial(result) or result.status == 429

    def _ban(self, origin: str, reason: str) -> None:
        self._hosts.leave_alone(origin)
        self.bans.declare(origin, reason)

    async def _renew_policy(self, origin: str, old: Policy | None) -> Policy:
        banned = self.bans.obstacle(origin, origin)
        policy = (
            Policy(problem=BANNED, temporary=True) if banned else await self._read_policy(origin)
        )
        policy = replace(policy, read_at=time.time())
        if policy.problem and old and (old.robots or old.tdmrep or not old.problem):
            # A site that has answered before may return, and has not withdrawn its refusals.
            policy = replace(policy, robots=policy.robots or old.robots, tdmrep=old.tdmrep)
            policy = replace(policy, temporary=policy.problem != PRIVATE)
        if not policy.problem:
            self._strikes.forgive(f"policy {origin}")
        elif policy.problem in (BANNED, *OUR_FAULTS):
            return policy
        elif policy.temporary and self._strikes.is_last(f"policy {origin}"):
            policy = replace(policy, temporary=False)
        if not policy.temporary and policy.problem != PRIVATE:
            self._store.journal.put(f"policy {origin}", asdict(policy))
        return policy

    async def _read_policy(self, origin: str) -> Policy:
        robots = await self._control_file(f"{origin}/robots.txt")
        if isinstance(robots, Failure):
            if robots.reason in (DEAD_HOST, PRIVATE, "bad_url"):
                return Policy(problem=robots.reason)
            named = robots.reason in ("tls_error", BANNED, *OUR_FAULTS)
            return Policy(problem=robots.reason if named else "robots_unavailable", temporary=True)
        policy = Policy(robots)
        self._hosts.slow_down(origin, policy.delay)
        url = f"{origin}/.well-known/tdmrep.json"
        if policy.refusal(url) or policy.delay > self._network.max_crawl_delay:
            return policy
        tdmrep = await self._control_file(url)
        if isinstance(tdmrep, str):
            # Many sites answer every address with their home page.
            return replace(policy, tdmrep=tdmrep if tdmrep.lstrip().startswith("[") else "")
        if tdmrep.reason in (BANNED, *OUR_FAULTS):
            return replace(policy, problem=tdmrep.reason, temporary=True)
        # Others answer every unknown address with a 500, or lead it to a dead host.
        if tdmrep.temporary and tdmrep.reason != "http_500":
            return replace(policy, problem="tdmrep_unavailable", temporary=True)
        return policy

    async def _control_file(self, url: str) -> str | Failure:
        """The text of robots.txt or the like, which is "" if the site has none."""
        visit = Visit(self._network.page_timeout)
        for _ in range(self._network.max_redirects + 1):
            result = await self._hosts.get(url, visit)
            if isinstance(result, Failure):
                return result
            if is_denial(result) and url.endswith("/robots.txt"):
                # Many hosts answer 403 for a file that they lack, but not for their pages too.
                reason = judge_live(result, self._network.max_decoded_size).reason
                if reason == CHALLENGE:
                    self._ban(str(origin_of(url)), reason)
                if await self._denied(url, reason, url):
                    return Failure(BANNED, temporary=True)
            if is_temporary(result.status):
                return Failure(f"http_{result.status}", temporary=True)
            target = result.redirect()
            if target is None or isinstance(origin_of(target), Failure):
                try:
                    return _head(result.text()) if 200 <= result.status < 300 else ""
                except BadBody as error:
                    return Failure(str(error), temporary=True)
            url = target
        return ""
