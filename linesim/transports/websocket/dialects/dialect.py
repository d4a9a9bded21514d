"""What describes a dialect, and the few functions that several of them share."""

import base64
import hmac
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

from linesim.config.agent import parse_pcm_rate
from linesim.line.codecs import PCMU
from linesim.line.network import WireFormat
from linesim.transports.connection import CALL_ID_KEY
from linesim.transports.websocket.signals import (
    InvalidMessage,
    Serializer,
    StreamMessage,
    StreamSetup,
    StreamStart,
)

PHONE_WIRE = WireFormat(PCMU, reliable=True, digits=True)
MU_LAW = {"encoding": "audio/x-mulaw", "sampleRate": 8000}


@dataclass(frozen=True)
class Dialect:
    """One carrier's format, with a factory for each end of a stream."""

    carrier: Callable[[StreamSetup], Serializer]
    """It raises `LinesimError` for a setting that the carrier cannot express."""
    agent: Callable[[StreamSetup], Serializer]
    new_call_sid: Callable[[], str] = lambda: str(uuid.uuid4())
    default_rate: int = 8000
    rate_key: str | None = None
    """The key in the address's query that chooses another sample rate."""
    rates: tuple[int, ...] | None = None
    """The sample rates that the carrier offers, if it does not take any."""
    subprotocols: tuple[str, ...] = ()
    signature: Callable[[str, str], dict[str, str]] = lambda token, url: {}
    """Return the headers that sign a stream's URL with `auth_token`."""
    has_start: bool = True
    """Whether the carrier always begins with a message that describes the call."""
    has_numbers: bool = True
    """Whether the stream has a field for the caller's number."""

    def read_rate(self, url: str) -> int:
        """Return the sample rate that the URL asks for, or raise `ValueError`."""
        query = dict(parse_qsl(urlsplit(url).query, keep_blank_values=True))
        if self.rate_key not in query:
            return self.default_rate
        if self.rates is not None and query[self.rate_key] not in map(str, self.rates):
            raise ValueError(f"{self.rate_key} is one of {', '.join(map(str, self.rates))}.")
        return parse_pcm_rate(query[self.rate_key])


def stream_start(parameters: dict[str, Any]) -> StreamStart:
    call_id = parameters.get(CALL_ID_KEY)
    return StreamStart(call_id if isinstance(call_id, str) else None)


def check_stream_id(message: StreamMessage, key: str, stream_id: str, *, required: bool) -> None:
    if isinstance(message, bytes):
        raise InvalidMessage("a binary frame, where audio goes as base64 in JSON text")
    if message.get(key, None if required else stream_id) != stream_id:
        raise InvalidMessage(f'a message whose "{key}" is not the one in the start message')


def without_login(url: str) -> SplitResult:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2])


def sign(token: str, text: str, algorithm: str) -> str:
    return base64.b64encode(hmac.digest(token.encode(), text.encode(), algorithm)).decode()
