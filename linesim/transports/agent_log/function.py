"""python:module:function, the user's own reader of a log."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linesim.record.log import AgentLog
from linesim.transports.agent_log.parse import parse_log
from linesim.transports.agent_log.source import FinalLog, FinishedCall
from linesim.userfiles.code import UserFunction, UserFunctionFailed, described


@dataclass(frozen=True)
class Function:
    reader: UserFunction
    longest_s: float = 30.0
    patience_s = 60.0

    @classmethod
    def load(cls, location: str, folder: Path) -> "Function":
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
            return AgentLog(problem=f"{name} returned events that are not JSON ({described(error)})")
