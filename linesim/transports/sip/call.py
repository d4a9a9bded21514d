"""What a SIP connection does whichever side dialled: it carries audio, and it ends."""

import asyncio
import contextlib

from linesim.config.media import MediaSettings
from linesim.line.packets import Packet, Wire
from linesim.transports.connection import CallFailed, Fact, Inbound
from linesim.transports.sip.endpoint import Endpoint
from linesim.transports.sip.events import Broken, Closed, Declined, Event, HungUp, Pressed, Transferred
from linesim.transports.sip.grammar import SipSyntaxError, printable
from linesim.transports.sip.media import MediaLeg
from linesim.transports.sip.negotiation import NoAgreement
from linesim.transports.sip.peer import Peer
from linesim.transports.sip.reasons import no_socket
from linesim.transports.sip.session import Session
from linesim.transports.sip.uri import SipUri, redact_uris

CLOSE_WAIT_S = 2.0
BYE_WAIT_S = 4.0
"""Time for four tries: a BYE that never arrives leaves a call open, and perhaps billed."""
_MAX_NOTES = 16
_BYE_REFUSED = (
    "the hang-up was refused for want of the right SIP username and password: the call may be open."
)


class Call:
    def __init__(self, settings: MediaSettings, hung_up_reason: str) -> None:
        self._settings = settings
        self._hung_up_reason = hung_up_reason
        self._signalling: tuple[Endpoint, Session] | None = None
        self._inbound: Inbound | None = None
        self._media: MediaLeg | None = None
        self._failure: CallFailed | None = None
        self._settled = asyncio.Event()
        """Set once the call is answered, or has failed."""
        self._closed = asyncio.Event()
        self._noted: set[object] = set()

    @property
    def wire(self) -> Wire:
        if self._media is None:
            raise RuntimeError("a call has no wire until it is open")
        return self._media.wire

    def send(self, packet: Packet) -> None:
        if self._media is not None:
            self._media.send(packet)

    def press(self, digit: str, duration_ms: int) -> None:
        if self._media is not None:
            self._media.press(digit, duration_ms)

    async def close(self) -> None:
        self._fail(CallFailed("the call was closed before it was answered.", "answer"))
        if self._media is not None:
            self._media.close()
        if self._signalling is not None:
            self._hang_up()
            try:
                await wait(self._closed, CLOSE_WAIT_S if self._signalling[1].state == "early" else BYE_WAIT_S)
            finally:
                self._closed.set()  # so that a second close does not wait again

    def handle(self, event: Event) -> None:
        match event:
            case HungUp():
                self._end(self._hung_up_reason, hung_up=True)
            case Broken(reason):
                self._fail(CallFailed(f"{reason}.", "answer"))
                self._end(reason, hung_up=False)
            case Transferred(uri) if self._inbound is not None:
                self._inbound.transferred_to = _fit_to_keep(uri)
                self._end(f"the call was transferred to {self._inbound.transferred_to}", hung_up=True)
            case Pressed(digit) if self._inbound is not None:
                self._inbound.pressed(digit)
            case Declined(method):
                self._note_once("request_declined", method=printable(method, 20))
            case Closed(bye_refused):
                if bye_refused and self._inbound is not None:
                    self._inbound.warn(_BYE_REFUSED)
                self._closed.set()

    def _end(self, reason: str, *, hung_up: bool) -> None:
        if self._inbound is not None and self._media is not None:
            self._media.stop_sending()
            self._inbound.end(reason, hung_up=hung_up)

    def _open_media(self, host: str, peer: Peer, inbound: Inbound) -> MediaLeg:
        if self._media is not None:
            self._media.close()
        try:
            self._media = MediaLeg(host, inbound, self._settings, secure_signalling=peer.transport == "tls")
        except OSError as error:
            raise no_socket(error) from None
        self._inbound = inbound
        return self._media

    async def _wait_for_media_address(self) -> None:
        """Raises `CallFailed` if the far end's SDP names a host that audio cannot be sent to."""
        try:
            if self._media is not None:
                await self._media.wait_for_address()
        except NoAgreement as refusal:
            self._hang_up()
            raise CallFailed(f"the call was answered, but {refusal}", "answer") from None

    def _fail(self, failure: CallFailed) -> None:
        """Makes `open` raise, unless its outcome is settled already."""
        if not self._settled.is_set():
            self._failure = failure
            self._settled.set()
            self._hang_up()

    def _raise_if_failed(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _hang_up(self) -> None:
        if self._signalling is not None:
            endpoint, session = self._signalling
            with endpoint.acting():
                session.hang_up()

    def _note_once(self, kind: str, **facts: Fact) -> None:
        key = (kind, *facts.values())
        if self._inbound is not None and key not in self._noted and len(self._noted) < _MAX_NOTES:
            self._noted.add(key)
            self._inbound.note(kind, **facts)


def _fit_to_keep(uri: str) -> str:
    """Returns the address without the parts that may hold secrets."""
    with contextlib.suppress(SipSyntaxError):
        uri = str(SipUri.parse(uri).for_request())
    return printable(redact_uris(uri), 256)


async def wait(event: asyncio.Event, limit_s: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(limit_s):
            await event.wait()
