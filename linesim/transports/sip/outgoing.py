"""A SIP call that we place. Each has a socket of its own, so no call's trouble reaches another.

Where a 3xx sends a call, and whether we go there (RFC 3261, section 8.1.3.4).
"""

import asyncio
import contextlib
from functools import partial

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.transports.connection import CALL_ID_HEADER, CallFailed, Inbound, Target
from linesim.transports.sip import call, failures, server_location
from linesim.transports.sip.barring import check_not_barred
from linesim.transports.sip.call import SipConnection, wait_for_event
from linesim.transports.sip.destination import SipDestination, call_destination, preferred_codec
from linesim.transports.sip.endpoint import SipEndpoint
from linesim.transports.sip.events import InviteFailed, ProvisionalReceived, SessionEstablished, SessionEvent
from linesim.transports.sip.media import MediaSession
from linesim.transports.sip.message import SipResponse
from linesim.transports.sip.offer_answer import NegotiationError
from linesim.transports.sip.syntax import NameAddr, SipSyntaxError, SipUri, printable, redact_uris
from linesim.transports.sip.transactions import TRANSACTION_TIMEOUT_S, NoResponse
from linesim.transports.sip.transport import SipPeer

_REDIRECT_STATUSES = (300, 301, 302)
MAX_REDIRECTS = 4


def _follow_redirect(
    plan: SipDestination, redirect: SipResponse, target: Target, inbound: Inbound
) -> SipDestination:
    """Raises `CallFailed`."""
    try:
        onward = plan.redirected(_redirect_uri(plan, redirect, target))
    except LinesimError as error:
        raise CallFailed(
            f"the agent redirected the call ({redirect.status}), but {error}", "answer"
        ) from None
    inbound.note("redirected", to=printable(redact_uris(str(onward.uri)), 200))
    if plan.headers and not onward.headers:
        inbound.warn("the call was redirected to another host, which was not sent the agent's headers.")
    return onward


def _redirect_uri(plan: SipDestination, redirect: SipResponse, target: Target) -> SipUri:
    contacts = sorted(_contacts(redirect), key=_q_value, reverse=True)
    for contact in contacts:
        check_not_barred(contact.uri, target)
    named = next((each.uri for each in contacts if each.uri.lower().startswith(("sip:", "sips:"))), None)
    if named is None:
        raise LinesimError("it named no SIP address. Call the place that it means yourself.")
    uri = SipUri.parse(named).for_request()
    if plan.uri.transport == "tls" and uri.transport != "tls":
        shown = printable(redact_uris(str(uri)), 100)
        raise LinesimError(f"{shown} is without TLS. Call that address, if you trust it.")
    return uri


def _contacts(redirect: SipResponse) -> list[NameAddr]:
    found = []
    for item in redirect.headers.items("Contact"):
        with contextlib.suppress(SipSyntaxError):
            found.append(NameAddr.parse(item))
    return found


def _q_value(contact: NameAddr) -> float:
    try:
        return float(dict(contact.parameters).get("q") or 1)
    except ValueError:
        return 0


class OutgoingSipCall(SipConnection):
    def __init__(self, target: Target) -> None:
        super().__init__(target.settings, "the agent hung up")
        self._target = target
        self._endpoints: list[SipEndpoint] = []
        """One for each server tried. Those given up on stay open, to cancel a call that rings late."""
        self._dial_task: asyncio.Task[None] | None = None

    async def open(self, inbound: Inbound) -> None:
        self._raise_if_failed()
        self._dial_task = asyncio.create_task(self._dial(inbound))
        self._dial_task.add_done_callback(lambda _: self._setup_done.set())
        await self._setup_done.wait()
        self._raise_if_failed()
        if self._dial_task.done() and not self._dial_task.cancelled():
            self._dial_task.result()  # a fault of our own must not look like an answer
        await self._wait_for_media_address()

    async def close(self) -> None:
        if self._dial_task is not None:
            self._dial_task.cancel()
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
            await self._follow_redirects(call_destination(self._target), inbound, deadline)
        except CallFailed as failure:
            self._fail(CallFailed(failure.reason, failure.stage))
        except LinesimError as error:
            self._fail(CallFailed(str(error), "resolve"))

    async def _follow_redirects(self, plan: SipDestination, inbound: Inbound, deadline: float) -> None:
        for _ in range(MAX_REDIRECTS + 1):
            attempt = partial(self._attempt, plan, inbound, deadline)
            redirect = await server_location.try_servers(plan.first_hop, deadline, attempt)
            if redirect is None:
                return
            plan = _follow_redirect(plan, redirect, self._target, inbound)
        raise CallFailed(
            f"the call was redirected more than {MAX_REDIRECTS} times. Look for a loop in its routing.",
            "answer",
        )

    async def _attempt(
        self,
        plan: SipDestination,
        inbound: Inbound,
        deadline: float,
        server: server_location.HostPort,
        alive_by: float,
    ) -> SipResponse | None:
        """Returns a redirect, or None once the call is answered."""
        tap = partial(call.trace_message, self._target, inbound)
        endpoint = SipEndpoint(public_host=self._settings.public_address, tap=tap)
        self._endpoints.append(endpoint)
        started = now()
        peer = await server_location.open_transport(endpoint, self._target, plan.first_hop, server, alive_by)
        progress = self._invite(endpoint, plan, peer, inbound)
        await wait_for_event(progress.alive, alive_by - now())
        if not progress.alive.is_set():
            self._hang_up()
            raise server_location.down(failures.no_response(peer, round(alive_by - started, 1)))
        await wait_for_event(progress.merged_with, deadline - now())
        return self._conclude(progress, plan, peer)

    def _invite(
        self, endpoint: SipEndpoint, plan: SipDestination, peer: SipPeer, inbound: Inbound
    ) -> "_InviteProgress":
        media = self._open_media(endpoint.sockets.address_for(peer).host, peer, inbound)
        offer, progress = media.offer(preferred_codec(self._target)), _InviteProgress()
        with endpoint.core() as core:
            session = core.dial(plan, peer, offer, media, [(CALL_ID_HEADER, self._target.call_id)])
            endpoint.handlers[session] = partial(self._on_event, endpoint, progress, media)
        self._signalling = endpoint, session
        self._closed.clear()
        inbound.identity |= session.dialog.identity
        return progress

    def _conclude(
        self, progress: "_InviteProgress", plan: SipDestination, peer: SipPeer
    ) -> SipResponse | None:
        match progress.outcome:
            case None:
                raise failures.unanswered(peer, self._target.answer_timeout_s, rang=progress.rang)
            case NegotiationError() as refusal:
                raise CallFailed(f"the agent at {peer} picked up, but {refusal}", "answer")
            case NoResponse(error) if error and progress.reached:
                raise failures.connection_lost(peer, error)
            case NoResponse(error):
                raise server_location.down(
                    failures.unreachable(peer, error)
                    if error
                    else failures.no_response(peer, TRANSACTION_TIMEOUT_S)
                )
            case SipResponse() as response if response.status in _REDIRECT_STATUSES:
                return response
            case SipResponse() as response:
                failure = failures.rejected(response, peer, plan)
                raise server_location.down(failure) if response.status == 503 else failure
        return None

    def _on_event(
        self, endpoint: SipEndpoint, progress: "_InviteProgress", media: MediaSession, event: SessionEvent
    ) -> None:
        if endpoint is not self._endpoints[-1]:
            return
        match event:
            case ProvisionalReceived(response):
                progress.advance(response)
                self._on_progress(response, media)
            case SessionEstablished(sdp):
                progress.end(self._on_answer(sdp, media) or event)
            case InviteFailed(cause):
                progress.end(cause)
            case _:
                self.handle(event)

    def _on_progress(self, response: SipResponse, media: MediaSession) -> None:
        if response.status > 100:
            self._note_once("ringing")
        if response.sdp:  # ringback or an announcement follows, which must not be taken for the greeting
            media.apply_early_media(response.sdp)
            self._note_once("early_media")

    def _on_answer(self, sdp: bytes, media: MediaSession) -> NegotiationError | None:
        try:
            media.take_answer(sdp)
        except NegotiationError as refusal:
            return refusal
        self._setup_done.set()
        return None


class _InviteProgress:
    """How far one INVITE has come."""

    def __init__(self) -> None:
        self.alive, self.merged_with = asyncio.Event(), asyncio.Event()
        self.reached = self.rang = False
        self.outcome: SessionEstablished | SipResponse | NoResponse | NegotiationError | None = None

    def advance(self, response: SipResponse) -> None:
        self.reached, self.rang = True, self.rang or response.status > 100
        self.alive.set()

    def end(self, outcome: SessionEstablished | SipResponse | NoResponse | NegotiationError) -> None:
        self.outcome = outcome
        self.alive.set()
        self.merged_with.set()
