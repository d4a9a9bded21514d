"""Runs the user agent core on sockets and the event loop's clock."""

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
    """A user agent with its sockets, which the owner opens. Without `on_invite` it takes no calls."""

    def __init__(
        self,
        on_invite: Callable[[UasSession], None] | None = None,
        public_host: str | None = None,
        on_message: MessageObserver = lambda *_: None,
    ) -> None:
        self.sockets = TransportLayer(self._receive, self._unreachable)
        self.handlers: dict[InviteSession, Callable[[SessionEvent], None]] = {}
        """Each session's events go to its handler, which is removed when the session terminates."""
        self._on_invite, self._public_host, self._on_message = on_invite, public_host, on_message
        self._core = UserAgent(
            self.address_for, takes_calls=on_invite is not None, has_public_host=public_host is not None
        )
        self._timer: asyncio.TimerHandle | None = None
        self._in_core = False

    def address_for(self, peer: SipPeer) -> SipPeer:
        """Return our own address, as the peer should use it."""
        local = self.sockets.address_for(peer)
        return local._replace(host=self._public_host or local.host)

    @contextlib.contextmanager
    def core(self) -> Iterator[UserAgent]:
        """Wrap every use of the core or its sessions. On exit, dispatch the events and send the messages."""
        nested, self._in_core = self._in_core, True
        self._core.set_time(now())
        try:
            yield self._core
        finally:
            if not nested:
                self._flush()

    def close(self) -> None:
        self.sockets.close()
        self._set_timer(None)

    def release(self) -> None:
        """Break reference cycles after `close`, since collecting those of many calls would stall the rest."""
        self._core.release()
        self.sockets.release()
        self.handlers.clear()

    def _flush(self) -> None:
        try:
            while reported := self._core.next_event():
                self._dispatch(*reported)
        finally:
            self._in_core = False
            if not self.sockets.closed:
                for data, peer in self._core.take_datagrams():
                    self.sockets.send(data, peer)
                    self._on_message("sent", data)
                self._set_timer(self._core.next_deadline)

    def _dispatch(self, session: InviteSession, event: SessionEvent) -> None:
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
            core.set_time(max(now(), deadline))  # The loop may wake slightly early.
            core.expire()

    def _receive(self, data: bytes, source: SipPeer) -> None:
        self._on_message("received", data)
        with self.core() as core:
            core.receive(data, source)

    def _unreachable(self, peer: SipPeer, error: OSError) -> None:
        with self.core() as core:
            core.unreachable(peer, error)
