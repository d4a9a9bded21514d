"""Reads a hosted platform's record of a call as the agent's log.

Another call's log could pass a broken agent, so the search for our call among the platform's never guesses.
"""

import json
import re
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import quote

from linesim.clock import now
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.httpclient import HttpReply
from linesim.record.log import AgentLog
from linesim.transports.agent_log.parse import MAX_LOG_BYTES
from linesim.transports.agent_log.sources import FinishedCall, LogOptions, LogUnreadable, download
from linesim.transports.connection import Target
from linesim.transports.web import ssl_context

_SKEW_S = 3.0
_RINGING_S = 30.0
_HANG_UP_S = 10.0
_MARGIN_S = 30.0

MAX_PAGES = 40

_CALL_ID_NAME = re.compile("(sip)?x?linesimcallid")

_DEFAULT_RETRY_S = 5
_MAX_RETRY_S = 60


@dataclass(frozen=True)
class PlatformCall:
    """A call as the platform lists it. Its times are Unix times."""

    id: str
    started: float | None
    ended: float | None
    from_number: Any
    to_number: Any
    headers: list[Any]
    """The places in which the platform may keep the SIP headers."""
    carrier_ids: list[Any]

    @property
    def call_ids(self) -> list[Any]:
        """The linesim call ids in its headers. Platforms change a name's case, its hyphens and its prefix."""
        named = [pair for place in self.headers if isinstance(place, dict) for pair in place.items()]
        return [value for name, value in named if _CALL_ID_NAME.fullmatch(re.sub("[-_]", "", name.lower()))]


class PlatformApi:
    """Sends authenticated requests to a platform's API, and obeys its rate limit."""

    def __init__(self, platform: "Platform", secrets: Secrets, target: Target | None = None) -> None:
        """With a target, requests have the agent's `headers` and trust its `ca_file`."""
        self._name, self._target = platform.name, target
        self._key_name, self._url_name = _variable_names(platform)
        key = secrets.require(self._key_name).strip()
        self._url = (secrets.variables.get(self._url_name) or platform.url).strip().rstrip("/")
        self._headers = (target.settings.headers if target else {}) | platform.key_headers(key)
        self._paused_until = 0.0
        if not re.fullmatch(r"[!-~]+", key):
            raise LinesimError(f"{self._key_name} holds characters that no key has. Copy it again.")
        if not re.match(r"https?://[^/\s]", self._url, re.IGNORECASE):
            raise LinesimError(f"{self._url_name} is not a URL. Write it like {platform.url}.")

    async def request(self, method: str, *path: str, **options: Any) -> Any:
        if now() < self._paused_until:
            raise self._rate_limit_error()
        url = "/".join([self._url, *(quote(part, safe="", errors="replace") for part in path)])
        verify = True if self._target is None else await ssl_context(self._target)
        reply = await download(method, url, verify, headers=self._headers, **options)
        self._check(reply)
        try:
            return json.loads(reply.body, parse_constant=lambda _: None)
        except (ValueError, RecursionError):
            raise self.malformed_error() from None

    def malformed_error(self) -> LogUnreadable:
        return LogUnreadable(f"{self._name}'s answer is not what its API reference describes")

    def too_many_calls_error(self) -> LogUnreadable:
        return LogUnreadable(f"{self._name} lists too many calls at that time to look through", final=True)

    def _check(self, reply: HttpReply) -> None:
        answered = f"{self._name} answered HTTP {reply.status}"
        if reply.status in (401, 403):
            key = f"{self._key_name} is a private key of that account"
            region = f"{self._url_name} names its region, such as the EU"
            raise LogUnreadable(f"{answered}. Check that {key}, and that {region}", final=True)
        if reply.status == 429:  # The limit applies to the key, so the readers of all calls wait.
            wait_s = _DEFAULT_RETRY_S if reply.retry_after_s is None else reply.retry_after_s
            self._paused_until = now() + min(wait_s, _MAX_RETRY_S)
            raise self._rate_limit_error()
        if not reply.is_success:
            raise LogUnreadable(answered)
        if len(reply.body) > MAX_LOG_BYTES:
            raise LogUnreadable(f"{self._name}'s answer is larger than {MAX_LOG_BYTES >> 20} MB", final=True)

    def _rate_limit_error(self) -> LogUnreadable:
        return LogUnreadable(f"{self._name} answered HTTP 429, too many requests")


class Platform(Protocol):
    """The requests and formats of one hosted platform."""

    name: str
    url: str
    id_name: str
    """The name in `FinishedCall.ids` of the platform's own id, which a call through its API has."""

    def key_headers(self, key: str) -> dict[str, str]: ...

    async def calls(self, api: PlatformApi, earliest: float, latest: float) -> list[PlatformCall]:
        """Return all calls that began between the two Unix times."""

    async def log(self, api: PlatformApi, id: str) -> AgentLog: ...


class HostedLog:
    """The log source for a hosted platform. It finds the call once, and then polls the call's record."""

    default_timeout_s = 120.0

    def __init__(self, platform: Platform, secrets: Secrets, target: Target | None = None) -> None:
        self._platform = platform
        self._api = PlatformApi(platform, secrets, target)
        self._platform_ids: dict[str, str] = {}

    async def fetch(self, call: FinishedCall) -> AgentLog:
        id = call.ids.get(self._platform.id_name) or self._platform_ids.get(call.call_id)
        if id is None:
            listed = await self._platform.calls(self._api, *_search_window(call))
            id = self._platform_ids[call.call_id] = _match_call(call, listed, self._platform.name).id
        log = await self._platform.log(self._api, id)
        if log.of("end"):
            self._platform_ids.pop(call.call_id, None)
        return log


def open_hosted_log(platform: Platform, options: LogOptions) -> HostedLog:
    if ":" in options.location:
        raise LinesimError(f'The log "{platform.name.lower()}" takes nothing after its name. Remove that.')
    return HostedLog(platform, options.secrets)


def log_for_target(platform: Platform, target: Target, key: str, url: str) -> HostedLog:
    """Return the source for calls that are placed through the platform's own API, with that key and URL."""
    key_name, url_name = _variable_names(platform)
    return HostedLog(platform, Secrets({key_name: key, url_name: url}), target)


def _variable_names(platform: Platform) -> tuple[str, str]:
    return f"{platform.name.upper()}_API_KEY", f"{platform.name.upper()}_BASE_URL"


def _search_window(call: FinishedCall) -> tuple[float, float]:
    """Return the times between which the call began, allowing for a platform's clock that is well off ours."""
    if call.started is None:
        raise LogUnreadable("the call has no start time to find it by", final=True)
    return call.started.timestamp() - _MARGIN_S, call.started.timestamp() + _RINGING_S + _MARGIN_S


def _match_call(call: FinishedCall, listed: list[PlatformCall], platform: str) -> PlatformCall:
    unclaimed = [each for each in listed if not each.call_ids]
    found = (
        [each for each in listed if call.call_id in each.call_ids]
        or [each for each in unclaimed if any(id and id in each.carrier_ids for id in call.ids.values())]
        or [each for each in unclaimed if _same_numbers(call, each) and _same_start(call, each)]
    )
    if len(found) > 1:
        advice = "Have the trunk pass X- headers on, which tell calls apart"
        raise LogUnreadable(f"{len(found)} of {platform}'s calls could be this one. {advice}", final=True)
    if not found or not (call.call_id in found[0].call_ids or _same_end(call, found[0])):
        advice = "Check the key's account, caller_id and this machine's clock"
        raise LogUnreadable(
            f"{platform} lists no call with this one's id, or its numbers and times. {advice}"
        )
    return found[0]


def _same_start(call: FinishedCall, listed: PlatformCall) -> bool:
    if call.started is None or listed.started is None:
        return False
    latest = call.started.timestamp() + _RINGING_S
    latest = min(latest, call.ended.timestamp()) if call.ended else latest
    return call.started.timestamp() - _SKEW_S <= listed.started <= latest


def _same_end(call: FinishedCall, listed: PlatformCall) -> bool:
    """Return whether the ends agree. A transfer may end it before ours, but one that outlasts ours is another call."""
    return listed.ended is not None and (
        not call.ended or listed.ended <= call.ended.timestamp() + _HANG_UP_S
    )


def _same_numbers(call: FinishedCall, listed: PlatformCall) -> bool:
    pairs = [(call.from_number, listed.from_number), (call.to_number, listed.to_number)]
    known = [
        (_bare_number(ours), _bare_number(theirs))
        for ours, theirs in pairs
        if _bare_number(ours) and _bare_number(theirs)
    ]
    return bool(known) and all(ours == theirs for ours, theirs in known)


def _bare_number(number: Any) -> str:
    """Return a phone number's digits, or a SIP address's user."""
    user = (
        re.split("[@;]", re.sub(r"^(sips?|tel):", "", number.lower()))[0] if isinstance(number, str) else ""
    )
    return re.sub(r"\D", "", user) if re.fullmatch(r"[\d\s()+.-]+", user) else user
