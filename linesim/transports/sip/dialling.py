"""The signalling of a call that we place (RFC 3261, section 13.2)."""

from collections.abc import Iterable

from linesim.transports.sip.dialog import Dialog
from linesim.transports.sip.events import Established, Failed, Progressed
from linesim.transports.sip.headers import Field
from linesim.transports.sip.message import Request, Response
from linesim.transports.sip.peer import Peer
from linesim.transports.sip.session import Session, Switchboard
from linesim.transports.sip.transactions import NoReply

MAX_FORKS = 8


class Dialling(Session):
    def __init__(self, board: Switchboard, makings: Dialog, fields: Iterable[Field], offer: bytes) -> None:
        super().__init__(board, makings)
        self._makings = makings
        self._acks: dict[str, tuple[Request, Peer]] = {}
        invite = makings.request("INVITE", (*self._introduction(), ("User-Agent", "linesim"), *fields), offer)
        self._invite = board.transactions.invite(invite, makings.source, self._on_result)

    def acknowledged(self, ack: Request) -> None:
        """This side has sent no 2xx, so the ACK is a stray."""

    def _abandon(self) -> None:
        self._invite.cancel()

    def _on_result(self, result: Response | NoReply) -> None:
        if isinstance(result, NoReply) or result.status >= 300:
            self._emit(Failed(result))
            self._close()
        elif result.status < 200:
            self._emit(Progressed(result))
        elif result.to.tag in self._acks:
            self._board.transactions.send(*self._acks[result.to.tag])
        elif len(self._acks) < MAX_FORKS:
            self._on_answer(result)

    def _on_answer(self, response: Response) -> None:
        """Section 13.2.2.4: every answer is acknowledged, and one that is not wanted is then hung up on."""
        dialog = self._makings.answered(response)
        ack = self._acks[response.to.tag] = dialog.request("ACK"), dialog.peer
        self._board.transactions.send(*ack)
        if self.state != "early":
            self._board.transactions.request(dialog.request("BYE"), dialog.peer)
            return
        self.dialog, self.state = dialog, "established"
        self._board.sessions[dialog.id] = self
        self._emit(Established(response.sdp))
        if self._leaving:
            self._send_bye()
