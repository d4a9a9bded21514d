"""The one interface behind which every transport stands, for calls placed and calls taken alike."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from linesim.audio.track import Track
from linesim.clock import now
from linesim.errors import LinesimError
from linesim.line.packets import Packet, Wire

CALL_ID_HEADER = "X-Linesim-Call-Id"

Stage = Literal["resolve", "connect", "authenticate", "answer"]
Fact = str | int | float | bool | None


class CallFailed(LinesimError):
    """The call was never answered. `stage` is the one that failed."""

    def __init__(self, reason: str, stage: Stage) -> None:
        super().__init__(reason, stage)
        self.reason = reason
        self.stage = stage

    def __str__(self) -> str:
        return self.reason


@dataclass(frozen=True)
class Target:
    """Whom to call, and how. It crosses to the media process, so it holds plain values only."""

    address: str
    call_id: str
    codec: str | None = None
    """The codec to prefer, or None for the transport's usual one."""
    answer_timeout_s: float = 30.0


class Inbound:
    """Where a connection puts all that comes from the far end."""

    def __init__(self, rate: int, on_note: Callable[[str, dict[str, Fact]], None] | None = None) -> None:
        self.track = Track(rate, now())
        self.packets = 0
        """Media packets or messages received, comfort noise included."""
        self.packets_lost = 0
        self.ended = asyncio.Event()
        self.end_reason: str | None = None
        self.hung_up = False
        self._on_note = on_note

    def note(self, kind: str, **facts: Fact) -> None:
        """Keeps a moment of the transport's own, such as `ringing`, in the call's events."""
        if self._on_note is not None:
            self._on_note(kind, facts)

    def end(self, reason: str, *, hung_up: bool) -> None:
        """The far end hung up, or else the connection broke. Only the first end counts."""
        if not self.ended.is_set():
            self.end_reason, self.hung_up = reason, hung_up
            self.ended.set()


class Connection(Protocol):
    @property
    def wire(self) -> Wire:
        """Known once open. A renegotiation may change it."""

    async def open(self, inbound: Inbound) -> None:
        """Dials (or picks up), and returns once the call is answered. Raises `CallFailed`."""

    def send(self, packet: Packet) -> None:
        """Runs on the 20 ms tick: it only numbers and sends, and never raises for the network's sake."""

    async def close(self) -> None:
        """Hangs up or gives up dialling, and frees everything. Safe in any state, and quick."""


class IncomingCall(Connection, Protocol):
    """A call that is ringing here. `open` picks it up; `close` before that turns it away as busy."""

    @property
    def call_id(self) -> str | None:
        """The id that linesim gave the call, as the far end sent it: unchecked text."""
