"""Transactions (RFC 3261, section 17, and RFC 6026): they make up for lost and doubled datagrams."""

import math
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from linesim.transports.sip.headers import CSeq, Field, Headers
from linesim.transports.sip.message import Request, Response, response_to
from linesim.transports.sip.peer import Peer
from linesim.transports.sip.timers import T2_S, T4_S, TIMEOUT_S, Schedule, Timers

MAX_SERVER_TRANSACTIONS = 4096

_State = Literal["trying", "proceeding", "accepted", "completed", "confirmed"]
_ServerKey = tuple[str, str, int | None, str, str, int, str]


@dataclass(frozen=True)
class NoReply:
    error: OSError | None = None
    """What the network said, or None if the time ran out."""


OnResult = Callable[[Response | NoReply], None]


def new_tag() -> str:
    return secrets.token_hex(8)


class Transactions:
    """All that are under way, and what they have to send."""

    def __init__(self, timers: Timers) -> None:
        self.timers = timers
        self.outbox: list[tuple[bytes, Peer]] = []
        self.clients: dict[tuple[str, str], ClientTransaction] = {}
        self.servers: dict[_ServerKey, ServerTransaction] = {}

    def send(self, message: Request | Response, peer: Peer) -> None:
        self.outbox.append((bytes(message), peer))

    def request(self, request: Request, peer: Peer, on_result: OnResult = lambda _: None) -> None:
        self.clients[_client_key(request)] = ClientTransaction(self, request, peer, on_result)

    def invite(self, request: Request, peer: Peer, on_result: OnResult) -> "InviteTransaction":
        transaction = self.clients[_client_key(request)] = InviteTransaction(self, request, peer, on_result)
        return transaction

    def serve(self, request: Request, peer: Peer) -> "ServerTransaction":
        """When the table is full, the oldest that has had its final response makes room."""
        if len(self.servers) >= MAX_SERVER_TRANSACTIONS:
            next(old for old in self.servers.values() if old.final).terminate()
        transaction = self.servers[_server_key(request, request.method)] = ServerTransaction(
            self, request, peer
        )
        return transaction

    def client_for(self, response: Response) -> "ClientTransaction | None":
        transaction = self.clients.get(_client_key(response))
        return transaction if transaction and transaction.request.call_id == response.call_id else None

    def server_for(self, request: Request, method: str) -> "ServerTransaction | None":
        """ACK and CANCEL find their INVITE by giving its `method`."""
        return self.servers.get(_server_key(request, method))

    def unreachable(self, peer: Peer, error: OSError) -> None:
        hopeless = ("trying", "proceeding") if peer.reliable else ("trying",)
        for transaction in tuple(self.clients.values()):
            if transaction.peer == peer and transaction.state in hopeless:
                transaction.fail(error)


class ClientTransaction:
    """Section 17.1.2: any request but INVITE."""

    _longest_interval_s = T2_S

    def __init__(self, table: Transactions, request: Request, peer: Peer, on_result: OnResult) -> None:
        self.request = request
        self.peer = peer
        self.state: _State = "trying"
        self._table = table
        self._on_result = on_result
        self._schedule = Schedule(table.timers)
        self._send()
        if not peer.reliable:
            self._schedule.repeat(self._send, longest_s=self._longest_interval_s)  # timers A and E
        self._schedule.limit(TIMEOUT_S, self.fail)  # timers B and F

    def receive(self, response: Response) -> None:
        if response.status >= 200:
            self._terminate()  # no timer K: a repeat that matches nothing is dropped just the same
            self._on_result(response)
        elif self.state == "trying":
            self.state = "proceeding"
            if not self.peer.reliable:
                self._schedule.repeat(self._send, T2_S, T2_S)

    def fail(self, error: OSError | None = None) -> None:
        self._terminate()
        self._on_result(NoReply(error))

    def _send(self) -> None:
        self._table.send(self.request, self.peer)

    def _terminate(self) -> None:
        self._schedule.clear()
        del self._table.clients[_client_key(self.request)]


class InviteTransaction(ClientTransaction):
    """Section 17.1.1. Every 2xx is passed up, since repeats and forks are for the session to acknowledge."""

    _longest_interval_s = math.inf
    _cancelled = False

    def receive(self, response: Response) -> None:
        if self.state in ("trying", "proceeding"):
            self._advance(response)
            self._on_result(response)
        elif 200 <= response.status < 300:
            self._on_result(response)
        elif response.status >= 300 and self.state == "completed":
            self._acknowledge(response)

    def cancel(self) -> None:
        """Section 9.1: a CANCEL waits for a provisional response, lest it overtake the INVITE."""
        if not self._cancelled and self.state == "proceeding":
            self._send_cancel()
        self._cancelled = True

    def _advance(self, response: Response) -> None:
        if response.status >= 200:
            self.state = "accepted" if response.status < 300 else "completed"
            self._schedule.clear()
            self._schedule.limit(TIMEOUT_S, self._terminate)  # timers M and D
            if self.state == "completed":
                self._acknowledge(response)
        elif self.state == "trying":
            self.state = "proceeding"
            self._schedule.clear()
            if self._cancelled:
                self._send_cancel()

    def _send_cancel(self) -> None:
        self._table.request(self._companion("CANCEL", self.request.headers.one("To")), self.peer)
        self._schedule.limit(TIMEOUT_S, self.fail)

    def _acknowledge(self, response: Response) -> None:
        self._table.send(self._companion("ACK", response.headers.one("To")), self.peer)

    def _companion(self, method: str, to: str) -> Request:
        invite = self.request
        kept = ("Via", "Max-Forwards", "Route", "From", "Call-ID")
        fields = [(name, value) for name in kept for value in invite.headers.lines(name)]
        fields += [("To", to), ("CSeq", str(CSeq(invite.cseq.number, method)))]
        return Request(method, invite.uri, headers=Headers(tuple(fields)))


class ServerTransaction:
    """Sections 17.2.1 and 17.2.2, which differ only in that a final response to INVITE is acknowledged."""

    def __init__(self, table: Transactions, request: Request, peer: Peer) -> None:
        self.request = request
        self.peer = peer
        self.state: _State = "trying"
        self.tag = "" if request.to.tag else new_tag()
        """What responses add to the To header."""
        self.on_cancel: Callable[[], None] | None = None
        self._table = table
        self._schedule = Schedule(table.timers)
        self._last: bytes | None = None

    @property
    def final(self) -> bool:
        return self.state not in ("trying", "proceeding")

    def respond(self, status: int, fields: Iterable[Field] = (), sdp: bytes = b"") -> None:
        self._last = bytes(
            response_to(self.request.headers, status, fields, sdp, self.tag if status > 100 else "")
        )
        self.resend()
        if status < 200:
            self.state = "proceeding"
            return
        invite = self.request.method == "INVITE"
        self.state = "accepted" if invite and status < 300 else "completed"
        self.on_cancel = None
        self._schedule.limit(TIMEOUT_S, self.terminate)  # timers H, J and L
        if invite and self.state == "completed" and not self.peer.reliable:
            self._schedule.repeat(self.resend, longest_s=T2_S)  # timer G

    def resend(self) -> None:
        if self._last is not None and self.state != "confirmed":
            self._table.outbox.append((self._last, self.peer))

    def acknowledge(self) -> None:
        if self.state == "completed":
            self.state = "confirmed"
            self._schedule.clear()
            self._schedule.limit(T4_S, self.terminate)  # timer I

    def terminate(self) -> None:
        self._schedule.clear()
        del self._table.servers[_server_key(self.request, self.request.method)]


def _client_key(message: Request | Response) -> tuple[str, str]:
    return message.via.branch, message.cseq.method


def _server_key(request: Request, method: str) -> _ServerKey:
    """Section 17.2.3, with enough beside the branch to tell apart RFC 2543's requests, which have none."""
    via = request.via
    return via.branch, via.host, via.port, request.call_id, request.from_.tag, request.cseq.number, method
