"""Runs the core on sockets and the loop's clock."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Literal

from linesim.clock import now
from linesim.transports.sip.answering import Answering
from linesim.transports.sip.events import Closed, Event, Invited
from linesim.transports.sip.peer import Peer
from linesim.transports.sip.session import Session
from linesim.transports.sip.sockets import Sockets
from linesim.transports.sip.useragent import UserAgent

Direction = Literal["sent", "received"]
Tap = Callable[[Direction, bytes], None]


class Endpoint:
    def __init__(
        self,
        on_invite: Callable[[Answering], None] | None = None,
        public_host: str | None = None,
        tap: Tap = lambda *_: None,
    ) -> None:
        """It has no socket until `sockets` is told to open one. Without `on_invite` it takes no calls."""
        self.sockets = Sockets(self._receive, self._unreachable)
        self.handlers: dict[Session, Callable[[Event], None]] = {}
        """Who is told of each session's events. An entry goes when its session has closed."""
        self._on_invite, self._public_host, self._tap = on_invite, public_host, tap
        self._core = UserAgent(self.address_for, takes_calls=on_invite is not None)
        self._timer: asyncio.TimerHandle | None = None
        self._acting = False

    def address_for(self, peer: Peer) -> Peer:
        """Our own, as the peer should use it."""
        local = self.sockets.address_for(peer)
        return local._replace(host=self._public_host or local.host)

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

    def _report(self, session: Session, event: Event) -> None:
        if isinstance(event, Invited) and isinstance(session, Answering) and self._on_invite:
            self._on_invite(session)
        elif handler := self.handlers.get(session):
            handler(event)
            if isinstance(event, Closed):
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
        with self.acting() as core:
            core.set_time(max(now(), deadline))  # the loop may wake a hair early
            core.expire()

    def _receive(self, data: bytes, source: Peer) -> None:
        self._tap("received", data)
        with self.acting() as core:
            core.receive(data, source)

    def _unreachable(self, peer: Peer, error: OSError) -> None:
        with self.acting() as core:
            core.unreachable(peer, error)
