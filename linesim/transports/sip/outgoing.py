"""A SIP call that we place. Each has a socket of its own, so no call's trouble reaches another."""

import asyncio
from functools import partial

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.transports.connection import CALL_ID_HEADER, CallFailed, Inbound, Target
from linesim.transports.sip import locating, reasons, trace
from linesim.transports.sip.call import Call, wait
from linesim.transports.sip.endpoint import Endpoint
from linesim.transports.sip.events import Established, Event, Failed, Progressed
from linesim.transports.sip.media import MediaLeg
from linesim.transports.sip.message import Response
from linesim.transports.sip.negotiation import NoAgreement
from linesim.transports.sip.peer import Peer
from linesim.transports.sip.plan import Plan, plan_call, preferred_codec
from linesim.transports.sip.redirects import MAX_REDIRECTS, REDIRECTED, follow
from linesim.transports.sip.timers import TIMEOUT_S
from linesim.transports.sip.transactions import NoReply


class SipCall(Call):
    def __init__(self, target: Target) -> None:
        super().__init__(target.settings, "the agent hung up")
        self._target = target
        self._endpoints: list[Endpoint] = []
        """One for each server tried. Those given up on stay open, to cancel a call that rings late."""
        self._dialling: asyncio.Task[None] | None = None

    async def open(self, inbound: Inbound) -> None:
        self._raise_if_failed()
        self._dialling = asyncio.create_task(self._dial(inbound))
        self._dialling.add_done_callback(lambda _: self._settled.set())
        await self._settled.wait()
        self._raise_if_failed()
        if self._dialling.done() and not self._dialling.cancelled():
            self._dialling.result()  # a fault of our own must not look like an answer
        await self._wait_for_media_address()

    async def close(self) -> None:
        if self._dialling is not None:
            self._dialling.cancel()
        try:
            await super().close()
        finally:
            for endpoint in self._endpoints:
                endpoint.close()
                endpoint.forget()
            if self._signalling is not None:
                self._signalling[1].forget()

    async def _dial(self, inbound: Inbound) -> None:
        deadline = now() + self._target.answer_timeout_s
        try:
            preferred_codec(self._target)
            await self._follow_redirects(plan_call(self._target), inbound, deadline)
        except CallFailed as failure:
            self._fail(CallFailed(failure.reason, failure.stage))
        except LinesimError as error:
            self._fail(CallFailed(str(error), "resolve"))

    async def _follow_redirects(self, plan: Plan, inbound: Inbound, deadline: float) -> None:
        for _ in range(MAX_REDIRECTS + 1):
            attempt = partial(self._attempt, plan, inbound, deadline)
            redirect = await locating.first_that_works(plan.first_hop, deadline, attempt)
            if redirect is None:
                return
            plan = follow(plan, redirect, self._target, inbound)
        raise CallFailed(
            f"the call was redirected more than {MAX_REDIRECTS} times. Look for a loop in its routing.",
            "answer",
        )

    async def _attempt(
        self, plan: Plan, inbound: Inbound, deadline: float, server: locating.Server, alive_by: float
    ) -> Response | None:
        """Returns a redirect, or None once the call is answered."""
        tap = partial(trace.keep, self._target, inbound)
        endpoint = Endpoint(public_host=self._settings.public_address, tap=tap)
        self._endpoints.append(endpoint)
        started = now()
        peer = await locating.reach(endpoint, self._target, plan.first_hop, server, alive_by)
        progress = self._invite(endpoint, plan, peer, inbound)
        await wait(progress.alive, alive_by - now())
        if not progress.alive.is_set():
            self._hang_up()
            raise locating.down(reasons.silent(peer, round(alive_by - started, 1)))
        await wait(progress.over, deadline - now())
        return self._conclude(progress, plan, peer)

    def _invite(self, endpoint: Endpoint, plan: Plan, peer: Peer, inbound: Inbound) -> "_Progress":
        media = self._open_media(endpoint.sockets.address_for(peer).host, peer, inbound)
        offer, progress = media.offer(preferred_codec(self._target)), _Progress()
        with endpoint.acting() as core:
            session = core.dial(plan, peer, offer, media, [(CALL_ID_HEADER, self._target.call_id)])
            endpoint.handlers[session] = partial(self._on_event, endpoint, progress, media)
        self._signalling = endpoint, session
        self._closed.clear()
        inbound.identity |= session.dialog.identity
        return progress

    def _conclude(self, progress: "_Progress", plan: Plan, peer: Peer) -> Response | None:
        match progress.outcome:
            case None:
                raise reasons.unanswered(peer, self._target.answer_timeout_s, rang=progress.rang)
            case NoAgreement() as refusal:
                raise CallFailed(f"the agent at {peer} picked up, but {refusal}", "answer")
            case NoReply(error) if error and progress.reached:
                raise reasons.dropped(peer, error)
            case NoReply(error):
                raise locating.down(
                    reasons.unreachable(peer, error) if error else reasons.silent(peer, TIMEOUT_S)
                )
            case Response() as response if response.status in REDIRECTED:
                return response
            case Response() as response:
                failure = reasons.refused(response, peer, plan)
                raise locating.down(failure) if response.status == 503 else failure
        return None

    def _on_event(self, endpoint: Endpoint, progress: "_Progress", media: MediaLeg, event: Event) -> None:
        if endpoint is not self._endpoints[-1]:
            return
        match event:
            case Progressed(response):
                progress.advance(response)
                self._on_progress(response, media)
            case Established(sdp):
                progress.end(self._on_answer(sdp, media) or event)
            case Failed(cause):
                progress.end(cause)
            case _:
                self.handle(event)

    def _on_progress(self, response: Response, media: MediaLeg) -> None:
        if response.status > 100:
            self._note_once("ringing")
        if response.sdp:  # ringback or an announcement follows, which must not be taken for the greeting
            media.take_early_media(response.sdp)
            self._note_once("early_media")

    def _on_answer(self, sdp: bytes, media: MediaLeg) -> NoAgreement | None:
        try:
            media.take_answer(sdp)
        except NoAgreement as refusal:
            return refusal
        self._settled.set()
        return None


class _Progress:
    """How far one INVITE has come."""

    def __init__(self) -> None:
        self.alive, self.over = asyncio.Event(), asyncio.Event()
        self.reached = self.rang = False
        self.outcome: Established | Response | NoReply | NoAgreement | None = None

    def advance(self, response: Response) -> None:
        self.reached, self.rang = True, self.rang or response.status > 100
        self.alive.set()

    def end(self, outcome: Established | Response | NoReply | NoAgreement) -> None:
        self.outcome = outcome
        self.alive.set()
        self.over.set()
