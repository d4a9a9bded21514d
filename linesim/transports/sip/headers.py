"""A message's header fields, and the few whose structure matters (RFC 3261, section 20)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from linesim.transports.sip.grammar import (
    BLANKS,
    TOKEN,
    Parameters,
    SipSyntaxError,
    format_host_port,
    format_parameters,
    number,
    parse_host_port,
    parse_parameters,
    printable,
    split,
)

Field = tuple[str, str]

_COMPACT = {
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


def canonical(name: str) -> str:
    return _COMPACT.get(name.lower(), name.lower())


def is_uri(text: str) -> bool:
    """Of any scheme: the parties to a SIP call may be `tel:` numbers."""
    return bool(_URI.fullmatch(text)) and not UNSENDABLE.search(text)


@dataclass(frozen=True)
class Headers:
    """In order, and as they were spelt. No field can hold a line break, so none can smuggle in another."""

    fields: tuple[Field, ...]

    def __post_init__(self) -> None:
        for name, value in self.fields:
            if not TOKEN.fullmatch(name):
                raise SipSyntaxError(f'"{printable(name)}" is not a header name')
            if found := UNSENDABLE.search(value):
                raise SipSyntaxError(f"the {printable(name)} header holds the character {found[0]!a}")

    def __iter__(self) -> Iterator[Field]:
        return iter(self.fields)

    def lines(self, name: str) -> list[str]:
        wanted = canonical(name)
        return [value for spelt, value in self.fields if canonical(spelt) == wanted]

    def get(self, name: str) -> str | None:
        return next(iter(self.lines(name)), None)

    def one(self, name: str) -> str:
        values = set(self.lines(name))
        if len(values) != 1 or "" in values:
            raise SipSyntaxError(f"there must be one {name} header")
        return values.pop()

    def items(self, name: str) -> list[str]:
        """A list's members, whether they came on one line or on several."""
        return [item for line in self.lines(name) for item in split(line, ",") if item]

    def without(self, name: str) -> "Headers":
        return Headers(tuple(field for field in self.fields if canonical(field[0]) != canonical(name)))


@dataclass(frozen=True)
class Via:
    transport: str
    host: str
    port: int | None
    parameters: Parameters

    @classmethod
    def parse(cls, text: str) -> "Via":
        hop, *parts = split(text, ";")
        match = _VIA.fullmatch(hop)
        if match is None:
            raise SipSyntaxError(f'"{printable(text)}" is not a Via')
        sent_by = ":".join(part.strip(BLANKS) for part in match[2].split(":"))
        return cls(match[1].upper(), *parse_host_port(sent_by), parse_parameters(parts))

    def __str__(self) -> str:
        sent_by = format_host_port(self.host, self.port)
        return f"SIP/2.0/{self.transport} {sent_by}{format_parameters(self.parameters)}"

    @property
    def branch(self) -> str:
        return dict(self.parameters).get("branch") or ""


@dataclass(frozen=True)
class Address:
    """The value of From, To, Contact or Route."""

    uri: str
    parameters: Parameters = ()
    display_name: str = ""
    """With its quotes, if it had any."""

    @classmethod
    def parse(cls, text: str) -> "Address":
        address, *parts = split(text, ";")
        match = _BRACKETED.fullmatch(address)
        display_name, uri = match.groups() if match else ("", address)
        if not is_uri(uri := uri.strip(BLANKS)):
            raise SipSyntaxError(f'"{printable(text)}" is not an address')
        return cls(uri, parse_parameters(parts), display_name.strip(BLANKS))

    def __str__(self) -> str:
        return f"{self.display_name} <{self.uri}>{format_parameters(self.parameters)}".lstrip(" ")

    @property
    def tag(self) -> str:
        """Empty where there is none."""
        return dict(self.parameters).get("tag") or ""


class CSeq(NamedTuple):
    number: int
    method: str

    @classmethod
    def parse(cls, text: str) -> "CSeq":
        parts = text.split()
        if len(parts) != 2 or not TOKEN.fullmatch(parts[1]):
            raise SipSyntaxError(f'"{printable(text)}" is not a CSeq')
        return cls(number(parts[0], "the CSeq", 2**32 - 1), parts[1])

    def __str__(self) -> str:
        return f"{self.number} {self.method}"
