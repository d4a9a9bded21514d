"""Runs the core on a socket and the loop's clock."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from linesim.clock import now
from linesim.transports.sip.events import Event
from linesim.transports.sip.network import route
from linesim.transports.sip.peer import Peer
from linesim.transports.sip.session import Session
from linesim.transports.sip.udp import UdpSocket
from linesim.transports.sip.useragent import UserAgent


class Endpoint:
    def __init__(
        self, host: str, port: int, on_event: Callable[[Session, Event], None], *, takes_calls: bool
    ) -> None:
        """Raises `OSError`."""
        self._socket = UdpSocket(host, port, self._receive, self._unreachable)
        self.address = self._socket.address
        self._core = UserAgent(self._address_for, takes_calls=takes_calls)
        self._on_event = on_event
        self._timer: asyncio.TimerHandle | None = None
        self._acting = False

    @contextlib.contextmanager
    def acting(self) -> Iterator[UserAgent]:
        """Surrounds anything done to the core or its sessions, and carries out what follows from it."""
        nested, self._acting = self._acting, True
        self._core.set_time(now())
        try:
            yield self._core
        finally:
            if not nested:
                self._flush()

    def close(self) -> None:
        self._socket.close()
        self._set_timer(None)

    def _flush(self) -> None:
        try:
            while reported := self._core.next_event():
                self._on_event(*reported)
        finally:
            self._acting = False
            if not self._socket.closed:
                for data, peer in self._core.take_datagrams():
                    self._socket.send(data, peer)
                self._set_timer(self._core.next_deadline)

    def _set_timer(self, deadline: float | None) -> None:
        if self._timer is not None:
            if self._timer.when() == deadline:
                return
            self._timer.cancel()
        loop = asyncio.get_running_loop()
        self._timer = None if deadline is None else loop.call_at(deadline, self._expire, deadline)

    def _expire(self, deadline: float) -> None:
        self._timer = None
        with self.acting() as core:
            core.set_time(max(now(), deadline))  # the loop may wake a hair early
            core.expire()

    def _receive(self, data: bytes, source: Peer) -> None:
        with self.acting() as core:
            core.receive(data, source)

    def _unreachable(self, peer: Peer, error: OSError) -> None:
        with self.acting() as core:
            core.unreachable(peer, error)

    def _address_for(self, peer: Peer) -> Peer:
        """A socket that listens on every interface has a different address for different peers."""
        if self.address.host in ("0.0.0.0", "::"):
            with contextlib.suppress(OSError):
                return self.address._replace(host=route(peer.host, peer.port)[0])
        return self.address
