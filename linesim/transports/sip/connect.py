"""The way in, for `sip:`, `sips:`, `tel:` and `answer:` addresses."""

from linesim.transports.connection import Connection, Target
from linesim.transports.sip.awaited import AwaitedCall
from linesim.transports.sip.outgoing import SipCall
from linesim.transports.sip.plan import plan_call, preferred_codec


def connect(target: Target) -> Connection:
    """Checks the address and the settings, with no I/O and no running loop. Raises `LinesimError`."""
    preferred_codec(target)
    if target.address.lower().startswith("answer:"):
        return AwaitedCall(target)
    plan_call(target)
    return SipCall(target)
