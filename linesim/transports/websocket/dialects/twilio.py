"""Twilio's Media Streams, and the signature on its requests."""

import uuid
from typing import Any

from linesim.transports.websocket.dialects.dialect import MU_LAW, Dialect, sign, without_login
from linesim.transports.websocket.dialects.media_stream import MediaStreamAgent, MediaStreamCarrier
from linesim.transports.websocket.signals import StreamMessage, StreamSetup

DEFAULT_ACCOUNT_SID = "AC" + "0" * 32


class _TwilioCarrier(MediaStreamCarrier):
    _name, _stream_key, _sequence_key, _requires_stream_id = "Twilio", "streamSid", "sequenceNumber", True

    def __init__(self, setup: StreamSetup) -> None:
        call = {"accountSid": setup.account or DEFAULT_ACCOUNT_SID, "callSid": setup.call_sid}
        super().__init__(setup, "MZ" + uuid.uuid4().hex, call)

    def _opening_messages(self) -> list[StreamMessage]:
        start = self._call | {
            "streamSid": self._stream_id,
            "tracks": ["inbound"],
            "customParameters": self._setup.parameters,
            "mediaFormat": MU_LAW | {"channels": 1},
        }
        return [{"event": "connected", "protocol": "Call", "version": "1.0.0"}, self._event("start", start)]

    def _dtmf(self, key: str, duration_ms: int) -> dict[str, Any]:
        return {"track": "inbound_track", "digit": key}


def twilio_signature(token: str, url: str, form: dict[str, str] | None = None) -> dict[str, str]:
    """Return the header that signs the URL and the form."""
    fields = "".join(name + value for name, value in sorted((form or {}).items()))
    return {"X-Twilio-Signature": sign(token, without_login(url).geturl() + fields, "sha1")}


TWILIO = Dialect(
    _TwilioCarrier,
    MediaStreamAgent,
    lambda: "CA" + uuid.uuid4().hex,
    signature=twilio_signature,
    has_numbers=False,
)
