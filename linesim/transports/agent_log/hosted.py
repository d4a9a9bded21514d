"""A hosted platform's record of a call, as the agent's log."""

import json
import re
from typing import Any, Protocol
from urllib.parse import quote

from linesim.clock import now
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.log import AgentLog
from linesim.transports.agent_log.download import Unreadable, download
from linesim.transports.agent_log.matching import Listed, choose, window
from linesim.transports.agent_log.parse import MAX_LOG_BYTES
from linesim.transports.agent_log.source import FinalLog, FinishedCall
from linesim.transports.web import Reply

MOST_PAGES = 40

_USUAL_RETRY_S = 5
_LONGEST_RETRY_S = 60


class Api:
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

    def senseless(self) -> Unreadable:
        return Unreadable(f"{self._name}'s answer is not what its API reference describes")

    def endless(self) -> Unreadable:
        return Unreadable(f"{self._name} lists too many calls at that time to look through", final=True)

    def _check(self, reply: Reply) -> None:
        said = f"{self._name} answered HTTP {reply.status}"
        if reply.status in (401, 403):
            raise Unreadable(
                f"{said}. Check that {self._key_name} is a private key of that account", final=True
            )
        if reply.status == 429:  # the limit is the key's, so every call's reader keeps quiet
            asked = re.fullmatch(r"[0-9]{1,6}", reply.headers.get("Retry-After", ""))
            self._quiet_until = now() + min(int(asked[0]) if asked else _USUAL_RETRY_S, _LONGEST_RETRY_S)
            raise self._too_many()
        if not 200 <= reply.status < 300:
            raise Unreadable(said)
        if len(reply.body) > MAX_LOG_BYTES:
            raise Unreadable(f"{self._name}'s answer is larger than {MAX_LOG_BYTES >> 20} MB", final=True)

    def _too_many(self) -> Unreadable:
        return Unreadable(f"{self._name} answered HTTP 429, too many requests. Try a lower --concurrency")


class Platform(Protocol):
    name: str
    url: str

    async def calls(self, api: Api, earliest: float, latest: float) -> list[Listed]:
        """All that began between the two Unix times."""

    async def log(self, api: Api, id: str) -> AgentLog: ...


class Hosted:
    patience_s = 120.0

    def __init__(self, platform: Platform, secrets: Secrets) -> None:
        self._platform = platform
        self._api = Api(platform.name, platform.url, secrets)
        self._found: dict[str, str] = {}

    async def fetch(self, call: FinishedCall) -> AgentLog:
        try:
            if call.call_id not in self._found:
                listed = await self._platform.calls(self._api, *window(call))
                self._found[call.call_id] = choose(call, listed, self._platform.name).id
            log = await self._platform.log(self._api, self._found[call.call_id])
        except Unreadable as error:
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
