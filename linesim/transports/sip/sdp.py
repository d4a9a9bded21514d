"""Session descriptions (RFC 8866), with the payload formats and SRTP keys (RFC 4568) of an audio stream."""

import base64
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from linesim.config.secrets import REDACTED
from linesim.line.codecs import PCMA, PCMU, Codec, with_sdp_limits
from linesim.transports.rtp.packet import PayloadFormats
from linesim.transports.rtp.srtp import SUITES, SrtpKey
from linesim.transports.sip.syntax import SipSyntaxError, parse_number, printable

Attributes = tuple[tuple[str, str | None], ...]
_Lines = list[tuple[str, str]]

_MAX_MEDIA = 16
_DIRECTIONS = ("sendrecv", "sendonly", "recvonly", "inactive")

_LINE = re.compile(r"([a-z])=([^\r\0]*)")
_KEY = re.compile(r"(inline:)[^\s|;]+", re.IGNORECASE)
_CONNECTION = re.compile(r"IN +IP[46] +([A-Za-z0-9_.:-]+)(?:/[0-9/]+)?", re.IGNORECASE | re.ASCII)

G711 = PayloadFormats({0: PCMU, 8: PCMA})

_FIRST_DYNAMIC_TYPE = 96
_FIRST_DTMF_TYPE = 101
# Payload types from 64 to 95 would be mistaken for RTCP (RFC 5761, section 4).
PAYLOAD_TYPES = {str(kind): kind for kind in (*range(64), *range(96, 128))}
_TELEPHONE_EVENT = re.compile(r"telephone-event/([1-9][0-9]{3,5})(?:/1)?", re.IGNORECASE | re.ASCII)
# A key lifetime and optional session parameters are accepted. An MKI or any other parameter is unsupported.
_CRYPTO = re.compile(
    r"([0-9]{1,9}) +(\w+) +inline:([A-Z0-9+/]{40})(?:\|(?:2\^)?[0-9]+)?(?: +(?:WSH=|-)\S+)*",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class MediaDescription:
    """One `m=` section."""

    kind: str
    port: int
    protocol: str
    formats: tuple[str, ...]
    host: str | None = None
    attributes: Attributes = ()

    def values(self, name: str) -> list[str]:
        """Return the value of every attribute with that name. A flag has an empty value."""
        return [value or "" for each, value in self.attributes if each.lower() == name]

    def format_parameters(self, payload_type: int) -> str:
        """Return the `fmtp` parameters of that payload type."""
        pairs = (value.strip().partition(" ") for value in self.values("fmtp"))
        return ";".join(parameters for kind, _, parameters in pairs if kind == str(payload_type))

    def rejected(self) -> "MediaDescription":
        return MediaDescription(self.kind, 0, self.protocol, self.formats[:1])

    def lines(self) -> list[str]:
        heading = " ".join((self.kind, str(self.port), self.protocol, *self.formats))
        return [f"m={heading}", *_connection_lines(self.host), *_attribute_lines(self.attributes)]


@dataclass(frozen=True)
class SessionDescription:
    """An SDP body. It keeps every attribute, and drops the other lines that a call does not need."""

    origin: str
    host: str | None
    media: tuple[MediaDescription, ...]
    attributes: Attributes = ()
    timing: str = "0 0"

    @classmethod
    def parse(cls, data: bytes) -> "SessionDescription":
        session, *media = _split_sections(data.decode(errors="replace"))
        if session[:1] != [("v", "0")]:
            raise SipSyntaxError('it does not start with "v=0"')
        if len(media) > _MAX_MEDIA:
            raise SipSyntaxError(f"it describes more than {_MAX_MEDIA} streams")
        values = dict(session)
        origin, timing = values.get("o", ""), values.get("t", "0 0")
        host, streams = _parse_connection(session), tuple(map(_parse_media, media))
        return cls(origin, host, streams, _parse_attributes(session), timing)

    def direction_of(self, stream: MediaDescription) -> str:
        """Return the stream's direction attribute, from the point of view of the end that wrote it."""
        names = (name for name, _ in stream.attributes + self.attributes)
        return next((name for name in names if name in _DIRECTIONS), "sendrecv")

    def __bytes__(self) -> bytes:
        lines = ["v=0", f"o={self.origin}", "s=-", *_connection_lines(self.host), f"t={self.timing}"]
        lines += _attribute_lines(self.attributes)
        lines += (line for media in self.media for line in media.lines())
        return "".join(f"{line}\r\n" for line in lines).encode()


class CryptoAttribute(NamedTuple):
    """The value of an `a=crypto` attribute (RFC 4568, section 9.1)."""

    tag: str
    key: SrtpKey

    def __str__(self) -> str:
        return f"{self.tag} {self.key.suite} inline:{base64.b64encode(self.key.secret).decode()}"


def network_address(host: str) -> str:
    return f"IN {'IP6' if ':' in host else 'IP4'} {host}"


def usable_cryptos(stream: MediaDescription) -> Iterator[CryptoAttribute]:
    for value in stream.values("crypto"):
        if (found := _CRYPTO.fullmatch(value.strip())) and found[2].upper() in SUITES:
            yield CryptoAttribute(found[1], SrtpKey(found[2].upper(), base64.b64decode(found[3])))


def formats_to_offer(preferred: Codec) -> PayloadFormats:
    """Return the preferred codec followed by G.711, since every agent supports PCMU or PCMA."""
    first = preferred if preferred.rtp_name else PCMU
    kind = _FIRST_DYNAMIC_TYPE if first.payload_type is None else first.payload_type
    clock_rates = sorted({PCMU.clock_rate, first.clock_rate})
    return PayloadFormats({kind: first}, dict(enumerate(clock_rates, _FIRST_DTMF_TYPE))).merged_with(G711)


def common_formats(stream: MediaDescription, known: Iterable[Codec]) -> PayloadFormats:
    """Return the stream's formats that we support. An `rtpmap` overrides a static payload type."""
    by_encoding = {name.upper(): codec for codec in known for name in _encoding_variants(codec)}
    static = {str(codec.payload_type): encoding_of(codec) for codec in by_encoding.values()}
    named = static | rtpmap_encodings(stream)
    listed = {PAYLOAD_TYPES[name]: named.get(name, "") for name in stream.formats if name in PAYLOAD_TYPES}
    return PayloadFormats(
        {
            kind: with_sdp_limits(codec, stream.format_parameters(kind))
            for kind, name in listed.items()
            if (codec := by_encoding.get(name.upper()))
        },
        {kind: int(found[1]) for kind, name in listed.items() if (found := _TELEPHONE_EVENT.fullmatch(name))},
    )


def rtpmap_encodings(stream: MediaDescription) -> dict[str, str]:
    return {parts[0]: parts[1] for parts in map(str.split, stream.values("rtpmap")) if len(parts) > 1}


def format_attributes(formats: PayloadFormats) -> Iterator[tuple[str, str]]:
    for kind, codec in formats.codecs.items():
        yield "rtpmap", f"{kind} {encoding_of(codec)}"
        if codec.rtp_parameters:
            yield "fmtp", f"{kind} {codec.rtp_parameters}"
    for kind, clock_rate in formats.digits.items():
        yield "rtpmap", f"{kind} telephone-event/{clock_rate}"
        yield "fmtp", f"{kind} 0-15"


def _split_sections(text: str) -> list[_Lines]:
    sections: list[_Lines] = [[]]
    for line in filter(None, map(str.strip, text.split("\n"))):
        match = _LINE.fullmatch(line)
        if match is None:
            redacted = _KEY.sub(rf"\1{REDACTED}", line)
            raise SipSyntaxError(f'"{printable(redacted)}" is not a line of SDP')
        if match[1] == "m":
            sections.append([])
        sections[-1].append((match[1], match[2]))
    return sections


def _parse_media(lines: _Lines) -> MediaDescription:
    heading = lines[0][1].split()
    if len(heading) < 3:
        raise SipSyntaxError(f'"m={printable(lines[0][1])}" does not describe a stream')
    kind, ports, protocol, *formats = heading
    port = parse_number(ports.partition("/")[0], "the port", 65535)
    return MediaDescription(
        kind, port, protocol, tuple(formats), _parse_connection(lines), _parse_attributes(lines)
    )


def _parse_connection(lines: _Lines) -> str | None:
    value = dict(lines).get("c")
    if value is None:
        return None
    if match := _CONNECTION.fullmatch(value):
        return match[1]
    raise SipSyntaxError(f'"c={printable(value)}" is not an address')


def _parse_attributes(lines: _Lines) -> Attributes:
    pairs = (value.partition(":") for letter, value in lines if letter == "a")
    return tuple((name, value if colon else None) for name, colon, value in pairs)


def _connection_lines(host: str | None) -> list[str]:
    return [] if host is None else [f"c={network_address(host)}"]


def _attribute_lines(attributes: Attributes) -> list[str]:
    return [f"a={name}" if value is None else f"a={name}:{value}" for name, value in attributes]


def encoding_of(codec: Codec) -> str:
    channels = f"/{codec.rtp_channels}" if codec.rtp_channels > 1 else ""
    return f"{codec.rtp_name}/{codec.clock_rate}{channels}"


def _encoding_variants(codec: Codec) -> tuple[str, ...]:
    plain = f"{codec.rtp_name}/{codec.clock_rate}"
    return plain, f"{plain}/1", encoding_of(codec)
