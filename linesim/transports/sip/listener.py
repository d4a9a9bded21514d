"""Receives the calls of outbound agents, and matches each INVITE to the `answer:` call that waits for it."""

import asyncio
import contextlib
import re
import ssl
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

import phonenumbers
from phonenumbers import MatchType

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.transports.connection import CALL_ID_HEADER, CallFailed, Target
from linesim.transports.sip import failures
from linesim.transports.sip.call import CLOSE_WAIT_S, wait_for_event
from linesim.transports.sip.destination import DEFAULT_USER, SipDestination, phone_number, user_of
from linesim.transports.sip.endpoint import Direction, SipEndpoint
from linesim.transports.sip.incoming import listen
from linesim.transports.sip.message import SipRequest, SipResponse, parse_head
from linesim.transports.sip.registration import Registration
from linesim.transports.sip.server_location import HostPort, ServerUnavailable, open_transport, try_servers
from linesim.transports.sip.syntax import SipSyntaxError, SipUri, has_sip_scheme, parse_ip, printable
from linesim.transports.sip.transactions import NoResponse, Outcome
from linesim.transports.sip.transport import SipPeer
from linesim.transports.sip.user_agent import UasSession

_USER_NAME = re.compile(r"[\w+-]{1,100}", re.ASCII)

GENERATED_USER_PREFIX = f"{DEFAULT_USER}-"
"""A user name that was generated for one call starts with this."""


class LocalPort(NamedTuple):
    """A host and a port to listen on, for TLS or else for UDP and TCP."""

    host: str
    port: int
    tls: bool = False


ListenAddress = LocalPort | SipDestination
"""This is a port to listen on, or a trunk to register with."""

_listeners: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[ListenAddress, "SharedListener"]]
_listeners = WeakKeyDictionary()


@dataclass(frozen=True)
class AllowedCaller:
    """One entry of `calls_from`: a user, a user at a domain, or the IP address that an INVITE comes from."""

    user: str | None = None
    domain: str | None = None
    source: str | None = None

    @classmethod
    def parse(cls, text: str) -> "AllowedCaller":
        if address := parse_ip(text):
            return cls(source=str(address))
        if has_sip_scheme(text) and (uri := SipUri.parse(text)).user:
            return cls(uri.user, uri.host.lower())
        if user := phone_number(text.removeprefix("tel:")) or (text if _USER_NAME.fullmatch(text) else None):
            return cls(user)
        raise LinesimError(
            f'"{printable(text)}" in calls_from is not understood. Write a number like +15555550100, '
            "an address like sip:agent@example.com, or the IP address that the agent's calls come from."
        )

    def matches(self, invite: SipRequest, source_host: str) -> bool:
        if self.user is None:
            return _unmap_ipv4(source_host) == self.source
        identities = [invite.from_, *invite.headers.get_addresses("P-Asserted-Identity")]  # RFC 3325
        return any(
            _same_user(self.user, user_of(identity.uri)) and self.domain in (None, _domain(identity.uri))
            for identity in identities
        )


@dataclass(frozen=True)
class ExpectedCall:
    """The facts by which the agent's INVITE is recognised."""

    call_id: str
    user: str
    """The agent is to call this number or user name."""
    user_is_generated: bool
    """Only the trigger is told that user name, so whoever calls it is the agent."""
    triggered: bool
    callers: tuple[AllowedCaller, ...]


class WaitingCall(Protocol):
    """An `answer:` call, as the listener sees it."""

    expected: ExpectedCall
    sip_call_id: str | None
    rejected_calls: int
    """This counts the calls rejected while it waited, because nothing identified them as the agent's."""
    required_extensions: list[str]
    """The agent's call was refused because it required these. It may call again without them."""

    def on_invite(self, endpoint: SipEndpoint, session: UasSession) -> None: ...
    def fail(self, failure: CallFailed) -> None: ...
    def trace(self, direction: Direction, data: bytes) -> None: ...


class SharedListener:
    """A port or a trunk registration, shared by all the calls that wait there."""

    def __init__(self, address: ListenAddress, target: Target) -> None:
        self.waiting: list[WaitingCall] = []
        self.trigger_lock = asyncio.Lock()
        """This is held from a trigger until its call arrives, while calls cannot be told apart."""
        self.calls_are_identified = False
        """The last call identified its trigger, so later triggers can be sent concurrently."""
        self._address, self._target = address, target
        self._on_trunk = isinstance(address, SipDestination)
        self._calls: list[WaitingCall] = []
        self._endpoint = self._new_endpoint()
        self._registration: Registration | None = None
        self._outcome: Outcome = NoResponse()
        self._responded = asyncio.Event()
        self._start_task = asyncio.create_task(self._start())

    @classmethod
    def join(cls, address: ListenAddress, target: Target, call: WaitingCall) -> "SharedListener":
        listeners = _listeners.setdefault(asyncio.get_running_loop(), {})
        if address not in listeners:
            listeners[address] = cls(address, target)
        listeners[address]._calls.append(call)
        return listeners[address]

    async def ready(self) -> None:
        """Wait until the listener has started. If it could not, every call has been failed."""
        await asyncio.wait([self._start_task])
        if not self._start_task.cancelled():
            self._start_task.result()

    async def leave(self, call: WaitingCall) -> None:
        """Remove the call. The last one to leave also unregisters and frees the port."""
        if self._calls != [call]:
            self._calls.remove(call)
            return
        self._unpublish()
        self._start_task.cancel()
        try:
            await self._unregister()
        finally:
            self._endpoint.close()

    def _new_endpoint(self) -> SipEndpoint:
        endpoint = SipEndpoint(self._on_invite, self._target.settings.public_address, self._trace)
        with endpoint.core() as core:
            core.on_bad_extension = self._on_bad_extension
        return endpoint

    async def _start(self) -> None:
        address, deadline = self._address, now() + self._target.answer_timeout_s
        try:
            if isinstance(address, SipDestination):
                await try_servers(address.first_hop, deadline, partial(self._register, address))
            else:
                tls = server_context(self._target) if address.tls else None
                await listen(self._endpoint, address.host, address.port, tcp=True, tls=tls)
        except CallFailed as failure:
            self._fail(failure)
        except LinesimError as error:
            self._fail(CallFailed(str(error), "connect"))

    async def _register(self, trunk: SipDestination, server: HostPort, deadline: float) -> None:
        self._endpoint.close()
        self._endpoint = self._new_endpoint()
        peer = await open_transport(self._endpoint, self._target, trunk.first_hop, server, deadline)
        self._responded.clear()
        self._outcome = NoResponse()
        with self._endpoint.core() as core:
            self._registration = core.register(trunk, peer, partial(self._on_register_outcome, trunk, peer))
        await wait_for_event(self._responded, deadline - now())
        if not self._registered:
            failure = failures.not_registered(self._outcome, peer, trunk)
            unavailable = not isinstance(self._outcome, SipResponse) or self._outcome.status == 503
            raise ServerUnavailable(failure) if unavailable else failure

    def _on_register_outcome(self, trunk: SipDestination, peer: SipPeer, outcome: Outcome) -> None:
        was_registered, self._outcome = self._registered, outcome
        self._responded.set()
        if was_registered and not self._registered:
            failure = failures.not_registered(outcome, peer, trunk)
            self._fail(CallFailed(f"the registration was lost: {failure.reason}", failure.stage))

    @property
    def _registered(self) -> bool:
        return isinstance(self._outcome, SipResponse) and self._outcome.status < 300

    async def _unregister(self) -> None:
        if self._registration is not None and self._registered:
            done = asyncio.Event()
            with self._endpoint.core():
                self._registration.remove(done.set)
            await wait_for_event(done, CLOSE_WAIT_S)

    def _unpublish(self) -> None:
        """Make later calls create a new listener."""
        listeners = _listeners[asyncio.get_running_loop()]
        if listeners.get(self._address) is self:
            del listeners[self._address]

    def _fail(self, failure: CallFailed) -> None:
        """Fail the waiting calls. The agent has no part in our port or our registration, so it is not blamed."""
        self._unpublish()
        for call in self._calls:
            call.fail(CallFailed(failure.reason, failure.stage, "local"))

    def _on_invite(self, session: UasSession) -> None:
        call = self._match_call(session.invite, session.dialog.source.host)
        if call is None:
            session.reject(486)
        else:
            self.waiting.remove(call)
            self._share_trunk_credentials(session)
            call.on_invite(self._endpoint, session)

    def _on_bad_extension(self, invite: SipRequest, source: SipPeer, option_tags: list[str]) -> None:
        if call := self._match_call(invite, source.host):
            call.required_extensions = option_tags

    def _share_trunk_credentials(self, session: UasSession) -> None:
        """Let the session answer the trunk's challenge to our BYE. No other host gets the credentials."""
        trunk = self._registration
        if trunk is not None and trunk.dialog.source.host == session.dialog.peer.host:
            session.dialog.authenticator = trunk.dialog.authenticator.for_new_call()

    def _match_call(self, invite: SipRequest, source_host: str) -> WaitingCall | None:
        """Return the call that the INVITE is for. Never guess, since the wrong log would then judge the call."""
        call_id = invite.headers.get(CALL_ID_HEADER)
        called = {user_of(uri) for uri in (invite.uri, invite.to.uri)}
        by_number = [
            call for call in self.waiting if any(_same_user(call.expected.user, to) for to in called)
        ]
        allowed = [call for call in self.waiting if self._allows(call.expected, invite, source_host)]
        if call_id is not None:
            identified = [call for call in self.waiting if call.expected.call_id == call_id]
        elif not self._on_trunk and any(user.startswith(GENERATED_USER_PREFIX) for user in called):
            identified = [call for call in by_number if call.expected.user_is_generated or call in allowed]
        else:
            identified = []
            if allowed:
                self.calls_are_identified = False
            if len(candidates := [call for call in by_number or allowed if call in allowed]) == 1:
                return candidates[0]
        if identified:
            self.calls_are_identified = True
        elif not allowed:
            for call in self.waiting:
                call.rejected_calls += 1
        untriggered = [
            call for call in (*by_number, *allowed) if call in allowed and not call.expected.triggered
        ]
        return next(iter(identified + untriggered), None)

    def _allows(self, expected: ExpectedCall, invite: SipRequest, source_host: str) -> bool:
        """Check the caller. Without `calls_from`, only a direct call from this machine is allowed."""
        if expected.callers:
            return any(caller.matches(invite, source_host) for caller in expected.callers)
        source = parse_ip(_unmap_ipv4(source_host))
        return not self._on_trunk and source is not None and source.is_loopback

    def _trace(self, direction: Direction, data: bytes) -> None:
        if not self._target.trace:
            return
        with contextlib.suppress(SipSyntaxError):
            sip_call_id = parse_head(data)[1].get_one("Call-ID")
            shared = self._registration is not None and self._registration.dialog.call_id == sip_call_id
            for call in self._calls:
                if shared or call.sip_call_id == sip_call_id:
                    call.trace(direction, data)


def server_context(target: Target) -> ssl.SSLContext:
    """Load the certificate with which we take calls over TLS. Raise `LinesimError` if there is no usable one."""
    names = [name for name in (target.settings.cert_file, target.settings.key_file) if name is not None]
    if target.settings.cert_file is None:
        raise LinesimError(
            "to take calls over TLS, give the agent a cert_file in linesim.toml, and a key_file if the private "
            "key is in a file of its own."
        )
    certificate, *key = paths = [target.folder / Path(name).expanduser() for name in names]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # Without a password, OpenSSL would ask on the terminal for that of an encrypted key.
        context.load_cert_chain(certificate, next(iter(key), None), password="")
    except OSError as error:
        raise LinesimError(
            f"no certificate and key can be read from {' and '.join(map(str, paths))} ({error.strerror}). "
            "Give a PEM certificate as cert_file, and its own key, without a passphrase, there or as key_file."
        ) from None
    return context


def _unmap_ipv4(host: str) -> str:
    """Return the IPv4 address that a socket on `::` reports in IPv6 form, or else the host unchanged."""
    return str(getattr(parse_ip(host), "ipv4_mapped", None) or host)


def _same_user(expected: str, actual: str) -> bool:
    """Compare two users. A trunk may give a number with or without its plus, or in its national form."""
    first, second = phone_number(expected), phone_number(actual)
    if first is None or second is None:
        return expected == actual
    if first.removeprefix("+") == second.removeprefix("+"):
        return True
    return phonenumbers.is_number_match(first, second) in (MatchType.EXACT_MATCH, MatchType.NSN_MATCH)


def _domain(uri: str) -> str:
    parsed = SipUri.try_parse(uri)
    return parsed.host.lower() if parsed else ""
