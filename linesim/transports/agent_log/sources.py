"""Where a log comes from, and the wait for it to end."""

import asyncio
import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import httpx

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.record.log import AgentLog
from linesim.transports.agent_log.parse import MAX_LOG_BYTES, parse_log

_POLL_S = 0.25
_LONGEST_POLL_S = 2.0
_REQUEST_S = 10.0


@dataclass(frozen=True)
class FinishedCall:
    """What a log's source may find the call by."""

    call_id: str


class LogSource(Protocol):
    async def fetch(self, call: FinishedCall) -> AgentLog:
        """The log as it stands now. What went wrong goes into its `problem`."""


def open_log(location: str, folder: Path = Path()) -> LogSource:
    """A path is relative to `folder`."""
    if "{call_id}" not in location:
        raise LinesimError(
            f'The agent\'s log "{location}" needs {{call_id}} in it, so that each call is judged on its own log.'
        )
    if location.lower().startswith(("http://", "https://")):
        return _Url(location)
    return _File(str(folder / Path(location).expanduser()))


async def read_log(source: LogSource, call: FinishedCall, timeout_s: float) -> AgentLog:
    """Reads until the log has ended, or the time is up."""
    deadline, pause = now() + timeout_s, _POLL_S
    best = AgentLog()
    while True:
        log = await source.fetch(call)
        best = log if len(log.events) >= len(best.events) else best
        if log.of("end") or now() >= deadline:
            return best
        await asyncio.sleep(min(pause, deadline - now()))
        pause = min(pause * 2, _LONGEST_POLL_S)


@dataclass(frozen=True)
class _File:
    pattern: str

    async def fetch(self, call: FinishedCall) -> AgentLog:
        path = Path(self.pattern.replace("{call_id}", call.call_id))
        try:
            with path.open("rb") as file:
                return parse_log(file.read(MAX_LOG_BYTES + 1))
        except OSError as error:
            return AgentLog(problem=f"the agent's log {path} cannot be read ({error.strerror})")


@dataclass(frozen=True)
class _Url:
    pattern: str

    async def fetch(self, call: FinishedCall) -> AgentLog:
        url = self.pattern.replace("{call_id}", call.call_id)
        try:
            async with asyncio.timeout(_REQUEST_S), httpx.AsyncClient(follow_redirects=True) as client:
                return await _download(client, url)
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
            return AgentLog(problem=f"the agent's log {url} cannot be read ({str(error) or 'no answer'})")


async def _download(client: httpx.AsyncClient, url: str) -> AgentLog:
    async with client.stream("GET", url) as response:
        if not response.is_success:
            return AgentLog(problem=f"the agent's log {url} answered HTTP {response.status_code}")
        body = bytearray()
        async with contextlib.aclosing(response.aiter_bytes()) as chunks:  # type: ignore[type-var]
            async for chunk in chunks:
                body += chunk
                if len(body) > MAX_LOG_BYTES:
                    break
        return parse_log(bytes(body))
