"""Both ends of the format that Twilio began: JSON events named start, media, mark, clear, dtmf and stop."""

from abc import ABC, abstractmethod
from typing import Any

from linesim.clock import TICK_MS
from linesim.line.codecs import PCMU
from linesim.transports.websocket.dialects.dialect import PHONE_WIRE, check_stream_id, stream_start
from linesim.transports.websocket.signals import (
    AudioChunk,
    Clear,
    Digits,
    InvalidMessage,
    Mark,
    Signal,
    StreamMessage,
    StreamSetup,
    StreamStart,
    StreamStop,
    decode_audio,
    encode_audio,
)


class MediaStreamCarrier(ABC):
    """The carrier's end of the format that Twilio, Telnyx and Exotel share. Its numbers are strings."""

    wire, receive_codec = PHONE_WIRE, PCMU
    _name: str
    _stream_key: str
    _sequence_key: str
    _requires_stream_id: bool

    def __init__(self, setup: StreamSetup, stream_id: str, call: dict[str, Any]) -> None:
        self._setup, self._stream_id, self._call = setup, stream_id, call
        self._sequence = self._chunks = 0

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk():
                timestamp, audio = str(self._chunks * TICK_MS), encode_audio(signal.payload)
                self._chunks += 1
                media = {
                    "track": "inbound",
                    "chunk": str(self._chunks),
                    "timestamp": timestamp,
                    "payload": audio,
                }
                return [self._event("media", media)]
            case StreamStart():
                return self._opening_messages()
            case Mark(name):
                return [self._event("mark", {"name": name})]
            case Digits(keys):
                return [self._event("dtmf", self._dtmf(key, signal.duration_ms)) for key in keys]
            case StreamStop():
                return [self._event("stop", self._stop_body())]
        return []

    def read(self, message: StreamMessage) -> list[Signal]:
        check_stream_id(message, self._stream_key, self._stream_id, required=self._requires_stream_id)
        match message:
            case {"event": "media", "media": {"payload": str(payload)}}:
                return [decode_audio(payload)]
            case {"event": "mark", "mark": {"name": str(name)}}:
                return [Mark(name)]
            case {"event": "clear"}:
                return [Clear()]
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return [Digits(key, f"a dtmf message, which {self._name} itself does not take from an agent")]
        raise InvalidMessage(f"a message that is not a whole media, mark or clear of {self._name}'s")

    def rewind(self, chunks: int) -> None:
        self._sequence -= chunks
        self._chunks -= chunks

    @abstractmethod
    def _opening_messages(self) -> list[StreamMessage]:
        """Return the `connected` and `start` messages."""

    def _dtmf(self, key: str, duration_ms: int) -> dict[str, Any]:
        return {"digit": key}

    def _stop_body(self) -> dict[str, Any]:
        return self._call

    def _event(self, event: str, body: dict[str, Any]) -> StreamMessage:
        self._sequence += 1
        sequence = str(self._sequence)
        return {"event": event, self._sequence_key: sequence, event: body, self._stream_key: self._stream_id}


class MediaStreamAgent:
    """The agent's end of that format. Only Twilio's messages must name the stream."""

    wire, receive_codec = PHONE_WIRE, PCMU

    def __init__(self, setup: StreamSetup) -> None:
        self._stream: dict[str, str] = {}

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                return [{"event": "media", **self._stream, "media": {"payload": encode_audio(payload)}}]
            case Clear():
                return [{"event": "clear", **self._stream}]
            case Digits(keys):
                return [{"event": "dtmf", **self._stream, "dtmf": {"digit": key}} for key in keys]
        return []

    def read(self, message: StreamMessage) -> list[Signal]:
        match message:
            case {"event": "media", "media": {"payload": str(payload)}}:
                return [decode_audio(payload)]
            case {"event": "start", "streamSid": str(stream), "start": {"customParameters": dict(given)}}:
                self._stream = {"streamSid": stream}
                return [stream_start(given)]
            case {"event": "start", "start": {"custom_parameters": dict(given)}}:
                return [stream_start(given)]
            case {"event": "start"} if "streamSid" not in message:
                return [StreamStart()]
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return [Digits(key)]
            case {"event": "stop"}:
                return [StreamStop()]
        return []
