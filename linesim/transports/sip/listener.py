"""Where outbound agents' calls arrive: a port or a registration, shared by all the calls that wait there.

Decides whether a call that comes in is from a caller that `calls_from` names.
"""

import asyncio
import contextlib
import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Protocol
from weakref import WeakKeyDictionary

import phonenumbers
from phonenumbers import MatchType

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.transports.connection import CALL_ID_HEADER, CallFailed, Target
from linesim.transports.sip import failures, server_location
from linesim.transports.sip.call import CLOSE_WAIT_S, wait_for_event
from linesim.transports.sip.destination import DEFAULT_USER, SipDestination, phone_number, user_of
from linesim.transports.sip.endpoint import Direction, SipEndpoint
from linesim.transports.sip.incoming import listen
from linesim.transports.sip.message import SipRequest, SipResponse, parse_head
from linesim.transports.sip.registration import Registration
from linesim.transports.sip.syntax import NameAddr, SipSyntaxError, SipUri, parse_ip, printable
from linesim.transports.sip.transactions import NoResponse
from linesim.transports.sip.transport import SipPeer
from linesim.transports.sip.user_agent import UasSession

_USER = re.compile(r"[\w+-]{1,100}", re.ASCII)

GENERATED_USER_PREFIX = f"{DEFAULT_USER}-"
"""Begins a user name that was made up for one call."""

ListenAddress = tuple[str, int] | SipDestination
"""A host and a port to listen on, or a trunk to register with."""


@dataclass(frozen=True)
class AllowedCaller:
    user: str | None = None
    """The number or the user name that the caller must give."""
    domain: str | None = None
    """The host in the caller's SIP address."""
    source: str | None = None
    """The IP address that the INVITE must come from."""

    @classmethod
    def parse(cls, text: str) -> "AllowedCaller":
        """Raises `LinesimError`."""
        if address := parse_ip(text):
            return cls(source=str(address))
        if re.match("(?i)sips?:", text) and (uri := SipUri.parse(text)).user:
            return cls(uri.user, uri.host.lower())
        if user := phone_number(text.removeprefix("tel:")) or (text if _USER.fullmatch(text) else None):
            return cls(user)
        raise LinesimError(
            f'"{printable(text)}" in calls_from is not understood. Write a number like +15555550100, '
            "an address like sip:agent@example.com, or the IP address that the agent's calls come from."
        )

    def matches(self, invite: SipRequest, source_host: str) -> bool:
        if self.user is None:
            return _unmap_ipv4(source_host) == self.source
        return any(
            _same_user(self.user, user_of(uri)) and self.domain in (None, _domain(uri))
            for uri in _identities(invite)
        )


def _unmap_ipv4(host: str) -> str:
    """Returns the IPv4 address that a socket on `::` reports in IPv6 form, or else the host as it is."""
    return str(getattr(parse_ip(host), "ipv4_mapped", None) or host)


def _same_user(ours: str, theirs: str) -> bool:
    """A trunk may give a number with or without its plus, or in its national form."""
    first, second = phone_number(ours), phone_number(theirs)
    if first is None or second is None:
        return ours == theirs
    if first.removeprefix("+") == second.removeprefix("+"):
        return True
    return phonenumbers.is_number_match(first, second) in (MatchType.EXACT_MATCH, MatchType.NSN_MATCH)


def _identities(invite: SipRequest) -> list[str]:
    uris = [invite.from_.uri]
    for item in invite.headers.items("P-Asserted-Identity"):  # RFC 3325
        with contextlib.suppress(SipSyntaxError):
            uris.append(NameAddr.parse(item).uri)
    return uris


def _domain(uri: str) -> str:
    try:
        return SipUri.parse(uri).host.lower()
    except SipSyntaxError:
        return ""


@dataclass(frozen=True)
class ExpectedCall:
    call_id: str
    user: str
    """The number or the user name that the agent is to call."""
    user_is_generated: bool
    """Only the trigger is told that user name, so whoever calls it is the agent."""
    triggered: bool
    callers: tuple[AllowedCaller, ...]


class WaitingCall(Protocol):
    expected: ExpectedCall
    sip_call_id: str | None
    rejected_calls: int
    """How many calls were refused while it waited, because nothing showed that they were the agent's."""

    def invited(self, endpoint: SipEndpoint, session: UasSession) -> None: ...
    def failed(self, failure: CallFailed) -> None: ...
    def tap(self, direction: Direction, data: bytes) -> None: ...


_listeners: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[Hashable, "SharedListener"]] = (
    WeakKeyDictionary()
)


class SharedListener:
    def __init__(self, place: ListenAddress, target: Target) -> None:
        self.waiting: list[WaitingCall] = []
        self.turn = asyncio.Lock()
        """Held from a trigger until its call comes, while calls cannot be told apart."""
        self.calls_are_identified = False
        """The last call said which trigger it came from, so the next ones need not take turns."""
        self._place, self._target = place, target
        self._calls: list[WaitingCall] = []
        self._endpoint = self._new_endpoint()
        self._registration: Registration | None = None
        self._reply: SipResponse | NoResponse = NoResponse()
        self._replied = asyncio.Event()
        self._starting = asyncio.create_task(self._start())

    @classmethod
    def join(cls, place: ListenAddress, target: Target, guest: WaitingCall) -> "SharedListener":
        listeners = _listeners.setdefault(asyncio.get_running_loop(), {})
        if place not in listeners:
            listeners[place] = cls(place, target)
        listeners[place]._calls.append(guest)
        return listeners[place]

    async def ready(self) -> None:
        """If it could not be made ready, every guest has been told why."""
        await asyncio.wait([self._starting])
        if not self._starting.cancelled():
            self._starting.result()

    async def leave(self, guest: WaitingCall) -> None:
        """The last to leave takes the registration back, and frees the port."""
        if self._calls != [guest]:
            self._calls.remove(guest)
            return
        self._unpublish()
        self._starting.cancel()
        try:
            await self._unregister()
        finally:
            self._endpoint.close()

    def _new_endpoint(self) -> SipEndpoint:
        return SipEndpoint(self._on_invite, self._target.settings.public_address, self._tap)

    async def _start(self) -> None:
        place, deadline = self._place, now() + self._target.answer_timeout_s
        try:
            if isinstance(place, SipDestination):
                await server_location.try_servers(place.first_hop, deadline, partial(self._register, place))
            else:
                await listen(self._endpoint, *place, tcp=True)
        except CallFailed as failure:
            self._fail(CallFailed(failure.reason, failure.stage))
        except LinesimError as error:
            self._fail(CallFailed(str(error), "connect"))

    async def _register(
        self, plan: SipDestination, server: server_location.HostPort, deadline: float
    ) -> None:
        self._endpoint.close()
        self._endpoint = self._new_endpoint()
        peer = await server_location.open_transport(
            self._endpoint, self._target, plan.first_hop, server, deadline
        )
        self._replied.clear()
        self._reply = NoResponse()
        with self._endpoint.core() as core:
            self._registration = core.register(plan, peer, partial(self._on_reply, plan, peer))
        await wait_for_event(self._replied, deadline - now())
        if not self._registered:
            failure = failures.not_registered(self._reply, peer, plan)
            silent = not isinstance(self._reply, SipResponse) or self._reply.status == 503
            raise server_location.down(failure) if silent else failure

    def _on_reply(self, plan: SipDestination, peer: SipPeer, reply: SipResponse | NoResponse) -> None:
        was_registered, self._reply = self._registered, reply
        self._replied.set()
        if was_registered and not self._registered:
            failure = failures.not_registered(reply, peer, plan)
            self._fail(CallFailed(f"the registration was lost: {failure.reason}", failure.stage))

    @property
    def _registered(self) -> bool:
        return isinstance(self._reply, SipResponse) and self._reply.status < 300

    async def _unregister(self) -> None:
        if self._registration is not None and self._registered:
            done = asyncio.Event()
            with self._endpoint.core():
                self._registration.remove(done.set)
            await wait_for_event(done, CLOSE_WAIT_S)

    def _unpublish(self) -> None:
        """Later calls start afresh."""
        listeners = _listeners[asyncio.get_running_loop()]
        if listeners.get(self._place) is self:
            del listeners[self._place]

    def _fail(self, failure: CallFailed) -> None:
        self._unpublish()
        for guest in self._calls:
            guest.failed(failure)

    def _on_invite(self, session: UasSession) -> None:
        guest = self._match_call(session.invite, session.dialog.source.host)
        if guest is None:
            session.reject(486)
        else:
            self.waiting.remove(guest)
            self._share_trunk_credentials(session)
            guest.invited(self._endpoint, session)

    def _share_trunk_credentials(self, session: UasSession) -> None:
        """A trunk may challenge our BYE. No other host that rings here is given its credentials."""
        trunk = self._registration
        if trunk is not None and trunk.dialog.source.host == session.dialog.peer.host:
            session.dialog.authenticator = trunk.dialog.authenticator.for_new_call()

    def _match_call(self, invite: SipRequest, source_host: str) -> WaitingCall | None:
        """A call that may be another's is never guessed at: it would be judged by the wrong log."""
        call_id = invite.headers.get(CALL_ID_HEADER)
        called = {user_of(uri) for uri in (invite.uri, invite.to.uri)}
        by_number = [
            guest for guest in self.waiting if any(_same_user(guest.expected.user, user) for user in called)
        ]
        allowed = [guest for guest in self.waiting if self._allows(guest.expected, invite, source_host)]
        if call_id is not None:
            named = [guest for guest in self.waiting if guest.expected.call_id == call_id]
        elif not isinstance(self._place, SipDestination) and any(
            user.startswith(GENERATED_USER_PREFIX) for user in called
        ):
            named = [guest for guest in by_number if guest.expected.user_is_generated or guest in allowed]
        else:
            named = []
            self.calls_are_identified &= not allowed
            if len(candidates := [guest for guest in by_number or allowed if guest in allowed]) == 1:
                return candidates[0]
        self.calls_are_identified |= bool(named)
        if not named and not allowed:
            for guest in self.waiting:
                guest.rejected_calls += 1
        untriggered = [
            guest for guest in (*by_number, *allowed) if guest in allowed and not guest.expected.triggered
        ]
        return next(iter(named + untriggered), None)

    def _allows(self, expected: ExpectedCall, invite: SipRequest, source_host: str) -> bool:
        """Without `calls_from`, only a call from this machine straight to our port is taken on trust."""
        if expected.callers:
            return any(caller.matches(invite, source_host) for caller in expected.callers)
        source = parse_ip(_unmap_ipv4(source_host))
        return not isinstance(self._place, SipDestination) and source is not None and source.is_loopback

    def _tap(self, direction: Direction, data: bytes) -> None:
        if not self._target.trace:
            return
        with contextlib.suppress(SipSyntaxError):
            sip_call_id = parse_head(data)[1].one("Call-ID")
            shared = self._registration is not None and self._registration.dialog.call_id == sip_call_id
            for guest in self._calls:
                if shared or guest.sip_call_id == sip_call_id:
                    guest.tap(direction, data)
