"""Offer and answer (RFC 3264), for one stream of audio."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from linesim.clock import TICK_MS
from linesim.errors import LinesimError
from linesim.line.codecs import CODECS, Codec
from linesim.transports.sip.grammar import SipSyntaxError, ip_address, printable
from linesim.transports.sip.sdp import Description, Media, network_address

_PROTOCOL = "RTP/AVP"
_DIRECTIONS = ("sendrecv", "sendonly", "recvonly", "inactive")
_FIRST_DYNAMIC_TYPE = 96
_PAYLOAD_TYPES = {str(payload_type): payload_type for payload_type in range(128)}


class NoAgreement(LinesimError):
    """The far end's SDP leaves no way to talk. The message is a clause about it, and then what to try."""


@dataclass(frozen=True)
class Agreement:
    """What we take from the far end's offer or answer."""

    description: Description
    stream: Media
    remote: tuple[str, int]
    codecs: Mapping[int, Codec]
    """By payload type, in the far end's order of preference."""

    @property
    def codec(self) -> Codec:
        return next(iter(self.codecs.values()))


def codecs_to_offer(preferred: Codec) -> dict[int, Codec]:
    """G.711 follows whatever is preferred, since every agent has one of its two laws."""
    codecs = (preferred, CODECS["pcmu"], CODECS["pcma"])
    return {
        _FIRST_DYNAMIC_TYPE if codec.payload_type is None else codec.payload_type: codec for codec in codecs
    }


def offer(host: str, port: int, codecs: Mapping[int, Codec]) -> Description:
    return Description(_origin(host), host, (_audio(port, codecs, "sendrecv"),))


def answer(host: str, port: int, agreement: Agreement) -> Description:
    """Section 6: a stream for each one offered, in order, with port 0 for those that are turned down.

    It names one codec, so that neither side may change codec without a new offer.
    """
    offered = agreement.description
    direction = "sendonly" if _direction(offered, agreement.stream) == "recvonly" else "sendrecv"
    audio = _audio(port, dict(list(agreement.codecs.items())[:1]), direction)
    media = (
        audio if m is agreement.stream else Media(m.kind, 0, m.protocol, m.formats[:1]) for m in offered.media
    )
    return Description(_origin(host), host, tuple(media), timing=offered.timing)


def agree(sdp: bytes, codecs: Mapping[int, Codec] | None = None) -> Agreement:
    """Takes the first stream that will do. `codecs` are those that we offered, if this is the answer."""
    description = _read(sdp)
    known = list((codecs or CODECS).values())
    refusals = []
    for stream in description.media:
        if stream.kind == "audio" and stream.port:
            try:
                return _agree_on(description, stream, known)
            except NoAgreement as refusal:
                refusals.append(refusal)
    raise refusals[0] if refusals else NoAgreement(f"it takes no audio. {_codec_advice(known)}")


def _read(sdp: bytes) -> Description:
    if not sdp:
        raise NoAgreement("it sent no SDP to say where audio goes. Check its media settings.")
    try:
        return Description.parse(sdp)
    except SipSyntaxError as error:
        raise NoAgreement(f"its SDP cannot be read ({error}). Check its media settings.") from None


def _agree_on(description: Description, stream: Media, known: list[Codec]) -> Agreement:
    if stream.protocol.upper() != _PROTOCOL:
        raise NoAgreement(
            f"it wants {printable(stream.protocol)}, not plain RTP. Let it take unencrypted RTP."
        )
    codecs = _common_codecs(stream, known)
    if not codecs:
        theirs = ", ".join(_encodings(stream).get(name, f"type {name}") for name in stream.formats)
        raise NoAgreement(
            f"it has no codec in common with ours, only {printable(theirs) or 'none'}. {_codec_advice(known)}"
        )
    return Agreement(description, stream, (_listener(description, stream), stream.port), codecs)


def _listener(description: Description, stream: Media) -> str:
    host = stream.host or description.host or ""
    address = ip_address(host)
    if address is None or address.is_multicast:
        raise NoAgreement(f'it wants audio sent to "{printable(host)}". Have it name its own IP address.')
    if address.is_unspecified or _direction(description, stream) in ("sendonly", "inactive"):
        raise NoAgreement(
            "it starts on hold, and would hear nothing. Have it name its own IP address, with sendrecv."
        )
    return str(address)


def _common_codecs(stream: Media, known: list[Codec]) -> dict[int, Codec]:
    """A static payload type needs no rtpmap, but one that has it means what the rtpmap says."""
    by_encoding = {_encoding(codec).upper(): codec for codec in known}
    static = {str(codec.payload_type): _encoding(codec) for codec in known}
    encodings = static | _encodings(stream)
    found = {
        name: by_encoding.get(encodings.get(name, "").upper().removesuffix("/1")) for name in stream.formats
    }
    return {_PAYLOAD_TYPES[name]: codec for name, codec in found.items() if codec and name in _PAYLOAD_TYPES}


def _encodings(stream: Media) -> dict[str, str]:
    maps = (value.split() for name, value in stream.attributes if name == "rtpmap" and value)
    return {parts[0]: parts[1] for parts in maps if len(parts) > 1}


def _encoding(codec: Codec) -> str:
    return f"{codec.rtp_name}/{codec.clock_rate}"


def _direction(description: Description, stream: Media) -> str:
    names = (name for name, _ in stream.attributes + description.attributes)
    return next((name for name in names if name in _DIRECTIONS), "sendrecv")


def _audio(port: int, codecs: Mapping[int, Codec], direction: str) -> Media:
    maps = (("rtpmap", f"{payload_type} {_encoding(codec)}") for payload_type, codec in codecs.items())
    attributes = (*maps, ("ptime", str(TICK_MS)), (direction, None))
    return Media("audio", port, _PROTOCOL, tuple(map(str, codecs)), attributes=attributes)


def _origin(host: str) -> str:
    return f"linesim {secrets.randbits(31)} 1 {network_address(host)}"


def _codec_advice(known: list[Codec]) -> str:
    return f"Enable {' or '.join(codec.rtp_name for codec in known)} on it."
