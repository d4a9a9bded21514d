"""Taking SIP calls: a server on one port, and a connection for each call that rings there."""

import asyncio
import errno
from collections.abc import Callable

from linesim.errors import LinesimError
from linesim.line.codecs import PCMU
from linesim.transports.connection import CALL_ID_HEADER, CallFailed, Inbound, IncomingCall
from linesim.transports.sip import negotiation, network
from linesim.transports.sip.answering import Answering
from linesim.transports.sip.call import Call
from linesim.transports.sip.endpoint import Endpoint
from linesim.transports.sip.events import Closed, Established, Event, Failed, HungUp, Invited
from linesim.transports.sip.grammar import format_host_port, printable
from linesim.transports.sip.media import check_reach
from linesim.transports.sip.message import Request
from linesim.transports.sip.negotiation import NoAgreement
from linesim.transports.sip.session import Session


class IncomingSipCall(Call):
    def __init__(self, endpoint: Endpoint, session: Answering, invite: Request) -> None:
        """Raises `NoAgreement` for an offer that we cannot answer."""
        super().__init__()
        self.call_id = invite.headers.get(CALL_ID_HEADER)
        self._signalling = self._endpoint, self._session = endpoint, session
        self._host = session.dialog.sent_by.host
        self._offer = check_reach(negotiation.agree(invite.sdp), self._host) if invite.sdp else None

    async def open(self, inbound: Inbound) -> None:
        """Returns on the ACK, so that a greeting is never spoken to a caller who still hears it ring."""
        self._raise_if_failed()
        media = self._open_media(self._host, inbound)
        with self._endpoint.acting():
            self._session.answer(media.answer(self._offer) if self._offer else media.offer(PCMU))
        await self._settled.wait()
        self._raise_if_failed()

    async def drop(self) -> None:
        """Closes it from under its owner, who learns of that as of a broken connection."""
        if self._inbound is not None:
            self._inbound.end("the SIP server was closed", hung_up=False)
        await self.close()

    def handle(self, event: Event) -> None:
        match event:
            case Established(sdp):
                self._on_ack(sdp)
            case HungUp() if self._media is not None and self._media.agreement is not None:
                self._settled.set()  # a BYE shows that our answer arrived, though its ACK did not
            case HungUp():
                self._fail(CallFailed("the far end hung up before the call was answered.", "answer"))
            case Closed():
                self._fail(CallFailed("the call was turned away.", "answer"))
            case Failed() if self._media is None:
                self._fail(CallFailed("the call rang for too long, and was turned away.", "answer"))
            case Failed():
                here = self._session.dialog.sent_by
                reason = f"the far end never acknowledged the answer. Check that it can reach {here}."
                self._fail(CallFailed(reason, "answer"))
        super().handle(event)

    def _on_ack(self, sdp: bytes) -> None:
        if self._offer is None and self._media is not None:
            try:
                self._media.take_answer(sdp)
            except NoAgreement as refusal:
                self._fail(CallFailed(f"the far end called, but {refusal}", "answer"))
        self._settled.set()


class SipServer:
    def __init__(self, host: str, port: int, on_call: Callable[[IncomingCall], None]) -> None:
        self._on_call = on_call
        self._calls: dict[Session, IncomingSipCall] = {}
        self._endpoint = Endpoint(host, port, self._on_event, takes_calls=True)
        self.port = self._endpoint.address.port

    @classmethod
    async def listen(cls, host: str, port: int, on_call: Callable[[IncomingCall], None]) -> "SipServer":
        """Port 0 takes any that is free. Whoever is given a call must close it."""
        place = printable(format_host_port(host, port), 100)
        if not 0 <= port <= 65535:
            raise LinesimError(f"Cannot listen for SIP at {place}: a port is a number up to 65535.")
        try:
            return cls(await network.resolve(host), port, on_call)
        except OSError as error:
            taken = error.errno == errno.EADDRINUSE
            cure = "Stop what uses it, or choose another port." if taken else "Check the host and the port."
            raise LinesimError(
                f"Cannot listen for SIP at {place} (UDP): {error.strerror or error}. {cure}"
            ) from None

    async def close(self) -> None:
        """Hangs up every call, and frees the port."""
        with self._endpoint.acting() as core:
            core.takes_calls = False
        try:
            await asyncio.gather(*(call.drop() for call in self._calls.values()))
        finally:
            self._endpoint.close()

    def _on_event(self, session: Session, event: Event) -> None:
        if isinstance(event, Invited) and isinstance(session, Answering):
            self._on_invite(session, event.invite)
        elif call := self._calls.get(session):
            call.handle(event)
            if isinstance(event, Closed):
                del self._calls[session]

    def _on_invite(self, session: Answering, invite: Request) -> None:
        try:
            call = self._calls[session] = IncomingSipCall(self._endpoint, session, invite)
        except NoAgreement:
            session.reject(488)
            return
        session.ring()
        try:
            self._on_call(call)
        except Exception as error:  # one call's fault must not stop the signalling of the others
            session.reject(500)
            asyncio.get_running_loop().call_exception_handler(
                {"message": "on_call raised", "exception": error}
            )
