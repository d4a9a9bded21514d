"""A call that PJSIP signals. Its engine shows us every message, from which we learn how the call stands."""

import asyncio
import contextlib

from linesim.clock import now
from linesim.line.codecs import CODECS
from linesim.transports.connection import CALL_ID_HEADER, CallFailed, Inbound, Target
from linesim.transports.pjsip.process import Engine
from linesim.transports.pjsip.progress import Progress
from linesim.transports.pjsip.protocol import News, Order
from linesim.transports.sip import locating, network, reasons, trace
from linesim.transports.sip.call import Call, wait
from linesim.transports.sip.events import Broken, Declined, HungUp, Transferred
from linesim.transports.sip.grammar import SipSyntaxError, printable
from linesim.transports.sip.headers import Address
from linesim.transports.sip.media import MediaLeg
from linesim.transports.sip.message import Request, Response, parse
from linesim.transports.sip.negotiation import NoAgreement
from linesim.transports.sip.peer import Peer
from linesim.transports.sip.plan import Plan, party, preferred_codec

CODEC_NAMES = ("pcmu", "pcma", "g722", "gsm")
"""PJSIP hangs up on a codec that it lacks itself. These are in every usual build."""


class PjsipCall(Call):
    def __init__(self, target: Target, plan: Plan) -> None:
        super().__init__(target.settings.model_copy(update={"srtp": "off"}), "the agent hung up")
        self._target, self._plan = target, plan
        self._engine: Engine | None = None
        self._following: asyncio.Task[None] | None = None

    async def open(self, inbound: Inbound) -> None:
        deadline = now() + self._target.answer_timeout_s
        host, peer = await locating.first_that_works(self._plan.first_hop, deadline, self._locate)
        self._raise_if_failed()  # it may have been closed meanwhile
        media, progress = self._open_media(host, peer, inbound), Progress(self._plan, peer)
        order = self._order(host, peer, media.offer(preferred_codec(self._target)))
        self._following = asyncio.create_task(self._follow(order, progress, media, inbound))
        await wait(self._settled, deadline - now())
        if progress.call_id is None:
            self._break(_engine_trouble("did not dial in time"))
        self._fail(progress.timed_out(self._target.answer_timeout_s))
        self._raise_if_failed()
        await self._wait_for_media_address()

    async def close(self) -> None:
        await super().close()
        if self._engine is not None:
            await self._engine.stop()
        if self._following is not None:
            await asyncio.shield(self._following)

    def _hang_up(self) -> None:
        if self._engine is not None:
            self._engine.hang_up()

    async def _locate(self, server: locating.Server, deadline: float) -> tuple[str, Peer]:
        """The one address to bind, and the first hop's."""
        try:
            async with asyncio.timeout_at(deadline):
                peer = Peer(await network.resolve(server[0]), server[1], self._plan.first_hop.transport)
        except OSError as error:
            raise locating.down(reasons.unknown_host(server[0], error)) from None
        try:
            host, remote_host = network.route(peer.host, peer.port)
        except OSError as error:
            raise locating.down(reasons.unreachable(peer, error)) from None
        return host, peer._replace(host=remote_host)

    def _order(self, host: str, peer: Peer, offer: bytes) -> Order:
        """A route marked `hide` is followed and never written, which spares PJSIP a look-up of its own."""
        plan, public_host = self._plan, self._settings.public_address or host
        caller = plan.caller(public_host)
        asserted = [("P-Asserted-Identity", f"<{caller}>")] if plan.asserts_identity else []
        return Order(
            uri=str(plan.uri),
            caller=caller,
            transport=peer.transport,
            host=host,
            public_host=public_host,
            routes=[f"<sip:{peer.host}:{peer.port};transport={peer.transport};lr;hide>", *plan.routes],
            headers=[(CALL_ID_HEADER, self._target.call_id), *asserted, *plan.headers],
            credentials=(plan.credentials.username, plan.credentials.password) if plan.credentials else None,
            offer=offer.decode(),
        )

    async def _follow(self, order: Order, progress: Progress, media: MediaLeg, inbound: Inbound) -> None:
        try:
            engine = self._engine = await Engine.start()
        except OSError as error:
            self._break(_engine_trouble(f"could not be started ({error.strerror})"))
            return
        with contextlib.closing(engine):
            engine.tell(None if self._failure else order)
            async for news in engine.news():
                if news.kind in ("sent", "received"):
                    self._on_message(news, progress, media, inbound)
                else:
                    self._on_news(news, progress, media, engine)
            status = await engine.stop()
        if not progress.over:
            self._break(_engine_trouble(f"stopped with status {status}"))

    def _on_message(self, news: News, progress: Progress, media: MediaLeg, inbound: Inbound) -> None:
        data = news.text.encode(errors="surrogateescape")
        trace.keep(self._target, inbound, "sent" if news.kind == "sent" else "received", data)
        try:
            message = parse(data)
        except SipSyntaxError:
            return
        if news.kind == "received":
            if progress.received(message):
                self._on_received(message, progress, media)
        elif progress.call_id is None and isinstance(message, Request):
            progress.call_id = inbound.identity["sip_call_id"] = message.call_id
            inbound.identity |= {"from": party(message.from_), "to": party(message.to)}

    def _on_received(self, message: Request | Response, progress: Progress, media: MediaLeg) -> None:
        if media.agreement is not None:
            if message.sdp and (isinstance(message, Response) or message.method == "ACK"):
                self._take_later_answer(message.sdp, media)
        elif isinstance(message, Response) and 100 < message.status < 200:
            self._note_once("ringing")
            if message.sdp:
                media.take_early_media(message.sdp)
                self._note_once("early_media")

    def _on_news(self, news: News, progress: Progress, media: MediaLeg, engine: Engine) -> None:
        match news.kind:
            case "confirmed" if not self._settled.is_set():
                self._on_answer(progress, media)
            case "offer":
                engine.tell(media.reoffer().decode())
            case "answer":
                engine.tell(self._reanswer(progress.request, media))
            case "transfer" if progress.request is not None:
                with contextlib.suppress(SipSyntaxError):
                    self.handle(Transferred(Address.parse(progress.request.headers.one("Refer-To")).uri))
            case "ended":
                self._on_end(news.text, progress, media)
            case "failed":
                progress.over = True
                self._break(_engine_trouble(f"failed ({printable(news.text, 200)})"))

    def _on_answer(self, progress: Progress, media: MediaLeg) -> None:
        try:
            media.take_answer(progress.sdp)
        except NoAgreement as refusal:
            self._fail(CallFailed(f"the agent at {progress.peer} picked up, but {refusal}", "answer"))
        self._settled.set()

    def _on_end(self, cause: str, progress: Progress, media: MediaLeg) -> None:
        progress.over = True
        if not self._settled.is_set():
            if progress.picked_up:  # PJSIP could not use the answer, and our reason says more than its own
                self._on_answer(progress, media)
            self._fail(progress.failure(cause))
        if progress.request is not None and progress.request.method == "BYE":
            self.handle(HungUp())
        elif self._engine is not None and not self._engine.hung_up:
            self.handle(Broken(f"PJSIP ended the call ({printable(cause, 100)})"))

    def _reanswer(self, request: Request | None, media: MediaLeg) -> str | None:
        codecs = [CODECS[name] for name in CODEC_NAMES if name in CODECS]
        if request is None or media.agreement is None:
            return None
        try:
            return media.reanswer(request.sdp, codecs).decode()
        except NoAgreement:
            self.handle(Declined(request.method))
            return None

    def _take_later_answer(self, sdp: bytes, media: MediaLeg) -> None:
        try:
            media.take_answer(sdp)
        except NoAgreement as refusal:
            self.handle(Broken(f"the far end changed the call, but {refusal}"))

    def _break(self, reason: str) -> None:
        self._fail(CallFailed(f"{reason}.", "connect"))
        self.handle(Broken(reason))


def _engine_trouble(what: str) -> str:
    return f"the pjsua2 engine {what}. This is no fault of the agent's: try --sip-stack builtin"
