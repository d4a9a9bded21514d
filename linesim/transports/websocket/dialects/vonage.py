"""The WebSocket endpoint of Vonage's Voice API: 16-bit PCM in binary frames, and JSON commands."""

import json
from typing import Any

from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.call_data import refuse_own_names
from linesim.transports.websocket.dialects.dialect import Dialect, stream_start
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
)


class _VonageCarrier:
    """Acts as Vonage. It names no call, and its parameters are the `headers` of the NCCO's endpoint."""

    def __init__(self, setup: StreamSetup) -> None:
        refuse_own_names(setup.golden_parameters, ("event", "content-type"))
        self._setup = setup
        self.receive_codec = linear_pcm(setup.rate)
        self.wire = WireFormat(self.receive_codec, reliable=True, digits=True)

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                return [payload]
            case StreamStart():
                own = {"event": "websocket:connected", "content-type": f"audio/l16;rate={self._setup.rate}"}
                return [self._setup.parameters | own]
            case Mark(name):
                return [{"event": "websocket:notify", "payload": json.loads(name)}]
            case Clear():
                return [{"event": "websocket:cleared"}]
            case Digits(keys):
                return [
                    {"event": "websocket:dtmf", "digit": key, "duration": signal.duration_ms} for key in keys
                ]
        return []

    def read(self, message: StreamMessage) -> list[Signal]:
        match message:
            case bytes():
                return [AudioChunk(message)]
            case {"action": "clear"}:
                return [Clear()]
            case {"action": "notify"}:
                return [_notify_mark(message.get("payload", {}))]
        raise InvalidMessage("a message that is not a clear or a notify of Vonage's")


class _VonageAgent:
    def __init__(self, setup: StreamSetup) -> None:
        self.receive_codec = linear_pcm(setup.rate)
        self.wire = WireFormat(self.receive_codec, reliable=True)

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                return [payload]
            case Clear():
                return [{"action": "clear"}]
        return []

    def read(self, message: StreamMessage) -> list[Signal]:
        match message:
            case bytes():
                return [AudioChunk(message)]
            case {"event": "websocket:connected"}:
                return [stream_start(message)]
            case {"event": "websocket:dtmf", "digit": str(key)}:
                return [Digits(key)]
        return []


def _notify_mark(payload: Any) -> Mark:
    """Return a mark whose name is the payload as JSON, so that the payload can be sent back."""
    try:
        return Mark(json.dumps(payload, separators=(",", ":")))
    except RecursionError:
        raise InvalidMessage("a notify whose payload is nested too deep") from None


VONAGE = Dialect(
    _VonageCarrier,
    _VonageAgent,
    default_rate=16_000,
    rate_key="rate",
    rates=(8000, 16_000, 24_000),
    has_numbers=False,
)
