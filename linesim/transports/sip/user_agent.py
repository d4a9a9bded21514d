"""The user agent core (RFC 3261, section 8), and how its client and server sides set up a call (section 13).

The core does no I/O. Its driver calls `set_time` before anything else. Afterwards it sends `take_datagrams`,
handles each `next_event`, and calls `expire` at `next_deadline`.
"""

import contextlib
import secrets
from collections.abc import Callable, Iterable
from dataclasses import replace

from linesim.transports.sip import events, session_timer
from linesim.transports.sip.authentication import Authenticator
from linesim.transports.sip.destination import SipDestination, user_of
from linesim.transports.sip.dialog import CAPABILITIES, AuthenticatedRequest, Dialog
from linesim.transports.sip.message import SipRequest, SipResponse, build_response, parse_head, parse_message
from linesim.transports.sip.registration import Registration
from linesim.transports.sip.session import InviteSession, SdpNegotiator, SessionContext
from linesim.transports.sip.syntax import HeaderField, NameAddr, SipSyntaxError
from linesim.transports.sip.transactions import (
    T2_S,
    TRANSACTION_TIMEOUT_S,
    NoResponse,
    Outcome,
    OutcomeHandler,
    ServerTransaction,
    new_tag,
)
from linesim.transports.sip.transport import SipPeer, route_response

_MAX_FORKS = 8
_MAX_INTERVAL_INCREASES = 3
"""Each proxy on the path may require a longer session interval with a 422 response."""

_OFFER_REJECTED_STATUSES = (400, 415, 488, 606)  # LiveKit sends 400 if no codec or SRTP suite is in common.

MAX_RINGING_S = 180
"""A caller that disappears while ringing sends no CANCEL, so its session has to time out."""

MAX_CALLS = 1024
"""This is below `MAX_SERVER_TRANSACTIONS`, so that ringing calls can never fill the transaction table."""


class UacSession(InviteSession):
    """The session of a call that we place (section 13.2)."""

    def __init__(
        self,
        context: SessionContext,
        dialog: Dialog,
        fields: Iterable[HeaderField],
        offer: bytes,
        media: SdpNegotiator,
    ) -> None:
        super().__init__(context, dialog)
        self._initial_dialog = dialog
        self._fields, self._offer, self._media = tuple(fields), offer, media
        self._acks: dict[str, tuple[SipRequest, SipPeer]] = {}
        self._interval_increases = 0
        self._send_invite()

    def release(self) -> None:
        super().release()
        self._invite.release()

    @property
    def _interval_s(self) -> int:
        return self._initial_dialog.min_se_s or session_timer.DEFAULT_INTERVAL_S

    def _send_invite(self) -> None:
        transactions, fields = self._context.transactions, self._invite_fields()
        self._invite = AuthenticatedRequest(
            transactions, self._initial_dialog, "INVITE", fields, self._offer, self._on_outcome, self._revise
        )

    def _invite_fields(self) -> list[HeaderField]:
        dialog = self._initial_dialog
        timer = (session_timer.SessionExpires(self._interval_s, "").field, *dialog.min_se_fields())
        return [*dialog.contact_fields(), ("User-Agent", "linesim"), *timer, *self._fields]

    def _revise(self, response: SipResponse) -> tuple[list[HeaderField], bytes]:
        """Put the address that a rejection reports for us into the INVITE that is sent next."""
        if self._initial_dialog.learn_address(response) and (host := self._initial_dialog.mapped_media_host):
            self._offer = self._media.advertise(host)
        return self._invite_fields(), self._offer

    def _abandon(self) -> None:
        self._invite.cancel()

    def _on_outcome(self, outcome: Outcome) -> None:
        if isinstance(outcome, NoResponse) or outcome.status >= 300:
            self._on_failure(outcome)
        elif outcome.status < 200:
            self._emit(events.ProvisionalReceived(outcome))
        elif outcome.to.tag in self._acks:
            self._context.transactions.send(*self._acks[outcome.to.tag])
        elif len(self._acks) < _MAX_FORKS:
            self._on_answer(outcome)

    def _on_failure(self, outcome: Outcome) -> None:
        if isinstance(outcome, SipResponse) and not self._hanging_up and self._adjust_invite(outcome):
            self._revise(outcome)
            self._send_invite()
        else:
            self._emit(events.InviteFailed(outcome))
            self._close()

    def _adjust_invite(self, response: SipResponse) -> bool:
        """Change the INVITE as the rejection suggests, and return whether it is worth resending."""
        longer_s = session_timer.required_interval_s(response, self._interval_s)
        if longer_s and self._interval_increases < _MAX_INTERVAL_INCREASES:
            self._interval_increases += 1
            self._initial_dialog.min_se_s = longer_s
            return True
        if self._wants_sips_contact(response):
            self._initial_dialog.sips_contact = True
            return True
        if response.status in _OFFER_REJECTED_STATUSES and (offer := self._media.fallback_offer()):
            self._offer = offer
            return True
        return False

    def _wants_sips_contact(self, response: SipResponse) -> bool:
        """Return whether the far end asks for a `sips:` Contact, as with warning 381 of RFC 5630.

        Section 8.1.1.8 requires one in every `sips:` call, but baresip then never sends its BYE.
        """
        dialog = self._initial_dialog
        asked = response.status in (400, 416) or (response.headers.get("Warning") or "").startswith("381")
        return asked and dialog.target.startswith("sips:") and not dialog.sips_contact

    def _on_answer(self, response: SipResponse) -> None:
        """Acknowledge every 2xx, and send BYE to any fork but the first (section 13.2.2.4)."""
        dialog = self._initial_dialog.confirmed_by(response)
        ack = self._acks[response.to.tag] = dialog.ack(self._invite.request), dialog.peer
        self._context.transactions.send(*ack)
        if self.state != "early":
            AuthenticatedRequest(self._context.transactions, dialog, "BYE")
            return
        self.dialog, self.state = dialog, "established"
        self._context.sessions[dialog.id] = self
        self._start_renegotiation(self._media, response)
        self._emit(events.SessionEstablished(response.sdp))
        if self._hanging_up:
            self._send_bye()
        elif dialog.learn_address(response) and self._renegotiation is not None:
            if host := dialog.mapped_media_host:
                self._media.advertise(host)
            self._renegotiation.announce_address(of_media=host is not None)


class UasSession(InviteSession):
    """The session of an incoming call (section 13.3)."""

    def __init__(self, context: SessionContext, transaction: ServerTransaction, dialog: Dialog) -> None:
        super().__init__(context, dialog)
        self.invite = transaction.request
        self._transaction = transaction
        context.sessions[self.dialog.id] = self
        transaction.on_cancel = self._on_remote_hangup
        transaction.respond(100)
        self._timers.set_timeout(MAX_RINGING_S, self._on_ring_timeout)
        self._emit(events.InviteReceived())

    def ring(self) -> None:
        if self.state == "early":
            self._transaction.respond(180, self._response_fields())

    def answer(self, sdp: bytes, media: SdpNegotiator) -> None:
        """Send the 200, and retransmit it on any transport until the ACK arrives (section 13.3.1.4)."""
        if self.state == "early":
            self.state = "accepted"
            fields = [*self._response_fields(), *session_timer.response_fields(self.invite)]
            self._transaction.respond(200, fields, sdp)
            self._start_renegotiation(media, self.invite)
            self._timers.retransmit(self._transaction.resend, max_s=T2_S)
            self._timers.set_timeout(TRANSACTION_TIMEOUT_S, self._on_ack_timeout)

    def reject(self, status: int) -> None:
        if self.state == "early":
            self._transaction.respond(status)
            self._close()

    def disconnected(self, reason: str) -> None:
        if self.state == "early":
            self._transaction.respond(480)  # This cannot be delivered, but it ends the transaction.
        super().disconnected(reason)

    def serve(self, transaction: ServerTransaction) -> None:
        """Treat a request within the dialog as proof that our 200 arrived, even if its ACK was lost."""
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
        self._timers.clear()
        self._emit(events.SessionEstablished(sdp))
        if self._hanging_up:  # A UAS may not send BYE before the ACK (section 15).
            self._send_bye()

    def _response_fields(self) -> list[HeaderField]:
        return [*(("Record-Route", route) for route in self.dialog.routes), *self.dialog.contact_fields()]

    def _abandon(self) -> None:
        self.reject(486)

    def _on_remote_hangup(self) -> None:
        if self.state == "early":
            self._emit(events.RemoteHangup())
            self.reject(487)
        else:
            super()._on_remote_hangup()

    def _on_ring_timeout(self) -> None:
        self._emit(events.InviteFailed(NoResponse()))
        self.reject(480)

    def _on_ack_timeout(self) -> None:
        self._emit(events.InviteFailed(NoResponse()))
        self._send_bye()


class UserAgent:
    """Turns received bytes and the time into bytes to send, session events and the next deadline."""

    def __init__(
        self, address_for: Callable[[SipPeer], SipPeer], *, takes_calls: bool, has_public_host: bool = False
    ) -> None:
        """`address_for` returns our own address, as the given peer should use it."""
        self._address_for, self._has_public_host = address_for, has_public_host
        self.on_bad_extension: Callable[[SipRequest, SipPeer, list[str]], None] = lambda *_: None
        """This gets each new INVITE that is refused with 420, its source, and the extensions that it required."""
        self.takes_calls = takes_calls
        self._context = SessionContext()
        self._transactions = self._context.transactions
        self._registration: Registration | None = None

    @property
    def next_deadline(self) -> float | None:
        return self._context.timers.next_deadline

    def set_time(self, now: float) -> None:
        """Set the time without firing timers, so that after a stall a queued response precedes its timeout."""
        self._context.timers.now = now

    def expire(self) -> None:
        self._context.timers.fire()

    def release(self) -> None:
        self._address_for = lambda peer: peer
        self._context.timers.clear()
        for table in (self._context.sessions, self._transactions.clients, self._transactions.servers):
            table.clear()

    def take_datagrams(self) -> list[tuple[bytes, SipPeer]]:
        taken, self._transactions.outbox = self._transactions.outbox, []
        return taken

    def next_event(self) -> tuple[InviteSession, events.SessionEvent] | None:
        return self._context.events.popleft() if self._context.events else None

    def dial(
        self, destination: SipDestination, peer: SipPeer, offer: bytes, media: SdpNegotiator, call_id: str
    ) -> UacSession:
        """Send an INVITE. `call_id` is linesim's own id for the call, and not the SIP Call-ID."""
        caller = destination.from_uri(self._address_for(peer).host)
        dialog = self._new_dialog(destination, peer, caller, str(destination.uri))
        return UacSession(self._context, dialog, destination.invite_fields(caller, call_id), offer, media)

    def send_bye(self, dialog: Dialog, on_outcome: OutcomeHandler) -> None:
        """End a dialog that another process set up."""
        AuthenticatedRequest(self._transactions, dialog, "BYE", on_outcome=on_outcome)

    def register(self, trunk: SipDestination, peer: SipPeer, on_outcome: OutcomeHandler) -> Registration:
        address = trunk.address_of_record
        dialog = replace(self._new_dialog(trunk, peer, address, address), user=user_of(address))
        self._registration = Registration(self._transactions, dialog, on_outcome)
        return self._registration

    def unreachable(self, peer: SipPeer, error: OSError) -> None:
        """Handle a datagram that could not be delivered, or a connection that has closed."""
        if peer.reliable:
            for session in [each for each in self._context.sessions.values() if each.dialog.source == peer]:
                session.disconnected(f"the SIP connection to {peer} broke in mid-call ({error})")
            if self._registration is not None and self._registration.dialog.source == peer:
                self._registration.handle_outcome(NoResponse(error))
        self._transactions.unreachable(peer, error)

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

    def _new_dialog(self, destination: SipDestination, peer: SipPeer, from_uri: str, to_uri: str) -> Dialog:
        local, remote = NameAddr(from_uri, (("tag", new_tag()),)), NameAddr(to_uri)
        call_id, sent_by = secrets.token_hex(16), self._address_for(peer)
        dialog = Dialog(call_id, local, remote, str(destination.uri), sent_by, peer, destination.routes)
        authenticator = Authenticator(destination.credentials)
        return replace(
            dialog, is_uac=True, authenticator=authenticator, has_public_host=self._has_public_host
        )

    def _refuse_malformed(self, data: bytes, source: SipPeer) -> None:
        """Send 400 if the data looks like a request other than ACK, and its Via says where to respond."""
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
        elif retransmitted := self._transactions.server_for(request, request.method):
            retransmitted.resend()
        else:
            self._serve(self._transactions.serve(request, peer))

    def _on_ack(self, ack: SipRequest) -> None:
        transaction = self._transactions.server_for(ack, "INVITE")
        if transaction and transaction.state != "accepted":
            transaction.acknowledge()
        elif session := self._session_of(ack):
            session.acknowledged(ack)

    def _serve(self, transaction: ServerTransaction) -> None:
        """Dispatch a new request (section 8.2)."""
        request = transaction.request
        required = request.headers.get_list("Require")
        if request.method == "CANCEL":
            self._on_cancel(transaction)
        elif unsupported := [tag for tag in required if tag.lower() != session_timer.OPTION_TAG]:
            transaction.respond(420, [("Unsupported", ", ".join(unsupported))])
            if request.method == "INVITE" and not request.to.tag:
                self.on_bad_extension(request, transaction.peer, unsupported)
        elif session := self._session_of(request):
            session.serve(transaction)
        elif request.to.tag or request.method == "BYE":
            transaction.respond(481)
        elif request.method == "INVITE":
            self._on_invite(transaction)
        else:
            transaction.respond(200 if request.method == "OPTIONS" else 501, CAPABILITIES)

    def _on_cancel(self, cancel: ServerTransaction) -> None:
        """Answer a CANCEL, and cancel its INVITE (section 9.2)."""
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
            peer = transaction.peer
            dialog = Dialog.from_invite(invite, transaction.tag, self._address_for(peer), peer)
            dialog.has_public_host = self._has_public_host
            dialog.mapped = self._registration.dialog.mapped if self._registration else None
            UasSession(self._context, transaction, dialog)

    def _is_merged_request(self, invite: SipRequest) -> bool:
        """Return whether a forking proxy has already delivered this INVITE by another path (section 8.2.2.2)."""
        wanted = (invite.call_id, invite.from_.tag)
        return any((call_id, remote_tag) == wanted for call_id, _, remote_tag in self._context.sessions)

    def _session_of(self, request: SipRequest) -> InviteSession | None:
        return self._context.sessions.get((request.call_id, request.to.tag, request.from_.tag))
