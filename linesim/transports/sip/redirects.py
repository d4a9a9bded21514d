"""Where a 3xx sends a call, and whether we go there (RFC 3261, section 8.1.3.4)."""

import contextlib

from linesim.errors import LinesimError
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.sip.barring import refuse_barred
from linesim.transports.sip.grammar import SipSyntaxError, printable
from linesim.transports.sip.headers import Address
from linesim.transports.sip.message import Response
from linesim.transports.sip.plan import Plan
from linesim.transports.sip.uri import SipUri, redact_uris

REDIRECTED = (300, 301, 302)
MAX_REDIRECTS = 4


def follow(plan: Plan, redirect: Response, target: Target, inbound: Inbound) -> Plan:
    """Raises `CallFailed`."""
    try:
        onward = plan.redirected(_destination(plan, redirect, target))
    except LinesimError as error:
        raise CallFailed(
            f"the agent redirected the call ({redirect.status}), but {error}", "answer"
        ) from None
    inbound.note("redirected", to=printable(redact_uris(str(onward.uri)), 200))
    if plan.headers and not onward.headers:
        inbound.warn("the call was redirected to another host, which was not sent the agent's headers.")
    return onward


def _destination(plan: Plan, redirect: Response, target: Target) -> SipUri:
    contacts = sorted(_contacts(redirect), key=_preference, reverse=True)
    for contact in contacts:
        refuse_barred(contact.uri, target)
    named = next((each.uri for each in contacts if each.uri.lower().startswith(("sip:", "sips:"))), None)
    if named is None:
        raise LinesimError("it named no SIP address. Call the place that it means yourself.")
    uri = SipUri.parse(named).for_request()
    if plan.uri.transport == "tls" and uri.transport != "tls":
        shown = printable(redact_uris(str(uri)), 100)
        raise LinesimError(f"{shown} is without TLS. Call that address, if you trust it.")
    return uri


def _contacts(redirect: Response) -> list[Address]:
    found = []
    for item in redirect.headers.items("Contact"):
        with contextlib.suppress(SipSyntaxError):
            found.append(Address.parse(item))
    return found


def _preference(contact: Address) -> float:
    try:
        return float(dict(contact.parameters).get("q") or 1)
    except ValueError:
        return 0
