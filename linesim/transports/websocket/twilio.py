"""Twilio Media Streams. Its numbers are strings, and every message names the stream."""

import uuid
from typing import Any

from linesim.clock import TICK_MS
from linesim.line.codecs import PCMU
from linesim.transports.websocket.dialect import (
    CALL_ID_PARAMETER,
    PHONE_WIRE,
    Clear,
    Dialect,
    Digits,
    Mark,
    Message,
    Setup,
    Signal,
    Sound,
    Start,
    Stop,
    check_stream,
    sound_of,
    to_base64,
    unknown,
)

ANY_ACCOUNT = "AC" + "0" * 32


class _Carrier:
    wire, hears = PHONE_WIRE, PCMU

    def __init__(self, setup: Setup) -> None:
        self._parameters = setup.parameters
        self._call = {"accountSid": setup.account or ANY_ACCOUNT, "callSid": setup.call_sid}
        self._stream = "MZ" + uuid.uuid4().hex
        self._sequence = self._chunks = 0

    def write(self, signal: Signal) -> list[Message]:
        match signal:
            case Sound(payload):
                return [self._event("media", self._media(payload))]
            case Start():
                connected = {"event": "connected", "protocol": "Call", "version": "1.0.0"}
                return [connected, self._event("start", self._start())]
            case Mark(name):
                return [self._event("mark", {"name": name})]
            case Digits(keys):
                return [self._event("dtmf", {"track": "inbound_track", "digit": key}) for key in keys]
            case Stop():
                return [self._event("stop", self._call)]
        return []

    def read(self, message: Message) -> Signal | None:
        check_stream(message, "streamSid", self._stream, required=True)
        match message:
            case {"event": "media", "media": {"payload": str(payload)}}:
                return sound_of(payload)
            case {"event": "mark", "mark": {"name": str(name)}}:
                return Mark(name)
            case {"event": "clear"}:
                return Clear()
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return Digits(key, "a dtmf message, which Twilio itself does not take from an agent")
        raise unknown("Twilio", "media, mark or clear")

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

    def _event(self, event: str, body: dict[str, Any]) -> Message:
        self._sequence += 1
        return {"event": event, "sequenceNumber": str(self._sequence), event: body, "streamSid": self._stream}


class _Agent:
    wire, hears = PHONE_WIRE, PCMU

    def __init__(self, setup: Setup) -> None:
        self._stream = ""

    def write(self, signal: Signal) -> list[Message]:
        stream = {"streamSid": self._stream}
        match signal:
            case Sound(payload):
                return [{"event": "media", **stream, "media": {"payload": to_base64(payload)}}]
            case Clear():
                return [{"event": "clear", **stream}]
            case Digits(keys):
                return [{"event": "dtmf", **stream, "dtmf": {"digit": key}} for key in keys]
        return []

    def read(self, message: Message) -> Signal | None:
        match message:
            case {"event": "media", "media": {"payload": str(payload)}}:
                return sound_of(payload)
            case {"event": "start", "streamSid": str(stream), "start": {"customParameters": dict(given)}}:
                self._stream, call_id = stream, given.get(CALL_ID_PARAMETER)
                return Start(call_id if isinstance(call_id, str) else None)
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return Digits(key)
            case {"event": "stop"}:
                return Stop()
        return None


TWILIO = Dialect(_Carrier, _Agent, lambda: "CA" + uuid.uuid4().hex)
