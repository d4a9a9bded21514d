"""A light far end for Twilio's media stream, which says the same thing every few seconds.

The `websockets` library reads and writes every frame. The audio is encoded beforehand, and none is decoded.
"""

import asyncio
import base64
import contextlib
import json
import socket
from collections.abc import Iterator
from pathlib import Path

import psutil
from websockets.frames import Frame
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol

from benchmarks.far_end_process import HOST, Pacer, far_end_process, serve
from benchmarks.sipp_agent import period_payloads
from linesim.line.codecs import PCMU

_READ_EVERY = 10  # The socket is read once for this many packets.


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
        self._sent = 0

    def tick(self) -> bool:
        """Send one packet, and return whether the call goes on."""
        with contextlib.suppress(OSError):
            if self._template is None or self._sent % _READ_EVERY == 0:
                self._read()
            if self._template is not None and self._protocol.state is State.OPEN:
                self._protocol.send_text(self._template % self._payloads[self._sent % len(self._payloads)])
                self._sent += 1
            for data in self._protocol.data_to_send():
                self._socket.sendall(data)
            if self._protocol.state <= State.OPEN:
                return True
        self._socket.close()
        return False

    def _read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if not (data := self._socket.recv(65_536)):
                raise ConnectionError
            self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            if isinstance(event, Request):
                self._protocol.send_response(self._protocol.accept(event))
            elif self._template is None and isinstance(event, Frame) and b'"streamSid"' in event.data:
                stream = json.loads(event.data)["streamSid"]
                media = {"event": "media", "streamSid": stream, "media": {"payload": "%s"}}
                self._template = json.dumps(media).encode()


async def _answer_calls(listener: socket.socket, payloads: list[bytes], pacer: Pacer) -> None:
    listener.setblocking(False)
    while True:
        connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        pacer.add(_Call(connection, payloads).tick)


if __name__ == "__main__":
    serve(_answer_calls)
