"""Writes and reads the plain data frames of RFC 6455, which carry the audio, at a fraction of the library's cost.

The library still does the handshakes, and reads every other frame: control frames, fragments and malformed ones.
"""

import os
import struct
from collections.abc import Callable, Iterator
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.frames import Frame, Opcode, apply_mask  # type: ignore[attr-defined]
from websockets.protocol import Event

from linesim.transports.timestamped_socket import MAX_READ, TimestampedSocket
from linesim.transports.websocket.poller import unwatch_socket, watch_socket

MAX_DIRECT_BYTES = 32_000

_WHOLE_TEXT, _WHOLE_BINARY, _MASKED = 0x81, 0x82, 0x80
_LENGTH_16, _LENGTH_64 = 126, 127
_SHORT, _MEDIUM, _LONG = (struct.Struct(layout).pack for layout in ("!BB", "!BBH", "!BBQ"))
_MAX_RESPONSE_LINES = 256
_MESSAGES_AT_ONCE = 16
_STEADY_READS = 10

Message = str | bytes


def _masking_keys() -> Iterator[bytes]:
    while True:
        yield from struct.unpack("4s" * 1024, os.urandom(4096))


_KEYS = _masking_keys()


def encode_frame(message: Message, *, masked: bool) -> bytes:
    """Return one frame that holds the whole message. A client's frames are masked."""
    first, payload = (_WHOLE_TEXT, message.encode()) if isinstance(message, str) else (_WHOLE_BINARY, message)
    length, flag = len(payload), _MASKED if masked else 0
    if length < _LENGTH_16:
        header = _SHORT(first, flag | length)
    elif length <= 0xFFFF:
        header = _MEDIUM(first, flag | _LENGTH_16, length)
    else:
        header = _LONG(first, flag | _LENGTH_64, length)
    if not masked:
        return header + payload
    key = next(_KEYS)
    return header + key + apply_mask(payload, key)


class DirectConnection(ClientConnection):
    """A client's connection that can hand a small message to a callback as it is read, and wake no task.

    Messages keep their order: the callback is used only while the reader of `recv` has handled all earlier ones.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.timestamped_socket: TimestampedSocket | None = None
        """The socket under the connection, if the kernel records when its data arrives."""
        self.collect: Callable[[bytes], bytes] | None = None
        """It takes whole frames from the front of the data before the callback sees them, and returns the rest."""
        self._on_message: Callable[[Message], None] | None = None
        self._binary_is_text = False
        self._collected_reads = 0  # This many reads in a row held nothing but frames that `collect` took.
        self._watched: int | None = None
        self._unparsed_bytes = 0  # The library has been given these, and has not yet made frames of them.
        self._unhandled_messages = self._taken_messages = 0

    def deliver_to(self, on_message: Callable[[Message], None], *, binary_is_text: bool) -> None:
        """Give whole messages of up to `MAX_DIRECT_BYTES` to the callback. All others still come from `recv`."""
        self._on_message, self._binary_is_text = on_message, binary_is_text

    async def recv(self, decode: bool | None = None) -> Message:  # type: ignore[override]
        self._unhandled_messages -= self._taken_messages
        self._taken_messages = 0
        message = await super().recv(decode)
        self._taken_messages = 1
        return message

    def data_received(self, data: bytes) -> None:
        if self.response is None:
            data = self._read_response(data)
        elif self._on_message is not None and not self._unparsed_bytes and not self._unhandled_messages:
            if self.collect is not None and not (data := self.collect(data)):
                self._collected_reads += 1
                if self._collected_reads == _STEADY_READS:
                    self._take_socket()
                return
            self._collected_reads = 0
            data = self._deliver(data, self._on_message)
        if data:
            self._unparsed_bytes += len(data)
            super().data_received(data)

    def process_event(self, event: Event) -> None:
        if isinstance(event, Frame):
            length = len(event.data)
            self._unparsed_bytes -= length + (2 if length < _LENGTH_16 else 4 if length <= 0xFFFF else 10)
            if event.opcode is Opcode.CLOSE:
                self._on_message = None
            elif event.opcode in (Opcode.TEXT, Opcode.BINARY):
                self._unhandled_messages += 1
        super().process_event(event)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_message = self.collect = None
        self._return_socket()
        super().connection_lost(exc)

    def _take_socket(self) -> None:
        """Read the socket in the transport's place, for as long as `collect` takes everything. TLS cannot be."""
        if self.timestamped_socket is not None and self.transport.get_extra_info("ssl_object") is None:
            descriptor = self.timestamped_socket.fileno()
            watch_socket(descriptor, self._read_socket)
            self.transport.pause_reading()
            self._watched = descriptor

    def _return_socket(self) -> None:
        if self._watched is not None:
            unwatch_socket(self._watched)
            self._watched = None
            self.transport.resume_reading()

    def _read_socket(self, has_data: bool) -> None:
        assert self.timestamped_socket is not None and self.collect is not None
        try:
            data = self.timestamped_socket.recv(MAX_READ) if has_data else b""
        except OSError:
            data = b""
        if not data:  # The transport reads the end of the stream, or the error, for itself.
            self._return_socket()
        elif rest := self.collect(data):
            self._return_socket()
            self.data_received(rest)

    def _read_response(self, data: bytes) -> bytes:
        """Give the library the HTTP response line by line, and return what follows it, where the frames begin."""
        for _ in range(_MAX_RESPONSE_LINES):
            line, ending, data = data.partition(b"\n")
            super().data_received(line + ending)
            if self.response is not None or not data:
                break
        return data

    def _deliver(self, data: bytes, on_message: Callable[[Message], None]) -> bytes:
        """Deliver the plain frames that the data begins with, and return the rest."""
        for _ in range(_MESSAGES_AT_ONCE):
            if len(data) < 4:
                break
            first, length = data[0], data[1]
            if length > _LENGTH_16 or (first != _WHOLE_TEXT and first != _WHOLE_BINARY):
                break
            start, stop = (2, 2 + length) if length < _LENGTH_16 else (4, 4 + (data[2] << 8 | data[3]))
            if stop > len(data) or stop > MAX_DIRECT_BYTES:
                break
            payload = data[start:stop]
            try:
                message = payload.decode() if first == _WHOLE_TEXT or self._binary_is_text else payload
            except UnicodeDecodeError:
                break
            on_message(message)
            data = data[stop:]
        return data
