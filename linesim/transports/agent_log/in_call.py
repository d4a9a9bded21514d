"""Builds the agent's log from the events that a platform sends during the call."""

import json
import time
from collections.abc import Callable
from typing import Any

from linesim.transports.agent_log.parse import MAX_EVENTS, MAX_LOG_BYTES
from linesim.transports.connection import Inbound


class InCallLog:
    """A log of bounded size that gets its `end` event only if nothing can be missing from it."""

    def __init__(self, inbound: Inbound) -> None:
        self._inbound = inbound
        self._gap: str | None = None
        self._events = self._bytes = 0
        self._finished = False
        self._reserved: list[tuple[int, float, Callable[[], dict[str, Any] | None]]] = []

    @property
    def is_full(self) -> bool:
        """Whether it has passed its limits, and so takes no more events."""
        return self._bytes > MAX_LOG_BYTES or self._events >= MAX_EVENTS

    def add(self, event: dict[str, Any]) -> None:
        """Add an event, which gets the present time unless it has one."""
        if self._finished:
            return
        try:
            self._bytes += len(json.dumps(event, allow_nan=False))
        except (RecursionError, ValueError):
            self.mark_incomplete("an event is nested too deep, or holds a number that JSON does not allow.")
            return
        self._events += 1
        if self.is_full:
            self.mark_incomplete(f"it has over {MAX_LOG_BYTES >> 20} MB or {MAX_EVENTS:,} events.")
        else:
            self._inbound.logged({"at": round(time.time(), 3)} | event)

    def reserve(self, resolve: Callable[[], dict[str, Any] | None]) -> None:
        """Keep this place and time for the event, if any, that `resolve` returns when the log ends."""
        self._reserved.append((len(self._inbound.log or []), round(time.time(), 3), resolve))

    def mark_incomplete(self, reason: str) -> None:
        """Note that something may be missing. The reason is a sentence that starts in lower case."""
        self._gap = self._gap or reason

    def abandon(self) -> None:
        """Leave the call with no log, because its session never started."""
        self._finished = True

    def finish(self, *, may_omit_tools: bool = False) -> None:
        """End the log. With `may_omit_tools`, the agent may have called tools that the platform never reports."""
        if self._finished:
            return
        self._add_reserved()
        self._finished = True
        if self._gap is None:
            self._inbound.logged({"type": "end"} | ({"may_omit_tools": True} if may_omit_tools else {}))
        else:
            self._inbound.log = self._inbound.log or []
            self._inbound.warn(f"The agent's log cannot show what did not happen: {self._gap}")

    def _add_reserved(self) -> None:
        inserted = 0
        for place, at, resolve in self._reserved:
            before = len(self._inbound.log or [])
            if (event := resolve()) is not None:
                self.add({"at": at} | event)
            if (log := self._inbound.log) and len(log) > before:
                log.insert(place + inserted, log.pop())
                inserted += 1
