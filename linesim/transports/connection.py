"""The interface that every transport implements, for outgoing and incoming calls alike."""

import asyncio
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, Protocol

from linesim.audio.track import Track
from linesim.clock import now
from linesim.config.agent import AgentConfig, read_plugin_settings
from linesim.config.secrets import Secrets
from linesim.config.sip import TrunkConfig
from linesim.errors import LinesimError
from linesim.line.network import Packet, PacketBlock, WireFormat
from linesim.userfiles.validation import ModelT

CALL_ID_HEADER = "X-Linesim-Call-Id"
CALL_ID_KEY = "linesim_call_id"
DIGITS = "0123456789*#ABCD"

_MAX_KEPT = 10_000  # This bounds each kind of item that a far end could send endlessly.
_MAX_LOSSES = 2000

DialStage = Literal["resolve", "connect", "authenticate", "answer"]
DialCause = Literal["local", "remote"]
"""A "local" failure happened on this machine, before the agent had any say, and is never blamed on the agent."""
Pickup = Literal["hello", "voicemail", "screener", "busy", "no-answer"]
Fact = str | int | float | bool | None


class CallFailed(LinesimError):
    """The call was never answered. `stage` is the stage that failed."""

    def __init__(self, reason: str, stage: DialStage, cause: DialCause = "remote") -> None:
        super().__init__(reason, stage, cause)
        self.reason, self.stage, self.cause = reason, stage, cause

    def __str__(self) -> str:
        return self.reason


class CallDeclined(LinesimError):
    """The agent called and we did not pick up, as `Target.pickup` asked. Nothing went wrong."""


async def await_dial(dialling: asyncio.Task[None] | None) -> None:
    """Wait for a dial that `close` may cancel, and raise its error. It is None if the call was closed first."""
    if dialling is not None:
        try:
            await asyncio.wait([dialling])
        finally:
            dialling.cancel()
    if dialling is None or dialling.cancelled():
        raise CallFailed("the call was given up before it was answered.", "answer", "local")
    dialling.result()


@dataclass(frozen=True)
class Target:
    """The agent to call, and how to call it. It is sent to the media process, so it holds only plain values."""

    address: str
    call_id: str
    codec: str | None = None
    """The codec to prefer, or None for the transport's usual one."""
    answer_timeout_s: float = 30.0
    settings: AgentConfig = field(default_factory=AgentConfig)
    """Their variables are already expanded."""
    trunk: TrunkConfig | None = None
    """The trunk that the settings or an `answer:` address name."""
    folder: Path = Path()
    """Paths in the settings are relative to this folder."""
    pickup: Pickup = "hello"
    expects_greeting: bool = True
    """Whether the golden has the agent speak first. A model does so only if it is asked to."""
    caller_id: str | None = None
    """The golden's or the persona's own, which takes the place of the one in the settings."""
    parameters: dict[str, str] = field(default_factory=dict)
    """The golden's or the persona's own. They are empty unless `Transport.carries` names them."""
    trace: bool = False
    sip_stack: str = "builtin"
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    """The values of those of the transport's `variables` that are set, in the environment or in .env."""

    def require(self, name: str) -> str:
        """Return the value of one of the transport's `variables`, or raise `UnsetVariable`."""
        return Secrets(self.variables).require(name)

    def read_settings(self, model: type[ModelT]) -> ModelT:
        """Return the agent's `transport_settings`, validated by a plugin's model."""
        return read_plugin_settings(model, self.settings.transport_settings, "transport_settings")


class Inbound:
    """Collects everything that a connection receives from the far end."""

    def __init__(self, rate: int, on_note: Callable[[str, dict[str, Fact]], None] | None = None) -> None:
        self.track = Track(rate, now())
        self.packets = 0
        """The number of media packets or messages received, including comfort noise."""
        self.no_media_advice = (
            "Look for a firewall or NAT between the two, or a wrong address in the agent's answer"
        )
        """What the user should check if the call is answered and no packet comes. It has no final full stop."""
        self.packets_lost = 0
        self.lost: list[tuple[int, int]] = []
        """The stretches of the track, in samples, that are silent because their packets did not come in time."""
        self.far_end_lost: int | None = None
        """How many of our packets the far end says that it lost (RTCP)."""
        self.early_media = False
        """Whether the audio is ringback or an announcement, which is recorded but never counts as speech."""
        self.identity: dict[str, str] = {}
        """The values by which a hosted platform may know the call: `from`, `to`, `sip_call_id`, `call_sid`."""
        self.transferred_to: str | None = None
        self.shows_transfers = False
        """Whether this call would show any transfer, so that the lack of one is the agent's doing."""
        self.digits = ""
        self.log: list[dict[str, Any]] | None = None
        """The agent's log, if the transport carries one. It is complete once the call has ended normally."""
        self.reads_in_blocks = False
        """Whether the reader calls `collect` before each read. A transport may then leave audio in its socket."""
        self.collect: Callable[[], None] = lambda: None
        self.ended = asyncio.Event()
        self.end_reason: str | None = None
        self.ended_at: float | None = None
        self.hung_up = False
        self.failed_locally = False
        """Set this before `end` if it was linesim, and not the far end or the network, that ended the call."""
        self._on_note = on_note
        self._notes = 0

    def note(self, kind: str, **facts: Fact) -> None:
        """Add one of the transport's own events, such as `ringing`, to the call's events."""
        self._notes += 1
        if self._on_note is not None and self._notes <= _MAX_KEPT:
            self._on_note(kind, facts)

    def release(self) -> None:
        """Drop the event callback once the call is over, so that its owner is freed without garbage collection."""
        self._on_note = None

    def trace(self, direction: Literal["sent", "received"], text: str) -> None:
        """Record signalling for `Target.trace`. Credentials and keys must already be redacted."""
        self.note("trace", direction=direction, text=text[:16_384])

    def warn(self, text: str) -> None:
        """Tell the user of something odd, whatever the verdict is."""
        self.note("warning", text=text)

    def note_loss(self, start: int, stop: int) -> None:
        if start < stop and len(self.lost) < _MAX_LOSSES:
            self.lost.append((start, stop))

    def undo_loss(self, start: int, stop: int) -> None:
        """Take a stretch out of the losses, because its packet came after all."""
        first = bisect_right(self.lost, start, key=itemgetter(1))
        parts = (part for a, b in self.lost[first:] for part in ((a, min(b, start)), (max(a, stop), b)))
        self.lost[first:] = [(a, b) for a, b in parts if a < b]

    def pressed(self, digit: str) -> None:
        if len(digit) == 1 and digit in DIGITS and len(self.digits) < _MAX_KEPT:
            self.digits += digit
            self.note("digit", digit=digit)

    def logged(self, event: dict[str, Any]) -> None:
        self.log = self.log or []
        if len(self.log) <= _MAX_KEPT:  # The extra event shows the reader that the log was too long.
            self.log.append(event)

    def end(self, reason: str, *, hung_up: bool) -> None:
        """Record that the far end hung up, or that the connection broke. Only the first end counts."""
        if not self.ended.is_set():
            self.end_reason, self.hung_up, self.ended_at = reason, hung_up, now()
            self.ended.set()


class Connection(Protocol):
    """One call's link to the far end. It runs on the media process's event loop, and must never block."""

    @property
    def wire(self) -> WireFormat:
        """The format of the audio. It is known once the call is open, and a renegotiation may change it."""

    async def open(self, inbound: Inbound) -> None:
        """Dial or pick up, and return once the call is answered. Raise `CallFailed` if it is not."""

    def send(self, packet: Packet) -> None:
        """Send one packet. This runs on the 20 ms tick, so it does nothing else and raises no network error."""

    def press(self, digit: str, duration_ms: int) -> None:
        """Press one of `DIGITS` from the next packet on. It is called only if `wire.digits` is true."""

    async def close(self) -> None:
        """Hang up or stop dialling, and free everything. It must be quick, and safe in any state."""


class PacketQueue(Protocol):
    """Sends whole blocks, so that a transport can do its work for each packet ahead of the tick."""

    @property
    def unsent(self) -> int:
        """The number of the block's packets whose tick has not come. It stops changing when the call ends."""

    def put(self, block: PacketBlock) -> None:
        """Queue the next block, once the last one has been sent."""

    def send_next(self, due: float, /) -> None:
        """Send the next packet as `Connection.send` would. This runs on the 20 ms tick."""


class QueueingConnection(Connection, Protocol):
    """A connection that has a cheaper way to send than `send`."""

    def open_block_queue(self) -> PacketQueue | None:
        """Return the queue of an open call."""


class GroupConnection(Connection, Protocol):
    """A connection whose `wire.asides` may be true, because it can have a second participant in the call."""

    def send_aside(self, packet: Packet) -> None:
        """Send one packet as the second participant. This runs on every tick, as `send` does."""


class Orphan(Protocol):
    """What another process needs to hang up a call if the media process dies. It can be pickled.

    A connection whose far end would not notice its sockets closing has a method `orphan`, which returns one of these.
    """

    async def hang_up(self, target: Target) -> bool:
        """Return whether the far end confirmed that the call is over. It takes a few seconds at most."""


class IncomingCall(Connection, Protocol):
    """A call that is ringing here. `open` picks it up, and `close` before that rejects it as busy."""

    @property
    def call_id(self) -> str | None:
        """The id that linesim gave the call, as the far end sent it. It has not been validated."""
