"""Parses an address such as twilio+wss://host/path, and builds the headers and signatures that are sent to it.

Requests are signed as carriers sign them, so that an agent's own check of signatures can stay on.
"""

import base64
import hmac
import re
import secrets
from dataclasses import dataclass
from urllib.parse import SplitResult, parse_qs, parse_qsl, urlsplit

import httpx

from linesim.config.agent import parse_pcm_rate
from linesim.errors import LinesimError
from linesim.httpclient import redact_url
from linesim.transports.connection import CALL_ID_HEADER, Target
from linesim.transports.websocket.dialects import PCM, PLIVO, TELNYX, TWILIO
from linesim.transports.websocket.signals import Dialect

DIALECTS = {"twilio": TWILIO, "telnyx": TELNYX, "plivo": PLIVO, "pcm": PCM}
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
            return cls(dialect, url, wire_rate(dialect, url))
        except ValueError as error:
            example = f"{name.lower()}+wss://host/path{'?rate=16000' if dialect is PCM else ''}"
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


def wire_rate(dialect: Dialect, url: str) -> int:
    if dialect is not PCM:
        return 8000
    return parse_pcm_rate(parse_qs(urlsplit(url).query, keep_blank_values=True).get("rate", ["16000"])[-1])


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


def twilio_signature(token: str, url: str, form: dict[str, str]) -> dict[str, str]:
    """Return the header that signs the URL and the form."""
    text = _without_login(url).geturl() + "".join(name + value for name, value in sorted(form.items()))
    return {"X-Twilio-Signature": _digest(token, text, "sha1")}


def plivo_signature(token: str, url: str) -> dict[str, str]:
    """Return the headers that sign a stream's URL. Plivo signs it as HTTP, with its query decoded and sorted."""
    parts, nonce = _without_login(url), f"{secrets.randbelow(10**20):020}"
    query = "&".join(map("=".join, sorted(parse_qsl(parts.query, keep_blank_values=True))))
    text = parts._replace(scheme=parts.scheme.replace("ws", "http"), query=query).geturl()
    return {
        "X-Plivo-Signature-V3": _digest(token, f"{text}.{nonce}", "sha256"),
        "X-Plivo-Signature-V3-Nonce": nonce,
    }


def _without_login(url: str) -> SplitResult:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2])


def _digest(token: str, text: str, algorithm: str) -> str:
    return base64.b64encode(hmac.digest(token.encode(), text.encode(), algorithm)).decode()
