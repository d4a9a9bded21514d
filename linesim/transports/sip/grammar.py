"""The pieces of syntax that SIP's parts share (RFC 3261, section 25)."""

import ipaddress
import re
from collections.abc import Iterable

from linesim.errors import LinesimError

Parameters = tuple[tuple[str, str | None], ...]
"""In order, with names in lower case. A flag has the value None."""

TOKEN = re.compile(r"[A-Za-z0-9.!%*_+`'~-]+")
BLANKS = " \t"

_HOST_PORT = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([^:\[\]]+))(?::(.*))?")
_HOST_NAME = re.compile(r"(?:[A-Za-z0-9_-]{1,63}\.)*[A-Za-z_][A-Za-z0-9_-]{0,62}\.?|[0-9][A-Za-z0-9_-]{0,62}")
# An unclosed quote or bracket runs to the end, so that no input makes the search start over.
_PIECE = re.compile(r'"(?:[^"\\]|\\.)*"?|<[^>]*>?|[,;]|[^"<,;]+', re.DOTALL)


class SipSyntaxError(LinesimError):
    """Text that is not the SIP message, address or SDP that it should be."""


def printable(text: str, limit: int = 60) -> str:
    """Someone else's text, made fit to be shown in a message of ours."""
    kept = "".join(character for character in text[:limit] if character.isprintable())
    return kept + "..." if len(text) > limit else kept


def number(text: str, what: str, most: int, least: int = 0) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 20 and least <= int(text) <= most):
        raise SipSyntaxError(f'{what} "{printable(text)}" is not a number from {least} to {most}')
    return int(text)


def seconds(text: str) -> int | None:
    """None for what is not a number."""
    try:
        return number(text.strip(BLANKS), "the time", 2**32 - 1)
    except SipSyntaxError:
        return None


def split(text: str, separator: str) -> list[str]:
    """Splits at each comma or semicolon that stands outside quotes and angle brackets."""
    parts: list[list[str]] = [[]]
    for piece in _PIECE.findall(text):
        if piece == separator:
            parts.append([])
        else:
            parts[-1].append(piece)
    return ["".join(part).strip(BLANKS) for part in parts]


def parse_parameters(parts: Iterable[str]) -> Parameters:
    pairs = (part.partition("=") for part in parts if part)
    return tuple(
        (name.strip(BLANKS).lower(), value.strip(BLANKS) if sign else None) for name, sign, value in pairs
    )


def format_parameters(parameters: Parameters) -> str:
    return "".join(f";{name}" if value is None else f";{name}={value}" for name, value in parameters)


def parse_host_port(text: str) -> tuple[str, int | None]:
    """An IPv6 host comes back without its brackets."""
    match = _HOST_PORT.fullmatch(text)
    if match is None or not _is_host(host := match[1] or match[2], bracketed=bool(match[1])):
        raise SipSyntaxError(
            f'"{printable(text)}" is not a host name or an IP address' if text else "it has no host"
        )
    return host, None if match[3] is None else number(match[3], "the port", 65535, least=1)


def format_host_port(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + ("" if port is None else f":{port}")


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """None for a name."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_host_name(host: str) -> bool:
    return len(host) <= 253 and not host.isdigit() and bool(_HOST_NAME.fullmatch(host))


def _is_host(host: str, *, bracketed: bool) -> bool:
    if address := ip_address(host):
        return bracketed == (address.version == 6)
    return not bracketed and is_host_name(host)
