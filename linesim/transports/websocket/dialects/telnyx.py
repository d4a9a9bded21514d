"""Telnyx's media streaming."""

import uuid

from linesim.transports.websocket.dialects.dialect import Dialect
from linesim.transports.websocket.dialects.media_stream import MediaStreamAgent, MediaStreamCarrier
from linesim.transports.websocket.signals import StreamMessage, StreamSetup


class _TelnyxCarrier(MediaStreamCarrier):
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


TELNYX = Dialect(_TelnyxCarrier, MediaStreamAgent, lambda: "v3:" + uuid.uuid4().hex)
