"""Calls Twilio's voice webhook with a signed form, and reads the stream's address from the TwiML that it returns.

A call to a webhook on this machine stays on this machine, even if the TwiML names the agent's public address.
"""

from dataclasses import dataclass, field, replace
from urllib.parse import urljoin, urlsplit
from xml.etree.ElementTree import Element, ParseError

import httpx
import phonenumbers
from defusedxml.ElementTree import fromstring

from linesim.errors import LinesimError
from linesim.httpclient import is_loopback, redact_url
from linesim.transports import web
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.websocket.address import (
    SOCKET_SCHEMES,
    WEBHOOK_SCHEMES,
    StreamAddress,
    headers_for,
    normalise_url,
)
from linesim.transports.websocket.dialects.twilio import DEFAULT_ACCOUNT_SID, twilio_signature
from linesim.transports.websocket.signals import StreamSetup

_MAX_TWIML_BYTES = 64 << 10  # This is Twilio's own limit.
_MAX_REDIRECTS = 5

_IGNORED_VERBS = ("Say", "Play", "Pause", "Gather", "Dial", "Record")


@dataclass(frozen=True)
class TwimlInstruction:
    """Where the TwiML sends the call: to a stream or, with a `redirect_method`, to more TwiML."""

    url: str
    parameters: dict[str, str] = field(default_factory=dict)
    redirect_method: str | None = None
    skipped: tuple[str, ...] = ()


async def find_stream(target: Target, webhook: str, setup: StreamSetup, inbound: Inbound) -> TwimlInstruction:
    """Follow the webhook's TwiML to its stream. Raise `CallFailed` if it leads to none."""
    url, method, origin = webhook, "POST", target.settings.stream_origin
    for _ in range(_MAX_REDIRECTS + 1):
        twiml = await _fetch(target, webhook, method, url, setup, inbound)
        try:
            found = read_twiml(twiml, url)
        except ValueError as error:
            raise CallFailed(f"{redact_url(url)} answered, but {error}", "answer") from None
        if found.skipped:
            verbs = ", ".join(f"<{verb}>" for verb in found.skipped)
            inbound.warn(f"the TwiML has {verbs} before its stream, which linesim does not perform.")
        if found.redirect_method is None:
            return replace(found, url=_stream_url(_without_query(found.url, inbound), webhook, origin))
        url, method = _redirect_url(found.url, webhook, origin), found.redirect_method
    raise CallFailed(
        f"the TwiML of {redact_url(webhook)} redirects more than {_MAX_REDIRECTS} times.", "answer"
    )


def read_twiml(twiml: bytes, source_url: str) -> TwimlInstruction:
    """Return the TwiML's instruction. Raise `ValueError` with a message that follows the word "but"."""
    response, skipped = _parse_response(twiml), dict[str, None]()
    for verb in response:
        if verb.tag == "Connect" and (stream := verb.find("Stream")) is not None:
            given = {each.get("name", ""): each.get("value", "") for each in stream.findall("Parameter")}
            return TwimlInstruction(
                _verb_url("Stream", stream.get("url", ""), SOCKET_SCHEMES), given, None, (*skipped,)
            )
        if verb.tag == "Redirect":
            url = _verb_url("Redirect", verb.text or "", WEBHOOK_SCHEMES, source_url)
            return TwimlInstruction(url, {}, "GET" if verb.get("method") == "GET" else "POST", (*skipped,))
        if verb.tag in ("Reject", "Hangup"):
            raise ValueError(f"its TwiML turns the call away with <{verb.tag}>. Does it know our numbers?")
        if verb.tag in _IGNORED_VERBS:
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


def check_stream_origin(origin: str | None, address: StreamAddress) -> None:
    """Raise `LinesimError` for a `stream_origin` that is malformed, or that would have no effect."""
    if origin is None:
        return
    if not address.is_webhook:
        raise LinesimError(
            "stream_origin applies only to the TwiML of a twilio+http or twilio+https address."
        )
    try:
        parts = urlsplit(normalise_url(origin, SOCKET_SCHEMES))
        if parts.path != "/" or parts.query or parts.username is not None:
            raise ValueError("it holds more than a scheme, a host and a port.")
    except ValueError as error:
        raise LinesimError(
            f"stream_origin cannot be used: {error} Write it like ws://127.0.0.1:7860."
        ) from None


async def _fetch(
    target: Target, webhook: str, method: str, url: str, setup: StreamSetup, inbound: Inbound
) -> bytes:
    form, token = _form(setup), target.settings.auth_token
    if method == "GET":
        url, form = str(httpx.URL(url).copy_merge_params(form)), {}
    headers = headers_for(target, webhook, url)
    if token is not None:
        headers.update(twilio_signature(token, url, form))
    if target.trace:
        inbound.trace("sent", f"{method} {redact_url(url)}")
    reply = await web.request(target, method, url, headers=headers, data=form or None)
    if target.trace:
        inbound.trace("received", f"HTTP {reply.status}, {len(reply.body)} bytes")
    if reply.status in (401, 403):
        advice = "Check auth_token, and that the agent sees this very URL" if token else "Set auth_token"
        reason = f"{web.status_failure(url, reply.status)} Does it check Twilio's signature? {advice}."
        raise CallFailed(reason, "authenticate")
    if not reply.is_success:
        raise web.status_failure(url, reply.status)
    return reply.body


def _form(setup: StreamSetup) -> dict[str, str]:
    return {
        "AccountSid": setup.account or DEFAULT_ACCOUNT_SID,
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
    """Only the country is known. The rest is made up, since a handler may treat an empty field as missing."""
    try:
        parsed = phonenumbers.parse(number)
    except phonenumbers.NumberParseException:
        country = "US"
    else:
        main_country = phonenumbers.region_code_for_country_code(parsed.country_code or 0)
        country = phonenumbers.region_code_for_number(parsed) or main_country
    fields = {"City": "ANYTOWN", "State": "CA", "Zip": "00000", "Country": country}
    return {party + name: value for name, value in fields.items()}


def _parse_response(twiml: bytes) -> Element:
    if len(twiml) > _MAX_TWIML_BYTES:
        raise ValueError(f"its TwiML is larger than {_MAX_TWIML_BYTES >> 10} kB.")
    try:
        root: Element | None = fromstring(twiml.strip(), forbid_dtd=True)
    except (ParseError, ValueError, LookupError):  # The last two mean a DTD or an unknown encoding.
        root = None
    if root is None or root.tag != "Response":
        raise ValueError(
            "not with TwiML: well-formed XML in <Response>. Is that the voice webhook's address?"
        )
    return root


def _verb_url(verb: str, url: str, schemes: tuple[str, ...], base: str = "") -> str:
    try:
        whole = urljoin(base, url.strip())
    except ValueError:
        whole = url
    try:
        return normalise_url(whole, schemes)
    except ValueError as error:
        raise ValueError(f"the URL in its <{verb}> cannot be used: {error}") from None


def _without_query(url: str, inbound: Inbound) -> str:
    parts = urlsplit(url)
    if parts.query:
        inbound.warn("the URL in <Stream> has a query, which Twilio does not send. Use <Parameter> instead.")
    return parts._replace(query="").geturl()


def _stream_url(url: str, webhook: str, stream_origin: str | None) -> str:
    """Return where to open the stream that the TwiML names."""
    if stream_origin is not None:
        return _with_origin(normalise_url(stream_origin, SOCKET_SCHEMES), url)
    if _is_local(webhook) and not _is_local(url):
        raise _leaves_machine_error("Stream", url, webhook)
    return url


def _redirect_url(url: str, webhook: str, stream_origin: str | None) -> str:
    """Return where to fetch the TwiML that a `<Redirect>` names."""
    if _is_local(url) or not _is_local(webhook):
        return url
    if stream_origin is None:
        raise _leaves_machine_error("Redirect", url, webhook)
    return _with_origin(webhook, url) if _is_local(stream_origin) else url


def _leaves_machine_error(verb: str, url: str, webhook: str) -> CallFailed:
    return CallFailed(
        f"the webhook is on this machine, but its <{verb}> points to {_socket_origin(url)}, which may be "
        f'another deployment. To stay here, give the agent stream_origin = "{_socket_origin(webhook)}". '
        f'If that address does lead to this agent, give it stream_origin = "{_socket_origin(url)}".',
        "answer",
    )


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return is_loopback(host) or host in ("0.0.0.0", "::")


def _with_origin(origin: str, url: str) -> str:
    """Return the URL with the origin's scheme, host and port. It keeps its own user and password."""
    there, parts = urlsplit(origin), urlsplit(url)
    login, sign, _ = parts.netloc.rpartition("@")
    return parts._replace(scheme=there.scheme, netloc=login + sign + there.netloc.rpartition("@")[2]).geturl()


def _socket_origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme.replace('http', 'ws')}://{parts.netloc.rpartition('@')[2]}"
