"""The way in for `webrtc+http://` and `webrtc+https://` addresses."""

from linesim.transports.connection import Connection, Target
from linesim.transports.webrtc.outgoing import WebRtcCall


def connect(target: Target) -> Connection:
    """Does no I/O. Raises `LinesimError` for an address or settings that make no sense."""
    return WebRtcCall(target)
