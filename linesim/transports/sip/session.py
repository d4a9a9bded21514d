"""Changing or refreshing a call under way: re-INVITE (RFC 3261, section 14), UPDATE and session timers.

What a call's signalling does once it has a dialog, whichever side began it.
"""

import random
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Literal, Protocol

from linesim.transports.sip import session_timer
from linesim.transports.sip.authentication import CHALLENGE_STATUSES
from linesim.transports.sip.dialog import CAPABILITIES, AuthenticatedRequest, Dialog, DialogId
from linesim.transports.sip.events import (
    DtmfReceived,
    ReferReceived,
    RemoteHangup,
    RequestRejected,
    SessionEvent,
    SessionFailed,
    SessionTerminated,
)
from linesim.transports.sip.message import SipRequest, SipResponse
from linesim.transports.sip.offer_answer import NegotiationError
from linesim.transports.sip.session_timer import SessionExpires
from linesim.transports.sip.syntax import NameAddr, SipSyntaxError
from linesim.transports.sip.transactions import (
    T2_S,
    TRANSACTION_TIMEOUT_S,
    NoResponse,
    ServerTransaction,
    StateTimers,
    TimerQueue,
    TransactionLayer,
)

_MAX_PROMPT_RETRIES = 4

TRANSFER_GRACE_S = 2.0
"""After a transfer the far end has this long to hang up, so that our BYE does not overtake our NOTIFY."""

_DIGIT = re.compile(rb"(?:\A|signal *=) *(1[0-5]|[0-9A-D*#])\s*$", re.IGNORECASE | re.MULTILINE)
_DIGIT_CODES = dict(zip(map(str, range(10, 16)), "*#ABCD", strict=True))


class SdpNegotiator(Protocol):
    """The call's audio. Whatever takes SDP raises `NegotiationError`."""

    def fallback_offer(self) -> bytes | None: ...
    def reoffer(self) -> bytes: ...
    def reanswer(self, sdp: bytes) -> bytes: ...
    def take_answer(self, sdp: bytes) -> None: ...


class Renegotiation:
    def __init__(
        self,
        transactions: TransactionLayer,
        dialog: Dialog,
        media: SdpNegotiator,
        report: Callable[[SessionEvent], None],
    ) -> None:
        self._transactions = transactions
        self._dialog = dialog
        self._media = media
        self._report = report
        self._timer = StateTimers(transactions.timers)
        self._repeats = StateTimers(transactions.timers)
        self._unacknowledged: SipRequest | None = None
        """Their re-INVITE, from our 200 until its ACK."""
        self._offering = False
        """Our own re-INVITE is under way."""
        self._expiry = SessionExpires(session_timer.DEFAULT_INTERVAL_S, "uac")
        self._by_update = False
        self._retries = 0
        self._refreshing: AuthenticatedRequest | None = None

    def restart_timer(self, message: SipRequest | SipResponse) -> None:
        """Starts the timer anew, from their 2xx or from a request of theirs that we accepted."""
        if allowed := message.headers.items("Allow"):
            self._by_update = "UPDATE" in allowed
        self._timer.clear()
        self._retries = 0
        we_asked = isinstance(message, SipResponse)
        agreed = (
            SessionExpires.granted(message) if isinstance(message, SipRequest) else SessionExpires.of(message)
        )
        if agreed is None:
            return
        self._expiry = agreed._replace(refresher="uac")
        if (agreed.refresher != "uas") == we_asked:
            self._timer.limit(agreed.refresh_after_s, self._refresh)
        else:
            reason = f"the far end did not refresh the call within its {agreed.interval_s} s session timer"
            self._timer.limit(agreed.expires_after_s, lambda: self._report(SessionFailed(reason)))

    def stop(self) -> None:
        self._refreshing = None
        self._timer.clear()
        self._repeats.clear()

    def serve(self, transaction: ServerTransaction) -> None:
        """Section 14.2: a request that is refused leaves the call as it was."""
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
                self._report(RequestRejected(request.method))

    def acknowledged(self, ack: SipRequest) -> None:
        invite = self._unacknowledged
        if invite is not None and ack.cseq.number == invite.cseq.number:
            self._unacknowledged = None
            self._repeats.clear()
            if not invite.sdp:
                self._take_answer(ack.sdp)

    def _offer_is_open(self) -> bool:
        return self._offering or (self._unacknowledged is not None and not self._unacknowledged.sdp)

    def _accept(self, transaction: ServerTransaction) -> None:
        request = transaction.request
        invite = request.method == "INVITE"
        sdp = self._media.reanswer(request.sdp) if request.sdp else self._media.reoffer() if invite else b""
        self._dialog.refresh_target(request)
        transaction.respond(
            200, [*self._dialog.contact_fields(), *session_timer.response_fields(request)], sdp
        )
        self.restart_timer(request)
        if invite:
            self._unacknowledged = request
            self._repeats.repeat(transaction.resend, longest_s=T2_S)
            reason = "the far end changed the call, and never acknowledged our answer"
            self._repeats.limit(TRANSACTION_TIMEOUT_S, lambda: self._report(SessionFailed(reason)))

    def _take_answer(self, sdp: bytes) -> None:
        """Where the answer is left out, the audio goes on as it was."""
        try:
            if sdp:
                self._media.take_answer(sdp)
        except NegotiationError as refusal:
            self._report(SessionFailed(f"the far end changed the call, but {refusal}"))

    def _refresh(self) -> None:
        """RFC 4028, section 7.4."""
        if self._refreshing is not None or self._unacknowledged is not None:
            self._timer.limit(T2_S, self._refresh)
            return
        self._offering = not self._by_update
        method, sdp = ("UPDATE", b"") if self._by_update else ("INVITE", self._media.reoffer())
        fields = [*self._dialog.contact_fields(), self._expiry.field, *self._dialog.min_se_fields()]
        asking: AuthenticatedRequest = AuthenticatedRequest(
            self._transactions,
            self._dialog,
            method,
            fields,
            sdp,
            lambda result: self._on_result(asking, result),
        )
        self._refreshing = asking

    def _on_result(self, asking: AuthenticatedRequest, result: SipResponse | NoResponse) -> None:
        """Each copy of a 2xx is acknowledged, and only the first final response counts."""
        method = asking.request.method
        if isinstance(result, SipResponse) and result.status < 200:
            return
        if isinstance(result, SipResponse) and result.status < 300:
            self._dialog.refresh_target(result)
            if method == "INVITE":
                self._transactions.send(self._dialog.ack(asking.request), self._dialog.peer)
        if asking is self._refreshing:
            self._refreshing, self._offering = None, False
            self._on_refreshed(method, result)

    def _on_refreshed(self, method: str, result: SipResponse | NoResponse) -> None:
        if isinstance(result, NoResponse) or result.status in (408, 481):
            self._report(
                SessionFailed("the far end no longer knew the call when its session timer was refreshed")
            )
        elif result.status in CHALLENGE_STATUSES:
            self._report(
                SessionFailed(f"the SIP username and password were refused in mid-call ({result.status})")
            )
        elif result.status < 300:
            self.restart_timer(result)
            self._take_answer(result.sdp if method == "INVITE" else b"")
        else:
            self._timer.limit(self._adapt(method, result), self._refresh)

    def _adapt(self, method: str, refusal: SipResponse) -> float:
        """Returns how long to wait. Any refusal shows that the far end is there, so the call goes on."""
        self._retries += 1
        if self._retries > _MAX_PROMPT_RETRIES:
            return self._expiry.refresh_after_s
        if longer_s := session_timer.required_interval_s(refusal, self._expiry.interval_s):
            self._expiry, self._dialog.min_se_s = SessionExpires(longer_s, "uac"), longer_s
            return 0
        if method == "UPDATE" and refusal.status in (405, 501):
            self._by_update = False
            return 0
        return random.uniform(2.1, 4) if self._dialog.ours else random.uniform(0, 2)  # section 14.1


class SessionContext:
    """What the sessions of one user agent share."""

    def __init__(self) -> None:
        self.timers = TimerQueue()
        self.transactions = TransactionLayer(self.timers)
        self.sessions: dict[DialogId, InviteSession] = {}
        self.events: deque[tuple[InviteSession, SessionEvent]] = deque()


class InviteSession(ABC):
    def __init__(self, board: SessionContext, dialog: Dialog) -> None:
        self.dialog = dialog
        self.state: Literal["early", "accepted", "established", "transferred", "ending", "closed"] = "early"
        self._context = board
        self._schedule = StateTimers(board.timers)
        self._renegotiation: Renegotiation | None = None
        self._hanging_up = False

    def hang_up(self) -> None:
        """Ends the call in the way that its state allows, now or as soon as it may. `SessionTerminated` follows."""
        if self.state == "established":
            self._send_bye()
        elif self.state == "early":
            self._abandon()
        self._hanging_up = True

    def disconnected(self, reason: str) -> None:
        """Its stream has gone, so there is no one to say goodbye to."""
        self._emit(SessionFailed(reason))
        self._close()

    def serve(self, transaction: ServerTransaction) -> None:
        """Answers a request within the dialog."""
        method = transaction.request.method
        if not self.dialog.admit(transaction.request):
            transaction.respond(500)
        elif method == "BYE":
            transaction.respond(200)
            self._hung_up()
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
            self._emit(RequestRejected(method))

    def acknowledged(self, ack: SipRequest) -> None:
        """Takes the ACK of a 2xx, which belongs to no transaction."""
        if self._renegotiation is not None and self.state == "established":
            self._renegotiation.acknowledged(ack)

    def forget(self) -> None:
        """Once its endpoint has closed, unties its cycles."""
        self.state, self._renegotiation = "closed", None

    @abstractmethod
    def _abandon(self) -> None:
        """Ends a call that has not been answered."""

    def _start_renegotiation(self, media: SdpNegotiator, theirs: SipRequest | SipResponse) -> None:
        self._renegotiation = Renegotiation(
            self._context.transactions, self.dialog, media, self._on_renegotiation_event
        )
        self._renegotiation.restart_timer(theirs)

    def _on_renegotiation_event(self, event: SessionEvent) -> None:
        self._emit(event)
        if isinstance(event, SessionFailed):
            self.hang_up()

    def _on_refer(self, transaction: ServerTransaction) -> None:
        """RFC 3515. We say that the transfer worked, and never dial its target."""
        refer = transaction.request
        try:
            target = NameAddr.parse(refer.headers.one("Refer-To"))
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
        self._emit(ReferReceived(target.uri))
        self._stop_timers()
        self.state, self._hanging_up = "transferred", True
        self._schedule.limit(TRANSFER_GRACE_S, self._send_bye)

    def _on_info(self, transaction: ServerTransaction) -> None:
        info = transaction.request
        keyed = info.content_type in ("application/dtmf-relay", "application/dtmf")
        transaction.respond(200 if keyed or not info.body else 415)
        if keyed and (found := _DIGIT.search(info.body)):
            code = found[1].decode().upper()
            self._emit(DtmfReceived(_DIGIT_CODES.get(code, code)))

    def _hung_up(self) -> None:
        if self.state != "ending":
            self._emit(RemoteHangup())
        self._close()

    def _send_bye(self) -> None:
        self.state = "ending"
        self._stop_timers()
        AuthenticatedRequest(self._context.transactions, self.dialog, "BYE", on_result=self._on_bye_result)

    def _on_bye_result(self, result: SipResponse | NoResponse) -> None:
        self._close(
            SessionTerminated(
                bye_refused=isinstance(result, SipResponse) and result.status in CHALLENGE_STATUSES
            )
        )

    def _stop_timers(self) -> None:
        self._schedule.clear()
        if self._renegotiation is not None:
            self._renegotiation.stop()

    def _close(self, event: SessionTerminated | None = None) -> None:
        if self.state != "closed":
            self.state = "closed"
            self._stop_timers()
            self._context.sessions.pop(self.dialog.id, None)
            self._context.events.append((self, event or SessionTerminated()))

    def _emit(self, event: SessionEvent) -> None:
        """Once we have hung up, only `SessionTerminated` is news."""
        if not self._hanging_up:
            self._context.events.append((self, event))
