"""A hosted platform's record of a call, as the agent's log.

Which of a platform's calls was ours. Another call's log could pass a broken agent, so this never guesses.
"""

import json
import re
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import quote

from linesim.clock import now
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.log import AgentLog
from linesim.transports.agent_log.parse import MAX_LOG_BYTES
from linesim.transports.agent_log.source import FinalLog, FinishedCall, LogUnreadable, download
from linesim.transports.web import HttpReply

_SKEW_S = 3.0
_RINGING_S = 30.0
_HANG_UP_S = 10.0
_MARGIN_S = 30.0

MAX_PAGES = 40

_USUAL_RETRY_S = 5
_LONGEST_RETRY_S = 60


@dataclass(frozen=True)
class PlatformCall:
    """A call as the platform knows it, in Unix time."""

    id: str
    started: float | None
    ended: float | None
    from_number: Any
    to_number: Any
    headers: list[Any]
    """Wherever it may keep the SIP headers."""
    carrier_ids: list[Any]

    @property
    def call_ids(self) -> list[Any]:
        """Platforms change the case and the hyphens of a header's name, and drop its "X-"."""
        named = [pair for place in self.headers if isinstance(place, dict) for pair in place.items()]
        return [value for name, value in named if re.sub(r"^x|[-_]", "", name.lower()) == "linesimcallid"]


def search_window(call: FinishedCall) -> tuple[float, float]:
    """When the platform may think that the call began, by a clock that is well off ours."""
    if call.started is None:
        raise LogUnreadable("the call has no start time to find it by", final=True)
    return call.started.timestamp() - _MARGIN_S, call.started.timestamp() + _RINGING_S + _MARGIN_S


def match_call(call: FinishedCall, listed: list[PlatformCall], platform: str) -> PlatformCall:
    unclaimed = [each for each in listed if not each.call_ids]
    found = (
        [each for each in listed if call.call_id in each.call_ids]
        or [each for each in unclaimed if any(id and id in each.carrier_ids for id in call.ids.values())]
        or [each for each in unclaimed if _same_numbers(call, each) and _same_start(call, each)]
    )
    if len(found) > 1:
        cure = "Have the trunk pass X- headers on, or use --concurrency 1"
        raise LogUnreadable(f"{len(found)} of {platform}'s calls could be this one. {cure}", final=True)
    if not found or not (call.call_id in found[0].call_ids or _same_end(call, found[0])):
        cure = "Check the key's account, caller_id and this machine's clock"
        raise LogUnreadable(f"{platform} lists no call with this one's id, or its numbers and times. {cure}")
    return found[0]


def _same_start(call: FinishedCall, listed: PlatformCall) -> bool:
    if call.started is None or listed.started is None:
        return False
    latest = call.started.timestamp() + _RINGING_S
    latest = min(latest, call.ended.timestamp()) if call.ended else latest
    return call.started.timestamp() - _SKEW_S <= listed.started <= latest


def _same_end(call: FinishedCall, listed: PlatformCall) -> bool:
    """It may end before ours, by a transfer. One that goes on after ours is someone else's."""
    return listed.ended is not None and (
        not call.ended or listed.ended <= call.ended.timestamp() + _HANG_UP_S
    )


def _same_numbers(call: FinishedCall, listed: PlatformCall) -> bool:
    pairs = [(call.from_number, listed.from_number), (call.to_number, listed.to_number)]
    known = [(_bare(ours), _bare(theirs)) for ours, theirs in pairs if _bare(ours) and _bare(theirs)]
    return bool(known) and all(ours == theirs for ours, theirs in known)


def _bare(number: Any) -> str:
    """A number's digits, or a SIP address's user."""
    user = (
        re.split("[@;]", re.sub(r"^(sips?|tel):", "", number.lower()))[0] if isinstance(number, str) else ""
    )
    return re.sub(r"\D", "", user) if re.fullmatch(r"[\d\s()+.-]+", user) else user


class PlatformApi:
    def __init__(self, name: str, usual_url: str, secrets: Secrets) -> None:
        self._name = name
        self._key_name, url_name = f"{name.upper()}_API_KEY", f"{name.upper()}_BASE_URL"
        self._key = secrets.require(self._key_name).strip()
        self._url = (secrets.variables.get(url_name) or usual_url).strip().rstrip("/")
        self._quiet_until = 0.0
        if not re.fullmatch(r"[!-~]+", self._key):
            raise LinesimError(f"{self._key_name} holds characters that no key has. Copy it again.")
        if not re.match(r"https?://[^/\s]", self._url, re.IGNORECASE):
            raise LinesimError(f"{url_name} is not a URL. Write it like {usual_url}.")

    async def ask(self, method: str, *path: str, **options: Any) -> Any:
        if now() < self._quiet_until:
            raise self._too_many()
        url = "/".join([self._url, *(quote(part, safe="", errors="replace") for part in path)])
        reply = await download(method, url, headers={"Authorization": f"Bearer {self._key}"}, **options)
        self._check(reply)
        try:
            return json.loads(reply.body, parse_constant=lambda _: None)
        except (ValueError, RecursionError):
            raise self.senseless() from None

    def senseless(self) -> LogUnreadable:
        return LogUnreadable(f"{self._name}'s answer is not what its API reference describes")

    def endless(self) -> LogUnreadable:
        return LogUnreadable(f"{self._name} lists too many calls at that time to look through", final=True)

    def _check(self, reply: HttpReply) -> None:
        said = f"{self._name} answered HTTP {reply.status}"
        if reply.status in (401, 403):
            raise LogUnreadable(
                f"{said}. Check that {self._key_name} is a private key of that account", final=True
            )
        if reply.status == 429:  # the limit is the key's, so every call's reader keeps quiet
            asked = re.fullmatch(r"[0-9]{1,6}", reply.headers.get("Retry-After", ""))
            self._quiet_until = now() + min(int(asked[0]) if asked else _USUAL_RETRY_S, _LONGEST_RETRY_S)
            raise self._too_many()
        if not 200 <= reply.status < 300:
            raise LogUnreadable(said)
        if len(reply.body) > MAX_LOG_BYTES:
            raise LogUnreadable(f"{self._name}'s answer is larger than {MAX_LOG_BYTES >> 20} MB", final=True)

    def _too_many(self) -> LogUnreadable:
        return LogUnreadable(f"{self._name} answered HTTP 429, too many requests. Try a lower --concurrency")


class Platform(Protocol):
    name: str
    url: str

    async def calls(self, api: PlatformApi, earliest: float, latest: float) -> list[PlatformCall]:
        """All that began between the two Unix times."""

    async def log(self, api: PlatformApi, id: str) -> AgentLog: ...


class HostedLog:
    default_timeout_s = 120.0

    def __init__(self, platform: Platform, secrets: Secrets) -> None:
        self._platform = platform
        self._api = PlatformApi(platform.name, platform.url, secrets)
        self._found: dict[str, str] = {}

    async def fetch(self, call: FinishedCall) -> AgentLog:
        try:
            if call.call_id not in self._found:
                listed = await self._platform.calls(self._api, *search_window(call))
                self._found[call.call_id] = match_call(call, listed, self._platform.name).id
            log = await self._platform.log(self._api, self._found[call.call_id])
        except LogUnreadable as error:
            return (FinalLog if error.final else AgentLog)(problem=str(error))
        if log.of("end"):
            self._found.pop(call.call_id, None)
        return log


def dig(data: Any, *path: str) -> Any:
    """None, wherever the data has another shape."""
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def items(data: Any) -> list[Any]:
    return data if isinstance(data, list) else []


def seconds(milliseconds: Any) -> float | None:
    return milliseconds / 1000 if isinstance(milliseconds, int | float) and 0 < milliseconds < 1e14 else None
