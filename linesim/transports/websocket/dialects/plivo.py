"""Plivo's audio streaming, and the signature on its requests."""

import secrets
import time
import uuid
from typing import Any
from urllib.parse import parse_qsl

from linesim.clock import TICK_MS
from linesim.errors import LinesimError
from linesim.line.codecs import PCMU
from linesim.transports.websocket.dialects.dialect import (
    MU_LAW,
    PHONE_WIRE,
    Dialect,
    check_stream_id,
    sign,
    stream_start,
    without_login,
)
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
    decode_audio,
    encode_audio,
)


class _PlivoCarrier:
    """Acts as Plivo with mu-law. It sends no `connected` and no `stop`, and its parameters are one string."""

    wire, receive_codec = PHONE_WIRE, PCMU

    def __init__(self, setup: StreamSetup) -> None:
        for name, value in setup.parameters.items():
            if ";" in name + value or "=" in name:
                raise LinesimError(f'Plivo joins parameters with "=" and ";", so {name!r} cannot hold them.')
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
                stream = {"streamId": self._stream_id, "tracks": ["inbound"], "mediaFormat": MU_LAW}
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
        check_stream_id(message, "streamId", self._stream_id, required=needs_stream)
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

    def rewind(self, chunks: int) -> None:
        self._sequence -= chunks
        self._chunks -= chunks

    def _position(self) -> dict[str, Any]:
        return {"track": "inbound", "timestamp": str(self._began_ms + self._chunks * TICK_MS)}

    def _event(self, event: str, **fields: Any) -> StreamMessage:
        self._sequence += 1
        return {"event": event, "sequenceNumber": self._sequence, "streamId": self._stream_id, **fields}


class _PlivoAgent:
    wire, receive_codec = PHONE_WIRE, PCMU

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
                return [stream_start(dict(pair.partition("=")[::2] for pair in extra.split(";")))]
            case {"event": "dtmf", "dtmf": {"digit": str(key)}}:
                return [Digits(key)]
        return []


def _signature(token: str, url: str) -> dict[str, str]:
    """Return the headers that sign a stream's URL. Plivo signs it as HTTP, with its query decoded and sorted."""
    parts, nonce = without_login(url), f"{secrets.randbelow(10**20):020}"
    query = "&".join(map("=".join, sorted(parse_qsl(parts.query, keep_blank_values=True))))
    text = parts._replace(scheme=parts.scheme.replace("ws", "http"), query=query).geturl()
    return {
        "X-Plivo-Signature-V3": sign(token, f"{text}.{nonce}", "sha256"),
        "X-Plivo-Signature-V3-Nonce": nonce,
    }


PLIVO = Dialect(_PlivoCarrier, _PlivoAgent, signature=_signature, has_numbers=False)
