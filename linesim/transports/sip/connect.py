"""Chooses the connection for a `sip:`, `sips:`, `tel:` or `answer:` address."""

from linesim.transports.connection import Connection, Target
from linesim.transports.sip.awaited import AwaitedCall
from linesim.transports.sip.destination import call_destination, preferred_codec
from linesim.transports.sip.outgoing import OutgoingSipCall


def connect(target: Target) -> Connection:
    """Check the address and the settings, without I/O or a running loop. Raise `LinesimError` if one is bad."""
    preferred_codec(target)
    if target.address.lower().startswith("answer:"):
        return AwaitedCall(target)
    call_destination(target)
    return OutgoingSipCall(target)
