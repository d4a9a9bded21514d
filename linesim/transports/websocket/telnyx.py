"""Telnyx media streaming, in its two-way RTP mode with PCMU. The agent's messages need not name the stream."""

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


class _Carrier:
    wire, hears = PHONE_WIRE, PCMU

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._call = {"user_id": setup.account or str(uuid.UUID(int=0)), "call_control_id": setup.call_sid}
        self._stream = str(uuid.uuid4())
        self._sequence = self._chunks = 0

    def write(self, signal: Signal) -> list[Message]:
        match signal:
            case Sound(payload):
                return [self._event("media", self._media(payload))]
            case Start():
                return [{"event": "connected", "version": "1.0.0"}, self._event("start", self._start())]
            case Mark(name):
                return [self._event("mark", {"name": name})]
            case Digits(keys):
                return [self._event("dtmf", {"digit": key}) for key in keys]
            case Stop():
                return [self._event("stop", self._call)]
        return []

    def read(self, message: Message) -> Signal | None:
        check_stream(message, "stream_id", self._stream, required=False)
        match message:
            case {"event": "media", "media": {"payload": str(payload)}}:
                return sound_of(payload)
            case {"event": "mark", "mark": {"name": str(name)}}:
                return Mark(name)
            case {"event": "clear"}:
                return Clear()
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return Digits(key, "a dtmf message, which Telnyx itself does not take from an agent")
        raise unknown("Telnyx", "media, mark or clear")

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

    def _event(self, event: str, body: dict[str, Any]) -> Message:
        self._sequence += 1
        return {
            "event": event,
            "sequence_number": str(self._sequence),
            event: body,
            "stream_id": self._stream,
        }


class _Agent:
    wire, hears = PHONE_WIRE, PCMU

    def __init__(self, setup: Setup) -> None:
        pass

    def write(self, signal: Signal) -> list[Message]:
        match signal:
            case Sound(payload):
                return [{"event": "media", "media": {"payload": to_base64(payload)}}]
            case Clear():
                return [{"event": "clear"}]
            case Digits(keys):
                return [{"event": "dtmf", "dtmf": {"digit": key}} for key in keys]
        return []

    def read(self, message: Message) -> Signal | None:
        match message:
            case {"event": "media", "media": {"payload": str(payload)}}:
                return sound_of(payload)
            case {"event": "start", "start": {"custom_parameters": dict(given)}}:
                call_id = given.get(CALL_ID_PARAMETER)
                return Start(call_id if isinstance(call_id, str) else None)
            case {"event": "start"}:
                return Start()
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return Digits(key)
            case {"event": "stop"}:
                return Stop()
        return None


TELNYX = Dialect(_Carrier, _Agent, lambda: "v3:" + uuid.uuid4().hex)
