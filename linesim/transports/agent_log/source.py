"""What every source of a log is given, and gives.

HTTP for logs, which are larger than a transport's replies and may sit behind a redirect.

python:module:function, the user's own reader of a log.
"""

import asyncio
import json
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

import httpx

from linesim.record.log import AgentLog
from linesim.transports import web
from linesim.transports.agent_log.parse import MAX_LOG_BYTES, parse_log
from linesim.userfiles.functions import UserFunction, UserFunctionFailed, describe_error

_REQUEST_S = 10.0


@dataclass(frozen=True)
class FinishedCall:
    """What a log's source may find the call by."""

    call_id: str
    started: datetime | None = None
    """When it was dialled, with its time zone."""
    ended: datetime | None = None
    from_number: str | None = None
    to_number: str | None = None
    ids: dict[str, str] = field(default_factory=dict)
    """The transport's own, such as `sip_call_id` and `call_sid`."""


class FinalLog(AgentLog):
    """A log that has not ended, and that no waiting will mend."""


class LogSource(Protocol):
    @property
    def default_timeout_s(self) -> float:
        """How long its log usually needs to end, at the most."""

    async def fetch(self, call: FinishedCall) -> AgentLog:
        """The log as it stands now. What went wrong goes into its `problem`."""


class LogUnreadable(Exception):
    def __init__(self, problem: str, *, final: bool = False) -> None:
        super().__init__(problem)
        self.final = final


async def download(method: str, url: str, **options: Any) -> web.HttpReply:
    """Takes httpx's options. The body is cut off just past the limit on a log's size."""
    try:
        local = web.is_loopback(httpx.URL(url).host)
        # Making a client loads the system's certificates, which is slow.
        client = await asyncio.to_thread(httpx.AsyncClient, trust_env=not local, timeout=None)
        async with asyncio.timeout(_REQUEST_S), client, client.stream(method, url, **options) as response:
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_LOG_BYTES:
                    break
            return web.HttpReply(response.status_code, response.headers, bytes(body))
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
        cause = web.connection_failure(url, error).reason.partition(". ")[0].rstrip(".")
        raise LogUnreadable(f"the agent's log cannot be read: {cause}") from None


@dataclass(frozen=True)
class FunctionLog:
    reader: UserFunction
    longest_s: float = 30.0
    default_timeout_s = 60.0

    @classmethod
    def load(cls, location: str, folder: Path) -> "FunctionLog":
        return cls(UserFunction.load(location, folder))

    async def fetch(self, call: FinishedCall) -> AgentLog:
        try:
            return self._log_of(await self.reader.call(self.longest_s, call))
        except UserFunctionFailed as failure:
            return (FinalLog if failure.error is None else AgentLog)(problem=str(failure))

    def _log_of(self, events: Any) -> AgentLog:
        name = self.reader.name
        if not isinstance(events, list):
            return AgentLog(problem=f"{name} returned {type(events).__name__}, not a list of events")
        try:
            return parse_log(json.dumps(events, default=str).encode())
        except (ValueError, TypeError, RecursionError) as error:
            return AgentLog(problem=f"{name} returned events that are not JSON ({describe_error(error)})")
