"""The base of every SIP connection, whichever side dialled: media, session events, hanging up and tracing."""

import asyncio
import contextlib
import re

from linesim.config.secrets import REDACTED
from linesim.config.sip import MediaSettings
from linesim.line.network import Packet, WireFormat
from linesim.transports.connection import CALL_ID_HEADER, CallFailed, Fact, Inbound, PacketQueue, Target
from linesim.transports.sip import events
from linesim.transports.sip.endpoint import Direction, SipEndpoint
from linesim.transports.sip.failures import nat_advice, no_socket
from linesim.transports.sip.media import MediaSession
from linesim.transports.sip.message import SipResponse, parse_head
from linesim.transports.sip.offer_answer import NegotiationError
from linesim.transports.sip.orphan import OrphanedDialog
from linesim.transports.sip.session import InviteSession
from linesim.transports.sip.syntax import (
    SECRET_NAME,
    SipSyntaxError,
    SipUri,
    canonical_name,
    printable,
    redact_uris,
)
from linesim.transports.sip.transport import SipPeer

CLOSE_WAIT_S = 2.0
_BYE_WAIT_S = 4.0
"""This allows four tries, because a lost BYE leaves the call open, and perhaps billed."""
_MAX_NOTES = 16
_BYE_REFUSED = "the BYE was refused, so the call may still be open. Check the SIP username and password."

_SECRET_HEADER = re.compile(
    rf"(?!(www|proxy)-authenticate$).*({SECRET_NAME}).*|identity|user-to-user|(?!{CALL_ID_HEADER.lower()}$)x-.*"
)
_KEY = re.compile(r"(inline:|^k=|^a=(?:ice-pwd|key-mgmt):)[^\r\n]*", re.IGNORECASE | re.MULTILINE)
_CONTROL = re.compile(r"[^\n\t -~\xa0-\U0010ffff]")


class SipConnection:
    """Carries a call's audio and reports how it ends. Subclasses implement `open`."""

    def __init__(self, settings: MediaSettings, hung_up_reason: str) -> None:
        self._settings = settings
        self._hung_up_reason = hung_up_reason
        self._signalling: tuple[SipEndpoint, InviteSession] | None = None
        self._inbound: Inbound | None = None
        self._media: MediaSession | None = None
        self._failure: CallFailed | None = None
        self._setup_done = asyncio.Event()
        """This is set once the call is answered or has failed."""
        self._closed = asyncio.Event()
        self._noted: set[object] = set()

    @property
    def wire(self) -> WireFormat:
        if self._media is None or self._media.wire is None:
            raise RuntimeError("a call has no wire until it is open")
        return self._media.wire

    def send(self, packet: Packet) -> None:
        if self._media is not None:
            self._media.stream.send(packet)

    def open_block_queue(self) -> PacketQueue | None:
        return None if self._media is None else self._media.stream.transmitter

    def press(self, digit: str, duration_ms: int) -> None:
        if self._media is not None:
            self._media.stream.press(digit, duration_ms)

    async def close(self) -> None:
        self._fail(CallFailed("the call was closed before it was answered.", "answer", "local"))
        if self._media is not None:
            self._media.close()
        if self._signalling is not None:
            self._warn_of_nat(self._signalling[1])
            self._hang_up()
            timeout_s = CLOSE_WAIT_S if self._signalling[1].state == "early" else _BYE_WAIT_S
            try:
                await wait_for_event(self._closed, timeout_s)
            finally:
                self._closed.set()  # A second close must not wait again.

    def orphan(self) -> OrphanedDialog | None:
        return None if self._signalling is None else OrphanedDialog(self._signalling[1].dialog)

    def handle(self, event: events.SessionEvent) -> None:
        match event:
            case events.RemoteHangup():
                self._end(self._hung_up_reason, hung_up=True)
            case events.SessionFailed(reason):
                self._fail(CallFailed(f"{reason}.", "answer"))
                self._end(reason, hung_up=False)
            case events.ReferReceived(uri) if self._inbound is not None:
                self._inbound.transferred_to = _redact_target(uri)
                self._end(f"the call was transferred to {self._inbound.transferred_to}", hung_up=True)
            case events.DtmfReceived(digit) if self._inbound is not None:
                self._inbound.pressed(digit)
            case events.RequestRejected(method):
                self._note_once("request_declined", method=printable(method, 20))
            case events.SessionTerminated(bye_refused):
                if bye_refused and self._inbound is not None:
                    self._inbound.warn(_BYE_REFUSED)
                self._closed.set()

    def _warn_of_nat(self, session: InviteSession) -> None:
        """Name NAT as the likely cause if the call was answered and no audio came."""
        if self._inbound is None or self._inbound.packets or self._failure is not None:
            return
        if advice := nat_advice(session.dialog):
            self._note_once("warning", text=f"no audio came. {advice}")

    def _end(self, reason: str, *, hung_up: bool) -> None:
        if self._inbound is not None and self._media is not None:
            self._media.stream.stop_sending()  # Receiving continues, since a BYE may overtake audio.
            self._inbound.end(reason, hung_up=hung_up)

    def _on_provisional(self, response: SipResponse, media: MediaSession) -> None:
        if response.status > 100:
            self._note_once("ringing")
        if response.sdp:  # Ringback or an announcement follows, and must not be taken for the greeting.
            media.apply_early_media(response.sdp)
            self._note_once("early_media")

    def _open_media(self, host: str, peer: SipPeer, inbound: Inbound) -> MediaSession:
        if self._media is not None:
            self._media.close()
        secure = peer.transport == "tls"
        try:
            self._media = MediaSession(host, inbound, self._settings, secure_signalling=secure)
        except OSError as error:
            raise no_socket(error) from None
        self._inbound = inbound
        return self._media

    async def _wait_for_media_address(self) -> None:
        """Raise `CallFailed` if the far end's SDP names a host that audio cannot be sent to."""
        try:
            if self._media is not None:
                await self._media.wait_for_address()
        except NegotiationError as error:
            self._hang_up()
            raise CallFailed(f"the call was answered, but {error}", "answer") from None

    def _fail(self, failure: CallFailed) -> None:
        """Make `open` raise the failure, unless the call has already been answered or has failed."""
        if not self._setup_done.is_set():
            self._failure = failure
            self._setup_done.set()
            self._hang_up()

    def _raise_if_failed(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _hang_up(self) -> None:
        if self._signalling is not None:
            endpoint, session = self._signalling
            with endpoint.core():
                session.hang_up()

    def _note_once(self, kind: str, **facts: Fact) -> None:
        key = (kind, *facts.values())
        if self._inbound is not None and key not in self._noted and len(self._noted) < _MAX_NOTES:
            self._noted.add(key)
            self._inbound.note(kind, **facts)


async def wait_for_event(event: asyncio.Event, timeout_s: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            await event.wait()


def trace_message(target: Target, inbound: Inbound, direction: Direction, data: bytes) -> None:
    if target.trace and data.strip():
        inbound.trace(direction, redact_message(data, set(map(canonical_name, target.settings.headers))))


def redact_message(data: bytes, custom_headers: set[str]) -> str:
    """Remove what would let a reader place or decrypt a call. Any X- header may hold a token, so all are redacted."""
    try:
        start_line, headers, body = parse_head(data)
    except SipSyntaxError:
        return f"({len(data)} bytes that are not SIP)"
    lines = []
    for name, value in headers:
        is_secret = canonical_name(name) in custom_headers or _SECRET_HEADER.fullmatch(name.lower())
        lines.append(f"{name}: {REDACTED if is_secret else value}")
    head = "\n".join([start_line, *lines, "", ""]).encode(errors="surrogateescape")
    text = _CONTROL.sub("", (head + body).decode(errors="replace"))
    return redact_uris(_KEY.sub(rf"\1{REDACTED}", text))


def _redact_target(uri: str) -> str:
    parsed = SipUri.try_parse(uri)
    return printable(redact_uris(str(parsed.for_request()) if parsed else uri), 256)
