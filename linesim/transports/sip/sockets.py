"""An endpoint's sockets: one for UDP, one that listens for TCP, and its streams. Any may be absent."""

import asyncio
import contextlib
import errno
import ssl
from collections.abc import Callable

from linesim.transports.sip.network import route
from linesim.transports.sip.peer import Peer
from linesim.transports.sip.stream import Stream, StreamBroken
from linesim.transports.sip.udp import UdpSocket

MAX_STREAMS = 512

_PORT_TRIES = 8


class Sockets:
    def __init__(
        self, on_message: Callable[[bytes, Peer], None], on_unreachable: Callable[[Peer, OSError], None]
    ) -> None:
        self.closed = False
        self._on_message, self._on_unreachable = on_message, on_unreachable
        self._udp: UdpSocket | None = None
        self._listener: asyncio.Server | None = None
        self._streams: dict[Peer, Stream] = {}

    def bind(self, host: str, port: int) -> int:
        """Returns the port. Like `listen` and `connect`, it raises `OSError`."""
        self._udp = UdpSocket(host, port, self._on_message, self._on_unreachable)
        return self._udp.address.port

    async def listen(self, host: str, port: int) -> int:
        """On UDP and TCP alike. A port that is free for the one may be taken for the other."""
        for _ in range(_PORT_TRIES if port == 0 else 0):
            try:
                return await self._listen_on_both(host, port)
            except OSError as error:
                if error.errno != errno.EADDRINUSE or self._udp is None:
                    raise
                self._udp.close()
        return await self._listen_on_both(host, port)

    async def connect(self, peer: Peer, tls: ssl.SSLContext | None, name: str) -> None:
        """`name` is the one that the certificate must bear."""
        await asyncio.get_running_loop().create_connection(
            lambda: self._stream(peer.transport),
            peer.host,
            peer.port,
            ssl=tls,
            server_hostname=name if tls else None,
        )

    def address_for(self, peer: Peer) -> Peer:
        """Our end of the path. A socket that listens on every interface has several addresses."""
        if peer in self._streams:
            return self._streams[peer].address
        if self._udp is None:
            raise StreamBroken("the far end closed it")
        address = self._udp.address
        if address.host in ("0.0.0.0", "::"):
            with contextlib.suppress(OSError):
                return address._replace(host=route(peer.host, peer.port)[0])
        return address

    def send(self, data: bytes, peer: Peer) -> None:
        if peer in self._streams:
            self._streams[peer].send(data)
        elif self._udp is not None and not peer.reliable:
            self._udp.send(data, peer)
        else:
            asyncio.get_running_loop().call_soon(self._on_unreachable, peer, StreamBroken("it is closed"))

    def close(self) -> None:
        self.closed = True
        for each in (self._udp, self._listener, *self._streams.values()):
            if each is not None:
                each.close()

    def forget(self) -> None:
        self._udp, self._streams = None, {}
        self._on_message, self._on_unreachable = lambda *_: None, lambda *_: None

    async def _listen_on_both(self, host: str, port: int) -> int:
        port = self.bind(host, port)
        self._listener = await asyncio.get_running_loop().create_server(
            lambda: self._stream("tcp"), host, port, start_serving=False
        )
        await self._listener.start_serving()
        return port

    def _stream(self, transport: str) -> Stream:
        return Stream(transport, self._on_open, self._on_message, self._on_broken)

    def _on_open(self, stream: Stream) -> None:
        if self.closed or len(self._streams) >= MAX_STREAMS:
            stream.close()
        else:
            self._streams[stream.peer] = stream

    def _on_broken(self, stream: Stream, error: StreamBroken) -> None:
        if self._streams.get(stream.peer) is stream:
            del self._streams[stream.peer]
            if not self.closed:
                self._on_unreachable(stream.peer, error)
