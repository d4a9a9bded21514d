"""The signals that the two ends of a stream exchange, independent of each dialect's messages."""

import binascii
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

from linesim.config.agent import PcmSettings
from linesim.line.codecs import Codec
from linesim.line.network import WireFormat

_MAX_VALUES = 20_000  # Parsing more would stall the media clock.

StreamMessage = dict[str, Any] | bytes


@dataclass(frozen=True)
class StreamStart:
    """The stream begins."""

    call_id: str | None = None


@dataclass(frozen=True)
class AudioChunk:
    """A piece of encoded audio."""

    payload: bytes


@dataclass(frozen=True)
class Mark:
    """From the agent, it labels a position in its audio. From the carrier, it says that playback reached there."""

    name: str


@dataclass(frozen=True)
class Clear:
    """From the agent, it asks to drop the queued audio. From the carrier, it confirms that."""

    returns_marks: bool = True
    """Whether the marks of the dropped audio come back. Plivo confirms only audio that played."""
    dropped_ms: int = 0
    """In a confirmation, this is the length of the audio that had not yet played."""


@dataclass(frozen=True)
class Digits:
    """Key presses. `caveat` describes the message if a real carrier would not have accepted it."""

    keys: str
    caveat: str | None = None
    duration_ms: int = 100


@dataclass(frozen=True)
class StreamStop:
    """The stream ends."""


@dataclass(frozen=True)
class Reply:
    """The protocol requires this message to be sent at once, as a ping requires a pong."""

    message: StreamMessage


@dataclass(frozen=True)
class Transfer:
    """The agent hands the call to another number or address, which ends its part in the call."""

    destination: str


@dataclass(frozen=True)
class Notice:
    """A warning for the user, as a full sentence. It changes no verdict."""

    text: str


@dataclass(frozen=True)
class Logged:
    """An event for the agent's log, such as {"type": "heard", "text": "Hello"}."""

    event: dict[str, Any]


@dataclass(frozen=True)
class PendingEvent:
    """An event that takes its place in the log now. At the end of the call, `resolve` returns it or None."""

    resolve: Callable[[], dict[str, Any] | None]


@dataclass(frozen=True)
class LogGap:
    """Something may be missing from the agent's log. The reason is a sentence that starts in lower case."""

    reason: str


@dataclass(frozen=True)
class ToolCall:
    """The agent calls a tool that linesim has to answer."""

    id: str
    name: str
    args: Any


@dataclass(frozen=True)
class ToolCancelled:
    """The agent no longer wants the result of a tool call."""

    id: str


@dataclass(frozen=True)
class ToolResult:
    """linesim's answer to a tool call. If `is_error` is true, the result is the error's text."""

    call: ToolCall
    result: Any
    is_error: bool = False


@dataclass(frozen=True)
class ServiceFailure:
    """The platform cannot go on, for a cause such as a refused key or a spent quota. The agent is not to blame."""

    reason: str
    is_about_key: bool = False


Signal = (
    StreamStart
    | AudioChunk
    | Mark
    | Clear
    | Digits
    | StreamStop
    | Reply
    | Transfer
    | Notice
    | Logged
    | PendingEvent
    | LogGap
    | ToolCall
    | ToolCancelled
    | ToolResult
    | ServiceFailure
)


class InvalidMessage(Exception):
    """A carrier would drop this message. The error's text completes "the agent sent", and quotes nothing."""


@dataclass(frozen=True)
class StreamSetup:
    """The facts of a call that its stream needs."""

    rate: int
    call_id: str = ""
    call_sid: str = ""
    account: str = ""
    from_number: str = ""
    to_number: str = ""
    parameters: dict[str, str] = field(default_factory=dict)
    golden_parameters: dict[str, str] = field(default_factory=dict)
    """Those of the parameters that the golden or the persona gave."""
    query: dict[str, str] = field(default_factory=dict)
    """The query of the stream's URL."""
    pcm: PcmSettings = field(default_factory=PcmSettings)


class Serializer(Protocol):
    """Translates between signals and messages for the carrier's or the agent's end. It has no socket."""

    wire: WireFormat
    receive_codec: Codec
    """It may change during the stream, and holds for the audio that is read from then on."""

    def write(self, signal: Signal) -> list[StreamMessage]:
        """Return the messages for a signal. There is one for audio, and none for what the dialect cannot express."""

    def read(self, message: StreamMessage) -> Iterable[Signal]:
        """Return the message's signals, or none to ignore it. Raise `InvalidMessage` if it is malformed."""


class NumberingSerializer(Protocol):
    """A serializer whose messages are numbered, so that audio cannot be written ahead of a later signal."""

    def rewind(self, chunks: int) -> None:
        """Take back the numbers of the last messages, which were audio and will not be sent."""


def encode_audio(payload: bytes) -> str:
    return binascii.b2a_base64(payload, newline=False).decode()


def decode_audio(text: str) -> AudioChunk:
    try:
        return AudioChunk(binascii.a2b_base64(text.replace("\n", ""), strict_mode=True))
    except ValueError:
        raise InvalidMessage("audio that is not valid base64") from None


def parse_message(data: str | bytes) -> StreamMessage:
    if isinstance(data, bytes):
        return data
    if data.count(",") + data.count("[") > _MAX_VALUES:
        raise InvalidMessage(f"a message of more than {_MAX_VALUES:,} values")
    try:
        message = json.loads(data)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise InvalidMessage("text that is not a JSON object")
    return message
