"""Signalling as `--trace` keeps it: without what would let its reader place or overhear a call."""

import re

from linesim.config.secrets import REDACTED
from linesim.transports.connection import CALL_ID_HEADER, Inbound, Target
from linesim.transports.sip.endpoint import Direction
from linesim.transports.sip.grammar import SipSyntaxError
from linesim.transports.sip.headers import canonical
from linesim.transports.sip.message import parse_head
from linesim.transports.sip.uri import SECRET_NAME, redact_uris

_SECRET_HEADER = re.compile(
    rf"(?!(www|proxy)-authenticate$).*({SECRET_NAME}).*|identity|user-to-user|(?!{CALL_ID_HEADER.lower()}$)x-.*"
)
_KEY = re.compile(r"(inline:|^k=|^a=(?:ice-pwd|key-mgmt):)[^\r\n]*", re.IGNORECASE | re.MULTILINE)
_CONTROL = re.compile(r"[^\n\t -~\xa0-\U0010ffff]")


def keep(target: Target, inbound: Inbound, direction: Direction, data: bytes) -> None:
    if target.trace and data.strip():
        inbound.trace(direction, without_secrets(data, set(map(canonical, target.settings.headers))))


def without_secrets(data: bytes, custom: set[str]) -> str:
    """Every X- header counts as custom, since the far end's may hold tokens too."""
    try:
        start_line, headers, body = parse_head(data)
    except SipSyntaxError:
        return f"({len(data)} bytes that are not SIP)"
    lines = [
        f"{name}: {REDACTED if canonical(name) in custom or _SECRET_HEADER.fullmatch(name.lower()) else value}"
        for name, value in headers
    ]
    head = "\n".join([start_line, *lines, "", ""]).encode(errors="surrogateescape")
    text = _CONTROL.sub("", (head + body).decode(errors="replace"))
    return redact_uris(_KEY.sub(rf"\1{REDACTED}", text))
