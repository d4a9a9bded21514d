"""Runs the core on sockets and the loop's clock."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Literal

from linesim.clock import now
from linesim.transports.sip.events import InviteReceived, SessionEvent, SessionTerminated
from linesim.transports.sip.session import InviteSession
from linesim.transports.sip.transport import SipPeer, TransportLayer
from linesim.transports.sip.user_agent import UasSession, UserAgent

Direction = Literal["sent", "received"]
MessageObserver = Callable[[Direction, bytes], None]


class SipEndpoint:
    def __init__(
        self,
        on_invite: Callable[[UasSession], None] | None = None,
        public_host: str | None = None,
        tap: MessageObserver = lambda *_: None,
    ) -> None:
        """It has no socket until `sockets` is told to open one. Without `on_invite` it takes no calls."""
        self.sockets = TransportLayer(self._receive, self._unreachable)
        self.handlers: dict[InviteSession, Callable[[SessionEvent], None]] = {}
        """Who is told of each session's events. An entry goes when its session has closed."""
        self._on_invite, self._public_host, self._tap = on_invite, public_host, tap
        self._core = UserAgent(self.address_for, takes_calls=on_invite is not None)
        self._timer: asyncio.TimerHandle | None = None
        self._acting = False

    def address_for(self, peer: SipPeer) -> SipPeer:
        """Our own, as the peer should use it."""
        local = self.sockets.address_for(peer)
        return local._replace(host=self._public_host or local.host)

    @contextlib.contextmanager
    def core(self) -> Iterator[UserAgent]:
        """Surrounds anything done to the core or its sessions, and carries out what follows from it."""
        nested, self._acting = self._acting, True
        self._core.set_time(now())
        try:
            yield self._core
        finally:
            if not nested:
                self._flush()

    def close(self) -> None:
        self.sockets.close()
        self._set_timer(None)

    def forget(self) -> None:
        """Once it is closed, unties its cycles: collecting those of hundreds of calls would stall the rest."""
        self._core.forget()
        self.sockets.forget()
        self.handlers.clear()

    def _flush(self) -> None:
        try:
            while reported := self._core.next_event():
                self._report(*reported)
        finally:
            self._acting = False
            if not self.sockets.closed:
                for data, peer in self._core.take_datagrams():
                    self.sockets.send(data, peer)
                    self._tap("sent", data)
                self._set_timer(self._core.next_deadline)

    def _report(self, session: InviteSession, event: SessionEvent) -> None:
        if isinstance(event, InviteReceived) and isinstance(session, UasSession) and self._on_invite:
            self._on_invite(session)
        elif handler := self.handlers.get(session):
            handler(event)
            if isinstance(event, SessionTerminated):
                del self.handlers[session]

    def _set_timer(self, deadline: float | None) -> None:
        if self._timer is not None:
            if self._timer.when() == deadline:
                return
            self._timer.cancel()
        loop = asyncio.get_running_loop()
        self._timer = None if deadline is None else loop.call_at(deadline, self._expire, deadline)

    def _expire(self, deadline: float) -> None:
        self._timer = None
        with self.core() as core:
            core.set_time(max(now(), deadline))  # the loop may wake a hair early
            core.expire()

    def _receive(self, data: bytes, source: SipPeer) -> None:
        self._tap("received", data)
        with self.core() as core:
            core.receive(data, source)

    def _unreachable(self, peer: SipPeer, error: OSError) -> None:
        with self.core() as core:
            core.unreachable(peer, error)
