"""The signals that the two ends of a stream exchange, independent of each dialect's messages."""

import json
from collections.abc import Callable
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


@dataclass(frozen=True)
class Digits:
    """Key presses. `caveat` describes the message if a real carrier would not have accepted it."""

    keys: str
    caveat: str | None = None


@dataclass(frozen=True)
class StreamStop:
    """The stream ends."""


Signal = StreamStart | AudioChunk | Mark | Clear | Digits | StreamStop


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
    pcm: PcmSettings = field(default_factory=PcmSettings)


class Serializer(Protocol):
    """Translates between signals and messages for the carrier's or the agent's end. It has no socket."""

    wire: WireFormat
    receive_codec: Codec

    def write(self, signal: Signal) -> list[StreamMessage]:
        """Return the messages for a signal. There are none if the dialect cannot express it."""

    def read(self, message: StreamMessage) -> Signal | None:
        """Return the message's signal, or None to ignore it. Raise `InvalidMessage` if it is malformed."""


@dataclass(frozen=True)
class Dialect:
    """One platform's format, with a factory for each end of a stream."""

    carrier: Callable[[StreamSetup], Serializer]
    agent: Callable[[StreamSetup], Serializer]
    new_call_sid: Callable[[], str]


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
