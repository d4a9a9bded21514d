"""Dialogs (RFC 3261, section 12), and the requests that are sent within them."""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from linesim.transports.sip import nat
from linesim.transports.sip.authentication import (
    AUTHORIZATION_HEADERS,
    CHALLENGE_STATUSES,
    Authenticator,
    Realm,
)
from linesim.transports.sip.destination import DEFAULT_USER, party_name
from linesim.transports.sip.message import SDP_TYPE, SipMessage, SipRequest, SipResponse, with_content_type
from linesim.transports.sip.session_timer import OPTION_TAG
from linesim.transports.sip.syntax import CSeq, HeaderField, NameAddr, SipSyntaxError, SipUri, Via, printable
from linesim.transports.sip.transactions import (
    ClientTransaction,
    InviteClientTransaction,
    Outcome,
    OutcomeHandler,
    TransactionLayer,
)
from linesim.transports.sip.transport import SipPeer, next_hop

DialogId = tuple[str, str, str]
"""A dialog is identified by its Call-ID, the local tag and the remote tag."""

CAPABILITIES = (
    ("Allow", "INVITE, ACK, CANCEL, BYE, OPTIONS, UPDATE, INFO, REFER"),
    ("Accept", SDP_TYPE),
    ("Supported", OPTION_TAG),
)

_BRANCH_COOKIE = "z9hG4bK"  # Section 8.1.1.7 defines it.

_MAX_AUTH_ATTEMPTS = 6
"""This stops a server that calls every nonce stale from causing endless retries."""


@dataclass
class Dialog:
    """The state of a dialog. Until `remote` has a tag, it only serves to build the initial request."""

    call_id: str
    local: NameAddr
    remote: NameAddr
    target: str
    sent_by: SipPeer
    source: SipPeer
    """The far end is known to be reachable at this address."""
    routes: tuple[str, ...] = ()
    local_sequence: int = 0
    remote_sequence: int = -1
    is_uac: bool = False
    authenticator: Authenticator = field(default_factory=Authenticator)
    user: str = DEFAULT_USER
    """This is the user part of our Contact."""
    sips_contact: bool = False
    min_se_s: int | None = None
    """This is the longest session interval that a 422 response has required."""
    has_public_host: bool = False
    """The user gave the host of `sent_by` as `public_address`, so no response may replace it."""
    mapped: SipPeer | None = None
    """Behind NAT, the far end sees our requests come from this address."""

    @classmethod
    def from_invite(cls, invite: SipRequest, tag: str, sent_by: SipPeer, source: SipPeer) -> "Dialog":
        """Create the dialog of a UAS (section 12.1.1)."""
        local = replace(invite.to, parameters=(*invite.to.parameters, ("tag", tag)))
        target = _contact(invite) or invite.from_.uri
        routes = tuple(invite.headers.get_list("Record-Route"))
        return cls(
            invite.call_id, local, invite.from_, target, sent_by, source, routes, 0, invite.cseq.number
        )

    def confirmed_by(self, response: SipResponse) -> "Dialog":
        """Create the dialog of a UAC from a 2xx (section 12.1.2). An INVITE that forks creates several."""
        routes = tuple(reversed(response.headers.get_list("Record-Route")))
        return replace(self, remote=response.to, target=_contact(response) or self.target, routes=routes)

    @property
    def id(self) -> DialogId:
        return self.call_id, self.local.tag, self.remote.tag

    @property
    def identity(self) -> dict[str, str]:
        caller, callee = (self.local, self.remote) if self.is_uac else (self.remote, self.local)
        sip_call_id = printable(self.call_id, 256)
        return {"from": party_name(caller), "to": party_name(callee), "sip_call_id": sip_call_id}

    @property
    def peer(self) -> SipPeer:
        """Return the next hop. An initial request, or any over TCP or TLS, takes the open and verified path."""
        if self.source.reliable or (self.is_uac and not self.remote.tag):
            return self.source
        named = _sip_uri(self.routes[0] if self.routes else f"<{self.target}>")
        return self.source if named is None else next_hop(named, self.source)

    @property
    def contact(self) -> str:
        address = self.mapped or self.sent_by
        if self.sips_contact:
            return str(SipUri(address.host, address.port, self.user, scheme="sips"))
        return str(address.uri(self.user))

    @property
    def mapped_media_host(self) -> str | None:
        """Return the NAT's address if it also belongs in our SDP.

        A NAT that changed our SIP port would change the RTP port too. A private address may be that of a load
        balancer in front of the far end, which carries no audio.
        """
        if self.mapped is None or self.mapped.port != self.sent_by.port:
            return None
        return self.mapped.host if nat.is_unroutable(self.sent_by.host, self.mapped.host) else None

    @property
    def may_need_public_address(self) -> bool:
        """Return whether a NAT is known or likely to be in the way, and the user has not given its address."""
        is_mapped = self.mapped is not None and self.mapped.host != self.sent_by.host
        return not self.has_public_host and (
            is_mapped or nat.is_unroutable(self.sent_by.host, self.source.host)
        )

    def learn_address(self, response: SipResponse) -> bool:
        """Take our address from the response's `received` and `rport`, and return whether our Contact changed."""
        seen, before = nat.reported_address(response.via, self.sent_by), self.mapped
        if seen is None or nat.is_unroutable(seen.host, self.sent_by.host):
            return False
        if not self.has_public_host or seen.host == self.sent_by.host:
            self.mapped = None if seen == self.sent_by else seen
        return self.mapped != before

    def contact_fields(self) -> list[HeaderField]:
        return [("Contact", f"<{self.contact}>"), *CAPABILITIES]

    def min_se_fields(self) -> list[HeaderField]:
        return [("Min-SE", str(self.min_se_s))] if self.min_se_s else []

    def refresh_target(self, message: SipMessage) -> None:
        """Take the new remote target from a re-INVITE, an UPDATE or the response to one (section 12.2)."""
        self.target = _contact(message) or self.target

    def request(self, method: str, fields: Iterable[HeaderField] = (), body: bytes = b"") -> SipRequest:
        """Build the next request (section 12.2.1.1)."""
        self.local_sequence += 1
        return self._request(CSeq(self.local_sequence, method), fields, body)

    def ack(self, invite: SipRequest) -> SipRequest:
        """Build the ACK of a 2xx, with the CSeq number and credentials of its INVITE (section 13.2.2.4)."""
        authorization = [each for each in invite.headers if each[0] in AUTHORIZATION_HEADERS.values()]
        return self._request(CSeq(invite.cseq.number, "ACK"), authorization, b"")

    def _request(self, cseq: CSeq, fields: Iterable[HeaderField], body: bytes) -> SipRequest:
        uri, routes = self._uri_and_routes()
        parameters = (("branch", _BRANCH_COOKIE + secrets.token_hex(12)), ("rport", None))
        via = Via(self.sent_by.transport.upper(), self.sent_by.host, self.sent_by.port, parameters)
        mandatory = [
            ("Via", str(via)),
            ("Max-Forwards", "70"),
            *(("Route", route) for route in routes),
            ("From", str(self.local)),
            ("To", str(self.remote)),
            ("Call-ID", self.call_id),
            ("CSeq", str(cseq)),
        ]
        return SipRequest(cseq.method, uri, headers=with_content_type((*mandatory, *fields), body), body=body)

    def accept_cseq(self, request: SipRequest) -> bool:
        """Record the CSeq of the request, and return False if it is out of order (section 12.2.2)."""
        in_order = request.cseq.number >= self.remote_sequence
        self.remote_sequence = max(self.remote_sequence, request.cseq.number)
        return in_order

    def _uri_and_routes(self) -> tuple[str, tuple[str, ...]]:
        """Return the Request-URI and the route set. A strict router (no `lr`) must be the Request-URI."""
        first = _sip_uri(self.routes[0]) if self.routes else None
        if first is None or "lr" in dict(first.parameters):
            return self.target, self.routes
        return str(first), (*self.routes[1:], f"<{self.target}>")


class AuthenticatedRequest:
    """Sends a request, and resends it with credentials when it is challenged (section 22.2)."""

    def __init__(
        self,
        layer: TransactionLayer,
        dialog: Dialog,
        method: str,
        fields: Iterable[HeaderField] = (),
        body: bytes = b"",
        on_outcome: OutcomeHandler = lambda _: None,
        revise: Callable[[SipResponse], tuple[Iterable[HeaderField], bytes]] | None = None,
    ) -> None:
        """`revise` is given each challenge, and returns the fields and the body to resend."""
        self._revise = revise
        self._layer = layer
        self._dialog = dialog
        self._parts = method, tuple(fields), body
        self._on_outcome = on_outcome
        self._answered_realms: set[Realm] = set()
        self._attempts_left = _MAX_AUTH_ATTEMPTS
        self._invite: InviteClientTransaction | None = None
        self._send()

    def cancel(self) -> None:
        self._attempts_left = 0
        if self._invite is not None:
            self._invite.cancel()

    def release(self) -> None:
        self._invite, self._revise, self._on_outcome = None, None, lambda _: None

    def _send(self) -> None:
        self._attempts_left -= 1
        self.request = self._dialog.authenticator.authorize(self._dialog.request(*self._parts))
        if self.request.method == "INVITE":
            self._invite = InviteClientTransaction(
                self._layer, self.request, self._dialog.peer, self._receive
            )
        else:
            ClientTransaction(self._layer, self.request, self._dialog.peer, self._receive)

    def _receive(self, outcome: Outcome) -> None:
        if isinstance(outcome, SipResponse) and self._should_retry(outcome):
            if self._revise is not None:
                fields, body = self._revise(outcome)
                self._parts = self.request.method, tuple(fields), body
            self._send()
        else:
            self._on_outcome(outcome)

    def _should_retry(self, response: SipResponse) -> bool:
        challenged = response.status in CHALLENGE_STATUSES and self._attempts_left > 0
        return challenged and self._dialog.authenticator.accept_challenge(response, self._answered_realms)


def _contact(message: SipMessage) -> str | None:
    uri = _sip_uri(next(iter(message.headers.get_list("Contact")), ""))
    return None if uri is None else str(uri)


def _sip_uri(address: str) -> SipUri | None:
    """Return None if the address cannot be parsed, since the call must still be ended somehow."""
    try:
        return SipUri.parse(NameAddr.parse(address).uri).for_request()
    except SipSyntaxError:
        return None
