"""The failures of SIP call set-up. Each message names the problem, and then what to try."""

import errno
import os
import ssl
from collections.abc import Sequence

from linesim.transports import web
from linesim.transports.connection import CallFailed, DialStage
from linesim.transports.sip.authentication import CHALLENGE_STATUSES, parse_challenges
from linesim.transports.sip.destination import SipDestination
from linesim.transports.sip.dialog import Dialog
from linesim.transports.sip.message import SipResponse
from linesim.transports.sip.offer_answer import NegotiationError
from linesim.transports.sip.syntax import format_host_port, printable, redact_uris
from linesim.transports.sip.transactions import NoResponse, Outcome
from linesim.transports.sip.transport import ConnectionLost, SipPeer

RELIABLE_PROVISIONALS = "100rel"

_UNKNOWN_USER = "knows no such user or number ({}). Check the part of the address before the @."
_BUSY = "is busy ({}). Try again later."
_NO_MEDIA = (
    "accepts none of the offered formats ({}). Enable PCMU or PCMA on it, and check whether it needs srtp."
)
_BAD_REQUEST = (
    "rejected the request as malformed ({}), which may mean that it accepts none of the offered audio formats. "
    "Enable PCMU or PCMA on it, and check whether it needs srtp."
)
_SRTP_OVER_TLS = ' A call over TLS requires SRTP by default: srtp = "optional" allows plain audio.'
_BY_STATUS = {
    400: _BAD_REQUEST,
    403: "forbids the call ({}). Check that it allows calls from this machine.",
    404: _UNKNOWN_USER,
    408: "was not reached in time by the proxy in front of it ({}). Is the agent running?",
    410: _UNKNOWN_USER,
    415: _NO_MEDIA,
    480: "is not available ({}). Check that it is running, and registered if it has to be.",
    484: _UNKNOWN_USER,
    486: _BUSY,
    488: _NO_MEDIA,
    503: "cannot take calls now ({}). Check that it has started.",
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
_LOCAL_ERRNOS = (errno.ENETUNREACH, errno.EADDRNOTAVAIL, errno.EPERM)  # The packet never left this machine.


def rejected(response: SipResponse, peer: SipPeer, destination: SipDestination) -> CallFailed:
    status = response.status
    if problem := _authentication_problem(response, destination):
        return CallFailed(f"the agent at {peer} {problem}", "authenticate")
    if status == 421 and (required := response.headers.get_list("Require")):
        return extension_required(
            f"the agent at {peer} refused the call ({_describe_response(response)})", required
        )
    template = _BY_STATUS.get(status) or _BY_CLASS.get(status // 100, _OTHER)
    if template in (_NO_MEDIA, _BAD_REQUEST) and peer.transport == "tls":
        template += _SRTP_OVER_TLS
    stage: DialStage = "authenticate" if status == 403 else "answer"
    return CallFailed(f"the agent at {peer} {template.format(_describe_response(response))}", stage)


def extension_required(what_happened: str, option_tags: Sequence[str]) -> CallFailed:
    """The far end may require any extension, so the lack of it is linesim's and not the agent's."""
    if RELIABLE_PROVISIONALS in map(str.lower, option_tags):
        lacking = "100rel (PRACK, RFC 3262)"
        fix = "Make it optional there: 100rel=yes in Asterisk, or enable-100rel=false in FreeSWITCH."
    else:
        lacking, fix = (
            f'the SIP extension "{printable(", ".join(option_tags), 100)}"',
            "Make it optional there.",
        )
    reason = f"{what_happened}. It requires {lacking}, which linesim does not support. {fix}"
    return CallFailed(reason, "answer", "local")


def nat_advice(dialog: Dialog) -> str | None:
    """Return what to do if a NAT is the likely reason why the far end's packets do not reach us."""
    if not dialog.may_need_public_address:
        return None
    seen = "" if dialog.mapped is None else f", and the far end sees it as {dialog.mapped.host}"
    return (
        f"This machine is probably behind NAT: its address is {dialog.sent_by.host}{seen}. "
        "Set public_address to the address at which the agent reaches it, and forward rtp_ports."
    )


def unacknowledged(dialog: Dialog) -> CallFailed:
    here, advice = dialog.mapped or dialog.sent_by, nat_advice(dialog)
    reason = f"the far end never acknowledged the answer. Check that it can reach {here}."
    return CallFailed(f"{reason} {advice}", "answer", "local") if advice else CallFailed(reason, "answer")


def not_registered(outcome: Outcome, peer: SipPeer, destination: SipDestination) -> CallFailed:
    if isinstance(outcome, NoResponse):
        if outcome.error:
            return unreachable(peer, outcome.error)
        return CallFailed(f"the trunk at {peer} did not reply to REGISTER. Check its address.", "connect")
    refusal = f"refused the registration ({_describe_response(outcome)}). Check that it accepts REGISTER."
    problem = _authentication_problem(outcome, destination) or refusal
    return CallFailed(f"the trunk at {peer} {problem}", "authenticate")


def unreachable(peer: SipPeer, error: OSError) -> CallFailed:
    if isinstance(error, ssl.SSLError):
        return web.connection_failure(f"tls://{format_host_port(peer.host, peer.port)}", error)
    if error.errno == errno.ECONNREFUSED:
        return CallFailed(f"nothing listens at {peer}. Is the agent running?", "connect")
    if isinstance(error, ConnectionLost | ConnectionError):
        return CallFailed(
            f"the connection to {peer} ended before any reply ({str(error) or 'the far end closed it'}). "
            f"Does that port speak SIP over {peer.transport.upper()}?",
            "connect",
        )
    problem = os.strerror(error.errno) if error.errno else error
    reason = f"{peer} cannot be reached ({problem}). Check the address and this machine's network."
    return CallFailed(reason, "connect", "local" if error.errno in _LOCAL_ERRNOS else "remote")


def connection_lost(peer: SipPeer, error: OSError) -> CallFailed:
    return CallFailed(
        f"the connection to {peer} broke before the agent answered ({error}). Its log may say why.", "answer"
    )


def no_response(peer: SipPeer, waited_s: float) -> CallFailed:
    return CallFailed(
        f"no response came from {peer} in {waited_s:g} s. Check the address, that the agent takes SIP over "
        f"{peer.transport.upper()} there, and any firewall on the way.",
        "connect",
    )


def unanswered(peer: SipPeer, waited_s: float, *, rang: bool) -> CallFailed:
    what = "rang, but did not answer" if rang else "received the call, but neither rang nor answered"
    return CallFailed(
        f"the agent at {peer} {what} within {waited_s:g} s. Check that it picks up by itself.", "answer"
    )


def unusable_answer(peer: SipPeer, error: NegotiationError) -> CallFailed:
    return CallFailed(f"the agent at {peer} picked up, but {error}", "answer")


def unknown_host(host: str, error: OSError) -> CallFailed:
    problem = error.strerror or str(error) or "the look-up took too long"
    return CallFailed(f'the host "{host}" was not found ({problem}). Check its spelling.', "resolve")


def no_socket(error: OSError) -> CallFailed:
    reason = (
        f"linesim could not open a port ({error.strerror or error}). This is no fault of the agent's: "
        "place fewer calls at once, or raise the limit on open files."
    )
    return CallFailed(reason, "connect", "local")


def _authentication_problem(response: SipResponse, destination: SipDestination) -> str | None:
    summary, credentials = _describe_response(response), destination.credentials
    if credentials and response.status == 403:
        return (
            f'forbids the request ({summary}). Check the username "{printable(credentials.username)}" and its '
            "password, and that the account may use this caller_id, this number and this machine."
        )
    if response.status not in CHALLENGE_STATUSES:
        return None
    if credentials is None:
        return (
            f"asks for a password ({summary}), and linesim has none for that host. "
            "Give a username and a password in linesim.toml."
        )
    if not parse_challenges(response):
        return f"asks for unsupported authentication ({summary}). Enable MD5 or SHA-256 digest on it."
    return (
        f'refused the username "{printable(credentials.username)}" and its password ({summary}). Check both.'
    )


def _describe_response(response: SipResponse) -> str:
    summary = f"{response.status} {printable(response.phrase)}".rstrip()
    detail = response.headers.get("Contact" if response.status < 400 else "Warning")
    return f"{summary}: {printable(redact_uris(detail), 100)}" if detail else summary
