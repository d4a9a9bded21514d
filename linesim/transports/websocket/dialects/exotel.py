"""Exotel's Voicebot applet, which has Twilio's events in snake case and 16-bit PCM."""

import uuid
from typing import Any

from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.websocket.dialects.dialect import Dialect
from linesim.transports.websocket.dialects.media_stream import MediaStreamAgent, MediaStreamCarrier
from linesim.transports.websocket.signals import StreamMessage, StreamSetup

_RATE_KEY = "sample-rate"


class _ExotelCarrier(MediaStreamCarrier):
    """Acts as Exotel, which makes custom parameters of the query in the stream's URL."""

    _name, _stream_key, _sequence_key, _requires_stream_id = "Exotel", "stream_sid", "sequence_number", False

    def __init__(self, setup: StreamSetup) -> None:
        call = {"call_sid": setup.call_sid, "account_sid": setup.account or "linesim"}
        super().__init__(setup, uuid.uuid4().hex, call)
        self.receive_codec = linear_pcm(setup.rate)
        self.wire = WireFormat(self.receive_codec, reliable=True, digits=True)

    def _opening_messages(self) -> list[StreamMessage]:
        setup = self._setup
        query = {name: value for name, value in setup.query.items() if name != _RATE_KEY}
        start = self._call | {
            "stream_sid": self._stream_id,
            "from": setup.from_number,
            "to": setup.to_number,
            "custom_parameters": query | setup.parameters,
            "media_format": {"encoding": "audio/x-raw", "sample_rate": str(setup.rate), "bit_rate": "16"},
        }
        return [{"event": "connected"}, self._event("start", start)]

    def _dtmf(self, key: str, duration_ms: int) -> dict[str, Any]:
        return {"digit": key, "duration": str(duration_ms)}

    def _stop_body(self) -> dict[str, Any]:
        return self._call | {"reason": "callended"}


class _ExotelAgent(MediaStreamAgent):
    def __init__(self, setup: StreamSetup) -> None:
        super().__init__(setup)
        self.receive_codec = linear_pcm(setup.rate)
        self.wire = WireFormat(self.receive_codec, reliable=True, digits=True)


EXOTEL = Dialect(
    _ExotelCarrier, _ExotelAgent, lambda: uuid.uuid4().hex, rate_key=_RATE_KEY, rates=(8000, 16_000, 24_000)
)
