"""The state that the parts of one Discord call share: its deadline, its secrets and its first failure."""

import asyncio
import contextlib
from collections.abc import Callable

from linesim.clock import now
from linesim.transports.connection import CallFailed, DialStage, Inbound, Target
from linesim.transports.websocket.redaction import TraceRedactor

_MAX_REASON_LENGTH = 1000


class CallContext:
    """Lets the dialling task wait for what the sockets report, and turns their failures into the call's."""

    def __init__(self, target: Target, inbound: Inbound) -> None:
        self.target, self.inbound = target, inbound
        self.deadline = now() + target.answer_timeout_s
        self.is_answered = self.is_closing = False
        self.redactor = TraceRedactor()
        self._secrets: list[str] = []
        self._failure: CallFailed | None = None
        self._changed = asyncio.Event()

    def hide(self, secret: str) -> None:
        """Keep a token out of the trace and out of every message."""
        self._secrets.append(secret)
        self.redactor = TraceRedactor(values=self._secrets)

    def notify(self) -> None:
        """Have `wait_until` check its condition again."""
        self._changed.set()

    def failure(self, reason: str, stage: DialStage = "answer") -> CallFailed:
        """Return a failure whose reason is safe to store, although it may quote Discord."""
        shown = self.redactor.text(reason[: 4 * _MAX_REASON_LENGTH])[:_MAX_REASON_LENGTH]
        return CallFailed(shown if shown.endswith((".", "?")) else f"{shown}.", stage)

    def fail(self, reason: str, stage: DialStage = "answer") -> None:
        """Stop the dialling, or end the call, for a cause that is never the agent's fault."""
        if self._failure is not None or self.is_closing or self.inbound.ended.is_set():
            return
        self._failure = self.failure(reason, stage)
        self.notify()
        if self.is_answered:
            self.inbound.failed_locally = True
            self.inbound.end(self._failure.reason.rstrip("."), hung_up=False)

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    async def wait_until(self, condition: Callable[[], object], problem: str, advice: str = "") -> None:
        """Raise `CallFailed` if a part fails first, or with `problem` and `advice` if the deadline passes."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(self.deadline):
                while self._failure is None and not condition():
                    self._changed.clear()
                    await self._changed.wait()
        self.raise_failure()
        if not condition():
            raise self.failure(f"{problem} within {self.target.answer_timeout_s:g} s. {advice}".rstrip())
