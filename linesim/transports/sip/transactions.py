"""The core's time. It reads no clock: it is told the time, and says when it next needs telling.

Transactions (RFC 3261, section 17, and RFC 6026): they make up for lost and doubled datagrams.
"""

import heapq
import math
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from linesim.transports.sip.message import SipRequest, SipResponse, build_response
from linesim.transports.sip.syntax import CSeq, HeaderField, Headers
from linesim.transports.sip.transport import SipPeer

# RFC 3261, section 17.1.1.1, and table 4.
T1_S = 0.5
T2_S = 4.0
T4_S = 5.0
TRANSACTION_TIMEOUT_S = 64 * T1_S

_FIRST_SWEEP = 256

MAX_SERVER_TRANSACTIONS = 4096

_State = Literal["trying", "proceeding", "accepted", "completed", "confirmed"]
_ServerKey = tuple[str, str, int | None, str, str, int, str]


@dataclass(order=True)
class Timer:
    due: float
    order: int
    action: Callable[[], None] | None = field(compare=False)

    def cancel(self) -> None:
        self.action = None


class TimerQueue:
    def __init__(self) -> None:
        self.now = 0.0
        self._heap: list[Timer] = []
        self._started = 0
        self._sweep_at = _FIRST_SWEEP

    @property
    def next_deadline(self) -> float | None:
        while self._heap and self._heap[0].action is None:
            heapq.heappop(self._heap)
        return self._heap[0].due if self._heap else None

    def after(self, delay_s: float, action: Callable[[], None]) -> Timer:
        if len(self._heap) >= self._sweep_at:
            self._sweep()
        self._started += 1
        timer = Timer(self.now + delay_s, self._started, action)
        heapq.heappush(self._heap, timer)
        return timer

    def fire(self) -> None:
        while self._heap and self._heap[0].due <= self.now:
            if action := heapq.heappop(self._heap).action:
                action()

    def clear(self) -> None:
        while self._heap:
            self._heap.pop().cancel()

    def _sweep(self) -> None:
        """Or else a flood of requests would leave a cancelled timer each, until its time came."""
        self._heap = sorted(timer for timer in self._heap if timer.action)
        self._sweep_at = 2 * len(self._heap) + _FIRST_SWEEP


class StateTimers:
    """The timers of one state of one thing: a retransmission that backs off, and a time limit."""

    def __init__(self, timers: TimerQueue) -> None:
        self._timers = timers
        self._repeat: Timer | None = None
        self._limit: Timer | None = None

    def repeat(self, action: Callable[[], None], first_s: float = T1_S, longest_s: float = math.inf) -> None:
        def again() -> None:
            self.repeat(action, min(2 * first_s, longest_s), longest_s)
            action()

        if self._repeat:
            self._repeat.cancel()
        self._repeat = self._timers.after(first_s, again)

    def limit(self, delay_s: float, action: Callable[[], None]) -> None:
        if self._limit:
            self._limit.cancel()
        self._limit = self._timers.after(delay_s, action)

    def clear(self) -> None:
        for timer in (self._repeat, self._limit):
            if timer:
                timer.cancel()


@dataclass(frozen=True)
class NoResponse:
    error: OSError | None = None
    """What the network said, or None if the time ran out."""


ResultHandler = Callable[[SipResponse | NoResponse], None]


def new_tag() -> str:
    return secrets.token_hex(8)


class TransactionLayer:
    """All that are under way, and what they have to send."""

    def __init__(self, timers: TimerQueue) -> None:
        self.timers = timers
        self.outbox: list[tuple[bytes, SipPeer]] = []
        self.clients: dict[tuple[str, str], ClientTransaction] = {}
        self.servers: dict[_ServerKey, ServerTransaction] = {}

    def send(self, message: SipRequest | SipResponse, peer: SipPeer) -> None:
        self.outbox.append((bytes(message), peer))

    def request(self, request: SipRequest, peer: SipPeer, on_result: ResultHandler = lambda _: None) -> None:
        self.clients[_client_key(request)] = ClientTransaction(self, request, peer, on_result)

    def invite(
        self, request: SipRequest, peer: SipPeer, on_result: ResultHandler
    ) -> "InviteClientTransaction":
        transaction = self.clients[_client_key(request)] = InviteClientTransaction(
            self, request, peer, on_result
        )
        return transaction

    def serve(self, request: SipRequest, peer: SipPeer) -> "ServerTransaction":
        """When the table is full, the oldest that has had its final response makes room."""
        if len(self.servers) >= MAX_SERVER_TRANSACTIONS:
            next(old for old in self.servers.values() if old.final).terminate()
        transaction = self.servers[_server_key(request, request.method)] = ServerTransaction(
            self, request, peer
        )
        return transaction

    def client_for(self, response: SipResponse) -> "ClientTransaction | None":
        transaction = self.clients.get(_client_key(response))
        return transaction if transaction and transaction.request.call_id == response.call_id else None

    def server_for(self, request: SipRequest, method: str) -> "ServerTransaction | None":
        """ACK and CANCEL find their INVITE by giving its `method`."""
        return self.servers.get(_server_key(request, method))

    def unreachable(self, peer: SipPeer, error: OSError) -> None:
        hopeless = ("trying", "proceeding") if peer.reliable else ("trying",)
        for transaction in tuple(self.clients.values()):
            if transaction.peer == peer and transaction.state in hopeless:
                transaction.fail(error)


class ClientTransaction:
    """Section 17.1.2: any request but INVITE."""

    _longest_interval_s = T2_S

    def __init__(
        self, table: TransactionLayer, request: SipRequest, peer: SipPeer, on_result: ResultHandler
    ) -> None:
        self.request = request
        self.peer = peer
        self.state: _State = "trying"
        self._table = table
        self._on_result = on_result
        self._schedule = StateTimers(table.timers)
        self._send()
        if not peer.reliable:
            self._schedule.repeat(self._send, longest_s=self._longest_interval_s)  # timers A and E
        self._schedule.limit(TRANSACTION_TIMEOUT_S, self.fail)  # timers B and F

    def receive(self, response: SipResponse) -> None:
        if response.status >= 200:
            self._terminate()  # no timer K: a repeat that matches nothing is dropped just the same
            self._on_result(response)
        elif self.state == "trying":
            self.state = "proceeding"
            if not self.peer.reliable:
                self._schedule.repeat(self._send, T2_S, T2_S)

    def fail(self, error: OSError | None = None) -> None:
        self._terminate()
        self._on_result(NoResponse(error))

    def _send(self) -> None:
        self._table.send(self.request, self.peer)

    def _terminate(self) -> None:
        self._schedule.clear()
        del self._table.clients[_client_key(self.request)]


class InviteClientTransaction(ClientTransaction):
    """Section 17.1.1. Every 2xx is passed up, since repeats and forks are for the session to acknowledge."""

    _longest_interval_s = math.inf
    _cancelled = False

    def receive(self, response: SipResponse) -> None:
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

    def _advance(self, response: SipResponse) -> None:
        if response.status >= 200:
            self.state = "accepted" if response.status < 300 else "completed"
            self._schedule.clear()
            self._schedule.limit(TRANSACTION_TIMEOUT_S, self._terminate)  # timers M and D
            if self.state == "completed":
                self._acknowledge(response)
        elif self.state == "trying":
            self.state = "proceeding"
            self._schedule.clear()
            if self._cancelled:
                self._send_cancel()

    def _send_cancel(self) -> None:
        self._table.request(self._derived_request("CANCEL", self.request.headers.one("To")), self.peer)
        self._schedule.limit(TRANSACTION_TIMEOUT_S, self.fail)

    def _acknowledge(self, response: SipResponse) -> None:
        self._table.send(self._derived_request("ACK", response.headers.one("To")), self.peer)

    def _derived_request(self, method: str, to: str) -> SipRequest:
        invite = self.request
        kept = ("Via", "Max-Forwards", "Route", "From", "Call-ID")
        fields = [(name, value) for name in kept for value in invite.headers.lines(name)]
        fields += [("To", to), ("CSeq", str(CSeq(invite.cseq.number, method)))]
        return SipRequest(method, invite.uri, headers=Headers(tuple(fields)))


class ServerTransaction:
    """Sections 17.2.1 and 17.2.2, which differ only in that a final response to INVITE is acknowledged."""

    def __init__(self, table: TransactionLayer, request: SipRequest, peer: SipPeer) -> None:
        self.request = request
        self.peer = peer
        self.state: _State = "trying"
        self.tag = "" if request.to.tag else new_tag()
        """What responses add to the To header."""
        self.on_cancel: Callable[[], None] | None = None
        self._table = table
        self._schedule = StateTimers(table.timers)
        self._last: bytes | None = None

    @property
    def final(self) -> bool:
        return self.state not in ("trying", "proceeding")

    def respond(self, status: int, fields: Iterable[HeaderField] = (), sdp: bytes = b"") -> None:
        self._last = bytes(
            build_response(self.request.headers, status, fields, sdp, self.tag if status > 100 else "")
        )
        self.resend()
        if status < 200:
            self.state = "proceeding"
            return
        invite = self.request.method == "INVITE"
        self.state = "accepted" if invite and status < 300 else "completed"
        self.on_cancel = None
        self._schedule.limit(TRANSACTION_TIMEOUT_S, self.terminate)  # timers H, J and L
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


def _client_key(message: SipRequest | SipResponse) -> tuple[str, str]:
    return message.via.branch, message.cseq.method


def _server_key(request: SipRequest, method: str) -> _ServerKey:
    """Section 17.2.3, with enough beside the branch to tell apart RFC 2543's requests, which have none."""
    via = request.via
    return via.branch, via.host, via.port, request.call_id, request.from_.tag, request.cseq.number, method
