"""The door to the core. Bytes and the time go in; bytes, events and a deadline come out.

Whoever drives it calls `set_time` before anything else, and afterwards sends `take_datagrams`, handles each
`next_event`, and arranges to `expire` at `next_deadline`.
"""

import contextlib
import secrets
from collections.abc import Callable, Iterable
from dataclasses import replace

from linesim.transports.sip import expiry
from linesim.transports.sip.answering import Answering
from linesim.transports.sip.dialling import Dialling
from linesim.transports.sip.dialog import CAPABILITIES, Dialog
from linesim.transports.sip.digest import Login
from linesim.transports.sip.events import Event
from linesim.transports.sip.grammar import SipSyntaxError
from linesim.transports.sip.headers import Address, Field
from linesim.transports.sip.message import Request, Response, parse, parse_head, response_to
from linesim.transports.sip.peer import Peer, return_path
from linesim.transports.sip.plan import Plan, user_of
from linesim.transports.sip.registration import Registration
from linesim.transports.sip.renegotiation import Negotiator
from linesim.transports.sip.session import Session, Switchboard
from linesim.transports.sip.transactions import NoReply, OnResult, ServerTransaction, new_tag

MAX_CALLS = 1024
"""Fewer than there may be server transactions, so that calls which ring can never fill that table."""


class UserAgent:
    def __init__(self, address_for: Callable[[Peer], Peer], *, takes_calls: bool) -> None:
        """`address_for` gives our own address, as a peer should use it."""
        self._address_for = address_for
        self.takes_calls = takes_calls
        self._board = Switchboard()
        self._transactions = self._board.transactions
        self._registration: Registration | None = None

    @property
    def next_deadline(self) -> float | None:
        return self._board.timers.next_deadline

    def set_time(self, now: float) -> None:
        """Fires no timer, so that after a stall a reply that was waiting is read before its time-out."""
        self._board.timers.now = now

    def expire(self) -> None:
        self._board.timers.fire()

    def forget(self) -> None:
        self._address_for = lambda peer: peer
        self._board.timers.clear()
        for table in (self._board.sessions, self._transactions.clients, self._transactions.servers):
            table.clear()

    def take_datagrams(self) -> list[tuple[bytes, Peer]]:
        taken, self._transactions.outbox = self._transactions.outbox, []
        return taken

    def next_event(self) -> tuple[Session, Event] | None:
        return self._board.events.popleft() if self._board.events else None

    def dial(
        self, plan: Plan, peer: Peer, offer: bytes, media: Negotiator, fields: Iterable[Field] = ()
    ) -> Dialling:
        caller = plan.caller(self._address_for(peer).host)
        asserted = [("P-Asserted-Identity", f"<{caller}>")] if plan.asserts_identity else []  # RFC 3325
        makings = self._makings(plan, peer, caller, str(plan.uri))
        return Dialling(self._board, makings, (*asserted, *fields, *plan.headers), offer, media)

    def register(self, plan: Plan, peer: Peer, on_result: OnResult) -> Registration:
        makings = replace(self._makings(plan, peer, plan.account, plan.account), user=user_of(plan.account))
        self._registration = Registration(self._transactions, makings, on_result)
        return self._registration

    def unreachable(self, peer: Peer, error: OSError) -> None:
        """A datagram could not be delivered, or a stream has ended."""
        if peer.reliable:
            for session in [each for each in self._board.sessions.values() if each.dialog.source == peer]:
                session.disconnected(f"the SIP connection to {peer} broke in mid-call ({error})")
            if self._registration is not None and self._registration.dialog.source == peer:
                self._registration.disconnected(NoReply(error))
        self._transactions.unreachable(peer, error)

    def _makings(self, plan: Plan, peer: Peer, sender: str, receiver: str) -> Dialog:
        local, remote = Address(sender, (("tag", new_tag()),)), Address(receiver)
        makings = Dialog(secrets.token_hex(16), local, remote, str(plan.uri), self._address_for(peer), peer)
        return replace(makings, routes=plan.routes, ours=True, login=Login(plan.credentials))

    def receive(self, data: bytes, source: Peer) -> None:
        try:
            message = parse(data)
        except SipSyntaxError:
            self._refuse_malformed(data, source)
            return
        if not isinstance(message, Response):
            self._on_request(message, source)
        elif transaction := self._transactions.client_for(message):
            transaction.receive(message)

    def _refuse_malformed(self, data: bytes, source: Peer) -> None:
        """Only what looks like a request, and says where to reply, gets a 400. An ACK never gets a reply."""
        with contextlib.suppress(SipSyntaxError):
            start_line, headers, _ = parse_head(data)
            if not start_line.upper().startswith(("SIP/", "ACK ")):
                headers, peer = return_path(headers, source)
                self._transactions.send(response_to(headers, 400), peer)

    def _on_request(self, request: Request, source: Peer) -> None:
        headers, peer = return_path(request.headers, source)
        request = replace(request, headers=headers)
        if request.method == "ACK":
            self._on_ack(request)
        elif repeated := self._transactions.server_for(request, request.method):
            repeated.resend()
        else:
            self._serve(self._transactions.serve(request, peer))

    def _on_ack(self, ack: Request) -> None:
        transaction = self._transactions.server_for(ack, "INVITE")
        if transaction and transaction.state != "accepted":
            transaction.acknowledge()
        elif session := self._session_of(ack):
            session.acknowledged(ack)

    def _serve(self, transaction: ServerTransaction) -> None:
        """RFC 3261, section 8.2."""
        request = transaction.request
        if request.method == "CANCEL":
            self._on_cancel(transaction)
        elif required := [
            name for name in request.headers.items("Require") if name.lower() != expiry.EXTENSION
        ]:
            transaction.respond(420, [("Unsupported", ", ".join(required))])
        elif session := self._session_of(request):
            session.serve(transaction)
        elif request.to.tag or request.method == "BYE":
            transaction.respond(481)
        elif request.method == "INVITE":
            self._on_invite(transaction)
        else:
            transaction.respond(200 if request.method == "OPTIONS" else 501, CAPABILITIES)

    def _on_cancel(self, cancel: ServerTransaction) -> None:
        """Section 9.2."""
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
        elif len(self._board.sessions) >= MAX_CALLS:
            transaction.respond(503)
        elif self._came_by_another_path(invite):
            transaction.respond(482)
        elif invite.body and not invite.sdp:
            transaction.respond(415, CAPABILITIES)
        elif expiry.too_brief(invite):
            transaction.respond(422, [("Min-SE", str(expiry.MIN_SE_S))])
        else:
            Answering(self._board, transaction, self._address_for(transaction.peer))

    def _came_by_another_path(self, invite: Request) -> bool:
        """Section 8.2.2.2: a proxy that forks can deliver one call twice."""
        wanted = (invite.call_id, invite.from_.tag)
        return any((call_id, theirs) == wanted for call_id, _, theirs in self._board.sessions)

    def _session_of(self, request: Request) -> Session | None:
        return self._board.sessions.get((request.call_id, request.to.tag, request.from_.tag))
