"""What the messages of a call have shown so far, and so why it was not answered."""

import errno

from linesim.transports.connection import CallFailed
from linesim.transports.sip import reasons
from linesim.transports.sip.grammar import printable
from linesim.transports.sip.message import Request, Response
from linesim.transports.sip.peer import Peer
from linesim.transports.sip.plan import Plan
from linesim.transports.sip.timers import TIMEOUT_S


class Progress:
    def __init__(self, plan: Plan, peer: Peer) -> None:
        self.peer = peer
        self.call_id: str | None = None
        self.request: Request | None = None
        """The far end's latest."""
        self.sdp = b""
        """The latest answer to our INVITE. After a reliable 183 (RFC 3262), the 200 need not repeat it."""
        self.over = False
        self._plan = plan
        self._response: Response | None = None
        self._rang = False

    @property
    def picked_up(self) -> bool:
        return self._response is not None and 200 <= self._response.status < 300

    def received(self, message: Request | Response) -> bool:
        """False for a message that is no news: another call's, or one that was repeated or overtaken."""
        if message.call_id != self.call_id:
            return False
        if isinstance(message, Request):
            self.request = message
            return True
        if message.cseq.method not in ("INVITE", "UPDATE") or self._is_stale(message):
            return False
        self._response, self._rang = message, self._rang or 100 < message.status < 200
        self.sdp = message.sdp or self.sdp
        return message.status < 300

    def timed_out(self, waited_s: float) -> CallFailed:
        if self._response is None:
            return reasons.silent(self.peer, waited_s)
        return reasons.unanswered(self.peer, waited_s, rang=self._rang)

    def failure(self, cause: str) -> CallFailed:
        """`cause` is PJSIP's status and phrase, which it makes up where the far end gave none."""
        if self._response is not None and self._response.status >= 300:
            return reasons.refused(self._response, self.peer, self._plan)
        status, _, phrase = printable(cause, 100).partition(" ")
        if status == "408":
            return self.timed_out(TIMEOUT_S)
        if self._response is not None:
            return reasons.dropped(self.peer, OSError(phrase))
        refused = "refused" in phrase.lower()
        return reasons.unreachable(
            self.peer, OSError(errno.ECONNREFUSED, phrase) if refused else OSError(phrase)
        )

    def _is_stale(self, response: Response) -> bool:
        if (last := self._response) is None:
            return False
        return response.cseq.number < last.cseq.number + (last.status >= 200)
