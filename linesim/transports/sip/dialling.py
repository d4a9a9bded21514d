"""The signalling of a call that we place (RFC 3261, section 13.2)."""

from collections.abc import Iterable

from linesim.transports.sip import expiry
from linesim.transports.sip.asking import Asking
from linesim.transports.sip.dialog import Dialog
from linesim.transports.sip.events import Established, Failed, Progressed
from linesim.transports.sip.headers import Field
from linesim.transports.sip.message import Request, Response
from linesim.transports.sip.peer import Peer
from linesim.transports.sip.renegotiation import Negotiator
from linesim.transports.sip.session import Session, Switchboard
from linesim.transports.sip.transactions import NoReply

MAX_FORKS = 8
MAX_LENGTHENINGS = 3
"""Each proxy on the way may ask for a longer session timer, with a 422."""

_OFFER_REFUSED = (400, 415, 488, 606)  # LiveKit answers 400 when it has no codec or SRTP suite in common


class Dialling(Session):
    def __init__(
        self, board: Switchboard, makings: Dialog, fields: Iterable[Field], offer: bytes, media: Negotiator
    ) -> None:
        super().__init__(board, makings)
        self._makings = makings
        self._fields, self._offer, self._media = tuple(fields), offer, media
        self._acks: dict[str, tuple[Request, Peer]] = {}
        self._lengthenings = 0
        self._send_invite()

    def forget(self) -> None:
        super().forget()
        self._invite.forget()

    @property
    def _interval_s(self) -> int:
        return self._makings.min_se_s or expiry.USUAL_S

    def _send_invite(self) -> None:
        timer = (expiry.Expiry(self._interval_s, "").field, *self._makings.least_interval())
        fields = (*self._makings.introduction(), ("User-Agent", "linesim"), *timer, *self._fields)
        self._invite = Asking(
            self._board.transactions, self._makings, "INVITE", fields, self._offer, self._on_result
        )

    def _abandon(self) -> None:
        self._invite.cancel()

    def _on_result(self, result: Response | NoReply) -> None:
        if isinstance(result, NoReply) or result.status >= 300:
            self._on_failure(result)
        elif result.status < 200:
            self._emit(Progressed(result))
        elif result.to.tag in self._acks:
            self._board.transactions.send(*self._acks[result.to.tag])
        elif len(self._acks) < MAX_FORKS:
            self._on_answer(result)

    def _on_failure(self, cause: Response | NoReply) -> None:
        if isinstance(cause, Response) and not self._leaving and self._mend(cause):
            self._send_invite()
        else:
            self._emit(Failed(cause))
            self._close()

    def _mend(self, refusal: Response) -> bool:
        """Whether the INVITE could be changed into one that may be taken."""
        longer_s = expiry.demanded_s(refusal, self._interval_s)
        if longer_s and self._lengthenings < MAX_LENGTHENINGS:
            self._lengthenings += 1
            self._makings.min_se_s = longer_s
            return True
        if self._wants_sips_contact(refusal):
            self._makings.sips_contact = True
            return True
        if refusal.status in _OFFER_REFUSED and (plainer := self._media.fall_back()):
            self._offer = plainer
            return True
        return False

    def _wants_sips_contact(self, refusal: Response) -> bool:
        """Section 8.1.1.8 has a `sips:` call give a `sips:` Contact, but baresip then never sends its BYE.

        So that form waits for a far end that asks, as with RFC 5630's warning 381.
        """
        asked = refusal.status in (400, 416) or (refusal.headers.get("Warning") or "").startswith("381")
        return asked and self._makings.target.startswith("sips:") and not self._makings.sips_contact

    def _on_answer(self, response: Response) -> None:
        """Section 13.2.2.4: every answer is acknowledged, and one that is not wanted is then hung up on."""
        dialog = self._makings.answered(response)
        ack = self._acks[response.to.tag] = dialog.ack(self._invite.request), dialog.peer
        self._board.transactions.send(*ack)
        if self.state != "early":
            Asking(self._board.transactions, dialog, "BYE")
            return
        self.dialog, self.state = dialog, "established"
        self._board.sessions[dialog.id] = self
        self._allow_changes(self._media, response)
        self._emit(Established(response.sdp))
        if self._leaving:
            self._send_bye()
