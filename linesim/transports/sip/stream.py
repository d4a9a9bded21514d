"""One TCP or TLS connection that carries signalling."""

import asyncio
from collections.abc import Callable
from typing import cast

from linesim.transports.sip.framing import Framer
from linesim.transports.sip.grammar import SipSyntaxError
from linesim.transports.sip.peer import Peer

MAX_UNSENT_BYTES = 1 << 18

_READ_BYTES = 4096  # then the 20 ms tick has its turn


class StreamBroken(OSError):
    """Its text says how, as a clause."""


class Stream(asyncio.BufferedProtocol):
    def __init__(
        self,
        transport: str,
        on_open: Callable[["Stream"], None],
        on_message: Callable[[bytes, Peer], None],
        on_broken: Callable[["Stream", StreamBroken], None],
    ) -> None:
        self._kind = transport
        self._on_open, self._on_message, self._on_broken = on_open, on_message, on_broken
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._framer = Framer()
        self._cause = "the far end closed it"

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        # A connection that was reset at once has no names any more.
        ends = (transport.get_extra_info(name) or ("", 0) for name in ("sockname", "peername"))
        self.address, self.peer = (Peer(end[0], end[1], self._kind) for end in ends)
        self._on_open(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        try:
            for message in self._framer.feed(bytes(self._buffer[:nbytes])):
                self._on_message(message, self.peer)
        except SipSyntaxError as error:
            self.close(f"what came over it is not SIP: {error}")

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_broken(self, StreamBroken(getattr(exc, "strerror", None) or self._cause))

    def send(self, data: bytes) -> None:
        if self._transport.is_closing():
            return
        self._transport.write(data)
        if self._transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            self.close("the far end stopped reading it")

    def close(self, cause: str = "linesim closed it") -> None:
        """What was written has left, unless the far end does not read, and that is not waited for."""
        if not self._transport.is_closing():
            self._cause = cause
            self._transport.close()
            self._transport.abort()
