"""Plivo audio streaming, with mu-law. It has no `connected` and no `stop`, and its parameters are one string."""

import time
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
    Mistake,
    Setup,
    Signal,
    Sound,
    Start,
    check_stream,
    sound_of,
    to_base64,
    unknown,
)

_FORMAT = {"contentType": "audio/x-mulaw", "sampleRate": 8000}


class _Carrier:
    wire, hears = PHONE_WIRE, PCMU

    def __init__(self, setup: Setup) -> None:
        self._call = {"callId": setup.call_sid, "accountId": setup.account or "MA" + "0" * 18}
        self._extra = {"extra_headers": ";".join(map("=".join, setup.parameters.items()))}
        self._stream = str(uuid.uuid4())
        self._began_ms = round(time.time() * 1000)
        self._sequence = self._chunks = 0

    def write(self, signal: Signal) -> list[Message]:
        match signal:
            case Sound(payload):
                media = self._place() | {"chunk": self._chunks + 1, "payload": to_base64(payload)}
                self._chunks += 1
                return [self._event("media", media=media, **self._extra)]
            case Start():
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

    def read(self, message: Message) -> Signal | None:
        needs_stream = isinstance(message, dict) and message.get("event") in ("checkpoint", "clearAudio")
        check_stream(message, "streamId", self._stream, required=needs_stream)
        match message:
            case {"event": "playAudio", "media": {"payload": str(payload), **form}}:
                mu_law = form.get("contentType") in ("audio/x-mulaw", "audio/x-mulaw;rate=8000")
                if not mu_law or form.get("sampleRate") not in (8000, "8000"):
                    raise Mistake("audio that is not marked as the stream's audio/x-mulaw at 8000 Hz")
                return sound_of(payload)
            case {"event": "checkpoint", "name": str(name)}:
                return Mark(name)
            case {"event": "clearAudio"}:
                return Clear(returns_marks=False)
            case {"event": "sendDTMF", "dtmf": str(keys)}:
                return Digits(keys)
        raise unknown("Plivo", "playAudio, checkpoint, clearAudio or sendDTMF")

    def _start(self) -> dict[str, Any]:
        form = {"encoding": "audio/x-mulaw", "sampleRate": 8000}
        return self._call | {"streamId": self._stream, "tracks": ["inbound"], "mediaFormat": form}

    def _place(self) -> dict[str, Any]:
        return {"track": "inbound", "timestamp": str(self._began_ms + self._chunks * TICK_MS)}

    def _event(self, event: str, **fields: Any) -> Message:
        self._sequence += 1
        return {"event": event, "sequenceNumber": self._sequence, "streamId": self._stream, **fields}


class _Agent:
    wire, hears = PHONE_WIRE, PCMU

    def __init__(self, setup: Setup) -> None:
        self._stream = ""

    def write(self, signal: Signal) -> list[Message]:
        match signal:
            case Sound(payload):
                return [{"event": "playAudio", "media": _FORMAT | {"payload": to_base64(payload)}}]
            case Clear():
                return [{"event": "clearAudio", "streamId": self._stream}]
            case Digits(keys):
                return [{"event": "sendDTMF", "dtmf": keys}]
        return []

    def read(self, message: Message) -> Signal | None:
        match message:
            case {"event": "media", "media": {"payload": str(payload)}}:
                return sound_of(payload)
            case {"event": "start", "start": {"streamId": str(stream)}, "extra_headers": str(extra)}:
                self._stream = stream
                return Start(
                    dict(pair.partition("=")[::2] for pair in extra.split(";")).get(CALL_ID_PARAMETER)
                )
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return Digits(key)
        return None


PLIVO = Dialect(_Carrier, _Agent, lambda: str(uuid.uuid4()))
