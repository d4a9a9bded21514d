"""Places a call to an AudioSocket server over TCP. linesim plays Asterisk."""

import asyncio
import contextlib
import socket
import struct
import uuid
from collections.abc import AsyncIterator, Iterator
from urllib.parse import parse_qsl, urlsplit

from linesim.audio.samples import SPEECH_RATE
from linesim.clock import now
from linesim.errors import LinesimError
from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from linesim.transports import web
from linesim.transports.connection import Inbound, Target
from linesim.transports.registry import Transport
from linesim.transports.websocket.address import normalise_url
from linesim.transports.websocket.client import BACKLOG_BYTES, KERNEL_BUFFER_BYTES, SocketCall
from linesim.transports.websocket.link import CloseReason
from linesim.transports.websocket.redaction import TraceRedactor
from linesim.transports.websocket.signals import (
    AudioChunk,
    Digits,
    InvalidMessage,
    Notice,
    Signal,
    StreamMessage,
    StreamStart,
    StreamStop,
)

_HEADER = struct.Struct(">BH")
_HANG_UP, _UUID, _DIGIT, _ERROR = 0x00, 0x01, 0x03, 0xFF
_RATES = {0x10: 8000, 0x11: 12_000, 0x12: 16_000, 0x13: 24_000, 0x14: 32_000, 0x15: 44_100, 0x16: 48_000}
_AUDIO_TYPES = {rate: kind for kind, rate in _RATES.items()}

_MESSAGES_AT_ONCE = 16
_MAX_AHEAD_S = 1.0
_UNPACED = Notice(
    f"the agent sent its audio more than {_MAX_AHEAD_S:g} s ahead of real time. linesim queues it, but Asterisk "
    "passes it on at once, and a phone then drops most of it. Send 20 ms of audio every 20 ms."
)


def audiosocket_transport(target: Target) -> Transport:
    _, rate = _parse_address(target.address)
    return Transport("audiosocket", AudioSocketCall, SPEECH_RATE if rate >= SPEECH_RATE else 8000)


class AudioSocketCall(SocketCall):
    """A `Connection` that names the call by a UUID, and then streams audio to the agent."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._url, rate = _parse_address(target.address)
        self._uuid = uuid.uuid4()
        self._serializer = AudioSocketSerializer(self._uuid, rate)
        self.wire = self._serializer.wire

    async def _dial(self, inbound: Inbound) -> None:
        inbound.identity["call_sid"] = str(self._uuid)
        parts = urlsplit(self._url)
        try:
            async with asyncio.timeout(self._target.answer_timeout_s):
                reader, writer = await asyncio.open_connection(parts.hostname, parts.port)
        except OSError as error:
            raise web.connection_failure(self._url, error) from None
        if not writer.is_closing():
            writer.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_SNDBUF, KERNEL_BUFFER_BYTES
            )
        if self._target.trace:
            inbound.trace("sent", f"UUID {self._uuid}")
        self._run_stream(_TcpLink(reader, writer), self._serializer, inbound, TraceRedactor())


class AudioSocketSerializer:
    """Translates between signals and whole messages, each of which is a type, a length and a payload."""

    def __init__(self, call_uuid: uuid.UUID, rate: int) -> None:
        self._uuid, self._audio_type = call_uuid, _AUDIO_TYPES[rate]
        self.receive_codec = linear_pcm(rate)
        self.wire = WireFormat(self.receive_codec, reliable=True, digits=True)
        self._audio_end = 0.0

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                return [_message(self._audio_type, payload)]
            case StreamStart():
                return [_message(_UUID, self._uuid.bytes)]
            case Digits(keys):
                return [_message(_DIGIT, key.encode()) for key in keys]
            case StreamStop():
                return [_message(_HANG_UP)]
        return []

    def read(self, message: StreamMessage) -> Iterator[Signal]:
        assert isinstance(message, bytes)
        kind, payload = message[0], message[_HEADER.size :]
        if kind in _RATES:
            self.receive_codec = linear_pcm(_RATES[kind])
            self._audio_end = max(self._audio_end, now()) + len(payload) / 2 / _RATES[kind]
            if self._audio_end > now() + _MAX_AHEAD_S:
                yield _UNPACED
            yield AudioChunk(payload)
        elif kind == _HANG_UP:
            yield StreamStop()
        elif kind == _DIGIT:
            yield Digits(
                payload.decode(errors="replace"), "a digit, which Asterisk itself does not take from an agent"
            )
        else:
            raise InvalidMessage("a message whose type is not AudioSocket's for audio, a digit or a hang-up")


class _TcpLink:
    """A `Link` that cuts a TCP stream into messages. An error message from the agent ends it."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._failure: str | None = None

    def encode(self, message: str | bytes) -> bytes:
        assert isinstance(message, bytes)
        return message

    def write(self, encoded: bytes) -> None:
        transport = self._writer.transport
        if transport.is_closing():
            return
        if transport.get_write_buffer_size() > BACKLOG_BYTES:
            self._failure = "stopped reading its socket, and the audio for it piled up"
            transport.abort()
        else:
            transport.write(encoded)

    async def messages(self) -> AsyncIterator[str | bytes]:
        try:
            while True:
                for _ in range(_MESSAGES_AT_ONCE):
                    header = await self._reader.readexactly(_HEADER.size)
                    kind, length = _HEADER.unpack(header)
                    payload = await self._reader.readexactly(length)
                    if kind == _ERROR:
                        self._failure = f"reported an AudioSocket error (code {payload[:4].hex() or 'none'})"
                        return
                    yield header + payload
                await asyncio.sleep(0)
        except (asyncio.IncompleteReadError, ConnectionResetError, BrokenPipeError):
            pass  # Closing the socket is a hang-up, and it shows as a reset if some of our audio was unread.
        except OSError:
            self._failure = "could no longer be reached"

    def close_reason(self, far_end: str) -> CloseReason:
        return CloseReason(f"{far_end} {self._failure or 'hung up'}", self._failure is None)

    async def close(self) -> None:
        self._writer.transport.abort()  # What the kernel has taken, such as the hang-up, is still sent.
        with contextlib.suppress(OSError):
            await self._writer.wait_closed()


def _message(kind: int, payload: bytes = b"") -> bytes:
    return _HEADER.pack(kind, len(payload)) + payload


def _parse_address(address: str) -> tuple[str, int]:
    """Return the server's URL and the sample rate."""
    try:
        parts = urlsplit(normalise_url(address.strip(), ("audiosocket",)))
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        rate = query.pop("rate", "8000")
        if parts.port is None:
            raise ValueError("it names no port.")
        if parts.path != "/" or parts.username is not None or query:
            raise ValueError("it holds more than a host, a port and a rate.")
        if rate not in map(str, _AUDIO_TYPES):
            raise ValueError(f"rate is one of {', '.join(map(str, _AUDIO_TYPES))}.")
    except ValueError as error:
        raise LinesimError(
            f"The agent's address cannot be called: {error} Write audiosocket://host:9092."
        ) from None
    return f"audiosocket://{parts.netloc}", int(rate)
