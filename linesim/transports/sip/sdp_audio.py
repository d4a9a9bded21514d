"""The attributes of an audio stream in SDP: its payload types, and its SRTP keys (RFC 4568)."""

import base64
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from linesim.line.codecs import PCMA, PCMU, Codec, within_limits
from linesim.transports.rtp.formats import Formats
from linesim.transports.rtp.srtp import SUITES, Key
from linesim.transports.sip.sdp import Media

G711 = Formats({0: PCMU, 8: PCMA})

_FIRST_DYNAMIC_TYPE = 96
_FIRST_DIGIT_TYPE = 101
# RFC 5761, section 4: the types between these would read as RTCP.
_PAYLOAD_TYPES = {str(kind): kind for kind in (*range(64), *range(96, 128))}
_DIGITS = re.compile(r"telephone-event/([1-9][0-9]{3,5})(?:/1)?", re.IGNORECASE | re.ASCII)
# A key may have a lifetime. An MKI, or a session parameter that is more than a hint, changes the packets.
_CRYPTO = re.compile(
    r"([0-9]{1,9}) +(\w+) +inline:([A-Z0-9+/]{40})(?:\|(?:2\^)?[0-9]+)?(?: +(?:WSH=|-)\S+)*",
    re.IGNORECASE | re.ASCII,
)


class Crypto(NamedTuple):
    tag: str
    key: Key

    def __str__(self) -> str:
        return f"{self.tag} {self.key.suite} inline:{base64.b64encode(self.key.secret).decode()}"


def usable_cryptos(stream: Media) -> Iterator[Crypto]:
    for value in stream.values("crypto"):
        if (found := _CRYPTO.fullmatch(value.strip())) and found[2].upper() in SUITES:
            yield Crypto(found[1], Key(found[2].upper(), base64.b64decode(found[3])))


def formats_to_offer(preferred: Codec) -> Formats:
    """G.711 follows whatever is preferred, since every agent has one of its two laws."""
    first = preferred if preferred.rtp_name else PCMU
    kind = _FIRST_DYNAMIC_TYPE if first.payload_type is None else first.payload_type
    clock_rates = sorted({PCMU.clock_rate, first.clock_rate})
    return Formats({kind: first}, dict(enumerate(clock_rates, _FIRST_DIGIT_TYPE))).over(G711)


def common_formats(stream: Media, known: Iterable[Codec]) -> Formats:
    """A static payload type needs no rtpmap, but one that has it means what the rtpmap says."""
    by_encoding = {name.upper(): codec for codec in known for name in _spellings(codec)}
    static = {str(codec.payload_type): _encoding(codec) for codec in by_encoding.values()}
    named = static | encodings(stream)
    listed = {_PAYLOAD_TYPES[name]: named.get(name, "") for name in stream.formats if name in _PAYLOAD_TYPES}
    return Formats(
        {
            kind: within_limits(codec, stream.format_parameters(kind))
            for kind, name in listed.items()
            if (codec := by_encoding.get(name.upper()))
        },
        {kind: int(found[1]) for kind, name in listed.items() if (found := _DIGITS.fullmatch(name))},
    )


def encodings(stream: Media) -> dict[str, str]:
    return {parts[0]: parts[1] for parts in map(str.split, stream.values("rtpmap")) if len(parts) > 1}


def format_attributes(formats: Formats) -> Iterator[tuple[str, str]]:
    for kind, codec in formats.codecs.items():
        yield "rtpmap", f"{kind} {_encoding(codec)}"
        if codec.rtp_parameters:
            yield "fmtp", f"{kind} {codec.rtp_parameters}"
    for kind, clock_rate in formats.digits.items():
        yield "rtpmap", f"{kind} telephone-event/{clock_rate}"
        yield "fmtp", f"{kind} 0-15"


def _encoding(codec: Codec) -> str:
    channels = f"/{codec.rtp_channels}" if codec.rtp_channels > 1 else ""
    return f"{codec.rtp_name}/{codec.clock_rate}{channels}"


def _spellings(codec: Codec) -> tuple[str, ...]:
    plain = f"{codec.rtp_name}/{codec.clock_rate}"
    return plain, f"{plain}/1", _encoding(codec)
