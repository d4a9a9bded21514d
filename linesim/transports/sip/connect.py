"""The way in, for `sip:`, `sips:`, `tel:` and `answer:` addresses."""

from linesim.transports.connection import Connection, Target
from linesim.transports.sip.awaited import AwaitedCall
from linesim.transports.sip.destination import call_destination, preferred_codec
from linesim.transports.sip.outgoing import OutgoingSipCall


def connect(target: Target) -> Connection:
    """Checks the address and the settings, with no I/O and no running loop. Raises `LinesimError`."""
    preferred_codec(target)
    if target.address.lower().startswith("answer:"):
        return AwaitedCall(target)
    call_destination(target)
    return OutgoingSipCall(target)
