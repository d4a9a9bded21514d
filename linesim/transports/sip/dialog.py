"""A dialog (RFC 3261, section 12): what two ends remember, so that later requests find their way."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from linesim.transports.sip.digest import ANSWER_HEADERS, Login
from linesim.transports.sip.expiry import EXTENSION
from linesim.transports.sip.grammar import SipSyntaxError, printable
from linesim.transports.sip.headers import Address, CSeq, Field, Via
from linesim.transports.sip.message import SDP_TYPE, Request, Response, typed
from linesim.transports.sip.peer import Peer, next_hop
from linesim.transports.sip.plan import USER, party
from linesim.transports.sip.uri import SipUri

DialogId = tuple[str, str, str]
"""The Call-ID, our tag, and theirs."""

CAPABILITIES = (
    ("Allow", "INVITE, ACK, CANCEL, BYE, OPTIONS, UPDATE, INFO, REFER"),
    ("Accept", SDP_TYPE),
    ("Supported", EXTENSION),
)

_BRANCH_COOKIE = "z9hG4bK"  # section 8.1.1.7


@dataclass
class Dialog:
    """Until `remote` has a tag this is only the makings of one, from which the first INVITE is built."""

    call_id: str
    local: Address
    remote: Address
    target: str
    sent_by: Peer
    source: Peer
    """Where the far end is known to be within reach."""
    routes: tuple[str, ...] = ()
    local_sequence: int = 0
    remote_sequence: int = -1
    ours: bool = False
    """We began it."""
    login: Login = field(default_factory=Login)
    user: str = USER
    """The one in our Contact."""
    sips_contact: bool = False
    min_se_s: int | None = None
    """The longest session interval that a 422 has demanded."""

    @classmethod
    def invited(cls, invite: Request, tag: str, sent_by: Peer, source: Peer) -> "Dialog":
        """Section 12.1.1."""
        local = replace(invite.to, parameters=(*invite.to.parameters, ("tag", tag)))
        target = _contact(invite) or invite.from_.uri
        routes = tuple(invite.headers.items("Record-Route"))
        return cls(
            invite.call_id, local, invite.from_, target, sent_by, source, routes, 0, invite.cseq.number
        )

    def answered(self, response: Response) -> "Dialog":
        """Section 12.1.2. One INVITE that forks makes several."""
        routes = tuple(reversed(response.headers.items("Record-Route")))
        return replace(self, remote=response.to, target=_contact(response) or self.target, routes=routes)

    @property
    def id(self) -> DialogId:
        return self.call_id, self.local.tag, self.remote.tag

    @property
    def identity(self) -> dict[str, str]:
        caller, callee = (self.local, self.remote) if self.ours else (self.remote, self.local)
        return {"from": party(caller), "to": party(callee), "sip_call_id": printable(self.call_id, 256)}

    @property
    def peer(self) -> Peer:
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

    def introduction(self) -> list[Field]:
        return [("Contact", f"<{self.contact}>"), *CAPABILITIES]

    def least_interval(self) -> list[Field]:
        return [("Min-SE", str(self.min_se_s))] if self.min_se_s else []

    def retarget(self, message: Request | Response) -> None:
        """Section 12.2: a re-INVITE or an UPDATE may move the far end."""
        self.target = _contact(message) or self.target

    def request(self, method: str, fields: Iterable[Field] = (), body: bytes = b"") -> Request:
        """Section 12.2.1.1."""
        self.local_sequence += 1
        return self._request(CSeq(self.local_sequence, method), fields, body)

    def ack(self, invite: Request) -> Request:
        """Section 13.2.2.4: it has the number and the credentials of its INVITE."""
        proofs = [(name, value) for name, value in invite.headers if name in ANSWER_HEADERS.values()]
        return self._request(CSeq(invite.cseq.number, "ACK"), proofs, b"")

    def _request(self, cseq: CSeq, fields: Iterable[Field], body: bytes) -> Request:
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
        return Request(cseq.method, uri, headers=typed((*own, *fields), body), body=body)

    def admit(self, request: Request) -> bool:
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


def _contact(message: Request | Response) -> str | None:
    uri = _sip_uri(next(iter(message.headers.items("Contact")), ""))
    return None if uri is None else str(uri)


def _sip_uri(address: str) -> SipUri | None:
    """None where it cannot be read: the call must still be ended, as best it can be."""
    try:
        return SipUri.parse(Address.parse(address).uri).for_request()
    except SipSyntaxError:
        return None
