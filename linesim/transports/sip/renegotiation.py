"""Changing or refreshing a call under way: re-INVITE (RFC 3261, section 14), UPDATE and session timers."""

import random
from collections.abc import Callable
from typing import Protocol

from linesim.transports.sip import expiry
from linesim.transports.sip.asking import Asking
from linesim.transports.sip.dialog import Dialog
from linesim.transports.sip.digest import CHALLENGED
from linesim.transports.sip.events import Broken, Declined, Event
from linesim.transports.sip.expiry import Expiry
from linesim.transports.sip.message import Request, Response
from linesim.transports.sip.negotiation import NoAgreement
from linesim.transports.sip.timers import T2_S, TIMEOUT_S, Schedule
from linesim.transports.sip.transactions import NoReply, ServerTransaction, Transactions

_MAX_PROMPT_RETRIES = 4


class Negotiator(Protocol):
    """The call's audio. Whatever takes SDP raises `NoAgreement`."""

    def fall_back(self) -> bytes | None: ...
    def reoffer(self) -> bytes: ...
    def reanswer(self, sdp: bytes) -> bytes: ...
    def take_answer(self, sdp: bytes) -> None: ...


class Renegotiation:
    def __init__(
        self, transactions: Transactions, dialog: Dialog, media: Negotiator, report: Callable[[Event], None]
    ) -> None:
        self._transactions = transactions
        self._dialog = dialog
        self._media = media
        self._report = report
        self._timer = Schedule(transactions.timers)
        self._repeats = Schedule(transactions.timers)
        self._unacknowledged: Request | None = None
        """Their re-INVITE, from our 200 until its ACK."""
        self._offering = False
        """Our own re-INVITE is under way."""
        self._expiry = Expiry(expiry.USUAL_S, "uac")
        self._by_update = False
        self._retries = 0
        self._refreshing: Asking | None = None

    def agreed(self, message: Request | Response) -> None:
        """Starts the timer anew, from their 2xx or from a request of theirs that we accepted."""
        if allowed := message.headers.items("Allow"):
            self._by_update = "UPDATE" in allowed
        self._timer.clear()
        self._retries = 0
        we_asked = isinstance(message, Response)
        agreed = Expiry.granted(message) if isinstance(message, Request) else Expiry.of(message)
        if agreed is None:
            return
        self._expiry = agreed._replace(refresher="uac")
        if (agreed.refresher != "uas") == we_asked:
            self._timer.limit(agreed.refresh_after_s, self._refresh)
        else:
            reason = f"the far end did not refresh the call within its {agreed.interval_s} s session timer"
            self._timer.limit(agreed.give_up_after_s, lambda: self._report(Broken(reason)))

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
        elif expiry.too_brief(request):
            transaction.respond(422, [("Min-SE", str(expiry.MIN_SE_S))])
        else:
            try:
                self._accept(transaction)
            except NoAgreement:
                transaction.respond(488)
                self._report(Declined(request.method))

    def acknowledged(self, ack: Request) -> None:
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
        self._dialog.retarget(request)
        transaction.respond(200, [*self._dialog.introduction(), *expiry.granting(request)], sdp)
        self.agreed(request)
        if invite:
            self._unacknowledged = request
            self._repeats.repeat(transaction.resend, longest_s=T2_S)
            reason = "the far end changed the call, and never acknowledged our answer"
            self._repeats.limit(TIMEOUT_S, lambda: self._report(Broken(reason)))

    def _take_answer(self, sdp: bytes) -> None:
        """Where the answer is left out, the audio goes on as it was."""
        try:
            if sdp:
                self._media.take_answer(sdp)
        except NoAgreement as refusal:
            self._report(Broken(f"the far end changed the call, but {refusal}"))

    def _refresh(self) -> None:
        """RFC 4028, section 7.4."""
        if self._refreshing is not None or self._unacknowledged is not None:
            self._timer.limit(T2_S, self._refresh)
            return
        self._offering = not self._by_update
        method, sdp = ("UPDATE", b"") if self._by_update else ("INVITE", self._media.reoffer())
        fields = [*self._dialog.introduction(), self._expiry.field, *self._dialog.least_interval()]
        asking: Asking = Asking(
            self._transactions,
            self._dialog,
            method,
            fields,
            sdp,
            lambda result: self._on_result(asking, result),
        )
        self._refreshing = asking

    def _on_result(self, asking: Asking, result: Response | NoReply) -> None:
        """Each copy of a 2xx is acknowledged, and only the first final response counts."""
        method = asking.request.method
        if isinstance(result, Response) and result.status < 200:
            return
        if isinstance(result, Response) and result.status < 300:
            self._dialog.retarget(result)
            if method == "INVITE":
                self._transactions.send(self._dialog.ack(asking.request), self._dialog.peer)
        if asking is self._refreshing:
            self._refreshing, self._offering = None, False
            self._on_refreshed(method, result)

    def _on_refreshed(self, method: str, result: Response | NoReply) -> None:
        if isinstance(result, NoReply) or result.status in (408, 481):
            self._report(Broken("the far end no longer knew the call when its session timer was refreshed"))
        elif result.status in CHALLENGED:
            self._report(Broken(f"the SIP username and password were refused in mid-call ({result.status})"))
        elif result.status < 300:
            self.agreed(result)
            self._take_answer(result.sdp if method == "INVITE" else b"")
        else:
            self._timer.limit(self._adapt(method, result), self._refresh)

    def _adapt(self, method: str, refusal: Response) -> float:
        """Returns how long to wait. Any refusal shows that the far end is there, so the call goes on."""
        self._retries += 1
        if self._retries > _MAX_PROMPT_RETRIES:
            return self._expiry.refresh_after_s
        if longer_s := expiry.demanded_s(refusal, self._expiry.interval_s):
            self._expiry, self._dialog.min_se_s = Expiry(longer_s, "uac"), longer_s
            return 0
        if method == "UPDATE" and refusal.status in (405, 501):
            self._by_update = False
            return 0
        return random.uniform(2.1, 4) if self._dialog.ours else random.uniform(0, 2)  # section 14.1
