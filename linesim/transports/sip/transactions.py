"""SIP transactions and their timers (RFC 3261, section 17, and RFC 6026).

Transactions retransmit lost messages and absorb duplicates. They read no clock: the caller sets the time.
"""

import heapq
import math
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from linesim.transports.sip.message import SipMessage, SipRequest, SipResponse, build_response
from linesim.transports.sip.syntax import CSeq, HeaderField, Headers
from linesim.transports.sip.transport import SipPeer

# These values are from section 17.1.1.1 and table 4.
T1_S = 0.5
T2_S = 4.0
T4_S = 5.0
TRANSACTION_TIMEOUT_S = 64 * T1_S

_MIN_SWEEP_SIZE = 256

MAX_SERVER_TRANSACTIONS = 4096

_State = Literal["trying", "proceeding", "accepted", "completed", "confirmed"]
_ServerKey = tuple[str, str, int | None, str, str, int, str]


@dataclass(frozen=True)
class NoResponse:
    """A request got no final response. `error` is the transport error, or None after a timeout."""

    error: OSError | None = None


Outcome = SipResponse | NoResponse


OutcomeHandler = Callable[[Outcome], None]


@dataclass(order=True)
class _Timer:
    due: float
    order: int
    action: Callable[[], None] | None = field(compare=False)

    def cancel(self) -> None:
        self.action = None


class TimerQueue:
    """All the timers of one user agent, in the order in which they are due."""

    def __init__(self) -> None:
        self.now = 0.0
        self._heap: list[_Timer] = []
        self._started = 0
        self._sweep_at = _MIN_SWEEP_SIZE

    @property
    def next_deadline(self) -> float | None:
        while self._heap and self._heap[0].action is None:
            heapq.heappop(self._heap)
        return self._heap[0].due if self._heap else None

    def after(self, delay_s: float, action: Callable[[], None]) -> _Timer:
        if len(self._heap) >= self._sweep_at:
            self._sweep()
        self._started += 1
        timer = _Timer(self.now + delay_s, self._started, action)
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
        """Drop cancelled timers, or a flood of requests would leave one each until it fell due."""
        self._heap = sorted(timer for timer in self._heap if timer.action)
        self._sweep_at = 2 * len(self._heap) + _MIN_SWEEP_SIZE


class StateTimers:
    """The two timers of one protocol state: a retransmission with exponential backoff, and a timeout."""

    def __init__(self, timers: TimerQueue) -> None:
        self._timers = timers
        self._retransmission: _Timer | None = None
        self._timeout: _Timer | None = None

    def retransmit(self, action: Callable[[], None], first_s: float = T1_S, max_s: float = math.inf) -> None:
        def again() -> None:
            self.retransmit(action, min(2 * first_s, max_s), max_s)
            action()

        if self._retransmission:
            self._retransmission.cancel()
        self._retransmission = self._timers.after(first_s, again)

    def set_timeout(self, delay_s: float, action: Callable[[], None]) -> None:
        if self._timeout:
            self._timeout.cancel()
        self._timeout = self._timers.after(delay_s, action)

    def clear(self) -> None:
        for timer in (self._retransmission, self._timeout):
            if timer:
                timer.cancel()


class TransactionLayer:
    """Holds the transactions in progress, and the messages that wait to be sent."""

    def __init__(self, timers: TimerQueue) -> None:
        self.timers = timers
        self.outbox: list[tuple[bytes, SipPeer]] = []
        self.clients: dict[tuple[str, str], ClientTransaction] = {}
        self.servers: dict[_ServerKey, ServerTransaction] = {}

    def send(self, message: SipMessage, peer: SipPeer) -> None:
        self.outbox.append((bytes(message), peer))

    def serve(self, request: SipRequest, peer: SipPeer) -> "ServerTransaction":
        """Start a server transaction. If the table is full, evict the oldest that has a final response."""
        if len(self.servers) >= MAX_SERVER_TRANSACTIONS:
            next(old for old in self.servers.values() if old.final).terminate()
        transaction = ServerTransaction(self, request, peer)
        self.servers[_server_key(request, request.method)] = transaction
        return transaction

    def client_for(self, response: SipResponse) -> "ClientTransaction | None":
        transaction = self.clients.get(_client_key(response))
        return transaction if transaction and transaction.request.call_id == response.call_id else None

    def server_for(self, request: SipRequest, method: str) -> "ServerTransaction | None":
        """Return the matching transaction. For an ACK or a CANCEL, pass "INVITE" as the method."""
        return self.servers.get(_server_key(request, method))

    def unreachable(self, peer: SipPeer, error: OSError) -> None:
        failing_states = ("trying", "proceeding") if peer.reliable else ("trying",)
        for transaction in tuple(self.clients.values()):
            if transaction.peer == peer and transaction.state in failing_states:
                transaction.fail(error)


class ClientTransaction:
    """A non-INVITE client transaction (section 17.1.2). Creating one sends its request."""

    _max_interval_s = T2_S

    def __init__(
        self, layer: TransactionLayer, request: SipRequest, peer: SipPeer, on_outcome: OutcomeHandler
    ) -> None:
        self.request = request
        self.peer = peer
        self.state: _State = "trying"
        self._layer = layer
        self._on_outcome = on_outcome
        self._timers = StateTimers(layer.timers)
        layer.clients[_client_key(request)] = self
        self._send()
        if not peer.reliable:
            self._timers.retransmit(self._send, max_s=self._max_interval_s)  # timers A and E
        self._timers.set_timeout(TRANSACTION_TIMEOUT_S, self.fail)  # timers B and F

    def receive(self, response: SipResponse) -> None:
        if response.status >= 200:
            self._terminate()  # Timer K is not needed, since an unmatched retransmission is dropped.
            self._on_outcome(response)
        elif self.state == "trying":
            self.state = "proceeding"
            if not self.peer.reliable:
                self._timers.retransmit(self._send, T2_S, T2_S)

    def fail(self, error: OSError | None = None) -> None:
        self._terminate()
        self._on_outcome(NoResponse(error))

    def _send(self) -> None:
        self._layer.send(self.request, self.peer)

    def _terminate(self) -> None:
        self._timers.clear()
        del self._layer.clients[_client_key(self.request)]


class InviteClientTransaction(ClientTransaction):
    """An INVITE client transaction (section 17.1.1). Every 2xx goes to the session, which acknowledges it."""

    _max_interval_s = math.inf
    _cancelled = False

    def receive(self, response: SipResponse) -> None:
        if self.state in ("trying", "proceeding"):
            self._advance(response)
            self._on_outcome(response)
        elif 200 <= response.status < 300:
            self._on_outcome(response)
        elif response.status >= 300 and self.state == "completed":
            self._acknowledge(response)

    def cancel(self) -> None:
        """Send CANCEL only after a 1xx response, so that it cannot overtake the INVITE (section 9.1)."""
        if not self._cancelled and self.state == "proceeding":
            self._send_cancel()
        self._cancelled = True

    def _advance(self, response: SipResponse) -> None:
        if response.status >= 200:
            self.state = "accepted" if response.status < 300 else "completed"
            self._timers.clear()
            self._timers.set_timeout(TRANSACTION_TIMEOUT_S, self._terminate)  # timers M and D
            if self.state == "completed":
                self._acknowledge(response)
        elif self.state == "trying":
            self.state = "proceeding"
            self._timers.clear()
            if self._cancelled:
                self._send_cancel()

    def _send_cancel(self) -> None:
        cancel = self._derived_request("CANCEL", self.request.headers.get_one("To"))
        ClientTransaction(self._layer, cancel, self.peer, lambda _: None)
        self._timers.set_timeout(TRANSACTION_TIMEOUT_S, self.fail)

    def _acknowledge(self, response: SipResponse) -> None:
        self._layer.send(self._derived_request("ACK", response.headers.get_one("To")), self.peer)

    def _derived_request(self, method: str, to: str) -> SipRequest:
        invite = self.request
        copied = ("Via", "Max-Forwards", "Route", "From", "Call-ID")
        fields = [(name, value) for name in copied for value in invite.headers.get_all(name)]
        fields += [("To", to), ("CSeq", str(CSeq(invite.cseq.number, method)))]
        return SipRequest(method, invite.uri, headers=Headers(tuple(fields)))


class ServerTransaction:
    """A server transaction (sections 17.2.1 and 17.2.2). Only an INVITE's final response is acknowledged."""

    def __init__(self, layer: TransactionLayer, request: SipRequest, peer: SipPeer) -> None:
        self.request = request
        self.peer = peer
        self.state: _State = "trying"
        self.tag = "" if request.to.tag else new_tag()
        """Responses add this tag to the To header."""
        self.on_cancel: Callable[[], None] | None = None
        self._layer = layer
        self._timers = StateTimers(layer.timers)
        self._last_response: bytes | None = None

    @property
    def final(self) -> bool:
        return self.state not in ("trying", "proceeding")

    def respond(self, status: int, fields: Iterable[HeaderField] = (), sdp: bytes = b"") -> None:
        tag = self.tag if status > 100 else ""
        self._last_response = bytes(build_response(self.request.headers, status, fields, sdp, tag))
        self.resend()
        if status < 200:
            self.state = "proceeding"
            return
        invite = self.request.method == "INVITE"
        self.state = "accepted" if invite and status < 300 else "completed"
        self.on_cancel = None
        self._timers.set_timeout(TRANSACTION_TIMEOUT_S, self.terminate)  # timers H, J and L
        if invite and self.state == "completed" and not self.peer.reliable:
            self._timers.retransmit(self.resend, max_s=T2_S)  # timer G

    def resend(self) -> None:
        if self._last_response is not None and self.state != "confirmed":
            self._layer.outbox.append((self._last_response, self.peer))

    def acknowledge(self) -> None:
        if self.state == "completed":
            self.state = "confirmed"
            self._timers.clear()
            self._timers.set_timeout(T4_S, self.terminate)  # timer I

    def terminate(self) -> None:
        self._timers.clear()
        del self._layer.servers[_server_key(self.request, self.request.method)]


def new_tag() -> str:
    return secrets.token_hex(8)


def _client_key(message: SipMessage) -> tuple[str, str]:
    return message.via.branch, message.cseq.method


def _server_key(request: SipRequest, method: str) -> _ServerKey:
    """Return the key of section 17.2.3, extended to match RFC 2543 requests, which have no branch."""
    via = request.via
    return via.branch, via.host, via.port, request.call_id, request.from_.tag, request.cseq.number, method
