"""What the core reports of a session."""

from dataclasses import dataclass

from linesim.transports.sip.message import SipResponse
from linesim.transports.sip.transactions import NoResponse


@dataclass(frozen=True)
class InviteReceived:
    """A call has come in, and waits to be answered or rejected."""


@dataclass(frozen=True)
class ProvisionalReceived:
    response: SipResponse


@dataclass(frozen=True)
class SessionEstablished:
    """Our INVITE has had its 2xx, or our 2xx its ACK. `sdp` is what that carried."""

    sdp: bytes


@dataclass(frozen=True)
class InviteFailed:
    """Our INVITE was refused or had no reply, or a call that came in was never picked up or acknowledged."""

    cause: SipResponse | NoResponse


@dataclass(frozen=True)
class RemoteHangup:
    """The far end sent BYE or CANCEL."""


@dataclass(frozen=True)
class RequestRejected:
    """The far end asked for something in mid-call that we do not do. The call goes on."""

    method: str


@dataclass(frozen=True)
class DtmfReceived:
    """A digit came in an INFO request."""

    digit: str


@dataclass(frozen=True)
class ReferReceived:
    """The far end handed the call on with REFER, and so is done with it."""

    uri: str


@dataclass(frozen=True)
class SessionFailed:
    """The call ended without anyone hanging up."""

    reason: str


@dataclass(frozen=True)
class SessionTerminated:
    """Nothing more is owed or awaited. It is every session's last event."""

    bye_refused: bool = False
    """For want of the right credentials."""


SessionEvent = (
    InviteReceived
    | ProvisionalReceived
    | SessionEstablished
    | InviteFailed
    | RemoteHangup
    | RequestRejected
    | DtmfReceived
    | ReferReceived
    | SessionFailed
    | SessionTerminated
)
