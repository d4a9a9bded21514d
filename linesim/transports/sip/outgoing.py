"""A SIP call that we place, with failover between servers and redirects (RFC 3261, section 8.1.3.4)."""

import asyncio
from functools import partial

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.sip import failures
from linesim.transports.sip.barring import check_not_barred
from linesim.transports.sip.call import SipConnection, trace_message, wait_for_event
from linesim.transports.sip.destination import SipDestination, call_destination, preferred_codec
from linesim.transports.sip.endpoint import SipEndpoint
from linesim.transports.sip.events import InviteFailed, ProvisionalReceived, SessionEstablished, SessionEvent
from linesim.transports.sip.media import MediaSession
from linesim.transports.sip.message import SipResponse
from linesim.transports.sip.offer_answer import NegotiationError
from linesim.transports.sip.server_location import HostPort, ServerUnavailable, open_transport, try_servers
from linesim.transports.sip.syntax import NameAddr, SipUri, has_sip_scheme, printable, redact_uris
from linesim.transports.sip.transactions import TRANSACTION_TIMEOUT_S, NoResponse, Outcome
from linesim.transports.sip.transport import SipPeer

_REDIRECT_STATUSES = (300, 301, 302)
_MAX_REDIRECTS = 4


class _InviteAttempt:
    """The progress of the INVITE to one server."""

    def __init__(self, media: MediaSession) -> None:
        self.media = media
        self.responded, self.ended = asyncio.Event(), asyncio.Event()
        self.proceeding = self.rang = False
        self.awaits_prack = False
        """The far end sent a provisional response that it expects to be acknowledged (RFC 3262)."""
        self.outcome: SessionEstablished | Outcome | NegotiationError | None = None

    def end(self, outcome: SessionEstablished | Outcome | NegotiationError) -> None:
        self.outcome = outcome
        self.responded.set()
        self.ended.set()


class OutgoingSipCall(SipConnection):
    """Places one call. It has its own socket, so that one call's trouble cannot affect another."""

    def __init__(self, target: Target) -> None:
        super().__init__(target.settings, "the agent hung up")
        self._target = target
        self._endpoints: list[SipEndpoint] = []
        """Each server tried has one. An abandoned one stays open, to cancel a call that rings late."""
        self._dial_task: asyncio.Task[None] | None = None

    async def open(self, inbound: Inbound) -> None:
        self._raise_if_failed()
        self._dial_task = asyncio.create_task(self._dial(inbound))
        self._dial_task.add_done_callback(lambda _: self._setup_done.set())
        await self._setup_done.wait()
        self._raise_if_failed()
        if self._dial_task.done() and not self._dial_task.cancelled():
            self._dial_task.result()  # An error in our own code must not look like an answer.
        await self._wait_for_media_address()

    async def close(self) -> None:
        if self._dial_task is not None:
            self._dial_task.cancel()
        try:
            await super().close()
        finally:
            for endpoint in self._endpoints:
                endpoint.close()
                endpoint.release()
            if self._signalling is not None:
                self._signalling[1].release()

    async def _dial(self, inbound: Inbound) -> None:
        deadline = now() + self._target.answer_timeout_s
        try:
            preferred_codec(self._target)
            await self._follow_redirects(call_destination(self._target), inbound, deadline)
        except CallFailed as failure:
            self._fail(failure)
        except LinesimError as error:
            self._fail(CallFailed(str(error), "resolve", "local"))

    async def _follow_redirects(self, destination: SipDestination, inbound: Inbound, deadline: float) -> None:
        for _ in range(_MAX_REDIRECTS + 1):
            try_server = partial(self._try_server, destination, inbound, deadline)
            redirect = await try_servers(destination.first_hop, deadline, try_server)
            if redirect is None:
                return
            destination = _follow_redirect(destination, redirect, self._target, inbound)
        reason = f"the call was redirected more than {_MAX_REDIRECTS} times. Look for a loop in its routing."
        raise CallFailed(reason, "answer")

    async def _try_server(
        self,
        destination: SipDestination,
        inbound: Inbound,
        deadline: float,
        server: HostPort,
        reply_by: float,
    ) -> SipResponse | None:
        """Return a redirect, or None once the call is answered."""
        trace = partial(trace_message, self._target, inbound)
        endpoint = SipEndpoint(public_host=self._settings.public_address, on_message=trace)
        self._endpoints.append(endpoint)
        started = now()
        peer = await open_transport(endpoint, self._target, destination.first_hop, server, reply_by)
        media = self._open_media(endpoint.sockets.address_for(peer).host, peer, inbound)
        offer, attempt = media.offer(preferred_codec(self._target)), _InviteAttempt(media)
        with endpoint.core() as core:
            session = core.dial(destination, peer, offer, media, self._target.call_id)
            endpoint.handlers[session] = partial(self._on_event, endpoint, attempt)
        self._signalling = endpoint, session
        self._closed.clear()
        inbound.identity |= session.dialog.identity
        await wait_for_event(attempt.responded, reply_by - now())
        if not attempt.responded.is_set():
            self._hang_up()
            raise ServerUnavailable(failures.no_response(peer, round(reply_by - started, 1)))
        await wait_for_event(attempt.ended, deadline - now())
        return self._check_outcome(attempt, destination, peer)

    def _check_outcome(
        self, attempt: _InviteAttempt, destination: SipDestination, peer: SipPeer
    ) -> SipResponse | None:
        if attempt.awaits_prack and _is_given_up(attempt.outcome):
            what_happened = f"the agent at {peer} rang, and never answered"
            raise failures.extension_required(what_happened, [failures.RELIABLE_PROVISIONALS])
        match attempt.outcome:
            case None:
                raise failures.unanswered(peer, self._target.answer_timeout_s, rang=attempt.rang)
            case NegotiationError() as error:
                raise failures.unusable_answer(peer, error)
            case NoResponse(None):
                raise ServerUnavailable(failures.no_response(peer, TRANSACTION_TIMEOUT_S))
            case NoResponse(OSError() as error) if attempt.proceeding:
                raise failures.connection_lost(peer, error)
            case NoResponse(OSError() as error):
                raise ServerUnavailable(failures.unreachable(peer, error))
            case SipResponse() as response if response.status in _REDIRECT_STATUSES:
                return response
            case SipResponse() as response:
                failure = failures.rejected(response, peer, destination)
                raise ServerUnavailable(failure) if response.status == 503 else failure
        return None

    def _on_event(self, endpoint: SipEndpoint, attempt: _InviteAttempt, event: SessionEvent) -> None:
        if endpoint is not self._endpoints[-1]:
            return
        match event:
            case ProvisionalReceived(response):
                attempt.proceeding, attempt.rang = True, attempt.rang or response.status > 100
                required = map(str.lower, response.headers.get_list("Require"))
                attempt.awaits_prack |= failures.RELIABLE_PROVISIONALS in required
                attempt.responded.set()
                self._on_provisional(response, attempt.media)
            case SessionEstablished(sdp):
                try:
                    attempt.media.apply_answer(sdp)
                except NegotiationError as error:
                    attempt.end(error)
                else:
                    self._setup_done.set()
                    attempt.end(event)
            case InviteFailed(outcome):
                attempt.end(outcome)
            case _:
                self.handle(event)


def _is_given_up(outcome: object) -> bool:
    """Return whether the INVITE ended as it does when no PRACK comes: with a 5xx, a 408 or no final response."""
    if isinstance(outcome, SipResponse):
        return outcome.status == 408 or outcome.status // 100 == 5
    return outcome is None


def _follow_redirect(
    old: SipDestination, redirect: SipResponse, target: Target, inbound: Inbound
) -> SipDestination:
    try:
        new = old.redirected(_redirect_uri(old, redirect, target))
    except LinesimError as error:
        reason = f"the agent redirected the call ({redirect.status}), but {error}"
        raise CallFailed(reason, "answer") from None
    inbound.note("redirected", to=printable(redact_uris(str(new.uri)), 200))
    if old.headers and not new.headers:
        inbound.warn("the call was redirected to another host, which was not sent the agent's headers.")
    return new


def _redirect_uri(destination: SipDestination, redirect: SipResponse, target: Target) -> SipUri:
    contacts = sorted(redirect.headers.get_addresses("Contact"), key=_q_value, reverse=True)
    for contact in contacts:
        check_not_barred(contact.uri, target)
    named = next((each.uri for each in contacts if has_sip_scheme(each.uri)), None)
    if named is None:
        raise LinesimError("it named no SIP address. Give the agent's new address directly.")
    uri = SipUri.parse(named).for_request()
    if destination.uri.transport == "tls" and uri.transport != "tls":
        shown = printable(redact_uris(str(uri)), 100)
        raise LinesimError(f"{shown} does not use TLS. Call that address directly if you trust it.")
    return uri


def _q_value(contact: NameAddr) -> float:
    try:
        return float(dict(contact.parameters).get("q") or 1)
    except ValueError:
        return 0
