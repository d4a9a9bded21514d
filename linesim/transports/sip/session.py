"""What a call's signalling does once it has a dialog, whichever side began it."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Literal

from linesim.transports.sip.dialog import Dialog, DialogId
from linesim.transports.sip.events import Closed, Declined, Event, HungUp
from linesim.transports.sip.headers import Field
from linesim.transports.sip.message import SDP_TYPE, Request
from linesim.transports.sip.timers import Schedule, Timers
from linesim.transports.sip.transactions import ServerTransaction, Transactions

USER = "linesim"
CAPABILITIES = (("Allow", "INVITE, ACK, CANCEL, BYE, OPTIONS"), ("Accept", SDP_TYPE))


class Switchboard:
    """What the sessions of one user agent share."""

    def __init__(self) -> None:
        self.timers = Timers()
        self.transactions = Transactions(self.timers)
        self.sessions: dict[DialogId, Session] = {}
        self.events: deque[tuple[Session, Event]] = deque()


class Session(ABC):
    def __init__(self, board: Switchboard, dialog: Dialog) -> None:
        self.dialog = dialog
        self.state: Literal["early", "accepted", "established", "ending", "closed"] = "early"
        self._board = board
        self._schedule = Schedule(board.timers)
        self._leaving = False

    def hang_up(self) -> None:
        """Ends the call in the way that its state allows, now or as soon as it may. `Closed` follows."""
        if self.state == "established":
            self._send_bye()
        elif self.state == "early":
            self._abandon()
        self._leaving = True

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
        else:
            # Section 14.2: a re-INVITE that is refused leaves the call as it was.
            transaction.respond(488 if method == "INVITE" else 501, CAPABILITIES)
            self._emit(Declined(method))

    @abstractmethod
    def acknowledged(self, ack: Request) -> None:
        """Takes the ACK of a 2xx, which belongs to no transaction."""

    @abstractmethod
    def _abandon(self) -> None:
        """Ends a call that has not been answered."""

    def _introduction(self) -> list[Field]:
        return [("Contact", f"<{self.dialog.sent_by.uri(USER)}>"), *CAPABILITIES]

    def _hung_up(self) -> None:
        if self.state != "ending":
            self._emit(HungUp())
        self._close()

    def _send_bye(self) -> None:
        self.state = "ending"
        self._schedule.clear()
        self._board.transactions.request(
            self.dialog.request("BYE"), self.dialog.peer, lambda _: self._close()
        )

    def _close(self) -> None:
        if self.state != "closed":
            self.state = "closed"
            self._schedule.clear()
            self._board.sessions.pop(self.dialog.id, None)
            self._board.events.append((self, Closed()))

    def _emit(self, event: Event) -> None:
        """Once we have hung up, only `Closed` is news."""
        if not self._leaving:
            self._board.events.append((self, event))
