"""An address such as twilio+wss://host/path, and the headers that go to it."""

import base64
import re
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

import httpx

from linesim.config.websocket import pcm_rate
from linesim.errors import LinesimError
from linesim.transports.connection import CALL_ID_HEADER, Target
from linesim.transports.web import place
from linesim.transports.websocket.dialect import Dialect
from linesim.transports.websocket.pcm import PCM
from linesim.transports.websocket.plivo import PLIVO
from linesim.transports.websocket.telnyx import TELNYX
from linesim.transports.websocket.twilio import TWILIO

DIALECTS = {"twilio": TWILIO, "telnyx": TELNYX, "plivo": PLIVO, "pcm": PCM}
SOCKET_SCHEMES = ("ws", "wss")
WEBHOOK_SCHEMES = ("http", "https")

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OWN_HEADERS = re.compile(
    rf"host|upgrade|connection|content-(length|type)|sec-websocket-(key|version|extensions)|{CALL_ID_HEADER}",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Address:
    dialect: Dialect
    url: str
    rate: int
    """The wire's."""

    @classmethod
    def parse(cls, address: str) -> "Address":
        name, _, url = address.strip().partition("+")
        dialect = DIALECTS.get(name.lower())
        if dialect is None:
            raise LinesimError(f"A WebSocket address begins with {'+, '.join(DIALECTS)}+ and then wss://.")
        try:
            url = checked_url(url, SOCKET_SCHEMES + (WEBHOOK_SCHEMES if dialect is TWILIO else ()))
            return cls(dialect, url, wire_rate(dialect, url))
        except ValueError as error:
            example = f"{name.lower()}+wss://host/path{'?rate=16000' if dialect is PCM else ''}"
            raise LinesimError(f"The agent's address cannot be called: {error} Write {example}.") from None

    @property
    def is_webhook(self) -> bool:
        return urlsplit(self.url).scheme in WEBHOOK_SCHEMES


def checked_url(url: str, schemes: tuple[str, ...]) -> str:
    """As it goes on the wire. Raises `ValueError`, in words that never quote it: it may hold a secret."""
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
        raise ValueError(f"it has a user for {place(whole)}, but no password.")
    return whole


def wire_rate(dialect: Dialect, url: str) -> int:
    if dialect is not PCM:
        return 8000
    return pcm_rate(parse_qs(urlsplit(url).query, keep_blank_values=True).get("rate", ["16000"])[-1])


def check_headers(headers: dict[str, str]) -> None:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise LinesimError(f"{name!r} cannot be a header's name. Use letters, digits and hyphens.")
        if _OWN_HEADERS.fullmatch(name):
            raise LinesimError(f"linesim sets the header {name} itself. Take it out of headers.")
        if not (value.isascii() and value.isprintable()):
            raise LinesimError(f"The header {name} may hold only printable ASCII, on one line.")


def headers_for(target: Target, home: str, url: str) -> httpx.Headers:
    """TwiML may lead anywhere. The user's headers go only to the host that they named, and never less safely."""
    headers, settings = httpx.Headers({CALL_ID_HEADER: target.call_id}), target.settings
    named, there = urlsplit(home), urlsplit(url)
    if there.hostname != named.hostname or (named.scheme == "https" and there.scheme in ("http", "ws")):
        return headers
    if settings.username is not None:
        credentials = f"{settings.username}:{settings.password or ''}"
        headers["Authorization"] = "Basic " + base64.b64encode(credentials.encode()).decode()
    headers.update(settings.headers)
    if there.username is not None:
        headers.pop("Authorization", None)  # the URL's own credentials take its place
    return headers
