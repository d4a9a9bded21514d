"""Twilio Media Streams. Its numbers are strings, and every message names the stream.

Telnyx media streaming, in its two-way RTP mode with PCMU. The agent's messages need not name the stream.

Plivo audio streaming, with mu-law. It has no `connected` and no `stop`, and its parameters are one string.

Raw audio in binary frames, between JSON messages that the user describes.
"""

import re
import time
import uuid
from typing import Any

from linesim.clock import TICK_MS
from linesim.line.codecs import PCMU, linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.connection import DIGITS
from linesim.transports.websocket.signals import (
    CALL_ID_PARAMETER,
    PHONE_WIRE,
    Audio,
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
    check_stream,
    decode_audio,
    to_base64,
    unknown_message,
)

DEFAULT_ACCOUNT_SID = "AC" + "0" * 32

_PLIVO_FORMAT = {"contentType": "audio/x-mulaw", "sampleRate": 8000}


class _TwilioCarrier:
    wire, hears = PHONE_WIRE, PCMU

    def __init__(self, setup: StreamSetup) -> None:
        self._parameters = setup.parameters
        self._call = {"accountSid": setup.account or DEFAULT_ACCOUNT_SID, "callSid": setup.call_sid}
        self._stream = "MZ" + uuid.uuid4().hex
        self._sequence = self._chunks = 0

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case Audio(payload):
                return [self._event("media", self._media(payload))]
            case StreamStart():
                connected = {"event": "connected", "protocol": "Call", "version": "1.0.0"}
                return [connected, self._event("start", self._start())]
            case Mark(name):
                return [self._event("mark", {"name": name})]
            case Digits(keys):
                return [self._event("dtmf", {"track": "inbound_track", "digit": key}) for key in keys]
            case StreamStop():
                return [self._event("stop", self._call)]
        return []

    def read(self, message: StreamMessage) -> Signal | None:
        check_stream(message, "streamSid", self._stream, required=True)
        match message:
            case {"event": "media", "media": {"payload": str(payload)}}:
                return decode_audio(payload)
            case {"event": "mark", "mark": {"name": str(name)}}:
                return Mark(name)
            case {"event": "clear"}:
                return Clear()
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return Digits(key, "a dtmf message, which Twilio itself does not take from an agent")
        raise unknown_message("Twilio", "media, mark or clear")

    def _start(self) -> dict[str, Any]:
        return self._call | {
            "streamSid": self._stream,
            "tracks": ["inbound"],
            "customParameters": self._parameters,
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
        }

    def _media(self, payload: bytes) -> dict[str, Any]:
        self._chunks += 1
        place = {"chunk": str(self._chunks), "timestamp": str((self._chunks - 1) * TICK_MS)}
        return {"track": "inbound", **place, "payload": to_base64(payload)}

    def _event(self, event: str, body: dict[str, Any]) -> StreamMessage:
        self._sequence += 1
        return {"event": event, "sequenceNumber": str(self._sequence), event: body, "streamSid": self._stream}


class _TwilioAgent:
    wire, hears = PHONE_WIRE, PCMU

    def __init__(self, setup: StreamSetup) -> None:
        self._stream = ""

    def write(self, signal: Signal) -> list[StreamMessage]:
        stream = {"streamSid": self._stream}
        match signal:
            case Audio(payload):
                return [{"event": "media", **stream, "media": {"payload": to_base64(payload)}}]
            case Clear():
                return [{"event": "clear", **stream}]
            case Digits(keys):
                return [{"event": "dtmf", **stream, "dtmf": {"digit": key}} for key in keys]
        return []

    def read(self, message: StreamMessage) -> Signal | None:
        match message:
            case {"event": "media", "media": {"payload": str(payload)}}:
                return decode_audio(payload)
            case {"event": "start", "streamSid": str(stream), "start": {"customParameters": dict(given)}}:
                self._stream, call_id = stream, given.get(CALL_ID_PARAMETER)
                return StreamStart(call_id if isinstance(call_id, str) else None)
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return Digits(key)
            case {"event": "stop"}:
                return StreamStop()
        return None


TWILIO = Dialect(_TwilioCarrier, _TwilioAgent, lambda: "CA" + uuid.uuid4().hex)


class _TelnyxCarrier:
    wire, hears = PHONE_WIRE, PCMU

    def __init__(self, setup: StreamSetup) -> None:
        self._setup = setup
        self._call = {"user_id": setup.account or str(uuid.UUID(int=0)), "call_control_id": setup.call_sid}
        self._stream = str(uuid.uuid4())
        self._sequence = self._chunks = 0

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case Audio(payload):
                return [self._event("media", self._media(payload))]
            case StreamStart():
                return [{"event": "connected", "version": "1.0.0"}, self._event("start", self._start())]
            case Mark(name):
                return [self._event("mark", {"name": name})]
            case Digits(keys):
                return [self._event("dtmf", {"digit": key}) for key in keys]
            case StreamStop():
                return [self._event("stop", self._call)]
        return []

    def read(self, message: StreamMessage) -> Signal | None:
        check_stream(message, "stream_id", self._stream, required=False)
        match message:
            case {"event": "media", "media": {"payload": str(payload)}}:
                return decode_audio(payload)
            case {"event": "mark", "mark": {"name": str(name)}}:
                return Mark(name)
            case {"event": "clear"}:
                return Clear()
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return Digits(key, "a dtmf message, which Telnyx itself does not take from an agent")
        raise unknown_message("Telnyx", "media, mark or clear")

    def _start(self) -> dict[str, Any]:
        return self._call | {
            "call_session_id": str(uuid.uuid4()),
            "from": self._setup.from_number,
            "to": self._setup.to_number,
            "custom_parameters": self._setup.parameters,
            "media_format": {"encoding": "PCMU", "sample_rate": 8000, "channels": 1},
        }

    def _media(self, payload: bytes) -> dict[str, Any]:
        self._chunks += 1
        place = {"chunk": str(self._chunks), "timestamp": str((self._chunks - 1) * TICK_MS)}
        return {"track": "inbound", **place, "payload": to_base64(payload)}

    def _event(self, event: str, body: dict[str, Any]) -> StreamMessage:
        self._sequence += 1
        return {
            "event": event,
            "sequence_number": str(self._sequence),
            event: body,
            "stream_id": self._stream,
        }


class _TelnyxAgent:
    wire, hears = PHONE_WIRE, PCMU

    def __init__(self, setup: StreamSetup) -> None:
        pass

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case Audio(payload):
                return [{"event": "media", "media": {"payload": to_base64(payload)}}]
            case Clear():
                return [{"event": "clear"}]
            case Digits(keys):
                return [{"event": "dtmf", "dtmf": {"digit": key}} for key in keys]
        return []

    def read(self, message: StreamMessage) -> Signal | None:
        match message:
            case {"event": "media", "media": {"payload": str(payload)}}:
                return decode_audio(payload)
            case {"event": "start", "start": {"custom_parameters": dict(given)}}:
                call_id = given.get(CALL_ID_PARAMETER)
                return StreamStart(call_id if isinstance(call_id, str) else None)
            case {"event": "start"}:
                return StreamStart()
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return Digits(key)
            case {"event": "stop"}:
                return StreamStop()
        return None


TELNYX = Dialect(_TelnyxCarrier, _TelnyxAgent, lambda: "v3:" + uuid.uuid4().hex)


class _PlivoCarrier:
    wire, hears = PHONE_WIRE, PCMU

    def __init__(self, setup: StreamSetup) -> None:
        self._call = {"callId": setup.call_sid, "accountId": setup.account or "MA" + "0" * 18}
        self._extra = {"extra_headers": ";".join(map("=".join, setup.parameters.items()))}
        self._stream = str(uuid.uuid4())
        self._began_ms = round(time.time() * 1000)
        self._sequence = self._chunks = 0

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case Audio(payload):
                media = self._place() | {"chunk": self._chunks + 1, "payload": to_base64(payload)}
                self._chunks += 1
                return [self._event("media", media=media, **self._extra)]
            case StreamStart():
                return [self._event("start", start=self._start(), **self._extra)]
            case Mark(name):
                return [self._event("playedStream", name=name)]
            case Clear():
                return [self._event("clearedAudio")]
            case Digits(keys):
                return [
                    self._event("dtmf", dtmf=self._place() | {"digit": key}, **self._extra) for key in keys
                ]
        return []

    def read(self, message: StreamMessage) -> Signal | None:
        needs_stream = isinstance(message, dict) and message.get("event") in ("checkpoint", "clearAudio")
        check_stream(message, "streamId", self._stream, required=needs_stream)
        match message:
            case {"event": "playAudio", "media": {"payload": str(payload), **form}}:
                mu_law = form.get("contentType") in ("audio/x-mulaw", "audio/x-mulaw;rate=8000")
                if not mu_law or form.get("sampleRate") not in (8000, "8000"):
                    raise InvalidMessage("audio that is not marked as the stream's audio/x-mulaw at 8000 Hz")
                return decode_audio(payload)
            case {"event": "checkpoint", "name": str(name)}:
                return Mark(name)
            case {"event": "clearAudio"}:
                return Clear(returns_marks=False)
            case {"event": "sendDTMF", "dtmf": str(keys)}:
                return Digits(keys)
        raise unknown_message("Plivo", "playAudio, checkpoint, clearAudio or sendDTMF")

    def _start(self) -> dict[str, Any]:
        form = {"encoding": "audio/x-mulaw", "sampleRate": 8000}
        return self._call | {"streamId": self._stream, "tracks": ["inbound"], "mediaFormat": form}

    def _place(self) -> dict[str, Any]:
        return {"track": "inbound", "timestamp": str(self._began_ms + self._chunks * TICK_MS)}

    def _event(self, event: str, **fields: Any) -> StreamMessage:
        self._sequence += 1
        return {"event": event, "sequenceNumber": self._sequence, "streamId": self._stream, **fields}


class _PlivoAgent:
    wire, hears = PHONE_WIRE, PCMU

    def __init__(self, setup: StreamSetup) -> None:
        self._stream = ""

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case Audio(payload):
                return [{"event": "playAudio", "media": _PLIVO_FORMAT | {"payload": to_base64(payload)}}]
            case Clear():
                return [{"event": "clearAudio", "streamId": self._stream}]
            case Digits(keys):
                return [{"event": "sendDTMF", "dtmf": keys}]
        return []

    def read(self, message: StreamMessage) -> Signal | None:
        match message:
            case {"event": "media", "media": {"payload": str(payload)}}:
                return decode_audio(payload)
            case {"event": "start", "start": {"streamId": str(stream)}, "extra_headers": str(extra)}:
                self._stream = stream
                return StreamStart(
                    dict(pair.partition("=")[::2] for pair in extra.split(";")).get(CALL_ID_PARAMETER)
                )
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return Digits(key)
        return None


PLIVO = Dialect(_PlivoCarrier, _PlivoAgent, lambda: str(uuid.uuid4()))


class _PcmCarrier:
    """Both ends read alike. A message that is not described is the agent's own affair, and is passed over."""

    def __init__(self, setup: StreamSetup) -> None:
        self._controls = controls = setup.pcm
        self._values: dict[str, Any] = {
            "call_id": setup.call_id,
            "rate": setup.rate,
            "from": setup.from_number,
            "to": setup.to_number,
        }
        self.wire = WireFormat(linear_pcm(setup.rate), reliable=True, digits=controls.digit is not None)
        self.hears = linear_pcm(controls.reply_rate or setup.rate)
        meanings: list[tuple[Any, Signal]] = [(controls.clear, Clear()), (controls.hang_up, StreamStop())]
        meanings += [(self._filled(controls.digit, digit=key), Digits(key)) for key in DIGITS]
        self._meanings = [(self._filled(pattern), signal) for pattern, signal in meanings if pattern]

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case Audio(payload):
                return [payload]
            case StreamStart():
                return [self._filled(message) for message in self._controls.start]
            case Digits(keys) if self._controls.digit:
                return [self._filled(self._controls.digit, digit=key) for key in keys]
            case StreamStop():
                return [self._filled(message) for message in self._controls.stop]
        return []

    def read(self, message: StreamMessage) -> Signal | None:
        if isinstance(message, bytes):
            return Audio(message)
        return next((signal for pattern, signal in self._meanings if _holds(message, pattern)), None)

    def _filled(self, template: Any, **more: str) -> Any:
        """A name in braces is replaced. Alone in its string, `{rate}` becomes a number."""
        if isinstance(template, dict):
            return {key: self._filled(value, **more) for key, value in template.items()}
        if isinstance(template, list):
            return [self._filled(value, **more) for value in template]
        if not isinstance(template, str):
            return template
        values = self._values | more
        if template == "{rate}":
            return values["rate"]
        return re.sub(r"\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), template)


class _PcmAgent(_PcmCarrier):
    def write(self, signal: Signal) -> list[StreamMessage]:
        return [self._controls.clear] if isinstance(signal, Clear) else super().write(signal)


def _holds(message: Any, pattern: Any) -> bool:
    """Keys that the pattern does not name may hold anything."""
    if not isinstance(pattern, dict):
        return bool(message == pattern)
    return isinstance(message, dict) and all(
        key in message and _holds(message[key], value) for key, value in pattern.items()
    )


PCM = Dialect(_PcmCarrier, _PcmAgent, lambda: str(uuid.uuid4()))
