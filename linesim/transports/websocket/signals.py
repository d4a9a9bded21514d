"""What the two ends of a stream can tell each other, whatever the words that a dialect has for it."""

import base64
import binascii
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from linesim.config.agent import PcmSettings
from linesim.line.codecs import PCMU, Codec
from linesim.line.network import WireFormat

CALL_ID_PARAMETER = "linesim_call_id"
PHONE_WIRE = WireFormat(PCMU, reliable=True, digits=True)

_MOST_VALUES = 20_000  # more would hold up the media clock while they were parsed

StreamMessage = dict[str, Any] | bytes


@dataclass(frozen=True)
class StreamStart:
    call_id: str | None = None


@dataclass(frozen=True)
class Audio:
    payload: bytes


@dataclass(frozen=True)
class Mark:
    """From the agent, a place in its audio. From the carrier, word that the place was reached."""

    name: str


@dataclass(frozen=True)
class Clear:
    """From the agent, an order to drop what is queued. From the carrier, word that it did."""

    returns_marks: bool = True
    """Whether the marks of the dropped audio come back. Plivo confirms only audio that played."""


@dataclass(frozen=True)
class Digits:
    keys: str
    caveat: str | None = None


@dataclass(frozen=True)
class StreamStop:
    pass


Signal = StreamStart | Audio | Mark | Clear | Digits | StreamStop


class InvalidMessage(Exception):
    """A message that a carrier would drop. It is described in fixed words, which follow "sent"."""


@dataclass(frozen=True)
class StreamSetup:
    """What a stream is told of its call."""

    rate: int
    call_id: str = ""
    call_sid: str = ""
    account: str = ""
    from_number: str = ""
    to_number: str = ""
    parameters: dict[str, str] = field(default_factory=dict)
    pcm: PcmSettings = field(default_factory=PcmSettings)


class StreamEnd(Protocol):
    """The carrier's or the agent's end of one stream. It has no socket."""

    wire: WireFormat
    hears: Codec

    def write(self, signal: Signal) -> list[StreamMessage]:
        """None, where the dialect has no word for it."""

    def read(self, message: StreamMessage) -> Signal | None:
        """Raises `InvalidMessage`."""


@dataclass(frozen=True)
class Dialect:
    carrier: Callable[[StreamSetup], StreamEnd]
    agent: Callable[[StreamSetup], StreamEnd]
    new_call_sid: Callable[[], str]


def parse_message(data: str | bytes) -> StreamMessage:
    if isinstance(data, bytes):
        return data
    if data.count(",") + data.count("[") > _MOST_VALUES:
        raise InvalidMessage(f"a message of more than {_MOST_VALUES:,} values")
    try:
        message = json.loads(data)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise InvalidMessage("text that is not a JSON object")
    return message


def to_base64(payload: bytes) -> str:
    return base64.b64encode(payload).decode()


def decode_audio(text: str) -> Audio:
    try:
        return Audio(binascii.a2b_base64(text.replace("\n", ""), strict_mode=True))
    except ValueError:
        raise InvalidMessage("audio that is not valid base64") from None


def check_stream(message: StreamMessage, key: str, stream_id: str, *, required: bool) -> None:
    if isinstance(message, bytes):
        raise InvalidMessage("a binary frame, where audio goes as base64 in JSON text")
    if message.get(key, None if required else stream_id) != stream_id:
        raise InvalidMessage(f'a message whose "{key}" is not the one in the start message')


def unknown_message(carrier: str, events: str) -> InvalidMessage:
    return InvalidMessage(f"a message that is not a whole {events} of {carrier}'s")
