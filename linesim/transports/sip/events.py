"""The events that the user agent core reports about a session."""

from dataclasses import dataclass

from linesim.transports.sip.message import SipResponse
from linesim.transports.sip.transactions import Outcome


class SessionEvent:
    """The base class of all events."""


@dataclass(frozen=True)
class InviteReceived(SessionEvent):
    """An INVITE has arrived, and waits to be answered or rejected."""


@dataclass(frozen=True)
class ProvisionalReceived(SessionEvent):
    """Our INVITE received a 1xx response."""

    response: SipResponse


@dataclass(frozen=True)
class SessionEstablished(SessionEvent):
    """Our INVITE received its 2xx, or our 2xx received its ACK. `sdp` is the body of that message."""

    sdp: bytes


@dataclass(frozen=True)
class InviteFailed(SessionEvent):
    """Our INVITE was rejected or timed out, or an incoming one was never answered or acknowledged."""

    outcome: Outcome


@dataclass(frozen=True)
class RemoteHangup(SessionEvent):
    """The far end sent BYE or CANCEL."""


@dataclass(frozen=True)
class RequestRejected(SessionEvent):
    """We rejected a request within the dialog. The call continues."""

    method: str


@dataclass(frozen=True)
class DtmfReceived(SessionEvent):
    """A DTMF digit arrived in an INFO request."""

    digit: str


@dataclass(frozen=True)
class ReferReceived(SessionEvent):
    """The far end transferred the call with REFER, which ends its part in the call."""

    uri: str


@dataclass(frozen=True)
class SessionFailed(SessionEvent):
    """The call ended without either side hanging up."""

    reason: str


@dataclass(frozen=True)
class SessionTerminated(SessionEvent):
    """Every session ends with this event. `bye_refused` means that our BYE failed authentication."""

    bye_refused: bool = False
