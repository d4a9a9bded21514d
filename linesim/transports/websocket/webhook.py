"""Twilio's voice webhook: a signed form goes in, and TwiML that names the stream comes out."""

from dataclasses import dataclass, field, replace
from urllib.parse import urljoin, urlsplit
from xml.etree.ElementTree import Element, ParseError

import httpx
import phonenumbers
from defusedxml.ElementTree import fromstring

from linesim.transports import web
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.websocket.address import SOCKET_SCHEMES, WEBHOOK_SCHEMES, checked_url, headers_for
from linesim.transports.websocket.dialect import Setup
from linesim.transports.websocket.origins import redirect_url, stream_url
from linesim.transports.websocket.signatures import twilio_signature
from linesim.transports.websocket.twilio import ANY_ACCOUNT

MAX_TWIML_BYTES = 64 << 10  # Twilio's own limit
MOST_REDIRECTS = 5

_UNPERFORMED = ("Say", "Play", "Pause", "Gather", "Dial", "Record")


@dataclass(frozen=True)
class Instruction:
    """Where the TwiML sends the call: to a stream, or to more TwiML."""

    url: str
    parameters: dict[str, str] = field(default_factory=dict)
    redirect_method: str | None = None
    skipped: tuple[str, ...] = ()


async def find_stream(target: Target, home: str, setup: Setup, inbound: Inbound) -> Instruction:
    url, method, origin = home, "POST", target.settings.stream_origin
    for _ in range(MOST_REDIRECTS + 1):
        twiml = await _fetch(target, home, method, url, setup, inbound)
        try:
            found = read_twiml(twiml, url)
        except ValueError as error:
            raise CallFailed(f"{web.place(url)} answered, but {error}", "answer") from None
        if found.skipped:
            verbs = ", ".join(f"<{verb}>" for verb in found.skipped)
            inbound.warn(f"the TwiML has {verbs} before its stream, which linesim does not perform.")
        if found.redirect_method is None:
            return replace(found, url=stream_url(_without_query(found.url, inbound), home, origin))
        url, method = redirect_url(found.url, home, origin), found.redirect_method
    raise CallFailed(f"the TwiML of {web.place(home)} redirects more than {MOST_REDIRECTS} times.", "answer")


def _without_query(url: str, inbound: Inbound) -> str:
    parts = urlsplit(url)
    if parts.query:
        inbound.warn("the URL in <Stream> has a query, which Twilio does not send. Use <Parameter> instead.")
    return parts._replace(query="").geturl()


async def _fetch(target: Target, home: str, method: str, url: str, setup: Setup, inbound: Inbound) -> bytes:
    form, token = _form(setup), target.settings.auth_token
    if method == "GET":
        url, form = str(httpx.URL(url).copy_merge_params(form)), {}
    headers = headers_for(target, home, url)
    if token is not None:
        headers.update(twilio_signature(token, url, form))
    if target.trace:
        inbound.trace("sent", f"{method} {web.place(url)}")
    reply = await web.request(target, method, url, headers=headers, data=form or None)
    if target.trace:
        inbound.trace("received", f"HTTP {reply.status}, {len(reply.body)} bytes")
    if reply.status in (401, 403):
        cure = "Check auth_token, and that the agent sees this very URL" if token else "Set auth_token"
        reason = f"{web.refused(url, reply.status)} Does it check Twilio's signature? {cure}."
        raise CallFailed(reason, "authenticate")
    if not 200 <= reply.status < 300:
        raise web.refused(url, reply.status)
    return reply.body


def _form(setup: Setup) -> dict[str, str]:
    return {
        "AccountSid": setup.account or ANY_ACCOUNT,
        "ApiVersion": "2010-04-01",
        "CallSid": setup.call_sid,
        "CallStatus": "ringing",
        "Direction": "inbound",
        "From": setup.from_number,
        "Caller": setup.from_number,
        "To": setup.to_number,
        "Called": setup.to_number,
        **_location("From", setup.from_number),
        **_location("To", setup.to_number),
    }


def _location(party: str, number: str) -> dict[str, str]:
    """Only the country is known. The rest is made up, since a handler may take an empty field for a missing one."""
    try:
        parsed = phonenumbers.parse(number)
    except phonenumbers.NumberParseException:
        country = "US"
    else:
        main_country = phonenumbers.region_code_for_country_code(parsed.country_code or 0)
        country = phonenumbers.region_code_for_number(parsed) or main_country
    return {
        f"{party}City": "ANYTOWN",
        f"{party}State": "CA",
        f"{party}Zip": "00000",
        f"{party}Country": country,
    }


def read_twiml(twiml: bytes, source_url: str) -> Instruction:
    """Raises `ValueError`, in words that follow "but"."""
    response, skipped = _response(twiml), dict[str, None]()
    for verb in response:
        if verb.tag == "Connect" and (stream := verb.find("Stream")) is not None:
            given = {each.get("name", ""): each.get("value", "") for each in stream.findall("Parameter")}
            return Instruction(
                _url("Stream", stream.get("url", ""), SOCKET_SCHEMES), given, None, (*skipped,)
            )
        if verb.tag == "Redirect":
            url = _url("Redirect", verb.text or "", WEBHOOK_SCHEMES, source_url)
            return Instruction(url, {}, "GET" if verb.get("method") == "GET" else "POST", (*skipped,))
        if verb.tag in ("Reject", "Hangup"):
            raise ValueError(f"its TwiML turns the call away with <{verb.tag}>. Does it know our numbers?")
        if verb.tag in _UNPERFORMED:
            skipped[verb.tag] = None
    if response.find("Connect/ConversationRelay") is not None:
        raise ValueError(
            "its TwiML uses <ConversationRelay>, where Twilio itself listens and speaks. linesim does not "
            "play that part: call the agent's phone number through a trunk."
        )
    if response.find("Dial") is not None:
        raise ValueError(
            "its TwiML passes the call on with <Dial>, which linesim does not perform. "
            "Call the SIP address or the number in it."
        )
    if response.find("Start/Stream") is not None:
        raise ValueError("its <Start><Stream> only listens. For the agent to speak, use <Connect><Stream>.")
    raise ValueError("its TwiML has no <Connect><Stream>, so there is no agent to talk to.")


def _response(twiml: bytes) -> Element:
    if len(twiml) > MAX_TWIML_BYTES:
        raise ValueError(f"its TwiML is larger than {MAX_TWIML_BYTES >> 10} kB.")
    try:
        root: Element | None = fromstring(twiml.strip(), forbid_dtd=True)
    except (ParseError, ValueError, LookupError):  # the last two: what is forbidden, and unknown encodings
        root = None
    if root is None or root.tag != "Response":
        raise ValueError(
            "not with TwiML: well-formed XML in <Response>. Is that the voice webhook's address?"
        )
    return root


def _url(verb: str, url: str, schemes: tuple[str, ...], base: str = "") -> str:
    try:
        whole = urljoin(base, url.strip())
    except ValueError:
        whole = url
    try:
        return checked_url(whole, schemes)
    except ValueError as error:
        raise ValueError(f"the URL in its <{verb}> cannot be used: {error}") from None
