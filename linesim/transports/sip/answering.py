"""The signalling of a call that comes in (RFC 3261, section 13.3)."""

from linesim.transports.sip import expiry
from linesim.transports.sip.dialog import Dialog
from linesim.transports.sip.events import Established, Failed, HungUp, Invited
from linesim.transports.sip.headers import Field
from linesim.transports.sip.message import Request
from linesim.transports.sip.peer import Peer
from linesim.transports.sip.renegotiation import Negotiator
from linesim.transports.sip.session import Session, Switchboard
from linesim.transports.sip.timers import T2_S, TIMEOUT_S
from linesim.transports.sip.transactions import NoReply, ServerTransaction

MAX_RINGING_S = 180
"""A caller that vanishes while it rings sends no CANCEL, and must not hold its place for ever."""


class Answering(Session):
    def __init__(self, board: Switchboard, transaction: ServerTransaction, local: Peer) -> None:
        invite = transaction.request
        super().__init__(board, Dialog.invited(invite, transaction.tag, local, transaction.peer))
        self.invite = invite
        self._transaction = transaction
        board.sessions[self.dialog.id] = self
        transaction.on_cancel = self._hung_up
        transaction.respond(100)
        self._schedule.limit(MAX_RINGING_S, self._rang_out)
        self._emit(Invited())

    def ring(self) -> None:
        if self.state == "early":
            self._transaction.respond(180, self._introduction())

    def answer(self, sdp: bytes, media: Negotiator) -> None:
        """Section 13.3.1.4: the 2xx is repeated until its ACK comes, on any transport."""
        if self.state == "early":
            self.state = "accepted"
            self._transaction.respond(200, [*self._introduction(), *expiry.granting(self.invite)], sdp)
            self._allow_changes(media, self.invite)
            self._schedule.repeat(self._transaction.resend, longest_s=T2_S)
            self._schedule.limit(TIMEOUT_S, self._unacknowledged)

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

    def acknowledged(self, ack: Request) -> None:
        if self.state == "accepted" and ack.cseq.number == self.invite.cseq.number:
            self._confirm(ack.sdp)
        else:
            super().acknowledged(ack)

    def _confirm(self, sdp: bytes) -> None:
        self.state = "established"
        self._schedule.clear()
        self._emit(Established(sdp))
        if self._leaving:  # section 15: our BYE had to wait for this
            self._send_bye()

    def _introduction(self) -> list[Field]:
        return [*(("Record-Route", route) for route in self.dialog.routes), *self.dialog.introduction()]

    def _abandon(self) -> None:
        self.reject(486)

    def _hung_up(self) -> None:
        if self.state == "early":
            self._emit(HungUp())
            self.reject(487)
        else:
            super()._hung_up()

    def _rang_out(self) -> None:
        self._emit(Failed(NoReply()))
        self.reject(480)

    def _unacknowledged(self) -> None:
        self._emit(Failed(NoReply()))
        self._send_bye()
