"""Why a call that we placed was not answered, in words that say what to try."""

import errno

from linesim.transports.connection import CallFailed
from linesim.transports.sip.grammar import printable
from linesim.transports.sip.message import Response
from linesim.transports.sip.peer import Peer

_CREDENTIALS = (
    "asks for a password ({}), and linesim has none to give. Let it take calls from this machine without one."
)
_UNKNOWN_USER = "knows no such user or number ({}). Check the part of the address before the @."
_BUSY = "is busy ({}). Try again, or place fewer calls at once."
_NO_MEDIA = "takes none of the audio that was offered ({}). Enable PCMU or PCMA on it, over unencrypted RTP."
_BY_STATUS = {
    401: _CREDENTIALS,
    403: "forbids the call ({}). Check that it allows calls from this machine.",
    404: _UNKNOWN_USER,
    407: _CREDENTIALS,
    408: "was not reached in time by the proxy in front of it ({}). Is the agent running?",
    410: _UNKNOWN_USER,
    415: _NO_MEDIA,
    480: "is not available ({}). Check that it is running, and registered if it has to be.",
    484: _UNKNOWN_USER,
    486: _BUSY,
    488: _NO_MEDIA,
    503: "cannot take calls now ({}). Check that it has started, or place fewer calls at once.",
    600: _BUSY,
    603: "declined the call ({}). Its log may say why.",
    604: _UNKNOWN_USER,
    606: _NO_MEDIA,
}
_BY_CLASS = {
    3: "sends its calls elsewhere ({}). Call that address instead.",
    5: "failed while taking the call ({}). Its log should say why.",
}
_OTHER = "refused the call ({}). Its log may say why."


def refused(response: Response, peer: Peer) -> CallFailed:
    status = response.status
    said = f"{status} {printable(response.phrase)}".rstrip()
    if detail := response.headers.get("Contact" if status < 400 else "Warning"):
        said += f": {printable(detail, 100)}"
    template = _BY_STATUS.get(status) or _BY_CLASS.get(status // 100, _OTHER)
    stage_is_login = status in (401, 403, 407)
    return CallFailed(
        f"the agent at {peer} {template.format(said)}", "authenticate" if stage_is_login else "answer"
    )


def unreachable(peer: Peer, error: OSError) -> CallFailed:
    if error.errno == errno.ECONNREFUSED:
        return CallFailed(f"nothing listens at {peer}. Is the agent running?", "connect")
    return CallFailed(
        f"{peer} cannot be reached ({error.strerror}). Check the address and this machine's network.",
        "connect",
    )


def silent(peer: Peer, waited_s: float) -> CallFailed:
    return CallFailed(
        f"no response came from {peer} in {waited_s:g} s. Check the address, that the agent takes SIP over "
        "UDP there, and any firewall on the way.",
        "connect",
    )


def unanswered(peer: Peer, waited_s: float, *, rang: bool) -> CallFailed:
    what = "rang, but did not answer" if rang else "received the call, but neither rang nor answered"
    return CallFailed(
        f"the agent at {peer} {what} within {waited_s:g} s. Check that it picks up by itself.", "answer"
    )


def unknown_host(host: str, error: OSError) -> CallFailed:
    cause = error.strerror or str(error) or "the look-up took too long"
    return CallFailed(f'the host "{host}" was not found ({cause}). Check its spelling.', "resolve")


def unsupported_transport(transport: str) -> CallFailed:
    return CallFailed(
        f"SIP over {printable(transport).upper()} is not supported. "
        "Use the agent's UDP address, like sip:agent@host:5060.",
        "connect",
    )


def no_socket(error: OSError) -> CallFailed:
    return CallFailed(
        f"linesim could not open a UDP port ({error.strerror or error}). This is no fault of the agent's: "
        "place fewer calls at once, or raise the limit on open files.",
        "connect",
    )
