"""What a SIP connection does whichever side dialled: it carries audio, and it ends."""

import asyncio
import contextlib

from linesim.line.packets import Packet, Wire
from linesim.transports.connection import CallFailed, Fact, Inbound
from linesim.transports.sip.endpoint import Endpoint
from linesim.transports.sip.events import Closed, Declined, Event, HungUp
from linesim.transports.sip.grammar import printable
from linesim.transports.sip.media import MediaLeg
from linesim.transports.sip.reasons import no_socket
from linesim.transports.sip.session import Session

CLOSE_WAIT_S = 2.0
_MAX_NOTES = 16


class Call:
    _hung_up_reason = "the far end hung up"

    def __init__(self) -> None:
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
        if self._media is None or self._media.agreement is None:
            raise RuntimeError("a call has no wire until it is open")
        return Wire(self._media.agreement.codec)

    def send(self, packet: Packet) -> None:
        if self._media is not None:
            self._media.send(packet)

    async def close(self) -> None:
        self._fail(CallFailed("the call was closed before it was answered.", "answer"))
        if self._media is not None:
            self._media.close()
        if self._signalling is not None:
            self._hang_up()
            try:
                await wait(self._closed, CLOSE_WAIT_S)
            finally:
                self._closed.set()  # so that a second close does not wait again

    def handle(self, event: Event) -> None:
        match event:
            case HungUp() if self._inbound is not None and self._media is not None:
                self._media.stop_sending()
                self._inbound.end(self._hung_up_reason, hung_up=True)
            case Declined(method):
                self._note_once("request_declined", method=printable(method, 20))
            case Closed():
                self._closed.set()

    def _open_media(self, host: str, inbound: Inbound) -> MediaLeg:
        try:
            self._inbound, self._media = inbound, MediaLeg(host, inbound)
        except OSError as error:
            raise no_socket(error) from None
        return self._media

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


async def wait(event: asyncio.Event, limit_s: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(limit_s):
            await event.wait()
