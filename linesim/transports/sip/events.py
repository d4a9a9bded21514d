"""What the core reports of a session."""

from dataclasses import dataclass

from linesim.transports.sip.message import Response
from linesim.transports.sip.transactions import NoReply


@dataclass(frozen=True)
class Invited:
    """A call has come in, and waits to be answered or rejected."""


@dataclass(frozen=True)
class Progressed:
    response: Response


@dataclass(frozen=True)
class Established:
    """Our INVITE has had its 2xx, or our 2xx its ACK. `sdp` is what that carried."""

    sdp: bytes


@dataclass(frozen=True)
class Failed:
    """Our INVITE was refused or had no reply, or a call that came in was never picked up or acknowledged."""

    cause: Response | NoReply


@dataclass(frozen=True)
class HungUp:
    """The far end sent BYE or CANCEL."""


@dataclass(frozen=True)
class Declined:
    """The far end asked for something in mid-call that we do not do. The call goes on."""

    method: str


@dataclass(frozen=True)
class Pressed:
    """A digit came in an INFO request."""

    digit: str


@dataclass(frozen=True)
class Transferred:
    """The far end handed the call on with REFER, and so is done with it."""

    uri: str


@dataclass(frozen=True)
class Broken:
    """The call ended without anyone hanging up."""

    reason: str


@dataclass(frozen=True)
class Closed:
    """Nothing more is owed or awaited. It is every session's last event."""

    bye_refused: bool = False
    """For want of the right credentials."""


Event = (
    Invited | Progressed | Established | Failed | HungUp | Declined | Pressed | Transferred | Broken | Closed
)
