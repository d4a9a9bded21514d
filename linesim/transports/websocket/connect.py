"""The way in for twilio+, telnyx+, plivo+ and pcm+ addresses."""

from linesim.audio.samples import SPEECH_RATE
from linesim.errors import LinesimError
from linesim.transports.connection import Connection, Target
from linesim.transports.websocket.address import StreamAddress, check_headers
from linesim.transports.websocket.dialects import PLIVO
from linesim.transports.websocket.outgoing import WebSocketCall
from linesim.transports.websocket.webhook import check_stream_origin


def connect(target: Target) -> Connection:
    """Checks the address and the settings, with no I/O. Raises `LinesimError`."""
    address = StreamAddress.parse(target.address)
    check_headers(target.settings.headers)
    check_stream_origin(target.settings.stream_origin, address)
    for name, value in target.settings.parameters.items():
        if address.dialect is PLIVO and (";" in name + value or "=" in name):
            raise LinesimError(f'Plivo joins parameters with "=" and ";", so {name!r} cannot hold them.')
    return WebSocketCall(target, address)


def rate(target: Target) -> int:
    """The rate at which the line should run."""
    return SPEECH_RATE if StreamAddress.parse(target.address).rate >= SPEECH_RATE else 8000
