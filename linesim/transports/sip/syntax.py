"""The syntax of SIP URIs and header fields (RFC 3261, sections 19.1, 20 and 25)."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from linesim.config.secrets import REDACTED
from linesim.errors import LinesimError

Parameters = tuple[tuple[str, str | None], ...]
"""Parameters keep their order, and their names are in lower case. A flag has the value None."""

TOKEN = re.compile(r"[A-Za-z0-9.!%*_+`'~-]+")
WHITESPACE = " \t"

_HOST_PORT = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([^:\[\]]+))(?::(.*))?")
_HOST_NAME = re.compile(r"(?:[A-Za-z0-9_-]{1,63}\.)*[A-Za-z_][A-Za-z0-9_-]{0,62}\.?|[0-9][A-Za-z0-9_-]{0,62}")
# An unclosed quote or bracket matches to the end of the text, so that no input causes backtracking.
_LIST_PIECE = re.compile(r'"(?:[^"\\]|\\.)*"?|<[^>]*>?|[,;]|[^"<,;]+', re.DOTALL)

_FORBIDDEN = re.compile(r'[^!-~]|[<>"\\]')
_PASSWORD = re.compile(r"^((?:sips?:)?+[^:@]*:).*@", re.IGNORECASE | re.DOTALL)
SECRET_NAME = r"key|token|secret|passw|pwd|auth|signature|credential|jwt|cookie"
_SECRET_PARTS = (
    re.compile(r"(\bsips?:[^\s:@<>]{0,200}:)[^\s@<>]{1,500}(?=@)", re.IGNORECASE),
    re.compile(r"(\b(?:sips?|https?):[^\s?<>]{0,500}\?)[^\s<>]+", re.IGNORECASE),
    re.compile(rf'(;[\w.-]{{0,40}}(?:{SECRET_NAME})[\w.-]{{0,40}}=)(?:"[^"\n]*"|[^\s;,<>]+)', re.IGNORECASE),
)

HeaderField = tuple[str, str]

_COMPACT_FORMS = {
    "b": "referred-by",
    "c": "content-type",
    "e": "content-encoding",
    "f": "from",
    "i": "call-id",
    "k": "supported",
    "l": "content-length",
    "m": "contact",
    "o": "event",
    "r": "refer-to",
    "s": "subject",
    "t": "to",
    "u": "allow-events",
    "v": "via",
    "x": "session-expires",
}
# Bytes that are not UTF-8 are carried as the surrogates from DC80 to DCFF. No other surrogate can be sent.
UNSENDABLE = re.compile("[\r\n\ud800-\udc7f\udd00-\udfff]")
_VIA = re.compile(rf"SIP\s*/\s*2\.0\s*/\s*({TOKEN.pattern})\s+(\S.*)", re.IGNORECASE | re.ASCII)
_BRACKETED = re.compile(r'("(?:[^"\\]|\\.)*+"[ \t]*|[^"<]*)<([^<>]+)>')
_URI = re.compile(r'[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x20<>"]+')


class SipSyntaxError(LinesimError):
    """A SIP message, URI or SDP body could not be parsed."""


@dataclass(frozen=True)
class SipUri:
    """A SIP or SIPS URI (section 19.1). Every part keeps its percent escapes."""

    host: str
    port: int | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    parameters: Parameters = ()
    headers: str = ""
    scheme: str = "sip"

    @classmethod
    def parse(cls, text: str) -> "SipUri":
        try:
            return cls._parse(text)
        except SipSyntaxError as error:
            shown = printable(_PASSWORD.sub(r"\1***@", text), 100)
            raise SipSyntaxError(
                f'"{shown}" is not a SIP address: {error}. Write it like sip:agent@127.0.0.1:5060.'
            ) from None

    @classmethod
    def try_parse(cls, text: str) -> "SipUri | None":
        try:
            return cls._parse(text)
        except SipSyntaxError:
            return None

    @classmethod
    def _parse(cls, text: str) -> "SipUri":
        if forbidden := _FORBIDDEN.search(text):
            raise SipSyntaxError(f"it holds the character {forbidden[0]!a}")
        scheme, _, rest = text.partition(":")
        if scheme.lower() not in ("sip", "sips"):
            raise SipSyntaxError('it does not start with "sip:"')
        identity, at, rest = rest.rpartition("@")
        user, colon, password = identity.partition(":")
        if "@" in identity or (at and not user):
            raise SipSyntaxError('"@" belongs once, between the user and the host')
        rest, _, headers = rest.partition("?")
        host_port, *parts = rest.split(";")
        host, port = parse_host_port(host_port)
        parameters = parse_parameters(parts)
        return cls(host, port, user or None, password if colon else None, parameters, headers, scheme.lower())

    def __str__(self) -> str:
        password = "" if self.password is None else f":{self.password}"
        identity = f"{self.user}{password}@" if self.user else ""
        place = format_host_port(self.host, self.port) + format_parameters(self.parameters)
        return f"{self.scheme}:{identity}{place}" + (f"?{self.headers}" if self.headers else "")

    @property
    def transport(self) -> str:
        if self.scheme == "sips":
            return "tls"
        return (dict(self.parameters).get("transport") or "udp").lower()

    @property
    def port_or_default(self) -> int:
        return self.port or (5061 if self.transport == "tls" else 5060)

    def for_request(self) -> "SipUri":
        """Return the URI without its password and headers, which must not be sent."""
        return replace(self, password=None, headers="")


@dataclass(frozen=True)
class Headers:
    """Header fields in their original order and spelling. Line breaks are refused, to prevent injection."""

    fields: tuple[HeaderField, ...]
    _values: dict[str, list[str]] = field(init=False, default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name, value in self.fields:
            if not TOKEN.fullmatch(name):
                raise SipSyntaxError(f'"{printable(name)}" is not a header name')
            if found := UNSENDABLE.search(value):
                raise SipSyntaxError(f"the {printable(name)} header holds the character {found[0]!a}")
            self._values.setdefault(canonical_name(name), []).append(value)

    def __iter__(self) -> Iterator[HeaderField]:
        return iter(self.fields)

    def get_all(self, name: str) -> list[str]:
        return list(self._values.get(canonical_name(name), ()))

    def get(self, name: str) -> str | None:
        return next(iter(self.get_all(name)), None)

    def get_one(self, name: str) -> str:
        values = set(self.get_all(name))
        if len(values) != 1 or "" in values:
            raise SipSyntaxError(f"there must be one {name} header")
        return values.pop()

    def get_list(self, name: str) -> list[str]:
        """Return the members of a comma-separated header, whether they came on one line or on several."""
        return [item for line in self.get_all(name) for item in split_unquoted(line, ",") if item]

    def get_addresses(self, name: str) -> list["NameAddr"]:
        """Return the members of an address list, and skip those that cannot be parsed."""
        addresses = []
        for item in self.get_list(name):
            with contextlib.suppress(SipSyntaxError):
                addresses.append(NameAddr.parse(item))
        return addresses

    def without(self, name: str) -> "Headers":
        unwanted = canonical_name(name)
        return Headers(tuple(field for field in self.fields if canonical_name(field[0]) != unwanted))


@dataclass(frozen=True)
class Via:
    """One value of the Via header (section 20.42)."""

    transport: str
    host: str
    port: int | None
    parameters: Parameters

    @classmethod
    def parse(cls, text: str) -> "Via":
        hop, *parts = split_unquoted(text, ";")
        match = _VIA.fullmatch(hop)
        if match is None:
            raise SipSyntaxError(f'"{printable(text)}" is not a Via')
        sent_by = ":".join(part.strip(WHITESPACE) for part in match[2].split(":"))
        return cls(match[1].upper(), *parse_host_port(sent_by), parse_parameters(parts))

    def __str__(self) -> str:
        sent_by = format_host_port(self.host, self.port)
        return f"SIP/2.0/{self.transport} {sent_by}{format_parameters(self.parameters)}"

    @property
    def branch(self) -> str:
        return dict(self.parameters).get("branch") or ""


@dataclass(frozen=True)
class NameAddr:
    """One value of a From, To, Contact or Route header. The display name keeps its quotes."""

    uri: str
    parameters: Parameters = ()
    display_name: str = ""

    @classmethod
    def parse(cls, text: str) -> "NameAddr":
        address, *parts = split_unquoted(text, ";")
        match = _BRACKETED.fullmatch(address)
        display_name, uri = match.groups() if match else ("", address)
        if not is_uri(uri := uri.strip(WHITESPACE)):
            raise SipSyntaxError(f'"{printable(text)}" is not an address')
        return cls(uri, parse_parameters(parts), display_name.strip(WHITESPACE))

    def __str__(self) -> str:
        return f"{self.display_name} <{self.uri}>{format_parameters(self.parameters)}".lstrip(" ")

    @property
    def tag(self) -> str:
        return dict(self.parameters).get("tag") or ""


class CSeq(NamedTuple):
    """The value of the CSeq header (section 20.16)."""

    number: int
    method: str

    @classmethod
    def parse(cls, text: str) -> "CSeq":
        parts = text.split()
        if len(parts) != 2 or not TOKEN.fullmatch(parts[1]):
            raise SipSyntaxError(f'"{printable(text)}" is not a CSeq')
        return cls(parse_number(parts[0], "the CSeq", 2**32 - 1), parts[1])

    def __str__(self) -> str:
        return f"{self.number} {self.method}"


def printable(text: str, limit: int = 60) -> str:
    """Truncate untrusted text and remove its control characters, so that a message can quote it."""
    kept = "".join(character for character in text[:limit] if character.isprintable())
    return kept + "..." if len(text) > limit else kept


def parse_number(text: str, what: str, maximum: int, minimum: int = 0) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 20 and minimum <= int(text) <= maximum):
        raise SipSyntaxError(f'{what} "{printable(text)}" is not a number from {minimum} to {maximum}')
    return int(text)


def parse_seconds(text: str) -> int | None:
    """Return the delta-seconds value, or None if the text is not a number."""
    try:
        return parse_number(text.strip(WHITESPACE), "the time", 2**32 - 1)
    except SipSyntaxError:
        return None


def split_unquoted(text: str, separator: str) -> list[str]:
    """Split at each `separator` (a comma or a semicolon) outside quotes and angle brackets."""
    parts: list[list[str]] = [[]]
    for piece in _LIST_PIECE.findall(text):
        if piece == separator:
            parts.append([])
        else:
            parts[-1].append(piece)
    return ["".join(part).strip(WHITESPACE) for part in parts]


def parse_parameters(parts: Iterable[str]) -> Parameters:
    pairs = (part.partition("=") for part in parts if part)
    return tuple(
        (name.strip(WHITESPACE).lower(), value.strip(WHITESPACE) if sign else None)
        for name, sign, value in pairs
    )


def format_parameters(parameters: Parameters) -> str:
    return "".join(f";{name}" if value is None else f";{name}={value}" for name, value in parameters)


def parse_host_port(text: str) -> tuple[str, int | None]:
    """Return the host and the port. An IPv6 host is returned without its brackets."""
    match = _HOST_PORT.fullmatch(text)
    if match is None or not _is_host(host := match[1] or match[2], bracketed=bool(match[1])):
        raise SipSyntaxError(
            f'"{printable(text)}" is not a host name or an IP address' if text else "it has no host"
        )
    return host, None if match[3] is None else parse_number(match[3], "the port", 65535, minimum=1)


def format_host_port(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + ("" if port is None else f":{port}")


@lru_cache(maxsize=256)
def parse_ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Return the IP address, or None if the host is a name. Each call asks about the same few hosts many times."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_host_name(host: str) -> bool:
    return len(host) <= 253 and not host.isdigit() and bool(_HOST_NAME.fullmatch(host))


def _is_host(host: str, *, bracketed: bool) -> bool:
    if address := parse_ip(host):
        return bracketed == (address.version == 6)
    return not bracketed and is_host_name(host)


def redact_uris(text: str) -> str:
    """Redact the password, the embedded headers and the secret parameters of every URI in the text."""
    for pattern in _SECRET_PARTS:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


@lru_cache(maxsize=256)
def canonical_name(name: str) -> str:
    return _COMPACT_FORMS.get(name.lower(), name.lower())


def is_uri(text: str) -> bool:
    """Return whether the text is a URI of any scheme, since a party to a SIP call may be a `tel:` number."""
    return bool(_URI.fullmatch(text)) and not UNSENDABLE.search(text)


def has_sip_scheme(text: str) -> bool:
    return text.lower().startswith(("sip:", "sips:"))


def with_sip_scheme(text: str) -> str:
    return text if has_sip_scheme(text) else f"sip:{text}"
