"""Parses an address such as twilio+wss://host/path, and builds the headers that are sent to it."""

import base64
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx

from linesim.errors import LinesimError
from linesim.httpclient import redact_url
from linesim.transports.connection import CALL_ID_HEADER, Target
from linesim.transports.websocket.dialects.dialect import Dialect
from linesim.transports.websocket.dialects.exotel import EXOTEL
from linesim.transports.websocket.dialects.jambonz import JAMBONZ
from linesim.transports.websocket.dialects.pcm import PCM
from linesim.transports.websocket.dialects.plivo import PLIVO
from linesim.transports.websocket.dialects.telnyx import TELNYX
from linesim.transports.websocket.dialects.twilio import TWILIO
from linesim.transports.websocket.dialects.vonage import VONAGE

DIALECTS = {
    "twilio": TWILIO,
    "telnyx": TELNYX,
    "plivo": PLIVO,
    "exotel": EXOTEL,
    "vonage": VONAGE,
    "jambonz": JAMBONZ,
    "pcm": PCM,
}
SOCKET_SCHEMES = ("ws", "wss")
WEBHOOK_SCHEMES = ("http", "https")

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OWN_HEADERS = re.compile(
    rf"host|upgrade|connection|content-(length|type)|sec-websocket-(key|version|extensions)|{CALL_ID_HEADER}",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class StreamAddress:
    """A parsed address, with the sample rate of the audio on its wire."""

    dialect: Dialect
    url: str
    rate: int

    @classmethod
    def parse(cls, address: str) -> "StreamAddress":
        name, _, url = address.strip().partition("+")
        dialect = DIALECTS.get(name.lower())
        if dialect is None:
            raise LinesimError(f"A WebSocket address begins with {'+, '.join(DIALECTS)}+ and then wss://.")
        try:
            url = normalise_url(url, SOCKET_SCHEMES + (WEBHOOK_SCHEMES if dialect is TWILIO else ()))
            return cls(dialect, url, dialect.read_rate(url))
        except ValueError as error:
            query = f"?{dialect.rate_key}={dialect.default_rate}" if dialect.rate_key else ""
            example = f"{name.lower()}+wss://host/path{query}"
            raise LinesimError(f"The agent's address cannot be called: {error} Write {example}.") from None

    @property
    def is_webhook(self) -> bool:
        return urlsplit(self.url).scheme in WEBHOOK_SCHEMES


def normalise_url(url: str, schemes: tuple[str, ...]) -> str:
    """Return the URL as it is sent. The `ValueError` for a bad one never quotes it, since it may hold a secret."""
    try:
        parsed = httpx.URL(url)
        whole = str(parsed.copy_with(fragment=None, raw_path=parsed.raw_path))
        parts = urlsplit(whole)
        usable = parts.port != 0 and re.fullmatch(rb"[\w.:-]+", (parts.hostname or "").encode("idna"))
    except (httpx.InvalidURL, ValueError):
        raise ValueError("it is not a well-formed URL.") from None
    if parts.scheme not in schemes:
        raise ValueError(f"it does not begin with {':// or '.join(schemes)}://.")
    if not usable:
        raise ValueError("it names no host and port that can be reached.")
    if parts.username is not None and parts.password is None:
        raise ValueError(f"it has a user for {redact_url(whole)}, but no password.")
    return whole


def check_headers(headers: dict[str, str]) -> None:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise LinesimError(f"{name!r} cannot be a header's name. Use letters, digits and hyphens.")
        if _OWN_HEADERS.fullmatch(name):
            raise LinesimError(f"linesim sets the header {name} itself. Take it out of headers.")
        if not (value.isascii() and value.isprintable()):
            raise LinesimError(f"The header {name} may hold only printable ASCII, on one line.")


def headers_for(target: Target, agent_url: str, url: str) -> httpx.Headers:
    """Return the headers for `url`.

    TwiML may lead anywhere, so the user's headers go only to the host that they named, and never less securely.
    """
    headers, settings = httpx.Headers({CALL_ID_HEADER: target.call_id}), target.settings
    named, destination = urlsplit(agent_url), urlsplit(url)
    if destination.hostname != named.hostname or (
        named.scheme == "https" and destination.scheme in ("http", "ws")
    ):
        return headers
    if settings.username is not None:
        credentials = f"{settings.username}:{settings.password or ''}"
        headers["Authorization"] = "Basic " + base64.b64encode(credentials.encode()).decode()
    headers.update(settings.headers)
    if destination.username is not None:
        headers.pop("Authorization", None)  # The URL's own credentials take its place.
    return headers
