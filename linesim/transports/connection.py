"""The one interface behind which every transport stands, for calls placed and calls taken alike."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from linesim.audio.track import Track
from linesim.clock import now
from linesim.config.agent import AgentConfig
from linesim.config.sip import TrunkConfig
from linesim.errors import LinesimError
from linesim.line.network import Packet, WireFormat

CALL_ID_HEADER = "X-Linesim-Call-Id"
DIGITS = "0123456789*#ABCD"

_MAX_KEPT = 10_000  # of each kind of thing that a far end can send without end

DialStage = Literal["resolve", "connect", "authenticate", "answer"]
DialCause = Literal["local", "remote"]
"""A "local" failure happened on this machine, before the agent had any say, and is never blamed on the agent."""
Pickup = Literal["hello", "voicemail", "busy", "no-answer"]
Fact = str | int | float | bool | None


class CallFailed(LinesimError):
    """The call was never answered. `stage` is the stage that failed."""

    def __init__(self, reason: str, stage: DialStage, cause: DialCause = "remote") -> None:
        super().__init__(reason, stage, cause)
        self.reason, self.stage, self.cause = reason, stage, cause

    def __str__(self) -> str:
        return self.reason


class CallDeclined(LinesimError):
    """The agent called, and we did not pick up, as `Target.pickup` asked. Nothing went wrong."""


@dataclass(frozen=True)
class Target:
    """Whom to call, and how. It crosses to the media process, so it holds plain values only."""

    address: str
    call_id: str
    codec: str | None = None
    """The codec to prefer, or None for the transport's usual one."""
    answer_timeout_s: float = 30.0
    settings: AgentConfig = field(default_factory=AgentConfig)
    """With their secrets filled in."""
    trunk: TrunkConfig | None = None
    """The one that the settings, or an `answer:` address, name."""
    folder: Path = Path()
    """What paths in the settings are relative to."""
    pickup: Pickup = "hello"
    trace: bool = False
    sip_stack: str = "builtin"


class Inbound:
    """Where a connection puts all that comes from the far end."""

    def __init__(self, rate: int, on_note: Callable[[str, dict[str, Fact]], None] | None = None) -> None:
        self.track = Track(rate, now())
        self.packets = 0
        """Media packets or messages received, comfort noise included."""
        self.packets_lost = 0
        self.far_end_lost: int | None = None
        """How many of our packets the far end says that it lost (RTCP)."""
        self.early_media = False
        """Set while what comes is ringback or an announcement. It is recorded, and never taken for speech."""
        self.identity: dict[str, str] = {}
        """What a hosted platform may know the call by: `from`, `to`, `sip_call_id`, `call_sid`."""
        self.transferred_to: str | None = None
        self.digits = ""
        self.log: list[dict[str, Any]] | None = None
        """The agent's log, where the transport carries one. It is whole once the call has ended in order."""
        self.reads_in_blocks = False
        """Set by a reader that calls `collect` before it looks. A transport may then leave audio waiting."""
        self.collect: Callable[[], None] = lambda: None
        self.ended = asyncio.Event()
        self.end_reason: str | None = None
        self.ended_at: float | None = None
        self.hung_up = False
        self._on_note = on_note
        self._notes = 0

    def note(self, kind: str, **facts: Fact) -> None:
        """Keeps a moment of the transport's own, such as `ringing`, in the call's events."""
        self._notes += 1
        if self._on_note is not None and self._notes <= _MAX_KEPT:
            self._on_note(kind, facts)

    def release(self) -> None:
        """The call is over, and its reader can be freed without waiting for the collector."""
        self._on_note = None

    def trace(self, direction: Literal["sent", "received"], text: str) -> None:
        """Signalling, for `Target.trace`. Credentials and keys must already be taken out."""
        self.note("trace", direction=direction, text=text[:16_384])

    def warn(self, text: str) -> None:
        """Something odd that the user should be told of, whatever the verdict."""
        self.note("warning", text=text)

    def pressed(self, digit: str) -> None:
        if len(digit) == 1 and digit in DIGITS and len(self.digits) < _MAX_KEPT:
            self.digits += digit
            self.note("digit", digit=digit)

    def logged(self, event: dict[str, Any]) -> None:
        self.log = self.log or []
        if len(self.log) <= _MAX_KEPT:  # one over, so that its reader sees that it was too long
            self.log.append(event)

    def end(self, reason: str, *, hung_up: bool) -> None:
        """The far end hung up, or else the connection broke. Only the first end counts."""
        if not self.ended.is_set():
            self.end_reason, self.hung_up, self.ended_at = reason, hung_up, now()
            self.ended.set()


class Connection(Protocol):
    @property
    def wire(self) -> WireFormat:
        """Known once open. A renegotiation may change it."""

    async def open(self, inbound: Inbound) -> None:
        """Dials (or picks up), and returns once the call is answered. Raises `CallFailed`."""

    def send(self, packet: Packet) -> None:
        """Runs on the 20 ms tick: it only numbers and sends, and never raises for the network's sake."""

    def press(self, digit: str, duration_ms: int) -> None:
        """Presses one of `DIGITS`, from the next packet on. Only where `wire.digits` says that it can."""

    async def close(self) -> None:
        """Hangs up or gives up dialling, and frees everything. Safe in any state, and quick."""


class IncomingCall(Connection, Protocol):
    """A call that is ringing here. `open` picks it up; `close` before that turns it away as busy."""

    @property
    def call_id(self) -> str | None:
        """The id that linesim gave the call, as the far end sent it: unchecked text."""
