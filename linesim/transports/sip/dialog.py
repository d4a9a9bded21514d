"""A dialog (RFC 3261, section 12): what two ends remember, so that later requests find their way.

One request, asked again with credentials for as long as that may help (RFC 3261, section 22.2).
"""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from linesim.transports.sip.authentication import (
    AUTHORIZATION_HEADERS,
    CHALLENGE_STATUSES,
    Authenticator,
    Realm,
)
from linesim.transports.sip.destination import DEFAULT_USER, party_name
from linesim.transports.sip.message import SDP_TYPE, SipRequest, SipResponse, with_content_type
from linesim.transports.sip.session_timer import OPTION_TAG
from linesim.transports.sip.syntax import CSeq, HeaderField, NameAddr, SipSyntaxError, SipUri, Via, printable
from linesim.transports.sip.transactions import (
    InviteClientTransaction,
    NoResponse,
    ResultHandler,
    TransactionLayer,
)
from linesim.transports.sip.transport import SipPeer, next_hop

DialogId = tuple[str, str, str]
"""The Call-ID, our tag, and theirs."""

CAPABILITIES = (
    ("Allow", "INVITE, ACK, CANCEL, BYE, OPTIONS, UPDATE, INFO, REFER"),
    ("Accept", SDP_TYPE),
    ("Supported", OPTION_TAG),
)

_BRANCH_COOKIE = "z9hG4bK"  # section 8.1.1.7

MAX_AUTH_ATTEMPTS = 6
"""A server that calls every nonce stale must not keep us asking."""


@dataclass
class Dialog:
    """Until `remote` has a tag this is only the makings of one, from which the first INVITE is built."""

    call_id: str
    local: NameAddr
    remote: NameAddr
    target: str
    sent_by: SipPeer
    source: SipPeer
    """Where the far end is known to be within reach."""
    routes: tuple[str, ...] = ()
    local_sequence: int = 0
    remote_sequence: int = -1
    ours: bool = False
    """We began it."""
    authenticator: Authenticator = field(default_factory=Authenticator)
    user: str = DEFAULT_USER
    """The one in our Contact."""
    sips_contact: bool = False
    min_se_s: int | None = None
    """The longest session interval that a 422 has demanded."""

    @classmethod
    def invited(cls, invite: SipRequest, tag: str, sent_by: SipPeer, source: SipPeer) -> "Dialog":
        """Section 12.1.1."""
        local = replace(invite.to, parameters=(*invite.to.parameters, ("tag", tag)))
        target = _contact(invite) or invite.from_.uri
        routes = tuple(invite.headers.items("Record-Route"))
        return cls(
            invite.call_id, local, invite.from_, target, sent_by, source, routes, 0, invite.cseq.number
        )

    def answered(self, response: SipResponse) -> "Dialog":
        """Section 12.1.2. One INVITE that forks makes several."""
        routes = tuple(reversed(response.headers.items("Record-Route")))
        return replace(self, remote=response.to, target=_contact(response) or self.target, routes=routes)

    @property
    def id(self) -> DialogId:
        return self.call_id, self.local.tag, self.remote.tag

    @property
    def identity(self) -> dict[str, str]:
        caller, callee = (self.local, self.remote) if self.ours else (self.remote, self.local)
        return {
            "from": party_name(caller),
            "to": party_name(callee),
            "sip_call_id": printable(self.call_id, 256),
        }

    @property
    def peer(self) -> SipPeer:
        """A first request goes where DNS said. Over a stream all do: only that path is open and verified."""
        if self.source.reliable or (self.ours and not self.remote.tag):
            return self.source
        named = _sip_uri(self.routes[0] if self.routes else f"<{self.target}>")
        return self.source if named is None else next_hop(named, self.source)

    @property
    def contact(self) -> str:
        if self.sips_contact:
            return str(SipUri(self.sent_by.host, self.sent_by.port, self.user, scheme="sips"))
        return str(self.sent_by.uri(self.user))

    def contact_fields(self) -> list[HeaderField]:
        return [("Contact", f"<{self.contact}>"), *CAPABILITIES]

    def min_se_fields(self) -> list[HeaderField]:
        return [("Min-SE", str(self.min_se_s))] if self.min_se_s else []

    def refresh_target(self, message: SipRequest | SipResponse) -> None:
        """Section 12.2: a re-INVITE or an UPDATE may move the far end."""
        self.target = _contact(message) or self.target

    def request(self, method: str, fields: Iterable[HeaderField] = (), body: bytes = b"") -> SipRequest:
        """Section 12.2.1.1."""
        self.local_sequence += 1
        return self._request(CSeq(self.local_sequence, method), fields, body)

    def ack(self, invite: SipRequest) -> SipRequest:
        """Section 13.2.2.4: it has the number and the credentials of its INVITE."""
        proofs = [(name, value) for name, value in invite.headers if name in AUTHORIZATION_HEADERS.values()]
        return self._request(CSeq(invite.cseq.number, "ACK"), proofs, b"")

    def _request(self, cseq: CSeq, fields: Iterable[HeaderField], body: bytes) -> SipRequest:
        uri, routes = self._path()
        parameters = (("branch", _BRANCH_COOKIE + secrets.token_hex(12)), ("rport", None))
        via = Via(self.sent_by.transport.upper(), self.sent_by.host, self.sent_by.port, parameters)
        own = [
            ("Via", str(via)),
            ("Max-Forwards", "70"),
            *(("Route", route) for route in routes),
            ("From", str(self.local)),
            ("To", str(self.remote)),
            ("Call-ID", self.call_id),
            ("CSeq", str(cseq)),
        ]
        return SipRequest(cseq.method, uri, headers=with_content_type((*own, *fields), body), body=body)

    def admit(self, request: SipRequest) -> bool:
        """Section 12.2.2: false for a request that is out of order."""
        in_order = request.cseq.number >= self.remote_sequence
        self.remote_sequence = max(self.remote_sequence, request.cseq.number)
        return in_order

    def _path(self) -> tuple[str, tuple[str, ...]]:
        """A proxy without `lr` routes strictly: it expects to find itself in the request line."""
        first = _sip_uri(self.routes[0]) if self.routes else None
        if first is None or "lr" in dict(first.parameters):
            return self.target, self.routes
        return str(first), (*self.routes[1:], f"<{self.target}>")


def _contact(message: SipRequest | SipResponse) -> str | None:
    uri = _sip_uri(next(iter(message.headers.items("Contact")), ""))
    return None if uri is None else str(uri)


def _sip_uri(address: str) -> SipUri | None:
    """None where it cannot be read: the call must still be ended, as best it can be."""
    try:
        return SipUri.parse(NameAddr.parse(address).uri).for_request()
    except SipSyntaxError:
        return None


class AuthenticatedRequest:
    def __init__(
        self,
        transactions: TransactionLayer,
        dialog: Dialog,
        method: str,
        fields: Iterable[HeaderField] = (),
        body: bytes = b"",
        on_result: ResultHandler = lambda _: None,
    ) -> None:
        self._transactions = transactions
        self._dialog = dialog
        self._parts = method, tuple(fields), body
        self._on_result = on_result
        self._answered: set[Realm] = set()
        self._tries_left = MAX_AUTH_ATTEMPTS
        self._invite: InviteClientTransaction | None = None
        self._send()

    def cancel(self) -> None:
        self._tries_left = 0
        if self._invite is not None:
            self._invite.cancel()

    def forget(self) -> None:
        self._invite, self._on_result = None, lambda _: None

    def _send(self) -> None:
        self._tries_left -= 1
        self.request = self._dialog.authenticator.authorize(self._dialog.request(*self._parts))
        if self.request.method == "INVITE":
            self._invite = self._transactions.invite(self.request, self._dialog.peer, self._receive)
        else:
            self._transactions.request(self.request, self._dialog.peer, self._receive)

    def _receive(self, result: SipResponse | NoResponse) -> None:
        if isinstance(result, SipResponse) and self._should_retry(result):
            self._send()
        else:
            self._on_result(result)

    def _should_retry(self, response: SipResponse) -> bool:
        challenged = response.status in CHALLENGE_STATUSES and self._tries_left > 0
        return challenged and self._dialog.authenticator.accept_challenge(response, self._answered)
