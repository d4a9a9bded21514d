"""A SIP call that we place. Each has a socket of its own, so no call's trouble reaches another."""

import asyncio
import errno

from linesim.clock import now
from linesim.errors import nearest
from linesim.line.codecs import CODECS, PCMU, Codec
from linesim.transports.connection import CALL_ID_HEADER, CallFailed, Inbound, Target
from linesim.transports.sip import network, reasons
from linesim.transports.sip.call import Call, wait
from linesim.transports.sip.endpoint import Endpoint
from linesim.transports.sip.events import Established, Event, Failed, Progressed
from linesim.transports.sip.grammar import SipSyntaxError, printable
from linesim.transports.sip.media import MediaLeg
from linesim.transports.sip.message import Response
from linesim.transports.sip.negotiation import NoAgreement
from linesim.transports.sip.peer import Peer
from linesim.transports.sip.timers import TIMEOUT_S
from linesim.transports.sip.transactions import NoReply
from linesim.transports.sip.uri import SipUri


class SipCall(Call):
    _hung_up_reason = "the agent hung up"

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target
        self._endpoint: Endpoint | None = None
        self._reached = False
        self._rang = False

    async def open(self, inbound: Inbound) -> None:
        deadline = now() + self._target.answer_timeout_s
        uri, codec = self._uri(), self._codec()
        local_host, peer = await _locate(uri, deadline)
        self._raise_if_failed()  # it may have been closed meanwhile
        self._dial(uri, peer, local_host, self._open_media(local_host, inbound), codec)
        await wait(self._settled, deadline - now())
        self._fail(self._timed_out(peer))
        self._raise_if_failed()

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            if self._endpoint is not None:
                self._endpoint.close()

    def _uri(self) -> SipUri:
        try:
            uri = SipUri.parse(self._target.address)
        except SipSyntaxError as error:
            raise CallFailed(str(error), "resolve") from None
        if uri.transport != "udp":
            raise reasons.unsupported_transport(uri.transport)
        return uri

    def _codec(self) -> Codec:
        name = self._target.codec or PCMU.name
        if name not in CODECS:
            raise CallFailed(f'there is no codec "{printable(name)}". {nearest(name, CODECS)}', "connect")
        return CODECS[name]

    def _dial(self, uri: SipUri, peer: Peer, local_host: str, media: MediaLeg, codec: Codec) -> None:
        try:
            self._endpoint = Endpoint(
                local_host, 0, lambda _, event: self._on_event(event, peer, media), takes_calls=False
            )
            with self._endpoint.acting() as core:
                session = core.dial(uri, peer, media.offer(codec), [(CALL_ID_HEADER, self._target.call_id)])
                self._signalling = self._endpoint, session
        except OSError as error:
            raise reasons.no_socket(error) from None
        except SipSyntaxError as error:
            raise CallFailed(f"the call cannot be placed: {error}.", "connect") from None

    def _on_event(self, event: Event, peer: Peer, media: MediaLeg) -> None:
        match event:
            case Progressed(response):
                self._on_progress(response, media)
            case Established(sdp):
                self._on_answer(sdp, peer, media)
            case Failed(NoReply(error)):
                self._fail(reasons.unreachable(peer, error) if error else reasons.silent(peer, TIMEOUT_S))
            case Failed(Response() as response):
                self._fail(reasons.refused(response, peer))
            case _:
                self.handle(event)

    def _on_progress(self, response: Response, media: MediaLeg) -> None:
        self._reached = True
        if response.status > 100:
            self._rang = True
            self._note_once("ringing")
        if response.sdp:  # ringback or an announcement follows, which must not be taken for the greeting
            media.ignore_until_answered()
            self._note_once("early_media")

    def _on_answer(self, sdp: bytes, peer: Peer, media: MediaLeg) -> None:
        try:
            media.take_answer(sdp)
        except NoAgreement as refusal:
            self._fail(CallFailed(f"the agent at {peer} picked up, but {refusal}", "answer"))
        self._settled.set()

    def _timed_out(self, peer: Peer) -> CallFailed:
        waited_s = self._target.answer_timeout_s
        return (
            reasons.unanswered(peer, waited_s, rang=self._rang)
            if self._reached
            else reasons.silent(peer, waited_s)
        )


async def _locate(uri: SipUri, deadline: float) -> tuple[str, Peer]:
    """The one local address to bind, so that a call to loopback is open to no network, and the agent's."""
    try:
        async with asyncio.timeout_at(deadline):
            peer = Peer(await network.resolve(uri.host), uri.port_or_default, uri.transport)
    except OSError as error:
        raise reasons.unknown_host(uri.host, error) from None
    try:
        local_host, remote_host = network.route(peer.host, peer.port)
    except OSError as error:
        exhausted = error.errno in (errno.EMFILE, errno.ENFILE)
        raise (reasons.no_socket(error) if exhausted else reasons.unreachable(peer, error)) from None
    return local_host, peer._replace(host=remote_host)
