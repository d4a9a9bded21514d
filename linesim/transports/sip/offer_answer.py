"""Offer and answer (RFC 3264), for one stream of audio."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from linesim.clock import TICK_MS
from linesim.config.sip import SrtpPolicy
from linesim.errors import LinesimError
from linesim.line.codecs import CODECS, Codec
from linesim.transports.rtp.packet import PayloadFormats
from linesim.transports.rtp.srtp import SUITES
from linesim.transports.rtp.udp import SocketAddress
from linesim.transports.sip import sdp
from linesim.transports.sip.sdp import CryptoAttribute, MediaDescription, SessionDescription
from linesim.transports.sip.syntax import SipSyntaxError, is_host_name, parse_ip, printable

RTP_AVP, RTP_SAVP = "RTP/AVP", "RTP/SAVP"

_ANSWER_DIRECTION = {
    "sendrecv": "sendrecv",
    "sendonly": "recvonly",
    "recvonly": "sendonly",
    "inactive": "inactive",
}
_RTCP = re.compile(r"([0-9]{1,5})(?: +IN +IP[46] +(\S+))?", re.IGNORECASE | re.ASCII)


class NegotiationError(LinesimError):
    """The far end's SDP leaves no way to talk. The message is a clause about it, and then what to try."""


@dataclass(frozen=True)
class RemoteMedia:
    """What we take from the far end's offer or answer."""

    description: SessionDescription
    stream: MediaDescription
    remote: SocketAddress | None
    """An IP address or a host name, and a port. It is None for 0.0.0.0, the old way to hold a call."""
    formats: PayloadFormats
    crypto: CryptoAttribute | None

    @property
    def codec(self) -> Codec:
        return self.formats.codec

    @property
    def direction(self) -> str:
        """As the far end sees it."""
        names = (name for name, _ in self.stream.attributes + self.description.attributes)
        return next((name for name in names if name in _ANSWER_DIRECTION), "sendrecv")

    @property
    def held(self) -> bool:
        return self.remote is None or self.direction in ("sendonly", "inactive")

    @property
    def multiplexed(self) -> bool:
        return bool(self.stream.values("rtcp-mux"))

    @property
    def control(self) -> SocketAddress | None:
        """Where it takes RTCP on a port apart: as it says (RFC 3605), or else on the next one."""
        if self.remote is None:
            return None
        host, port = self.remote[0], self.remote[1] + 1
        if found := _RTCP.fullmatch(next(iter(self.stream.values("rtcp")), "")):
            named = parse_ip(found[2] or "")
            usable = named and not (named.is_unspecified or named.is_multicast)
            host, port = str(named) if usable else host, int(found[1])
        return (host, port) if 0 < port <= 65535 else None


@dataclass(frozen=True)
class LocalMedia:
    """Our side of the stream, as an offer or an answer states it."""

    formats: PayloadFormats
    protocol: str = RTP_AVP
    cryptos: tuple[CryptoAttribute, ...] = ()
    multiplexed: bool = True
    direction: str = "sendrecv"

    @classmethod
    def answering(cls, offer: RemoteMedia, crypto: CryptoAttribute | None) -> "LocalMedia":
        cryptos = (crypto,) if crypto else ()
        protocol = offer.stream.protocol.upper()
        return cls(offer.formats, protocol, cryptos, offer.multiplexed, _ANSWER_DIRECTION[offer.direction])

    def media(self, port: int) -> MediaDescription:
        attributes = (
            *sdp.format_attributes(self.formats),
            *(("crypto", str(crypto)) for crypto in self.cryptos),
            *([("rtcp-mux", None)] if self.multiplexed else []),
            ("ptime", str(TICK_MS)),
            (self.direction, None),
        )
        kinds = tuple(map(str, (*self.formats.codecs, *self.formats.digits)))
        return MediaDescription("audio", port, self.protocol, kinds, attributes=attributes)


def negotiate(
    sdp: bytes,
    codecs: Iterable[Codec] | None = None,
    *,
    srtp: SrtpPolicy | None = None,
    may_hold: bool = False,
) -> RemoteMedia:
    """Takes the first stream that will do. `codecs` are those that we offered, if this is the answer."""
    description = _parse_sdp(sdp)
    known = [codec for codec in codecs or CODECS.values() if codec.rtp_name]
    refusals = []
    for stream in description.media:
        if stream.kind == "audio" and stream.port:
            try:
                return _negotiate_stream(description, stream, known, srtp, may_hold)
            except NegotiationError as refusal:
                refusals.append(refusal)
    raise refusals[0] if refusals else NegotiationError(f"it takes no audio. {_codec_advice(known)}")


def select_crypto(stream: MediaDescription, srtp: SrtpPolicy | None) -> CryptoAttribute | None:
    """Keys beside the plain profile are an offer to encrypt that may be passed over (RFC 8643)."""
    protocol = stream.protocol.upper()
    if protocol not in (RTP_AVP, RTP_SAVP):
        raise NegotiationError(
            f"it wants {printable(stream.protocol)}. Let it take {RTP_AVP}, or {RTP_SAVP} with SDES."
        )
    if srtp == "off":
        if protocol == RTP_SAVP:
            raise NegotiationError(f'it wants encrypted audio ({RTP_SAVP}). Set srtp = "required" for it.')
        return None
    crypto = next(sdp.usable_cryptos(stream), None)
    if crypto is None and protocol == RTP_SAVP:
        raise NegotiationError(
            f"it gives no SRTP key that can be used. Enable {' or '.join(SUITES)}, with no MKI."
        )
    if crypto is None and srtp == "required":
        raise NegotiationError('it does not encrypt its audio. Enable SRTP on it, or set srtp = "optional".')
    return crypto


def _parse_sdp(sdp: bytes) -> SessionDescription:
    if not sdp:
        raise NegotiationError("it sent no SDP to say where audio goes. Check its media settings.")
    try:
        return SessionDescription.parse(sdp)
    except SipSyntaxError as error:
        raise NegotiationError(f"its SDP cannot be read ({error}). Check its media settings.") from None


def _negotiate_stream(
    description: SessionDescription,
    stream: MediaDescription,
    known: list[Codec],
    srtp: SrtpPolicy | None,
    may_hold: bool,
) -> RemoteMedia:
    crypto, formats = select_crypto(stream, srtp), sdp.common_formats(stream, known)
    if not formats.codecs:
        encodings = sdp.rtpmap_encodings(stream)
        theirs = ", ".join(encodings.get(name, f"type {name}") for name in stream.formats)
        raise NegotiationError(
            f"it has no codec in common with ours, only {printable(theirs) or 'none'}. {_codec_advice(known)}"
        )
    agreement = RemoteMedia(description, stream, _rtp_address(description, stream), formats, crypto)
    if agreement.held and not may_hold:
        raise NegotiationError(
            "it starts on hold, and would hear nothing. Have it name its own IP address, with sendrecv."
        )
    return agreement


def _rtp_address(description: SessionDescription, stream: MediaDescription) -> SocketAddress | None:
    host = stream.host or description.host or ""
    address = parse_ip(host)
    if address is None and is_host_name(host):
        return host, stream.port
    if address is None or address.is_multicast:
        raise NegotiationError(
            f'it wants audio sent to "{printable(host)}". Have it name its own IP address.'
        )
    return None if address.is_unspecified else (str(address), stream.port)


def _codec_advice(known: list[Codec]) -> str:
    return f"Enable {' or '.join(codec.rtp_name for codec in known)} on it."
