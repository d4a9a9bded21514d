"""Incoming SIP calls: a server on one port, and a connection for each call that it receives."""

import asyncio
import ssl
from collections.abc import Callable
from weakref import WeakSet

from linesim.config.sip import MediaSettings
from linesim.line.codecs import PCMU, Codec
from linesim.transports.connection import CALL_ID_HEADER, CallFailed, Inbound, IncomingCall
from linesim.transports.sip import events, failures
from linesim.transports.sip.call import SipConnection
from linesim.transports.sip.endpoint import SipEndpoint
from linesim.transports.sip.media import check_reachable, srtp_policy
from linesim.transports.sip.offer_answer import NegotiationError, negotiate
from linesim.transports.sip.syntax import format_host_port, printable
from linesim.transports.sip.transport import resolve_host
from linesim.transports.sip.user_agent import MAX_RINGING_S, UasSession
from linesim.transports.web import explain_listen_errors


class IncomingSipCall(SipConnection):
    """A ringing call. `open` answers it, and `close` before that rejects it as busy."""

    def __init__(
        self,
        endpoint: SipEndpoint,
        session: UasSession,
        settings: MediaSettings,
        codec: Codec | None = None,
        hung_up_reason: str = "the far end hung up",
    ) -> None:
        """Raise `NegotiationError` if we cannot answer the offer. `codec` is the preferred codec."""
        super().__init__(settings, hung_up_reason)
        invite = session.invite
        self.call_id = invite.headers.get(CALL_ID_HEADER)
        self._signalling = self._endpoint, self._session = endpoint, session
        self._host = endpoint.sockets.address_for(session.dialog.source).host
        srtp = srtp_policy(settings, secure_signalling=session.dialog.source.transport == "tls")
        self._offer = check_reachable(negotiate(invite.sdp, srtp=srtp), self._host) if invite.sdp else None
        self._codec = codec
        self._cancelled = False
        endpoint.handlers[session] = self.handle

    async def open(self, inbound: Inbound) -> None:
        """Answer and wait for the ACK, so that no greeting is spoken to a caller who still hears ringing."""
        self._raise_if_failed()
        inbound.identity |= self._session.dialog.identity
        media = self._open_media(self._host, self._session.dialog.source, inbound)
        if host := self._session.dialog.mapped_media_host:
            media.advertise(host)
        sdp = media.answer(self._offer, self._codec) if self._offer else media.offer(self._codec or PCMU)
        with self._endpoint.core():
            self._session.answer(sdp, media)
        await self._setup_done.wait()
        self._raise_if_failed()
        await self._wait_for_media_address()

    async def wait_for_cancel(self) -> None:
        """Let the call ring until the far end gives up. Raise `CallFailed` if it ends in any other way."""
        await self._setup_done.wait()
        if not self._cancelled:
            self._raise_if_failed()

    async def drop(self) -> None:
        """Close the call on the server's behalf. Its owner sees a broken connection."""
        if self._inbound is not None:
            self._inbound.end("the SIP server was closed", hung_up=False)
        await self.close()

    def handle(self, event: events.SessionEvent) -> None:
        match event:
            case events.SessionEstablished(sdp):
                self._on_ack(sdp)
            case events.RemoteHangup() if self._media is not None and self._media.remote is not None:
                self._setup_done.set()  # A BYE shows that our answer arrived, though the ACK did not.
            case events.RemoteHangup():
                self._cancelled = True
                self._fail(CallFailed("the far end hung up before the call was answered.", "answer"))
            case events.SessionTerminated():
                self._fail(CallFailed("the call was rejected.", "answer", "local"))
            case events.InviteFailed() if self._media is None:
                reason = f"the far end let the call ring for {MAX_RINGING_S} s, and was rejected."
                self._fail(CallFailed(reason, "answer"))
            case events.InviteFailed():
                self._fail(failures.unacknowledged(self._session.dialog))
        super().handle(event)

    def _on_ack(self, sdp: bytes) -> None:
        if self._offer is None and self._media is not None:
            try:
                self._media.apply_answer(sdp)
            except NegotiationError as error:
                self._fail(CallFailed(f"the far end called, but {error}", "answer"))
        self._setup_done.set()


class SipServer:
    """Listens for SIP calls, and passes each to `on_call`, which must close it."""

    def __init__(self, on_call: Callable[[IncomingCall], None]) -> None:
        self.port = 0
        self._on_call = on_call
        self._calls: WeakSet[IncomingSipCall] = WeakSet()
        self._endpoint = SipEndpoint(self._on_invite)

    @classmethod
    async def listen(
        cls, host: str, port: int, on_call: Callable[[IncomingCall], None], *, tcp: bool = False
    ) -> "SipServer":
        """Listen on UDP, and also on TCP if `tcp` is set. Port 0 takes any free port."""
        server = cls(on_call)
        server.port = await listen(server._endpoint, host, port, tcp=tcp)
        return server

    async def close(self) -> None:
        """Hang up every call, and free the port."""
        with self._endpoint.core() as core:
            core.takes_calls = False
        try:
            await asyncio.gather(*(call.drop() for call in self._calls))
        finally:
            self._endpoint.close()

    def _on_invite(self, session: UasSession) -> None:
        try:
            self._calls.add(call := IncomingSipCall(self._endpoint, session, MediaSettings()))
        except NegotiationError:
            session.reject(488)
            return
        session.ring()
        try:
            self._on_call(call)
        except Exception as error:  # An error in one call must not stop the signalling of the others.
            session.reject(500)
            context = {"message": "on_call raised an exception.", "exception": error}
            asyncio.get_running_loop().call_exception_handler(context)


async def listen(
    endpoint: SipEndpoint, host: str, port: int, *, tcp: bool, tls: ssl.SSLContext | None = None
) -> int:
    """Make the endpoint listen, with `tls` for TLS alone, and return its port. Raise `LinesimError` if it cannot."""
    transports = "TLS" if tls else "UDP and TCP" if tcp else "UDP"
    address = f"{printable(format_host_port(host, port), 100)} ({transports})"
    with explain_listen_errors(f"Cannot listen for SIP at {address}", port):
        try:
            host = await resolve_host(host)
            if tls is not None:
                return await endpoint.sockets.listen_for_tls(host, port, tls)
            return await endpoint.sockets.listen(host, port) if tcp else endpoint.sockets.bind(host, port)
        except OSError:
            endpoint.close()
            raise
