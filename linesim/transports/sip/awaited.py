"""An `answer:` call: we ask an outbound agent to ring us, and take its call."""

import asyncio
import contextlib
import secrets

from linesim.errors import LinesimError
from linesim.line.packets import Packet, Wire
from linesim.transports.connection import CALL_ID_HEADER, CallDeclined, CallFailed, Inbound, Target
from linesim.transports.sip import trace, trigger
from linesim.transports.sip.answering import Answering
from linesim.transports.sip.call import wait
from linesim.transports.sip.digest import Login
from linesim.transports.sip.endpoint import Direction, Endpoint
from linesim.transports.sip.grammar import SipSyntaxError, format_host_port, parse_host_port, printable
from linesim.transports.sip.incoming import IncomingSipCall
from linesim.transports.sip.listener import OWN_USER_PREFIX, Expected, Listener, Place
from linesim.transports.sip.negotiation import NoAgreement
from linesim.transports.sip.plan import Plan, caller_id, credentials_of, plan_trunk, preferred_codec, user_of
from linesim.transports.sip.screening import AllowedCaller
from linesim.transports.sip.uri import SipUri


class AwaitedCall:
    def __init__(self, target: Target) -> None:
        """Does no I/O. Raises `LinesimError`."""
        self._target = target
        self._place = _place(target)
        self._number = _number(target, self._place)
        self._credentials = credentials_of(None, target.settings.username, target.settings.password)
        if (asked := target.settings.trigger) is not None:
            trigger.check(asked)
        user = user_of(self._number) if ":" in self._number else self._number
        on_trunk = isinstance(self._place, Plan)
        self.expected = Expected(
            target.call_id,
            user,
            user_is_made_up=asked is not None and not on_trunk and caller_id(target) is None,
            triggered=asked is not None,
            callers=_callers(target, on_trunk=on_trunk),
        )
        self.turned_away = 0
        self.sip_call_id: str | None = None
        self._listener: Listener | None = None
        self._inbound: Inbound | None = None
        self._call: IncomingSipCall | None = None
        self._failure: CallFailed | None = None
        self._settled = asyncio.Event()
        """Set once the agent's call has come, or cannot come."""
        self._triggering: asyncio.Task[None] | None = None

    @property
    def wire(self) -> Wire:
        if self._call is None:
            raise RuntimeError("a call has no wire until it is open")
        return self._call.wire

    async def open(self, inbound: Inbound) -> None:
        """Raises `CallDeclined` where `pickup` says not to pick up."""
        self._inbound = inbound
        if not self._settled.is_set():
            self._listener = Listener.join(self._place, self._target, self)
            await self._await_invite(self._listener)
        if self._call is None:
            raise self._failure or self._never_called()
        if self._target.pickup == "busy":
            await self._call.close()
            raise CallDeclined("the agent called, and was told that the line is busy.")
        if self._target.pickup == "no-answer":
            await self._call.ring_out()
            raise CallDeclined("the agent called, and gave up when nobody answered.")
        await self._call.open(inbound)

    def send(self, packet: Packet) -> None:
        if self._call is not None:
            self._call.send(packet)

    def press(self, digit: str, duration_ms: int) -> None:
        if self._call is not None:
            self._call.press(digit, duration_ms)

    async def close(self) -> None:
        self.failed(CallFailed("the call was closed before the agent rang.", "answer"))
        listener, self._listener = self._listener, None
        if self._triggering is not None:
            self._triggering.cancel()
        try:
            if self._call is not None:
                await self._call.close()
        finally:
            if listener is not None:
                await listener.leave(self)

    def invited(self, endpoint: Endpoint, session: Answering) -> None:
        self.sip_call_id = session.invite.call_id
        self.tap("received", bytes(session.invite))
        if not isinstance(self._place, Plan):
            session.dialog.login = Login(self._credentials)
        if self._inbound is not None:
            self._inbound.identity |= session.dialog.identity
        codec = preferred_codec(self._target) if self._target.codec else None
        try:
            self._call = IncomingSipCall(endpoint, session, self._target.settings, codec, "the agent hung up")
        except NoAgreement as refusal:
            session.reject(488)
            self.failed(CallFailed(f"the agent called, but {refusal}", "answer"))
        if self._target.pickup != "busy":
            session.ring()
        self._settled.set()

    def failed(self, failure: CallFailed) -> None:
        if not self._settled.is_set():
            self._failure = failure
            self._settled.set()
            if self._listener is not None and self in self._listener.waiting:
                self._listener.waiting.remove(self)

    def tap(self, direction: Direction, data: bytes) -> None:
        if self._inbound is not None:
            trace.keep(self._target, self._inbound, direction, data)

    async def _await_invite(self, listener: Listener) -> None:
        await listener.ready()
        async with contextlib.AsyncExitStack() as turn:
            await turn.enter_async_context(listener.turn)
            if listener.tells_apart or not self.expected.triggered:
                await turn.aclose()
            if not self._settled.is_set():
                listener.waiting.append(self)
                self._triggering = asyncio.create_task(self._trigger())
                await wait(self._settled, self._target.answer_timeout_s)
                self.failed(self._never_called())

    async def _trigger(self) -> None:
        """It runs beside the call, since some diallers reply only once their call is answered."""
        try:
            if self._target.settings.trigger is not None:
                await trigger.send(self._target, self._target.settings.trigger, self._number)
        except CallFailed as failure:
            self.failed(CallFailed(f"the trigger failed: {failure.reason}", failure.stage))

    def _never_called(self) -> CallFailed:
        cure = (
            "Check that the trigger makes it call that." if self.expected.triggered else "Give it a trigger."
        )
        if self.turned_away:
            cure = (
                f"Calls that were turned away, as nothing showed them to be the agent's: {self.turned_away}. "
                f"Give the number that it calls from as calls_from, or have it send {CALL_ID_HEADER}."
            )
        return CallFailed(
            f"the agent did not call {self._number} within {self._target.answer_timeout_s:g} s. {cure}",
            "answer",
        )


def _place(target: Target) -> Place:
    text = target.address.partition(":")[2]
    if ":" not in text and target.trunk is not None:
        plan = plan_trunk(target, target.trunk)
        if plan.credentials is None:
            raise LinesimError(f'to take calls on the trunk "{printable(text)}", give it a username.')
        return plan
    with contextlib.suppress(SipSyntaxError):
        host, port = parse_host_port(text)
        if port is not None:
            return host, port
    raise LinesimError(
        f'"{printable(target.address)}" names neither a host with a port nor a trunk. Write it like '
        "answer:127.0.0.1:5060, or answer:NAME for [trunks.NAME] in linesim.toml."
    )


def _callers(target: Target, *, on_trunk: bool) -> tuple[AllowedCaller, ...]:
    callers = tuple(map(AllowedCaller.parse, target.settings.calls_from))
    has_no_sign = not callers and target.settings.trigger is None
    if on_trunk and (has_no_sign or any(caller.source for caller in callers)):
        raise LinesimError(
            "anyone may ring a trunk, and all its calls come from the trunk's IP address, so nothing would show "
            'which is the agent\'s. Give the number that it calls from, like calls_from = "+15555550100".'
        )
    return callers


def _number(target: Target, place: Place) -> str:
    """What the agent is to call: our caller id, or else a SIP address that reaches us."""
    if number := caller_id(target):
        return number
    if isinstance(place, Plan):
        return place.account
    host = target.settings.public_address or place[0]
    if host in ("0.0.0.0", "::") and target.settings.trigger and "{number}" in repr(target.settings.trigger):
        raise LinesimError(
            f"{format_host_port(*place)} cannot be called, so the trigger has no {{number}}. "
            "Give the agent a public_address or a caller_id, or answer at one address of this machine."
        )
    user = OWN_USER_PREFIX + secrets.token_hex(4) if target.settings.trigger else None
    return str(SipUri(host, place[1], user))
