"""The message formats of Twilio, Telnyx, Plivo and raw PCM, for the carrier's end and the agent's end."""

import re
import time
import uuid
from abc import ABC, abstractmethod
from typing import Any

from linesim.clock import TICK_MS
from linesim.line.codecs import PCMU, linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.connection import CALL_ID_KEY, DIGITS
from linesim.transports.websocket.signals import (
    AudioChunk,
    Clear,
    Dialect,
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

DEFAULT_ACCOUNT_SID = "AC" + "0" * 32

_PHONE_WIRE = WireFormat(PCMU, reliable=True, digits=True)
_MU_LAW = {"encoding": "audio/x-mulaw", "sampleRate": 8000}


class _MediaStreamCarrier(ABC):
    """The carrier's end of the format that Twilio and Telnyx share. Its numbers are strings."""

    wire, receive_codec = _PHONE_WIRE, PCMU
    _name: str
    _stream_key: str
    _sequence_key: str
    _requires_stream_id: bool

    def __init__(self, setup: StreamSetup, stream_id: str, call: dict[str, Any]) -> None:
        self._setup, self._stream_id, self._call = setup, stream_id, call
        self._sequence = self._chunks = 0

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                self._chunks += 1
                position = {"chunk": str(self._chunks), "timestamp": str((self._chunks - 1) * TICK_MS)}
                return [
                    self._event("media", {"track": "inbound", **position, "payload": encode_audio(payload)})
                ]
            case StreamStart():
                return self._opening_messages()
            case Mark(name):
                return [self._event("mark", {"name": name})]
            case Digits(keys):
                return [self._event("dtmf", self._dtmf(key)) for key in keys]
            case StreamStop():
                return [self._event("stop", self._call)]
        return []

    def read(self, message: StreamMessage) -> list[Signal]:
        _check_stream_id(message, self._stream_key, self._stream_id, required=self._requires_stream_id)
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

    @abstractmethod
    def _opening_messages(self) -> list[StreamMessage]:
        """Return the `connected` and `start` messages."""

    def _dtmf(self, key: str) -> dict[str, Any]:
        return {"digit": key}

    def _event(self, event: str, body: dict[str, Any]) -> StreamMessage:
        self._sequence += 1
        sequence = str(self._sequence)
        return {"event": event, self._sequence_key: sequence, event: body, self._stream_key: self._stream_id}


class _TwilioCarrier(_MediaStreamCarrier):
    _name, _stream_key, _sequence_key, _requires_stream_id = "Twilio", "streamSid", "sequenceNumber", True

    def __init__(self, setup: StreamSetup) -> None:
        call = {"accountSid": setup.account or DEFAULT_ACCOUNT_SID, "callSid": setup.call_sid}
        super().__init__(setup, "MZ" + uuid.uuid4().hex, call)

    def _opening_messages(self) -> list[StreamMessage]:
        start = self._call | {
            "streamSid": self._stream_id,
            "tracks": ["inbound"],
            "customParameters": self._setup.parameters,
            "mediaFormat": _MU_LAW | {"channels": 1},
        }
        return [{"event": "connected", "protocol": "Call", "version": "1.0.0"}, self._event("start", start)]

    def _dtmf(self, key: str) -> dict[str, Any]:
        return {"track": "inbound_track", "digit": key}


class _TelnyxCarrier(_MediaStreamCarrier):
    """Acts as Telnyx in its two-way RTP mode with PCMU."""

    _name, _stream_key, _sequence_key, _requires_stream_id = "Telnyx", "stream_id", "sequence_number", False

    def __init__(self, setup: StreamSetup) -> None:
        call = {"user_id": setup.account or str(uuid.UUID(int=0)), "call_control_id": setup.call_sid}
        super().__init__(setup, str(uuid.uuid4()), call)

    def _opening_messages(self) -> list[StreamMessage]:
        start = self._call | {
            "call_session_id": str(uuid.uuid4()),
            "from": self._setup.from_number,
            "to": self._setup.to_number,
            "custom_parameters": self._setup.parameters,
            "media_format": {"encoding": "PCMU", "sample_rate": 8000, "channels": 1},
        }
        return [{"event": "connected", "version": "1.0.0"}, self._event("start", start)]


class _MediaStreamAgent:
    """The agent's end for Twilio and Telnyx. Only Twilio's messages name the stream."""

    wire, receive_codec = _PHONE_WIRE, PCMU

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
                return [_stream_start(given)]
            case {"event": "start", "start": {"custom_parameters": dict(given)}}:
                return [_stream_start(given)]
            case {"event": "start"} if "streamSid" not in message:
                return [StreamStart()]
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return [Digits(key)]
            case {"event": "stop"}:
                return [StreamStop()]
        return []


class _PlivoCarrier:
    """Acts as Plivo with mu-law. It sends no `connected` and no `stop`, and its parameters are one string."""

    wire, receive_codec = _PHONE_WIRE, PCMU

    def __init__(self, setup: StreamSetup) -> None:
        self._call = {"callId": setup.call_sid, "accountId": setup.account or "MA" + "0" * 18}
        self._extra = {"extra_headers": ";".join(map("=".join, setup.parameters.items()))}
        self._stream_id = str(uuid.uuid4())
        self._began_ms = round(time.time() * 1000)
        self._sequence = self._chunks = 0

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                media = self._position() | {"chunk": self._chunks + 1, "payload": encode_audio(payload)}
                self._chunks += 1
                return [self._event("media", media=media, **self._extra)]
            case StreamStart():
                stream = {"streamId": self._stream_id, "tracks": ["inbound"], "mediaFormat": _MU_LAW}
                return [self._event("start", start=self._call | stream, **self._extra)]
            case Mark(name):
                return [self._event("playedStream", name=name)]
            case Clear():
                return [self._event("clearedAudio")]
            case Digits(keys):
                position = self._position()
                return [self._event("dtmf", dtmf=position | {"digit": key}, **self._extra) for key in keys]
        return []

    def read(self, message: StreamMessage) -> list[Signal]:
        needs_stream = isinstance(message, dict) and message.get("event") in ("checkpoint", "clearAudio")
        _check_stream_id(message, "streamId", self._stream_id, required=needs_stream)
        match message:
            case {"event": "playAudio", "media": {"payload": str(payload), **form}}:
                mu_law = form.get("contentType") in ("audio/x-mulaw", "audio/x-mulaw;rate=8000")
                if not mu_law or form.get("sampleRate") not in (8000, "8000"):
                    raise InvalidMessage("audio that is not marked as the stream's audio/x-mulaw at 8000 Hz")
                return [decode_audio(payload)]
            case {"event": "checkpoint", "name": str(name)}:
                return [Mark(name)]
            case {"event": "clearAudio"}:
                return [Clear(returns_marks=False)]
            case {"event": "sendDTMF", "dtmf": str(keys)}:
                return [Digits(keys)]
        events = "playAudio, checkpoint, clearAudio or sendDTMF"
        raise InvalidMessage(f"a message that is not a whole {events} of Plivo's")

    def _position(self) -> dict[str, Any]:
        return {"track": "inbound", "timestamp": str(self._began_ms + self._chunks * TICK_MS)}

    def _event(self, event: str, **fields: Any) -> StreamMessage:
        self._sequence += 1
        return {"event": event, "sequenceNumber": self._sequence, "streamId": self._stream_id, **fields}


class _PlivoAgent:
    wire, receive_codec = _PHONE_WIRE, PCMU

    def __init__(self, setup: StreamSetup) -> None:
        self._stream_id = ""

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                media = {"contentType": "audio/x-mulaw", "sampleRate": 8000, "payload": encode_audio(payload)}
                return [{"event": "playAudio", "media": media}]
            case Clear():
                return [{"event": "clearAudio", "streamId": self._stream_id}]
            case Digits(keys):
                return [{"event": "sendDTMF", "dtmf": keys}]
        return []

    def read(self, message: StreamMessage) -> list[Signal]:
        match message:
            case {"event": "media", "media": {"payload": str(payload)}}:
                return [decode_audio(payload)]
            case {"event": "start", "start": {"streamId": str(stream)}, "extra_headers": str(extra)}:
                self._stream_id = stream
                return [_stream_start(dict(pair.partition("=")[::2] for pair in extra.split(";")))]
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return [Digits(key)]
        return []


class _PcmCarrier:
    """Sends raw audio in binary frames, and the JSON messages that the user describes. It ignores any others."""

    def __init__(self, setup: StreamSetup) -> None:
        self._controls = controls = setup.pcm
        numbers = {"from": setup.from_number, "to": setup.to_number}
        self._values: dict[str, Any] = {"call_id": setup.call_id, "rate": setup.rate, **numbers}
        self.wire = WireFormat(linear_pcm(setup.rate), reliable=True, digits=controls.digit is not None)
        self.receive_codec = linear_pcm(controls.reply_rate or setup.rate)
        meanings: list[tuple[Any, Signal]] = [(controls.clear, Clear()), (controls.hang_up, StreamStop())]
        meanings += [(self._expand(controls.digit, digit=key), Digits(key)) for key in DIGITS]
        self._meanings = [(self._expand(pattern), signal) for pattern, signal in meanings if pattern]

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                return [payload]
            case StreamStart():
                return [self._expand(message) for message in self._controls.start]
            case Digits(keys) if self._controls.digit:
                return [self._expand(self._controls.digit, digit=key) for key in keys]
            case StreamStop():
                return [self._expand(message) for message in self._controls.stop]
        return []

    def read(self, message: StreamMessage) -> list[Signal]:
        if isinstance(message, bytes):
            return [AudioChunk(message)]
        return [signal for pattern, signal in self._meanings if _matches(message, pattern)][:1]

    def _expand(self, template: Any, **more: str) -> Any:
        """Replace each name in braces by its value. A string that is only `{rate}` becomes a number."""
        if isinstance(template, dict):
            return {key: self._expand(value, **more) for key, value in template.items()}
        if isinstance(template, list):
            return [self._expand(value, **more) for value in template]
        if not isinstance(template, str):
            return template
        values = self._values | more
        if template == "{rate}":
            return values["rate"]
        return re.sub(r"\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), template)


class _PcmAgent(_PcmCarrier):
    def write(self, signal: Signal) -> list[StreamMessage]:
        return [self._controls.clear] if isinstance(signal, Clear) else super().write(signal)


TWILIO = Dialect(_TwilioCarrier, _MediaStreamAgent, lambda: "CA" + uuid.uuid4().hex)
TELNYX = Dialect(_TelnyxCarrier, _MediaStreamAgent, lambda: "v3:" + uuid.uuid4().hex)
PLIVO = Dialect(_PlivoCarrier, _PlivoAgent, lambda: str(uuid.uuid4()))
PCM = Dialect(_PcmCarrier, _PcmAgent, lambda: str(uuid.uuid4()))


def _stream_start(parameters: dict[str, Any]) -> StreamStart:
    call_id = parameters.get(CALL_ID_KEY)
    return StreamStart(call_id if isinstance(call_id, str) else None)


def _check_stream_id(message: StreamMessage, key: str, stream_id: str, *, required: bool) -> None:
    if isinstance(message, bytes):
        raise InvalidMessage("a binary frame, where audio goes as base64 in JSON text")
    if message.get(key, None if required else stream_id) != stream_id:
        raise InvalidMessage(f'a message whose "{key}" is not the one in the start message')


def _matches(message: Any, pattern: Any) -> bool:
    """Return whether the message has the pattern's values. Keys that the pattern does not name may hold anything."""
    if not isinstance(pattern, dict):
        return bool(message == pattern)
    return isinstance(message, dict) and all(
        key in message and _matches(message[key], value) for key, value in pattern.items()
    )
