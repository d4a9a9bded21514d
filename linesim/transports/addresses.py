"""Which transport an address names. Each is imported only when it is used."""

from collections.abc import Callable
from dataclasses import dataclass

from linesim.errors import LinesimError
from linesim.transports.connection import Connection, Target


@dataclass(frozen=True)
class Transport:
    connect: Callable[[Target], Connection]
    """Makes a connection that is not yet open. Raises `LinesimError` for an address that is not well formed."""
    rate: Callable[[Target], int]
    """The sample rate of its usual codec."""


def _sip() -> Transport:
    from linesim.transports.sip.outgoing import SipCall
    from linesim.transports.sip.uri import SipUri

    def connect(target: Target) -> Connection:
        SipUri.parse(target.address)
        return SipCall(target)

    return Transport(connect, lambda _: 8000)


_SCHEMES = {"sip": _sip}


def transport_for(address: str) -> Transport:
    scheme = address.partition(":")[0].lower()
    if scheme not in _SCHEMES:
        raise LinesimError(f'"{address}" is not an address that linesim can call. Write sip:user@host:port.')
    return _SCHEMES[scheme]()
