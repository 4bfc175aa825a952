"""Live sites: each host's policy, its delay, and a page through its redirects."""

import asyncio
import time
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from urllib.parse import urlsplit

from requests.cookies import RequestsCookieJar
from urllib3.util import parse_url

from pipelines.web.pacing import Pace, back_off, retry_after
from pipelines.web.policy import Policy
from pipelines.web.records import BadBody, Outcome
from pipelines.web.responses import Failure, Response
from pipelines.web.store import PageStore
from pipelines.web.strikes import Strikes
from pipelines.web.transport import PRIVATE, Exchange, Transport
from pipelines.web.verdicts import is_temporary, judge_live
from pipelines.web.wire import Wire

# Most hosts in hand are waiting out their delay, so there are more of them than connections.
HOSTS_PER_CONNECTION = 4
# RFC 9309 asks that 500 KiB of robots.txt be read.
MAX_POLICY = 1 << 20
HOST_FAILING = "host_failing"
_REFUSALS = (PRIVATE, "bad_scheme")


@dataclass
class _Host:
    pace: Pace
    failures: int = 0


@dataclass
class _Visit:
    """What the hops of one page share."""

    seconds_left: float
    cookies: RequestsCookieJar = field(default_factory=RequestsCookieJar)


def origin_of(url: str) -> str | Failure:
    """The scheme, host and port that the HTTP library will really connect to."""
    try:
        parts = parse_url(url)
        urlsplit(url)
    except ValueError:
        return Failure("bad_url")
    if parts.scheme not in ("http", "https"):
        return Failure("bad_scheme")
    if not parts.host:
        return Failure("bad_url")
    usual = parts.port in (None, 80 if parts.scheme == "http" else 443)
    return f"{parts.scheme}://{parts.host}{'' if usual else f':{parts.port}'}"


def failed(failure: Failure, url: str) -> Outcome:
    if failure.reason in _REFUSALS:
        return Outcome("refused", failure.reason, url)
    return Outcome("retry" if failure.temporary else "gone", failure.reason, url)


def stored_policy(store: PageStore, origin: str) -> Policy | None:
    value = store.journal.get(f"policy {origin}")
    return Policy(**value) if value else None


def _head(text: str) -> str:
    """Whole lines only: half of an Allow rule would allow more than the site meant."""
    return text if len(text) <= MAX_POLICY else text[:MAX_POLICY].rpartition("\n")[0]


class Sites:
    def __init__(self, store: PageStore, wire: Wire, strikes: Strikes) -> None:
        self._store, self._wire, self._strikes = store, wire, strikes
        self._network = network = wire.network
        self._transport = Transport(network, network.connections * HOSTS_PER_CONNECTION, 1)
        self._slots = asyncio.Semaphore(network.connections)
        self._hosts: dict[str, _Host] = defaultdict(lambda: _Host(Pace(network.host_delay)))
        self._policies: dict[str, Policy] = {}
        self._reading: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._witness = ""

    def close(self) -> None:
        self._transport.close()

    def start_batch(self) -> None:
        """Give failing hosts another chance."""
        self._policies = {key: p for key, p in self._policies.items() if not p.temporary}
        for host in self._hosts.values():
            host.failures = 0

    async def page(self, url: str) -> Outcome:
        visit = _Visit(self._network.page_timeout)
        for _ in range(self._network.max_redirects + 1):
            if obstacle := await self.obstacle(url):
                return obstacle
            result = await self._get(url, visit)
            if isinstance(result, Failure):
                return failed(result, url)
            if target := result.redirect():
                self._store.journal.add(result)
                url = target
                continue
            outcome = judge_live(result, self._network.max_decoded_size)
            if outcome.status == "refused":
                return outcome
            record = self._store.journal.add(result)
            return replace(outcome, record=record if outcome.status == "ok" else None)
        return Outcome("gone", "too_many_redirects", url)

    async def obstacle(self, url: str) -> Outcome | None:
        """Why the site cannot or may not be asked for `url`, if there is a reason."""
        origin = origin_of(url)
        if isinstance(origin, Failure):
            return failed(origin, url)
        policy = await self.policy(origin)
        if reason := policy.refusal(url):
            return Outcome("refused", reason, url)
        if policy.problem:
            return failed(Failure(policy.problem, policy.temporary), url)
        if policy.delay > self._network.max_crawl_delay:
            return Outcome("gone", "crawl_delay_too_long", url)
        return None

    async def policy(self, origin: str) -> Policy:
        async with self._reading[origin]:
            policy = self._policies.get(origin) or stored_policy(self._store, origin)
            if policy is None or time.time() - policy.read_at > self._network.policy_lifetime:
                policy = await self._renew_policy(origin, policy)
            if self._policies.get(origin) is not policy:
                self._policies[origin] = policy
                self._slow_down(origin, policy)
            return policy

    async def witness_answers(self) -> bool:
        """Whether the host that answered last still does."""
        if not (origin := self._witness):
            return False
        pace = self._host(origin).pace
        async with pace.turn:
            await pace.wait()
            answers = await self._wire.answers(self._exchange(f"{origin}/robots.txt"))
            pace.mark()
        return answers

    async def _renew_policy(self, origin: str, old: Policy | None) -> Policy:
        policy = replace(await self._read_policy(origin), read_at=time.time())
        if policy.problem and old and (old.robots or old.tdmrep or not old.problem):
            # A site that has answered before may return, and has not withdrawn its refusals.
            policy = replace(policy, robots=policy.robots or old.robots, tdmrep=old.tdmrep)
            policy = replace(policy, temporary=policy.problem != PRIVATE)
        if not policy.problem:
            self._strikes.forgive(f"policy {origin}")
        elif policy.temporary and self._strikes.is_last(f"policy {origin}"):
            policy = replace(policy, temporary=False)
        if not policy.temporary and policy.problem != PRIVATE:
            self._store.journal.put(f"policy {origin}", asdict(policy))
        return policy

    async def _read_policy(self, origin: str) -> Policy:
        robots = await self._control_file(f"{origin}/robots.txt")
        if isinstance(robots, Failure):
            if robots.unreachable or not robots.temporary:
                return Policy(problem=robots.reason)
            return Policy(problem="robots_unavailable", temporary=True)
        policy = Policy(robots)
        self._slow_down(origin, policy)
        url = f"{origin}/.well-known/tdmrep.json"
        if policy.refusal(url) or policy.delay > self._network.max_crawl_delay:
            return policy
        tdmrep = await self._control_file(url)
        if isinstance(tdmrep, str):
            # Many sites answer every address with their home page.
            return replace(policy, tdmrep=tdmrep if tdmrep.lstrip().startswith("[") else "")
        # Others answer every unknown address with a 500, or lead it to a dead host.
        if tdmrep.temporary and tdmrep.reason != "http_500":
            return replace(policy, problem="tdmrep_unavailable", temporary=True)
        return policy

    async def _control_file(self, url: str) -> str | Failure:
        """The text of robots.txt or the like, which is "" if the site has none."""
        visit = _Visit(self._network.page_timeout)
        for _ in range(self._network.max_redirects + 1):
            result = await self._get(url, visit)
            if isinstance(result, Failure):
                return result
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

    async def _get(self, url: str, visit: _Visit) -> Response | Failure:
        """One hop with its retries. A failure counts only if our own connection was sound."""
        origin = str(origin_of(url))
        host = self._host(origin)
        tries = 0
        while True:
            too_long = host.pace.remaining > max(self._network.max_crawl_delay, host.pace.gap)
            if too_long or host.failures >= self._network.host_failures:
                return Failure(HOST_FAILING, temporary=True)
            await self._wire.health.wait()
            outages = self._wire.health.outages
            result = await self._send(url, host.pace, visit)
            failed_at = time.monotonic()
            if isinstance(result, Response):
                self._witness = origin
                if not is_temporary(result.status):
                    host.failures = 0
                    visit.seconds_left -= result.seconds
                    return result
                host.pace.pause(retry_after(result))
            elif not result.temporary:
                return result
            await back_off(self._network, tries)
            if isinstance(result, Failure):
                await self._wire.check(failed_at)
                if self._wire.health.outages != outages:
                    tries = 0
                    continue
            if (tries := tries + 1) > self._network.retries:
                host.failures += isinstance(result, Failure) or result.status == 429
                return result

    async def _send(self, url: str, pace: Pace, visit: _Visit) -> Response | Failure:
        async with pace.turn:
            await pace.wait()
            async with self._slots:
                exchange = replace(self._exchange(url), cookies=visit.cookies)
                result = await self._wire.send(self._transport, exchange, visit.seconds_left)
            # The delay runs from the end of a response, so that a slow host gets its rest too.
            pace.mark()
        return result

    def _exchange(self, url: str) -> Exchange:
        return Exchange(url, self._network.read_timeout, self._network.allow_private)

    def _host(self, origin: str) -> _Host:
        return self._hosts[origin.partition("://")[2]]

    def _slow_down(self, origin: str, policy: Policy) -> None:
        pace = self._host(origin).pace
        pace.gap = max(pace.gap, min(policy.delay, self._network.max_crawl_delay))
