"""What a call's signalling does once it has a dialog, whichever side began it."""

import re
from abc import ABC, abstractmethod
from collections import deque
from typing import Literal

from linesim.transports.sip.asking import Asking
from linesim.transports.sip.dialog import CAPABILITIES, Dialog, DialogId
from linesim.transports.sip.digest import CHALLENGED
from linesim.transports.sip.events import Broken, Closed, Declined, Event, HungUp, Pressed, Transferred
from linesim.transports.sip.grammar import SipSyntaxError
from linesim.transports.sip.headers import Address
from linesim.transports.sip.message import Request, Response
from linesim.transports.sip.renegotiation import Negotiator, Renegotiation
from linesim.transports.sip.timers import Schedule, Timers
from linesim.transports.sip.transactions import NoReply, ServerTransaction, Transactions

TRANSFER_GRACE_S = 2.0
"""After a transfer the far end has this long to hang up, so that our BYE does not overtake our NOTIFY."""

_DIGIT = re.compile(rb"(?:\A|signal *=) *(1[0-5]|[0-9A-D*#])\s*$", re.IGNORECASE | re.MULTILINE)
_DIGIT_CODES = dict(zip(map(str, range(10, 16)), "*#ABCD", strict=True))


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
        self.state: Literal["early", "accepted", "established", "transferred", "ending", "closed"] = "early"
        self._board = board
        self._schedule = Schedule(board.timers)
        self._changes: Renegotiation | None = None
        self._leaving = False

    def hang_up(self) -> None:
        """Ends the call in the way that its state allows, now or as soon as it may. `Closed` follows."""
        if self.state == "established":
            self._send_bye()
        elif self.state == "early":
            self._abandon()
        self._leaving = True

    def disconnected(self, reason: str) -> None:
        """Its stream has gone, so there is no one to say goodbye to."""
        self._emit(Broken(reason))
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
        elif self.state != "established" or self._changes is None:
            transaction.respond(491 if self.state in ("early", "accepted") else 481)
        elif method in ("INVITE", "UPDATE"):
            self._changes.serve(transaction)
        elif method == "REFER":
            self._on_refer(transaction)
        elif method == "INFO":
            self._on_info(transaction)
        else:
            transaction.respond(501, CAPABILITIES)
            self._emit(Declined(method))

    def acknowledged(self, ack: Request) -> None:
        """Takes the ACK of a 2xx, which belongs to no transaction."""
        if self._changes is not None and self.state == "established":
            self._changes.acknowledged(ack)

    def forget(self) -> None:
        """Once its endpoint has closed, unties its cycles."""
        self.state, self._changes = "closed", None

    @abstractmethod
    def _abandon(self) -> None:
        """Ends a call that has not been answered."""

    def _allow_changes(self, media: Negotiator, theirs: Request | Response) -> None:
        self._changes = Renegotiation(self._board.transactions, self.dialog, media, self._on_change)
        self._changes.agreed(theirs)

    def _on_change(self, event: Event) -> None:
        self._emit(event)
        if isinstance(event, Broken):
            self.hang_up()

    def _on_refer(self, transaction: ServerTransaction) -> None:
        """RFC 3515. We say that the transfer worked, and never dial its target."""
        refer = transaction.request
        try:
            target = Address.parse(refer.headers.one("Refer-To"))
        except SipSyntaxError:
            transaction.respond(400)
            return
        transaction.respond(202, self.dialog.introduction())
        fields = [
            *self.dialog.introduction(),
            ("Event", f"refer;id={refer.cseq.number}"),
            ("Subscription-State", "terminated;reason=noresource"),
            ("Content-Type", "message/sipfrag;version=2.0"),
        ]
        Asking(self._board.transactions, self.dialog, "NOTIFY", fields, b"SIP/2.0 200 OK\r\n")
        self._emit(Transferred(target.uri))
        self._stop_timers()
        self.state, self._leaving = "transferred", True
        self._schedule.limit(TRANSFER_GRACE_S, self._send_bye)

    def _on_info(self, transaction: ServerTransaction) -> None:
        info = transaction.request
        keyed = info.content_type in ("application/dtmf-relay", "application/dtmf")
        transaction.respond(200 if keyed or not info.body else 415)
        if keyed and (found := _DIGIT.search(info.body)):
            code = found[1].decode().upper()
            self._emit(Pressed(_DIGIT_CODES.get(code, code)))

    def _hung_up(self) -> None:
        if self.state != "ending":
            self._emit(HungUp())
        self._close()

    def _send_bye(self) -> None:
        self.state = "ending"
        self._stop_timers()
        Asking(self._board.transactions, self.dialog, "BYE", on_result=self._on_bye_result)

    def _on_bye_result(self, result: Response | NoReply) -> None:
        self._close(Closed(bye_refused=isinstance(result, Response) and result.status in CHALLENGED))

    def _stop_timers(self) -> None:
        self._schedule.clear()
        if self._changes is not None:
            self._changes.stop()

    def _close(self, event: Closed | None = None) -> None:
        if self.state != "closed":
            self.state = "closed"
            self._stop_timers()
            self._board.sessions.pop(self.dialog.id, None)
            self._board.events.append((self, event or Closed()))

    def _emit(self, event: Event) -> None:
        """Once we have hung up, only `Closed` is news."""
        if not self._leaving:
            self._board.events.append((self, event))
