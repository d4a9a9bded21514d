"""Where a log comes from, and the wait for it to end."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from linesim.clock import now
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.log import AgentLog
from linesim.transports.agent_log.hosted import HostedLog, Platform
from linesim.transports.agent_log.parse import MAX_LOG_BYTES, parse_log
from linesim.transports.agent_log.retell import Retell
from linesim.transports.agent_log.source import (
    FinalLog,
    FinishedCall,
    FunctionLog,
    LogSource,
    LogUnreadable,
    download,
)
from linesim.transports.agent_log.vapi import Vapi
from linesim.transports.web import redact_url

__all__ = ["FinishedCall", "LogSource", "open_log", "read_log"]

_POLL_S = 0.25
_LONGEST_POLL_S = 2.0
_PLATFORMS: dict[str, Platform] = {"vapi": Vapi(), "retell": Retell()}


def open_log(location: str, folder: Path = Path(), secrets: Secrets | None = None) -> LogSource:
    """A path or a module is relative to `folder`, whose .env gives the secrets unless they are given."""
    if platform := _PLATFORMS.get(location.strip().lower()):
        return HostedLog(platform, secrets or Secrets.from_environment(folder / ".env"))
    if location.lower().startswith("python:"):
        return FunctionLog.load(location, folder)
    if "{call_id}" not in location:
        raise LinesimError(
            f'The agent\'s log "{location}" needs {{call_id}} in it, so that each call is judged on its own log. '
            f"Or name one of {', '.join(_PLATFORMS)} and python:module:function."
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
        if isinstance(log, FinalLog):
            return AgentLog(events=log.events, problem=log.problem)
        best = log if len(log.events) >= len(best.events) else best
        if log.of("end") or now() >= deadline:
            return best
        await asyncio.sleep(min(pause, deadline - now()))
        pause = min(pause * 2, _LONGEST_POLL_S)


@dataclass(frozen=True)
class _File:
    pattern: str
    default_timeout_s = 10.0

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
    default_timeout_s = 10.0

    async def fetch(self, call: FinishedCall) -> AgentLog:
        url = self.pattern.replace("{call_id}", call.call_id)
        try:
            reply = await download("GET", url, follow_redirects=True)
        except LogUnreadable as error:
            return AgentLog(problem=str(error))
        if not 200 <= reply.status < 300:
            return AgentLog(problem=f"the agent's log {redact_url(url)} answered HTTP {reply.status}")
        return parse_log(reply.body)
