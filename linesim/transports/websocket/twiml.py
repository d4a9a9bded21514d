"""Reads TwiML: the stream to which it sends a call, and what becomes of the call when that stream ends."""

from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urljoin
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from linesim.transports.websocket.address import SOCKET_SCHEMES, WEBHOOK_SCHEMES, normalise_url
from linesim.transports.websocket.signals import Notice, Transfer

_MAX_TWIML_BYTES = 64 << 10  # This is Twilio's own limit.

_IGNORED_VERBS = ("Say", "Play", "Pause", "Gather", "Dial", "Record")


@dataclass(frozen=True)
class TwimlRequest:
    """The call goes on with the TwiML at another URL."""

    url: str
    method: str
    skipped: tuple[str, ...] = ()


Sequel = Transfer | TwimlRequest | Notice | None
"""What follows a stream. A `Notice` says why that is not known, and None means that Twilio hangs up."""


@dataclass(frozen=True)
class TwimlStream:
    """The call goes to a stream. `skipped` names the verbs before it."""

    url: str
    parameters: dict[str, str]
    sequel: Sequel
    skipped: tuple[str, ...]


def read_twiml(twiml: bytes, source_url: str) -> TwimlStream | TwimlRequest:
    """Return where the TwiML sends a new call. Raise `ValueError` with a message that follows the word "but"."""
    response, skipped = _parse_response(twiml), dict[str, None]()
    for index, verb in enumerate(response):
        if verb.tag == "Connect" and (stream := verb.find("Stream")) is not None:
            given = {each.get("name", ""): each.get("value", "") for each in stream.findall("Parameter")}
            url = _verb_url("Stream", stream.get("url", ""), SOCKET_SCHEMES)
            sequel: Sequel
            if action := verb.get("action"):
                sequel = _request("Connect", action, verb, source_url)
            else:
                sequel = _read_sequel(response[index + 1 :], source_url)
            return TwimlStream(url, given, sequel, (*skipped,))
        if verb.tag == "Redirect":
            url = _verb_url("Redirect", verb.text or "", WEBHOOK_SCHEMES, source_url)
            return TwimlRequest(url, _method(verb), (*skipped,))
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


def read_sequel(twiml: bytes, source_url: str) -> Sequel:
    """Return what the TwiML does with a call whose stream has ended. Raise `ValueError` as `read_twiml` does."""
    return _read_sequel(_parse_response(twiml), source_url) if twiml.strip() else None


def _read_sequel(verbs: Iterable[Element], source_url: str) -> Sequel:
    for verb in verbs:
        match verb.tag:
            case "Dial" | "Refer" | "Enqueue":
                destination = _destination(verb)
                return (
                    Transfer(destination)
                    if destination
                    else Notice(f"its <{verb.tag}> names no destination.")
                )
            case "Redirect":
                return _request("Redirect", verb.text or "", verb, source_url)
            case "Hangup" | "Reject":
                return None
            case "Connect" | "Gather" | "Record" | "Pay":
                return Notice(f"linesim does not perform the <{verb.tag}> that comes next.")
    return None


def _destination(verb: Element) -> str:
    """Return the first number, SIP address, client, conference, queue or workflow that the verb names."""
    for noun in verb:
        named = noun.findtext("Identity") or noun.findtext("ApplicationSid") or noun.text or ""
        if noun.tag != "Task" and named.strip():
            return named.strip().partition("?")[0]  # A SIP address's headers may hold tokens.
    return (verb.text or "").strip() or verb.get("workflowSid", "")


def _request(name: str, url: str, verb: Element, source_url: str) -> TwimlRequest | Notice:
    try:
        return TwimlRequest(_verb_url(name, url, WEBHOOK_SCHEMES, source_url), _method(verb))
    except ValueError as error:
        return Notice(str(error))


def _method(verb: Element) -> str:
    return "GET" if verb.get("method") == "GET" else "POST"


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
