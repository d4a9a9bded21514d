"""python:module:function, the user's own reader of a log."""

import asyncio
import concurrent.futures
import importlib
import inspect
import json
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linesim.errors import LinesimError
from linesim.record.log import AgentLog
from linesim.transports.agent_log.parse import parse_log
from linesim.transports.agent_log.source import FinalLog, FinishedCall


@dataclass(frozen=True)
class Function:
    name: str
    function: Callable[[FinishedCall], Any]
    longest_s: float = 30.0
    patience_s = 60.0

    @classmethod
    def load(cls, location: str, folder: Path) -> "Function":
        module, _, name = location.partition(":")[2].partition(":")
        if not all(part.isidentifier() for part in [*module.split("."), name]):
            raise LinesimError(
                f'"{location}" names no function. Write it like python:my_logs:read, with no ".py".'
            )
        function = getattr(_import(module, folder.resolve()), name, None)
        if not callable(function):
            raise LinesimError(f'The module {module} has no function "{name}". Define {name}(call) in it.')
        return cls(location, function)

    async def fetch(self, call: FinishedCall) -> AgentLog:
        limit = asyncio.timeout(self.longest_s)
        try:
            async with limit:
                result = await _in_thread(self.function, call)
                events = await result if inspect.isawaitable(result) else result
        except (Exception, SystemExit) as error:
            if limit.expired():
                return FinalLog(problem=f"{self.name} did not return within {self.longest_s:g} s")
            return AgentLog(problem=f"{self.name} raised {_described(error)}")
        return self._log_of(events)

    def _log_of(self, events: Any) -> AgentLog:
        if not isinstance(events, list):
            return AgentLog(problem=f"{self.name} returned {type(events).__name__}, not a list of events")
        try:
            return parse_log(json.dumps(events, default=str).encode())
        except (ValueError, TypeError, RecursionError) as error:
            return AgentLog(problem=f"{self.name} returned events that are not JSON ({_described(error)})")


def _import(module: str, folder: Path) -> Any:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise LinesimError(f"Cannot import {module} from {folder}: {_described(error)}") from None


async def _in_thread(function: Callable[[FinishedCall], Any], call: FinishedCall) -> Any:
    """A daemon thread, since Python waits at exit for those of an executor, and this one may hang."""
    done: concurrent.futures.Future[tuple[Any, BaseException | None]] = concurrent.futures.Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result((function(call), None))
        except (Exception, SystemExit) as error:
            done.set_result((None, error))

    threading.Thread(target=run, daemon=True).start()
    result, error = await asyncio.wrap_future(done)
    if error is not None:
        raise error
    return result


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:300].encode(errors="replace").decode().removesuffix(": ")
