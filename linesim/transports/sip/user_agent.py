"""The door to the core. Bytes and the time go in; bytes, events and a deadline come out.

Whoever drives it calls `set_time` before anything else, and afterwards sends `take_datagrams`, handles each
`next_event`, and arranges to `expire` at `next_deadline`.

The signalling of a call that we place (RFC 3261, section 13.2).

The signalling of a call that comes in (RFC 3261, section 13.3).
"""

import contextlib
import secrets
from collections.abc import Callable, Iterable
from dataclasses import replace

from linesim.transports.sip import session_timer
from linesim.transports.sip.authentication import Authenticator
from linesim.transports.sip.destination import SipDestination, user_of
from linesim.transports.sip.dialog import CAPABILITIES, AuthenticatedRequest, Dialog
from linesim.transports.sip.events import (
    InviteFailed,
    InviteReceived,
    ProvisionalReceived,
    RemoteHangup,
    SessionEstablished,
    SessionEvent,
)
from linesim.transports.sip.message import SipRequest, SipResponse, build_response, parse_head, parse_message
from linesim.transports.sip.registration import Registration
from linesim.transports.sip.session import InviteSession, SdpNegotiator, SessionContext
from linesim.transports.sip.syntax import HeaderField, NameAddr, SipSyntaxError
from linesim.transports.sip.transactions import (
    T2_S,
    TRANSACTION_TIMEOUT_S,
    NoResponse,
    ResultHandler,
    ServerTransaction,
    new_tag,
)
from linesim.transports.sip.transport import SipPeer, route_response

MAX_FORKS = 8
MAX_INTERVAL_INCREASES = 3
"""Each proxy on the way may ask for a longer session timer, with a 422."""

_OFFER_REJECTED_STATUSES = (
    400,
    415,
    488,
    606,
)  # LiveKit answers 400 when it has no codec or SRTP suite in common

MAX_RINGING_S = 180
"""A caller that vanishes while it rings sends no CANCEL, and must not hold its place for ever."""

MAX_CALLS = 1024
"""Fewer than there may be server transactions, so that calls which ring can never fill that table."""


class UacSession(InviteSession):
    def __init__(
        self,
        board: SessionContext,
        makings: Dialog,
        fields: Iterable[HeaderField],
        offer: bytes,
        media: SdpNegotiator,
    ) -> None:
        super().__init__(board, makings)
        self._initial_dialog = makings
        self._fields, self._offer, self._media = tuple(fields), offer, media
        self._acks: dict[str, tuple[SipRequest, SipPeer]] = {}
        self._interval_increases = 0
        self._send_invite()

    def forget(self) -> None:
        super().forget()
        self._invite.forget()

    @property
    def _interval_s(self) -> int:
        return self._initial_dialog.min_se_s or session_timer.DEFAULT_INTERVAL_S

    def _send_invite(self) -> None:
        timer = (
            session_timer.SessionExpires(self._interval_s, "").field,
            *self._initial_dialog.min_se_fields(),
        )
        fields = (*self._initial_dialog.contact_fields(), ("User-Agent", "linesim"), *timer, *self._fields)
        self._invite = AuthenticatedRequest(
            self._context.transactions, self._initial_dialog, "INVITE", fields, self._offer, self._on_result
        )

    def _abandon(self) -> None:
        self._invite.cancel()

    def _on_result(self, result: SipResponse | NoResponse) -> None:
        if isinstance(result, NoResponse) or result.status >= 300:
            self._on_failure(result)
        elif result.status < 200:
            self._emit(ProvisionalReceived(result))
        elif result.to.tag in self._acks:
            self._context.transactions.send(*self._acks[result.to.tag])
        elif len(self._acks) < MAX_FORKS:
            self._on_answer(result)

    def _on_failure(self, cause: SipResponse | NoResponse) -> None:
        if isinstance(cause, SipResponse) and not self._hanging_up and self._adjust_invite(cause):
            self._send_invite()
        else:
            self._emit(InviteFailed(cause))
            self._close()

    def _adjust_invite(self, refusal: SipResponse) -> bool:
        """Whether the INVITE could be changed into one that may be taken."""
        longer_s = session_timer.required_interval_s(refusal, self._interval_s)
        if longer_s and self._interval_increases < MAX_INTERVAL_INCREASES:
            self._interval_increases += 1
            self._initial_dialog.min_se_s = longer_s
            return True
        if self._wants_sips_contact(refusal):
            self._initial_dialog.sips_contact = True
            return True
        if refusal.status in _OFFER_REJECTED_STATUSES and (plainer := self._media.fallback_offer()):
            self._offer = plainer
            return True
        return False

    def _wants_sips_contact(self, refusal: SipResponse) -> bool:
        """Section 8.1.1.8 has a `sips:` call give a `sips:` Contact, but baresip then never sends its BYE.

        So that form waits for a far end that asks, as with RFC 5630's warning 381.
        """
        asked = refusal.status in (400, 416) or (refusal.headers.get("Warning") or "").startswith("381")
        return (
            asked
            and self._initial_dialog.target.startswith("sips:")
            and not self._initial_dialog.sips_contact
        )

    def _on_answer(self, response: SipResponse) -> None:
        """Section 13.2.2.4: every answer is acknowledged, and one that is not wanted is then hung up on."""
        dialog = self._initial_dialog.answered(response)
        ack = self._acks[response.to.tag] = dialog.ack(self._invite.request), dialog.peer
        self._context.transactions.send(*ack)
        if self.state != "early":
            AuthenticatedRequest(self._context.transactions, dialog, "BYE")
            return
        self.dialog, self.state = dialog, "established"
        self._context.sessions[dialog.id] = self
        self._start_renegotiation(self._media, response)
        self._emit(SessionEstablished(response.sdp))
        if self._hanging_up:
            self._send_bye()


class UasSession(InviteSession):
    def __init__(self, board: SessionContext, transaction: ServerTransaction, local: SipPeer) -> None:
        invite = transaction.request
        super().__init__(board, Dialog.invited(invite, transaction.tag, local, transaction.peer))
        self.invite = invite
        self._transaction = transaction
        board.sessions[self.dialog.id] = self
        transaction.on_cancel = self._hung_up
        transaction.respond(100)
        self._schedule.limit(MAX_RINGING_S, self._rang_out)
        self._emit(InviteReceived())

    def ring(self) -> None:
        if self.state == "early":
            self._transaction.respond(180, self._introduction())

    def answer(self, sdp: bytes, media: SdpNegotiator) -> None:
        """Section 13.3.1.4: the 2xx is repeated until its ACK comes, on any transport."""
        if self.state == "early":
            self.state = "accepted"
            self._transaction.respond(
                200, [*self._introduction(), *session_timer.response_fields(self.invite)], sdp
            )
            self._start_renegotiation(media, self.invite)
            self._schedule.repeat(self._transaction.resend, longest_s=T2_S)
            self._schedule.limit(TRANSACTION_TIMEOUT_S, self._unacknowledged)

    def reject(self, status: int) -> None:
        if self.state == "early":
            self._transaction.respond(status)
            self._close()

    def disconnected(self, reason: str) -> None:
        if self.state == "early":
            self._transaction.respond(480)  # it goes nowhere, but lets the transaction end
        super().disconnected(reason)

    def serve(self, transaction: ServerTransaction) -> None:
        """A later request shows that our answer arrived, though its ACK may not have."""
        if self.state == "accepted" and self.invite.sdp and transaction.request.method != "BYE":
            self._confirm(b"")
        super().serve(transaction)

    def acknowledged(self, ack: SipRequest) -> None:
        if self.state == "accepted" and ack.cseq.number == self.invite.cseq.number:
            self._confirm(ack.sdp)
        else:
            super().acknowledged(ack)

    def _confirm(self, sdp: bytes) -> None:
        self.state = "established"
        self._schedule.clear()
        self._emit(SessionEstablished(sdp))
        if self._hanging_up:  # section 15: our BYE had to wait for this
            self._send_bye()

    def _introduction(self) -> list[HeaderField]:
        return [*(("Record-Route", route) for route in self.dialog.routes), *self.dialog.contact_fields()]

    def _abandon(self) -> None:
        self.reject(486)

    def _hung_up(self) -> None:
        if self.state == "early":
            self._emit(RemoteHangup())
            self.reject(487)
        else:
            super()._hung_up()

    def _rang_out(self) -> None:
        self._emit(InviteFailed(NoResponse()))
        self.reject(480)

    def _unacknowledged(self) -> None:
        self._emit(InviteFailed(NoResponse()))
        self._send_bye()


class UserAgent:
    def __init__(self, address_for: Callable[[SipPeer], SipPeer], *, takes_calls: bool) -> None:
        """`address_for` gives our own address, as a peer should use it."""
        self._address_for = address_for
        self.takes_calls = takes_calls
        self._context = SessionContext()
        self._transactions = self._context.transactions
        self._registration: Registration | None = None

    @property
    def next_deadline(self) -> float | None:
        return self._context.timers.next_deadline

    def set_time(self, now: float) -> None:
        """Fires no timer, so that after a stall a reply that was waiting is read before its time-out."""
        self._context.timers.now = now

    def expire(self) -> None:
        self._context.timers.fire()

    def forget(self) -> None:
        self._address_for = lambda peer: peer
        self._context.timers.clear()
        for table in (self._context.sessions, self._transactions.clients, self._transactions.servers):
            table.clear()

    def take_datagrams(self) -> list[tuple[bytes, SipPeer]]:
        taken, self._transactions.outbox = self._transactions.outbox, []
        return taken

    def next_event(self) -> tuple[InviteSession, SessionEvent] | None:
        return self._context.events.popleft() if self._context.events else None

    def dial(
        self,
        plan: SipDestination,
        peer: SipPeer,
        offer: bytes,
        media: SdpNegotiator,
        fields: Iterable[HeaderField] = (),
    ) -> UacSession:
        caller = plan.caller(self._address_for(peer).host)
        asserted = [("P-Asserted-Identity", f"<{caller}>")] if plan.asserts_identity else []  # RFC 3325
        makings = self._initial_dialog(plan, peer, caller, str(plan.uri))
        return UacSession(self._context, makings, (*asserted, *fields, *plan.headers), offer, media)

    def register(self, plan: SipDestination, peer: SipPeer, on_result: ResultHandler) -> Registration:
        makings = replace(
            self._initial_dialog(plan, peer, plan.account, plan.account), user=user_of(plan.account)
        )
        self._registration = Registration(self._transactions, makings, on_result)
        return self._registration

    def unreachable(self, peer: SipPeer, error: OSError) -> None:
        """A datagram could not be delivered, or a stream has ended."""
        if peer.reliable:
            for session in [each for each in self._context.sessions.values() if each.dialog.source == peer]:
                session.disconnected(f"the SIP connection to {peer} broke in mid-call ({error})")
            if self._registration is not None and self._registration.dialog.source == peer:
                self._registration.disconnected(NoResponse(error))
        self._transactions.unreachable(peer, error)

    def _initial_dialog(self, plan: SipDestination, peer: SipPeer, sender: str, receiver: str) -> Dialog:
        local, remote = NameAddr(sender, (("tag", new_tag()),)), NameAddr(receiver)
        makings = Dialog(secrets.token_hex(16), local, remote, str(plan.uri), self._address_for(peer), peer)
        return replace(makings, routes=plan.routes, ours=True, authenticator=Authenticator(plan.credentials))

    def receive(self, data: bytes, source: SipPeer) -> None:
        try:
            message = parse_message(data)
        except SipSyntaxError:
            self._refuse_malformed(data, source)
            return
        if not isinstance(message, SipResponse):
            self._on_request(message, source)
        elif transaction := self._transactions.client_for(message):
            transaction.receive(message)

    def _refuse_malformed(self, data: bytes, source: SipPeer) -> None:
        """Only what looks like a request, and says where to reply, gets a 400. An ACK never gets a reply."""
        with contextlib.suppress(SipSyntaxError):
            start_line, headers, _ = parse_head(data)
            if not start_line.upper().startswith(("SIP/", "ACK ")):
                headers, peer = route_response(headers, source)
                self._transactions.send(build_response(headers, 400), peer)

    def _on_request(self, request: SipRequest, source: SipPeer) -> None:
        headers, peer = route_response(request.headers, source)
        request = replace(request, headers=headers)
        if request.method == "ACK":
            self._on_ack(request)
        elif repeated := self._transactions.server_for(request, request.method):
            repeated.resend()
        else:
            self._serve(self._transactions.serve(request, peer))

    def _on_ack(self, ack: SipRequest) -> None:
        transaction = self._transactions.server_for(ack, "INVITE")
        if transaction and transaction.state != "accepted":
            transaction.acknowledge()
        elif session := self._session_of(ack):
            session.acknowledged(ack)

    def _serve(self, transaction: ServerTransaction) -> None:
        """RFC 3261, section 8.2."""
        request = transaction.request
        if request.method == "CANCEL":
            self._on_cancel(transaction)
        elif required := [
            name for name in request.headers.items("Require") if name.lower() != session_timer.OPTION_TAG
        ]:
            transaction.respond(420, [("Unsupported", ", ".join(required))])
        elif session := self._session_of(request):
            session.serve(transaction)
        elif request.to.tag or request.method == "BYE":
            transaction.respond(481)
        elif request.method == "INVITE":
            self._on_invite(transaction)
        else:
            transaction.respond(200 if request.method == "OPTIONS" else 501, CAPABILITIES)

    def _on_cancel(self, cancel: ServerTransaction) -> None:
        """Section 9.2."""
        invite = self._transactions.server_for(cancel.request, "INVITE")
        if invite is None:
            cancel.respond(481)
            return
        cancel.tag = cancel.tag and invite.tag
        cancel.respond(200)
        if invite.on_cancel:
            invite.on_cancel()

    def _on_invite(self, transaction: ServerTransaction) -> None:
        invite = transaction.request
        if not self.takes_calls:
            transaction.respond(486)
        elif len(self._context.sessions) >= MAX_CALLS:
            transaction.respond(503)
        elif self._is_merged_request(invite):
            transaction.respond(482)
        elif invite.body and not invite.sdp:
            transaction.respond(415, CAPABILITIES)
        elif session_timer.is_interval_too_small(invite):
            transaction.respond(422, [("Min-SE", str(session_timer.MIN_SE_S))])
        else:
            UasSession(self._context, transaction, self._address_for(transaction.peer))

    def _is_merged_request(self, invite: SipRequest) -> bool:
        """Section 8.2.2.2: a proxy that forks can deliver one call twice."""
        wanted = (invite.call_id, invite.from_.tag)
        return any((call_id, theirs) == wanted for call_id, _, theirs in self._context.sessions)

    def _session_of(self, request: SipRequest) -> InviteSession | None:
        return self._context.sessions.get((request.call_id, request.to.tag, request.from_.tag))
