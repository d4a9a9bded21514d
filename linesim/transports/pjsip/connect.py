"""The way in, for calls that PJSIP signals."""

from importlib.util import find_spec

from linesim.errors import LinesimError
from linesim.transports.connection import Connection, Target
from linesim.transports.pjsip.call import CODEC_NAMES, PjsipCall
from linesim.transports.sip.plan import Plan, plan_call, preferred_codec

_MOST_CALLS = 16


def call_limit() -> int:
    """How many calls may run at once. Each has a process of its own, whatever limit PJSIP was built with."""
    return _MOST_CALLS


def connect(target: Target) -> Connection:
    """Checks the address and the settings, with no I/O and no running loop. Raises `LinesimError`."""
    if find_spec("pjsua2") is None:
        raise LinesimError("pjsua2 is not installed. Run pip install '.[pjsua2]' in linesim's checkout.")
    if target.address.lower().startswith("answer:"):
        raise _cannot("take calls")
    plan = plan_call(target)
    _check(target, plan)
    return PjsipCall(target, plan)


def _check(target: Target, plan: Plan) -> None:
    codec = preferred_codec(target)
    if plan.first_hop.transport == "tls":
        raise _cannot("use TLS")
    if target.settings.srtp not in (None, "off"):
        raise _cannot("use SRTP")
    if ":" in plan.first_hop.host + (target.settings.public_address or ""):
        raise _cannot("use IPv6")
    if codec.rtp_name and codec.name not in CODEC_NAMES:
        raise _cannot(f"negotiate {codec.name}")


def _cannot(what: str) -> LinesimError:
    return LinesimError(f"the pjsua2 engine cannot {what}. Use --sip-stack builtin.")
