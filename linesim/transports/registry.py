"""Which transport an address names. Each is imported only when it is used."""

from collections.abc import Callable
from dataclasses import dataclass

from linesim.errors import LinesimError, suggest_name
from linesim.transports.connection import Connection, Target


@dataclass(frozen=True)
class Transport:
    name: str
    connect: Callable[[Target], Connection]
    """Makes a connection that is not yet open. Raises `LinesimError` for a bad address or setting."""
    rate: int
    """The sample rate at which the line runs, unless a codec is asked for."""
    max_calls: int | None = None


def _sip(target: Target) -> Transport:
    if target.sip_stack == "pjsua2":
        return _pjsip()
    from linesim.transports.sip.connect import connect

    return Transport("sip", connect, 8000)


def _pjsip() -> Transport:
    from linesim.transports.pjsip.call import call_limit, connect

    return Transport("sip", connect, 8000, call_limit())


def _webrtc(target: Target) -> Transport:
    from linesim.transports.webrtc.outgoing import connect

    return Transport("webrtc", connect, 16_000)


def _websocket(target: Target) -> Transport:
    from linesim.transports.websocket.connect import connect, rate

    return Transport(scheme_of(target.address).partition("+")[0], connect, rate(target))


_SCHEMES = {
    **dict.fromkeys(["sip", "sips", "tel", "answer"], _sip),
    **dict.fromkeys(["webrtc+http", "webrtc+https"], _webrtc),
    **dict.fromkeys(["twilio+http", "twilio+https"], _websocket),
    **{f"{kind}+{ws}": _websocket for kind in ("twilio", "telnyx", "plivo", "pcm") for ws in ("ws", "wss")},
}


def scheme_of(address: str) -> str:
    return address.partition(":")[0].lower()


def transport_for(target: Target) -> Transport:
    scheme = scheme_of(target.address)
    if scheme not in _SCHEMES:
        spoken = [name for name in _SCHEMES if name.endswith(f"+{scheme}")]
        hint = f"Say what it speaks: {', '.join(spoken)}." if spoken else suggest_name(scheme, _SCHEMES)
        raise LinesimError(f'linesim cannot place a call to an address that begins "{scheme}:". {hint}')
    return _SCHEMES[scheme](target)
