"""Session descriptions (RFC 8866). Every attribute is kept; lines that no call needs are dropped."""

import re
from dataclasses import dataclass

from linesim.config.secrets import REDACTED
from linesim.transports.sip.grammar import SipSyntaxError, number, printable

Attributes = tuple[tuple[str, str | None], ...]
_Lines = list[tuple[str, str]]

MAX_MEDIA = 16

_LINE = re.compile(r"([a-z])=([^\r\0]*)")
_KEY = re.compile(r"(inline:)[^\s|;]+", re.IGNORECASE)
_CONNECTION = re.compile(r"IN +IP[46] +([A-Za-z0-9_.:-]+)(?:/[0-9/]+)?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Media:
    kind: str
    port: int
    protocol: str
    formats: tuple[str, ...]
    host: str | None = None
    attributes: Attributes = ()

    def values(self, name: str) -> list[str]:
        """Of every attribute with that name. A flag's is empty."""
        return [value or "" for each, value in self.attributes if each.lower() == name]

    def format_parameters(self, payload_type: int) -> str:
        """Returns what the `fmtp` attributes say of that payload type."""
        pairs = (value.strip().partition(" ") for value in self.values("fmtp"))
        return ";".join(parameters for kind, _, parameters in pairs if kind == str(payload_type))

    def lines(self) -> list[str]:
        heading = " ".join((self.kind, str(self.port), self.protocol, *self.formats))
        return [f"m={heading}", *_connection_lines(self.host), *_attribute_lines(self.attributes)]


@dataclass(frozen=True)
class Description:
    origin: str
    host: str | None
    media: tuple[Media, ...]
    attributes: Attributes = ()
    timing: str = "0 0"

    @classmethod
    def parse(cls, data: bytes) -> "Description":
        session, *media = _sections(data.decode(errors="replace"))
        if session[:1] != [("v", "0")]:
            raise SipSyntaxError('it does not start with "v=0"')
        if len(media) > MAX_MEDIA:
            raise SipSyntaxError(f"it describes more than {MAX_MEDIA} streams")
        values = dict(session)
        origin, timing = values.get("o", ""), values.get("t", "0 0")
        return cls(origin, _host(session), tuple(map(_media, media)), _attributes(session), timing)

    def __bytes__(self) -> bytes:
        lines = ["v=0", f"o={self.origin}", "s=-", *_connection_lines(self.host), f"t={self.timing}"]
        lines += _attribute_lines(self.attributes)
        lines += (line for media in self.media for line in media.lines())
        return "".join(f"{line}\r\n" for line in lines).encode()


def without_keys(text: str) -> str:
    """Any text that holds SDP, less its SRTP keys."""
    return _KEY.sub(rf"\1{REDACTED}", text)


def network_address(host: str) -> str:
    return f"IN {'IP6' if ':' in host else 'IP4'} {host}"


def _sections(text: str) -> list[_Lines]:
    sections: list[_Lines] = [[]]
    for line in filter(None, map(str.strip, text.split("\n"))):
        match = _LINE.fullmatch(line)
        if match is None:
            raise SipSyntaxError(f'"{printable(without_keys(line))}" is not a line of SDP')
        if match[1] == "m":
            sections.append([])
        sections[-1].append((match[1], match[2]))
    return sections


def _media(lines: _Lines) -> Media:
    heading = lines[0][1].split()
    if len(heading) < 3:
        raise SipSyntaxError(f'"m={printable(lines[0][1])}" does not describe a stream')
    kind, ports, protocol, *formats = heading
    port = number(ports.partition("/")[0], "the port", 65535)
    return Media(kind, port, protocol, tuple(formats), _host(lines), _attributes(lines))


def _host(lines: _Lines) -> str | None:
    value = dict(lines).get("c")
    if value is None:
        return None
    if match := _CONNECTION.fullmatch(value):
        return match[1]
    raise SipSyntaxError(f'"c={printable(value)}" is not an address')


def _attributes(lines: _Lines) -> Attributes:
    pairs = (value.partition(":") for letter, value in lines if letter == "a")
    return tuple((name, value if colon else None) for name, colon, value in pairs)


def _connection_lines(host: str | None) -> list[str]:
    return [] if host is None else [f"c={network_address(host)}"]


def _attribute_lines(attributes: Attributes) -> list[str]:
    return [f"a={name}" if value is None else f"a={name}:{value}" for name, value in attributes]
