"""Where outbound agents' calls arrive: a port or a registration, shared by all the calls that wait there."""

import asyncio
import contextlib
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Protocol
from weakref import WeakKeyDictionary

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.transports.connection import CALL_ID_HEADER, CallFailed, Target
from linesim.transports.sip import locating, reasons
from linesim.transports.sip.answering import Answering
from linesim.transports.sip.call import CLOSE_WAIT_S, wait
from linesim.transports.sip.endpoint import Direction, Endpoint
from linesim.transports.sip.grammar import SipSyntaxError, ip_address
from linesim.transports.sip.incoming import listen
from linesim.transports.sip.message import Request, Response, parse_head
from linesim.transports.sip.peer import Peer
from linesim.transports.sip.plan import USER, Plan, user_of
from linesim.transports.sip.registration import Registration
from linesim.transports.sip.screening import AllowedCaller, same_user, unmapped
from linesim.transports.sip.transactions import NoReply

OWN_USER_PREFIX = f"{USER}-"
"""Begins a user name that was made up for one call."""

Place = tuple[str, int] | Plan
"""A host and a port to listen on, or a trunk to register with."""


@dataclass(frozen=True)
class Expected:
    call_id: str
    user: str
    """The number or the user name that the agent is to call."""
    user_is_made_up: bool
    """Only the trigger is told that user name, so whoever calls it is the agent."""
    triggered: bool
    callers: tuple[AllowedCaller, ...]


class Guest(Protocol):
    expected: Expected
    sip_call_id: str | None
    turned_away: int
    """How many calls were refused while it waited, because nothing showed that they were the agent's."""

    def invited(self, endpoint: Endpoint, session: Answering) -> None: ...
    def failed(self, failure: CallFailed) -> None: ...
    def tap(self, direction: Direction, data: bytes) -> None: ...


_listeners: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[Hashable, "Listener"]] = WeakKeyDictionary()


class Listener:
    def __init__(self, place: Place, target: Target) -> None:
        self.waiting: list[Guest] = []
        self.turn = asyncio.Lock()
        """Held from a trigger until its call comes, while calls cannot be told apart."""
        self.tells_apart = False
        """The last call said which trigger it came from, so the next ones need not take turns."""
        self._place, self._target = place, target
        self._guests: list[Guest] = []
        self._endpoint = self._new_endpoint()
        self._registration: Registration | None = None
        self._reply: Response | NoReply = NoReply()
        self._replied = asyncio.Event()
        self._starting = asyncio.create_task(self._start())

    @classmethod
    def join(cls, place: Place, target: Target, guest: Guest) -> "Listener":
        listeners = _listeners.setdefault(asyncio.get_running_loop(), {})
        if place not in listeners:
            listeners[place] = cls(place, target)
        listeners[place]._guests.append(guest)
        return listeners[place]

    async def ready(self) -> None:
        """If it could not be made ready, every guest has been told why."""
        await asyncio.wait([self._starting])
        if not self._starting.cancelled():
            self._starting.result()

    async def leave(self, guest: Guest) -> None:
        """The last to leave takes the registration back, and frees the port."""
        if self._guests != [guest]:
            self._guests.remove(guest)
            return
        self._retire()
        self._starting.cancel()
        try:
            await self._unregister()
        finally:
            self._endpoint.close()

    def _new_endpoint(self) -> Endpoint:
        return Endpoint(self._on_invite, self._target.settings.public_address, self._tap)

    async def _start(self) -> None:
        place, deadline = self._place, now() + self._target.answer_timeout_s
        try:
            if isinstance(place, Plan):
                await locating.first_that_works(place.first_hop, deadline, partial(self._register, place))
            else:
                await listen(self._endpoint, *place, tcp=True)
        except CallFailed as failure:
            self._fail(CallFailed(failure.reason, failure.stage))
        except LinesimError as error:
            self._fail(CallFailed(str(error), "connect"))

    async def _register(self, plan: Plan, server: locating.Server, deadline: float) -> None:
        self._endpoint.close()
        self._endpoint = self._new_endpoint()
        peer = await locating.reach(self._endpoint, self._target, plan.first_hop, server, deadline)
        self._replied.clear()
        self._reply = NoReply()
        with self._endpoint.acting() as core:
            self._registration = core.register(plan, peer, partial(self._on_reply, plan, peer))
        await wait(self._replied, deadline - now())
        if not self._registered:
            failure = reasons.not_registered(self._reply, peer, plan)
            silent = not isinstance(self._reply, Response) or self._reply.status == 503
            raise locating.down(failure) if silent else failure

    def _on_reply(self, plan: Plan, peer: Peer, reply: Response | NoReply) -> None:
        was_registered, self._reply = self._registered, reply
        self._replied.set()
        if was_registered and not self._registered:
            failure = reasons.not_registered(reply, peer, plan)
            self._fail(CallFailed(f"the registration was lost: {failure.reason}", failure.stage))

    @property
    def _registered(self) -> bool:
        return isinstance(self._reply, Response) and self._reply.status < 300

    async def _unregister(self) -> None:
        if self._registration is not None and self._registered:
            done = asyncio.Event()
            with self._endpoint.acting():
                self._registration.remove(done.set)
            await wait(done, CLOSE_WAIT_S)

    def _retire(self) -> None:
        """Later calls start afresh."""
        listeners = _listeners[asyncio.get_running_loop()]
        if listeners.get(self._place) is self:
            del listeners[self._place]

    def _fail(self, failure: CallFailed) -> None:
        self._retire()
        for guest in self._guests:
            guest.failed(failure)

    def _on_invite(self, session: Answering) -> None:
        guest = self._whose(session.invite, session.dialog.source.host)
        if guest is None:
            session.reject(486)
        else:
            self.waiting.remove(guest)
            self._lend_login(session)
            guest.invited(self._endpoint, session)

    def _lend_login(self, session: Answering) -> None:
        """A trunk may challenge our BYE. No other host that rings here is given its credentials."""
        trunk = self._registration
        if trunk is not None and trunk.dialog.source.host == session.dialog.peer.host:
            session.dialog.login = trunk.dialog.login.anew()

    def _whose(self, invite: Request, source_host: str) -> Guest | None:
        """A call that may be another's is never guessed at: it would be judged by the wrong log."""
        call_id = invite.headers.get(CALL_ID_HEADER)
        called = {user_of(uri) for uri in (invite.uri, invite.to.uri)}
        by_number = [
            guest for guest in self.waiting if any(same_user(guest.expected.user, user) for user in called)
        ]
        allowed = [guest for guest in self.waiting if self._allows(guest.expected, invite, source_host)]
        if call_id is not None:
            named = [guest for guest in self.waiting if guest.expected.call_id == call_id]
        elif not isinstance(self._place, Plan) and any(user.startswith(OWN_USER_PREFIX) for user in called):
            named = [guest for guest in by_number if guest.expected.user_is_made_up or guest in allowed]
        else:
            named = []
            self.tells_apart &= not allowed
            if len(candidates := [guest for guest in by_number or allowed if guest in allowed]) == 1:
                return candidates[0]
        self.tells_apart |= bool(named)
        if not named and not allowed:
            for guest in self.waiting:
                guest.turned_away += 1
        untriggered = [
            guest for guest in (*by_number, *allowed) if guest in allowed and not guest.expected.triggered
        ]
        return next(iter(named + untriggered), None)

    def _allows(self, expected: Expected, invite: Request, source_host: str) -> bool:
        """Without `calls_from`, only a call from this machine straight to our port is taken on trust."""
        if expected.callers:
            return any(caller.matches(invite, source_host) for caller in expected.callers)
        source = ip_address(unmapped(source_host))
        return not isinstance(self._place, Plan) and source is not None and source.is_loopback

    def _tap(self, direction: Direction, data: bytes) -> None:
        if not self._target.trace:
            return
        with contextlib.suppress(SipSyntaxError):
            sip_call_id = parse_head(data)[1].one("Call-ID")
            shared = self._registration is not None and self._registration.dialog.call_id == sip_call_id
            for guest in self._guests:
                if shared or guest.sip_call_id == sip_call_id:
                    guest.tap(direction, data)
