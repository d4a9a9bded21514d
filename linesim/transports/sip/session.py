"""INVITE sessions: the requests within a call, whichever side started it (RFC 3261, sections 14 and 15)."""

import random
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Literal, Protocol

from linesim.transports.sip import events, nat, session_timer
from linesim.transports.sip.authentication import CHALLENGE_STATUSES
from linesim.transports.sip.dialog import CAPABILITIES, AuthenticatedRequest, Dialog, DialogId
from linesim.transports.sip.message import SipMessage, SipRequest, SipResponse
from linesim.transports.sip.offer_answer import NegotiationError
from linesim.transports.sip.session_timer import SessionExpires
from linesim.transports.sip.syntax import NameAddr, SipSyntaxError
from linesim.transports.sip.transactions import (
    T2_S,
    TRANSACTION_TIMEOUT_S,
    NoResponse,
    Outcome,
    ServerTransaction,
    StateTimers,
    TimerQueue,
    TransactionLayer,
)

_MAX_QUICK_RETRIES = 4

_TRANSFER_GRACE_S = 2.0
"""After a transfer the far end has this long to hang up, so that our BYE does not overtake our NOTIFY."""

_INFO_DIGIT = re.compile(rb"(?:\A|signal *=) *(1[0-5]|[0-9A-D*#])\s*$", re.IGNORECASE | re.MULTILINE)
_DIGIT_CODES = dict(zip(map(str, range(10, 16)), "*#ABCD", strict=True))


class SdpNegotiator(Protocol):
    """The offer/answer side of a call's media. Methods that take SDP may raise `NegotiationError`."""

    def fallback_offer(self) -> bytes | None: ...
    def advertise(self, host: str) -> bytes: ...
    def create_reoffer(self) -> bytes: ...
    def answer_reoffer(self, sdp: bytes) -> bytes: ...
    def apply_answer(self, sdp: bytes) -> None: ...


class SessionContext:
    """The timers, transactions, sessions and event queue that one user agent's sessions share."""

    def __init__(self) -> None:
        self.timers = TimerQueue()
        self.transactions = TransactionLayer(self.timers)
        self.sessions: dict[DialogId, InviteSession] = {}
        self.events: deque[tuple[InviteSession, events.SessionEvent]] = deque()


class InviteSession(ABC):
    """The signalling of one call. `UacSession` and `UasSession` add how it is set up."""

    def __init__(self, context: SessionContext, dialog: Dialog) -> None:
        self.dialog = dialog
        self.state: Literal["early", "accepted", "established", "transferred", "ending", "closed"] = "early"
        self._context = context
        self._timers = StateTimers(context.timers)
        self._renegotiation: Renegotiation | None = None
        self._hanging_up = False
        self._keep_alive_timers = StateTimers(context.timers)
        self._keep_alive_timers.retransmit(self._keep_alive, nat.KEEP_ALIVE_S, nat.KEEP_ALIVE_S)

    def hang_up(self) -> None:
        """Send BYE, CANCEL or a rejection as soon as the state allows. `SessionTerminated` follows."""
        if self.state == "established":
            self._send_bye()
        elif self.state == "early":
            self._abandon()
        self._hanging_up = True

    def disconnected(self, reason: str) -> None:
        """End the session without a BYE, because its TCP or TLS connection has closed."""
        self._emit(events.SessionFailed(reason))
        self._close()

    def serve(self, transaction: ServerTransaction) -> None:
        """Answer a request within the dialog."""
        method = transaction.request.method
        if not self.dialog.accept_cseq(transaction.request):
            transaction.respond(500)
        elif method == "BYE":
            transaction.respond(200)
            self._on_remote_hangup()
        elif method == "OPTIONS":
            transaction.respond(200, CAPABILITIES)
        elif self.state != "established" or self._renegotiation is None:
            transaction.respond(491 if self.state in ("early", "accepted") else 481)
        elif method in ("INVITE", "UPDATE"):
            self._renegotiation.serve(transaction)
        elif method == "REFER":
            self._on_refer(transaction)
        elif method == "INFO":
            self._on_info(transaction)
        else:
            transaction.respond(501, CAPABILITIES)
            self._emit(events.RequestRejected(method))

    def acknowledged(self, ack: SipRequest) -> None:
        """Handle the ACK of a 2xx, which belongs to no transaction."""
        if self._renegotiation is not None and self.state == "established":
            self._renegotiation.acknowledged(ack)

    def release(self) -> None:
        """Break reference cycles after the endpoint has closed."""
        self.state, self._renegotiation = "closed", None

    @abstractmethod
    def _abandon(self) -> None:
        """End a call that has not been answered."""

    def _keep_alive(self) -> None:
        """Keep a NAT or a firewall open for the far end's requests. A direct call on loopback passes neither."""
        peer = self.dialog.peer
        if self.dialog.mapped is not None or not nat.is_loopback(peer.host):
            self._context.transactions.outbox.append((nat.KEEP_ALIVE, peer))

    def _start_renegotiation(self, media: SdpNegotiator, message: SipMessage) -> None:
        transactions = self._context.transactions
        self._renegotiation = Renegotiation(transactions, self.dialog, media, self._on_renegotiation_event)
        self._renegotiation.restart_timer(message)

    def _on_renegotiation_event(self, event: events.SessionEvent) -> None:
        self._emit(event)
        if isinstance(event, events.SessionFailed):
            self.hang_up()

    def _on_refer(self, transaction: ServerTransaction) -> None:
        """Accept a transfer and report that it succeeded (RFC 3515), without ever dialling its target."""
        refer = transaction.request
        try:
            target = NameAddr.parse(refer.headers.get_one("Refer-To"))
        except SipSyntaxError:
            transaction.respond(400)
            return
        transaction.respond(202, self.dialog.contact_fields())
        fields = [
            *self.dialog.contact_fields(),
            ("Event", f"refer;id={refer.cseq.number}"),
            ("Subscription-State", "terminated;reason=noresource"),
            ("Content-Type", "message/sipfrag;version=2.0"),
        ]
        AuthenticatedRequest(self._context.transactions, self.dialog, "NOTIFY", fields, b"SIP/2.0 200 OK\r\n")
        self._emit(events.ReferReceived(target.uri))
        self._stop_timers()
        self.state, self._hanging_up = "transferred", True
        self._timers.set_timeout(_TRANSFER_GRACE_S, self._send_bye)

    def _on_info(self, transaction: ServerTransaction) -> None:
        info = transaction.request
        is_dtmf = info.content_type in ("application/dtmf-relay", "application/dtmf")
        transaction.respond(200 if is_dtmf or not info.body else 415)
        if is_dtmf and (found := _INFO_DIGIT.search(info.body)):
            code = found[1].decode().upper()
            self._emit(events.DtmfReceived(_DIGIT_CODES.get(code, code)))

    def _on_remote_hangup(self) -> None:
        if self.state != "ending":
            self._emit(events.RemoteHangup())
        self._close()

    def _send_bye(self) -> None:
        self.state = "ending"
        self._stop_timers()
        AuthenticatedRequest(self._context.transactions, self.dialog, "BYE", on_outcome=self._on_bye_outcome)

    def _on_bye_outcome(self, outcome: Outcome) -> None:
        self._close(bye_refused=isinstance(outcome, SipResponse) and outcome.status in CHALLENGE_STATUSES)

    def _stop_timers(self) -> None:
        self._timers.clear()
        if self._renegotiation is not None:
            self._renegotiation.stop()

    def _close(self, *, bye_refused: bool = False) -> None:
        if self.state != "closed":
            self.state = "closed"
            self._stop_timers()
            self._keep_alive_timers.clear()
            self._context.sessions.pop(self.dialog.id, None)
            self._context.events.append((self, events.SessionTerminated(bye_refused)))

    def _emit(self, event: events.SessionEvent) -> None:
        """Report the event, unless we are hanging up. After that, only `SessionTerminated` is reported."""
        if not self._hanging_up:
            self._context.events.append((self, event))


class Renegotiation:
    """Handles re-INVITE (section 14), UPDATE (RFC 3311) and session refreshes (RFC 4028)."""

    def __init__(
        self,
        transactions: TransactionLayer,
        dialog: Dialog,
        media: SdpNegotiator,
        emit: Callable[[events.SessionEvent], None],
    ) -> None:
        self._transactions = transactions
        self._dialog = dialog
        self._media = media
        self._emit = emit
        self._session_timer = StateTimers(transactions.timers)
        self._ack_timers = StateTimers(transactions.timers)
        self._unacknowledged: SipRequest | None = None
        """This holds the far end's re-INVITE from our 200 until its ACK."""
        self._reinvite_pending = False
        self._expiry = SessionExpires(session_timer.DEFAULT_INTERVAL_S, "uac")
        self._use_update = False
        self._retries = 0
        self._refresh_request: AuthenticatedRequest | None = None
        self._announcement_timer = StateTimers(transactions.timers)
        self._announcement: Literal["contact", "media"] | None = None
        """This says which of our addresses the far end has yet to be told."""

    def restart_timer(self, message: SipMessage) -> None:
        """Restart the session timer from the far end's 2xx, or from a request that we accepted."""
        if allowed := message.headers.get_list("Allow"):
            self._use_update = "UPDATE" in allowed
        self._session_timer.clear()
        self._retries = 0
        if isinstance(message, SipRequest):
            agreed, our_role = SessionExpires.granted(message), "uas"
        else:
            agreed, our_role = SessionExpires.parse(message), "uac"
        if agreed is None:
            return
        self._expiry = agreed._replace(refresher="uac")
        if (agreed.refresher or "uac") == our_role:
            self._session_timer.set_timeout(agreed.refresh_after_s, self._refresh)
        else:
            reason = f"the far end did not refresh the call within its {agreed.interval_s} s session timer"
            self._session_timer.set_timeout(agreed.expires_after_s, lambda: self._fail(reason))

    def announce_address(self, *, of_media: bool) -> None:
        """Send our new Contact, and with `of_media` our new SDP. If that fails, the call goes on as it was.

        A far end that does not allow UPDATE is told nothing, since a simple one takes a re-INVITE for a new call.
        """
        if self._use_update:
            self._announcement = "media" if of_media else "contact"
            self._refresh()

    def stop(self) -> None:
        self._refresh_request = None
        self._announcement_timer.clear()
        self._session_timer.clear()
        self._ack_timers.clear()

    def serve(self, transaction: ServerTransaction) -> None:
        """Answer a re-INVITE or an UPDATE. A rejection leaves the session unchanged (section 14.2)."""
        request = transaction.request
        if (request.method == "INVITE" or request.body) and self._offer_is_open():
            transaction.respond(491)
        elif request.body and not request.sdp:
            transaction.respond(415)
        elif session_timer.is_interval_too_small(request):
            transaction.respond(422, [("Min-SE", str(session_timer.MIN_SE_S))])
        else:
            try:
                self._accept(transaction)
            except NegotiationError:
                transaction.respond(488)
                self._emit(events.RequestRejected(request.method))

    def acknowledged(self, ack: SipRequest) -> None:
        invite = self._unacknowledged
        if invite is not None and ack.cseq.number == invite.cseq.number:
            self._unacknowledged = None
            self._ack_timers.clear()
            if not invite.sdp:
                self._apply_answer(ack.sdp)

    def _offer_is_open(self) -> bool:
        return self._reinvite_pending or (self._unacknowledged is not None and not self._unacknowledged.sdp)

    def _accept(self, transaction: ServerTransaction) -> None:
        request, sdp = transaction.request, b""
        if request.sdp:
            sdp = self._media.answer_reoffer(request.sdp)
        elif request.method == "INVITE":
            sdp = self._media.create_reoffer()
        self._dialog.refresh_target(request)
        fields = [*self._dialog.contact_fields(), *session_timer.response_fields(request)]
        transaction.respond(200, fields, sdp)
        self.restart_timer(request)
        if request.method == "INVITE":
            self._unacknowledged = request
            self._ack_timers.retransmit(transaction.resend, max_s=T2_S)
            reason = "the far end sent a re-INVITE, and never acknowledged our answer"
            self._ack_timers.set_timeout(TRANSACTION_TIMEOUT_S, lambda: self._fail(reason))

    def _apply_answer(self, sdp: bytes) -> None:
        """Apply the answer to our offer. If there is none, the media continues unchanged."""
        try:
            if sdp:
                self._media.apply_answer(sdp)
        except NegotiationError as error:
            self._fail(f"the far end renegotiated the call, but {error}")

    def _refresh(self) -> None:
        """Send a session refresh request (RFC 4028, section 7.4)."""
        if self._refresh_request is not None or self._unacknowledged is not None:
            self._session_timer.set_timeout(T2_S, self._refresh)
            return
        self._reinvite_pending = not self._use_update or self._announcement == "media"
        method, sdp = ("INVITE", self._media.create_reoffer()) if self._reinvite_pending else ("UPDATE", b"")
        fields = [*self._dialog.contact_fields(), self._expiry.field, *self._dialog.min_se_fields()]
        refresh: AuthenticatedRequest = AuthenticatedRequest(
            self._transactions, self._dialog, method, fields, sdp, lambda got: self._on_outcome(refresh, got)
        )
        self._refresh_request = refresh

    def _on_outcome(self, refresh: AuthenticatedRequest, outcome: Outcome) -> None:
        """Acknowledge every copy of a 2xx, but act only on the first final response."""
        method = refresh.request.method
        if isinstance(outcome, SipResponse) and outcome.status < 200:
            return
        if isinstance(outcome, SipResponse) and outcome.status < 300:
            self._dialog.refresh_target(outcome)
            if method == "INVITE":
                self._transactions.send(self._dialog.ack(refresh.request), self._dialog.peer)
        if refresh is self._refresh_request:
            self._refresh_request, self._reinvite_pending = None, False
            self._on_refreshed(method, outcome)

    def _on_refreshed(self, method: str, outcome: Outcome) -> None:
        announcement, self._announcement = self._announcement, None
        if announcement and (isinstance(outcome, NoResponse) or outcome.status >= 300):
            if isinstance(outcome, SipResponse) and outcome.status == 491:
                self._announcement = announcement
                self._announcement_timer.set_timeout(self._retry_delay_s(method, outcome), self._refresh)
        elif isinstance(outcome, NoResponse) or outcome.status in (408, 481):
            self._fail("the far end no longer knew the call when its session timer was refreshed")
        elif outcome.status in CHALLENGE_STATUSES:
            self._fail(f"the SIP username and password were refused in mid-call ({outcome.status})")
        elif outcome.status < 300:
            self.restart_timer(outcome)
            self._apply_answer(outcome.sdp if method == "INVITE" else b"")
        else:
            self._session_timer.set_timeout(self._retry_delay_s(method, outcome), self._refresh)

    def _retry_delay_s(self, method: str, response: SipResponse) -> float:
        """Adapt to a rejected refresh, and return when to retry. Any response shows that the far end is alive."""
        self._retries += 1
        if self._retries > _MAX_QUICK_RETRIES:
            return self._expiry.refresh_after_s
        if longer_s := session_timer.required_interval_s(response, self._expiry.interval_s):
            self._expiry, self._dialog.min_se_s = SessionExpires(longer_s, "uac"), longer_s
            return 0
        if method == "UPDATE" and response.status in (405, 501):
            self._use_update = False
            return 0
        return random.uniform(2.1, 4) if self._dialog.is_uac else random.uniform(0, 2)  # section 14.1

    def _fail(self, reason: str) -> None:
        self._emit(events.SessionFailed(reason))
