"""A light far end for Twilio's media stream, which says the same thing every few seconds.

The `websockets` library does the handshakes, reads the start message and frames the audio, which is encoded
beforehand. The caller's audio is not even unmasked.
"""

import asyncio
import base64
import contextlib
import json
import socket
from collections.abc import Iterator
from pathlib import Path

import psutil
from websockets.frames import Frame, Opcode
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol

from benchmarks.far_end_process import HOST, Pacer, far_end_process, serve
from benchmarks.sipp_agent import period_payloads
from linesim.line.codecs import PCMU

_READ_EVERY = 10  # The socket is read once for this many packets.
_WHOLE_TEXT = 0x81


@contextlib.contextmanager
def twilio_agent(folder: Path, lifetime_s: float) -> Iterator[tuple[str, psutil.Process]]:
    """Yield its address and its process."""
    payloads = [base64.b64encode(payload) for payload in period_payloads(PCMU)]
    with far_end_process(__name__, payloads, folder, lifetime_s) as (port, process):
        yield f"twilio+ws://{HOST}:{port}/", process


class _Call:
    def __init__(self, connection: socket.socket, payloads: list[bytes]) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket, self._payloads, self._protocol = connection, payloads, ServerProtocol()
        self._template: bytes | None = None
        self._unread = b""
        self._sent = 0

    def tick(self) -> bool:
        """Send one packet, and return whether the call goes on."""
        try:
            if (self._template is None or self._sent % _READ_EVERY == 0) and not self._read():
                raise ConnectionError
            if self._template is not None:
                self._socket.sendall(self._template % self._payloads[self._sent % len(self._payloads)])
                self._sent += 1
        except OSError:
            self._socket.close()
            return False
        return True

    def _read(self) -> bool:
        """Read what has come, and return whether the socket is still open."""
        try:
            data = self._socket.recv(65_536)
        except BlockingIOError:
            return True
        if self._protocol.state is State.CONNECTING:
            self._receive(data)
        else:
            self._unread = self._receive_frames(self._unread + data)
        return bool(data) and self._protocol.state <= State.OPEN

    def _receive_frames(self, data: bytes) -> bytes:
        """Step over the caller's messages once the stream has started, and return the unfinished frame."""
        start = 0
        while start + 4 <= len(data):
            length = data[start + 1] & 0x7F
            stop = start + (6 + length if length < 126 else 8 + (data[start + 2] << 8 | data[start + 3]))
            if stop > len(data):
                break
            if self._template is None or data[start] != _WHOLE_TEXT:
                self._receive(data[start:stop])
            start = stop
        return data[start:]

    def _receive(self, data: bytes) -> None:
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            if isinstance(event, Request):
                self._protocol.send_response(self._protocol.accept(event))
            elif isinstance(event, Frame) and b'"streamSid"' in event.data:
                audio, stream = self._payloads[0], json.loads(event.data)["streamSid"]
                media = {"event": "media", "streamSid": stream, "media": {"payload": audio.decode()}}
                frame = Frame(Opcode.TEXT, json.dumps(media).encode()).serialize(mask=False)
                self._template = frame.replace(b"%", b"%%").replace(audio, b"%s")
        self._socket.sendall(b"".join(self._protocol.data_to_send()))


async def _answer_calls(listener: socket.socket, payloads: list[bytes], pacer: Pacer) -> None:
    listener.setblocking(False)
    while True:
        connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        pacer.add(_Call(connection, payloads).tick)


if __name__ == "__main__":
    serve(_answer_calls)
