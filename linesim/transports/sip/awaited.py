"""An `answer:` call: an HTTP trigger asks an outbound agent to call us, and we take its call."""

import asyncio
import contextlib
import secrets
from typing import Any
from urllib.parse import quote

import httpx

from linesim.config.sip import Trigger
from linesim.errors import LinesimError
from linesim.line.network import Packet, WireFormat
from linesim.transports import web
from linesim.transports.call_data import PLACEHOLDER, check_placeholders, placeholder_values
from linesim.transports.connection import (
    CALL_ID_HEADER,
    CallDeclined,
    CallFailed,
    Inbound,
    PacketQueue,
    Target,
)
from linesim.transports.sip import failures, syntax
from linesim.transports.sip.authentication import Authenticator
from linesim.transports.sip.call import trace_message, wait_for_event
from linesim.transports.sip.destination import (
    SipDestination,
    caller_id,
    credentials_of,
    preferred_codec,
    trunk_destination,
    user_of,
)
from linesim.transports.sip.endpoint import Direction, SipEndpoint
from linesim.transports.sip.incoming import IncomingSipCall
from linesim.transports.sip.listener import (
    GENERATED_USER_PREFIX,
    AllowedCaller,
    ExpectedCall,
    ListenAddress,
    LocalPort,
    SharedListener,
)
from linesim.transports.sip.offer_answer import NegotiationError
from linesim.transports.sip.orphan import OrphanedDialog
from linesim.transports.sip.user_agent import UasSession


class AwaitedCall:
    """Waits for the agent's call, and then acts as that call's connection."""

    def __init__(self, target: Target) -> None:
        """Check the settings without any I/O. Raise `LinesimError` if they are invalid."""
        _check_call_data(target)
        self._target = target
        self._address = _listen_address(target)
        self._number = _number_to_call(target, self._address)
        self._credentials = credentials_of(None, target.settings.username, target.settings.password)
        if (trigger := target.settings.trigger) is not None:
            _check_trigger(trigger, target.parameters)
        user = user_of(self._number) if ":" in self._number else self._number
        on_trunk = isinstance(self._address, SipDestination)
        self.expected = ExpectedCall(
            target.call_id,
            user,
            user_is_generated=trigger is not None and not on_trunk and caller_id(target) is None,
            triggered=trigger is not None,
            callers=_allowed_callers(target, on_trunk=on_trunk),
        )
        self.rejected_calls = 0
        self.required_extensions: list[str] = []
        self.sip_call_id: str | None = None
        self._listener: SharedListener | None = None
        self._inbound: Inbound | None = None
        self._call: IncomingSipCall | None = None
        self._failure: CallFailed | None = None
        self._setup_done = asyncio.Event()
        """This is set once the agent's call has arrived, or can no longer arrive."""
        self._trigger_task: asyncio.Task[None] | None = None

    @property
    def wire(self) -> WireFormat:
        if self._call is None:
            raise RuntimeError("a call has no wire until it is open")
        return self._call.wire

    async def open(self, inbound: Inbound) -> None:
        """Wait for the call and answer it. Raise `CallDeclined` if `pickup` says not to answer."""
        self._inbound = inbound
        if not self._setup_done.is_set():
            self._listener = SharedListener.join(self._address, self._target, self)
            await self._await_invite(self._listener)
        if self._call is None:
            raise self._failure or self._never_called()
        if self._target.pickup == "busy":
            await self._call.close()
            raise CallDeclined("the agent called, and was told that the line is busy.")
        if self._target.pickup == "no-answer":
            await self._call.wait_for_cancel()
            raise CallDeclined("the agent called, and gave up when nobody answered.")
        await self._call.open(inbound)

    def send(self, packet: Packet) -> None:
        if self._call is not None:
            self._call.send(packet)

    def open_block_queue(self) -> PacketQueue | None:
        return None if self._call is None else self._call.open_block_queue()

    def press(self, digit: str, duration_ms: int) -> None:
        if self._call is not None:
            self._call.press(digit, duration_ms)

    async def close(self) -> None:
        self.fail(CallFailed("the call was closed before the agent rang.", "answer", "local"))
        listener, self._listener = self._listener, None
        if self._trigger_task is not None:
            self._trigger_task.cancel()
        try:
            if self._call is not None:
                await self._call.close()
        finally:
            if listener is not None:
                await listener.leave(self)

    def orphan(self) -> OrphanedDialog | None:
        return None if self._call is None else self._call.orphan()

    def on_invite(self, endpoint: SipEndpoint, session: UasSession) -> None:
        self.sip_call_id = session.invite.call_id
        self.trace("received", bytes(session.invite))
        if not isinstance(self._address, SipDestination):
            session.dialog.authenticator = Authenticator(self._credentials)
        if self._inbound is not None:
            self._inbound.identity |= session.dialog.identity
        codec = preferred_codec(self._target) if self._target.codec else None
        try:
            self._call = IncomingSipCall(endpoint, session, self._target.settings, codec, "the agent hung up")
        except NegotiationError as error:
            session.reject(488)
            self.fail(CallFailed(f"the agent called, but {error}", "answer"))
        if self._target.pickup != "busy":
            session.ring()
        self._setup_done.set()

    def fail(self, failure: CallFailed) -> None:
        if not self._setup_done.is_set():
            self._failure = failure
            self._setup_done.set()
            if self._listener is not None and self in self._listener.waiting:
                self._listener.waiting.remove(self)

    def trace(self, direction: Direction, data: bytes) -> None:
        if self._inbound is not None:
            trace_message(self._target, self._inbound, direction, data)

    async def _await_invite(self, listener: SharedListener) -> None:
        await listener.ready()
        async with contextlib.AsyncExitStack() as lock:
            await lock.enter_async_context(listener.trigger_lock)
            if listener.calls_are_identified or not self.expected.triggered:
                await lock.aclose()
            if not self._setup_done.is_set():
                listener.waiting.append(self)
                self._trigger_task = asyncio.create_task(self._trigger())
                await wait_for_event(self._setup_done, self._target.answer_timeout_s)
                self.fail(self._never_called())

    async def _trigger(self) -> None:
        """Send the trigger. This runs as a task, since some diallers respond only once their call is answered."""
        try:
            if self._target.settings.trigger is not None:
                await _send_trigger(self._target, self._target.settings.trigger, self._number)
        except CallFailed as failure:
            self.fail(CallFailed(f"the trigger failed: {failure.reason}", failure.stage, failure.cause))

    def _never_called(self) -> CallFailed:
        if self.required_extensions:
            return failures.extension_required(
                "the agent called, and was refused (420)", self.required_extensions
            )
        if self.rejected_calls:
            fix = (
                f"Calls rejected because nothing identified them as the agent's: {self.rejected_calls}. "
                f"Give the number that it calls from as calls_from, or have it send {CALL_ID_HEADER}."
            )
        elif self.expected.triggered:
            fix = "Check that the trigger makes it call that number."
        else:
            fix = "Give it a trigger."
        if isinstance(self._address, LocalPort) and self._address.tls and not self.rejected_calls:
            fix += " It must call over TLS, and trust the certificate in cert_file."
        problem = f"the agent did not call {self._number} within {self._target.answer_timeout_s:g} s"
        return CallFailed(f"{problem}. {fix}", "answer")


def _listen_address(target: Target) -> ListenAddress:
    text = target.address.partition(":")[2]
    if ":" not in text and target.trunk is not None:
        trunk = trunk_destination(target, target.trunk)
        if trunk.credentials is None:
            raise LinesimError(f'to take calls on the trunk "{syntax.printable(text)}", give it a username.')
        return trunk
    host_port, _, parameter = text.partition(";")
    with contextlib.suppress(syntax.SipSyntaxError):
        host, port = syntax.parse_host_port(host_port)
        if port is not None and parameter.lower() in ("", "transport=udp", "transport=tcp", "transport=tls"):
            return LocalPort(host, port, tls=parameter.lower() == "transport=tls")
    raise LinesimError(
        f'"{syntax.printable(target.address)}" names neither a host with a port nor a trunk. Write it like '
        "answer:127.0.0.1:5060, answer:127.0.0.1:5061;transport=tls, "
        "or answer:NAME for [trunks.NAME] in linesim.toml."
    )


def _allowed_callers(target: Target, *, on_trunk: bool) -> tuple[AllowedCaller, ...]:
    callers = tuple(map(AllowedCaller.parse, target.settings.calls_from))
    cannot_identify = not callers and target.settings.trigger is None
    if on_trunk and (cannot_identify or any(caller.source for caller in callers)):
        raise LinesimError(
            "anyone may ring a trunk, and all its calls come from the trunk's IP address, so nothing would show "
            'which is the agent\'s. Give the number that it calls from, like calls_from = "+15555550100".'
        )
    return callers


def _number_to_call(target: Target, address: ListenAddress) -> str:
    """Return what the agent is to call: our caller id, or else a SIP URI that reaches us."""
    if number := caller_id(target):
        return number
    if isinstance(address, SipDestination):
        return address.address_of_record
    host = target.settings.public_address or address.host
    if host in ("0.0.0.0", "::") and target.settings.trigger and "{number}" in repr(target.settings.trigger):
        raise LinesimError(
            f"{syntax.format_host_port(address.host, address.port)} cannot be called, so the trigger has "
            "no {number}. Give the agent a public_address or a caller_id, or answer at one address of this machine."
        )
    user = GENERATED_USER_PREFIX + secrets.token_hex(4) if target.settings.trigger else None
    parameters = (("transport", "tls"),) if address.tls else ()
    return str(syntax.SipUri(host, address.port, user, parameters=parameters))


def _check_call_data(target: Target) -> None:
    """Refuse a golden's caller id, which may be a stranger's number, and parameters that no trigger sends."""
    trigger = target.settings.trigger
    if target.caller_id is not None:
        raise LinesimError(
            "an agent that calls us would dial that number. Give caller_id in its own settings."
        )
    if trigger is None and target.parameters:
        raise LinesimError("an agent that calls us gets parameters only through its trigger. Give it one.")
    if trigger is not None and target.call_id:  # A target with no call id has no golden yet.
        check_placeholders(trigger.model_dump(), "the trigger", target.parameters, target.parameters)


def _check_trigger(trigger: Trigger, parameters: dict[str, str]) -> None:
    try:
        url = httpx.URL(PLACEHOLDER.sub("0", trigger.url))
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 80) < 65536:
        raise LinesimError("the trigger's url is not understood. Write it like https://example.com/calls.")
    for name, value in _fill_placeholders(trigger.headers, placeholder_values(parameters)).items():
        if not (syntax.TOKEN.fullmatch(name) and value.isascii() and value.isprintable()):
            raise LinesimError(
                f'the trigger\'s header "{syntax.printable(name)}" cannot be sent. Keep it to one line of ASCII.'
            )


async def _send_trigger(target: Target, trigger: Trigger, number: str) -> None:
    """Send the HTTP request. Raise `CallFailed` unless its status is 2xx."""
    values = {"number": number, "call_id": target.call_id} | placeholder_values(target.parameters)
    url = _fill_placeholders(trigger.url, {name: quote(value, safe="") for name, value in values.items()})
    parts = {"headers": trigger.headers, "json": trigger.json_body, "data": trigger.form}
    reply = await web.request(target, trigger.method.upper(), url, **_fill_placeholders(parts, values))
    if not reply.is_success:
        raise web.status_failure(url, reply.status)


def _fill_placeholders(template: Any, values: dict[str, str]) -> Any:
    if isinstance(template, dict):
        return {key: _fill_placeholders(inner, values) for key, inner in template.items()}
    if isinstance(template, list):
        return [_fill_placeholders(inner, values) for inner in template]
    if isinstance(template, str):
        return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), template)
    return template
