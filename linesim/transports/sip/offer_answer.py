"""The offer/answer model (RFC 3264), for one audio stream."""

import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace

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

_OPPOSITE = {"sendrecv": "sendrecv", "sendonly": "recvonly", "recvonly": "sendonly", "inactive": "inactive"}
_RTCP = re.compile(r"([0-9]{1,5})(?: +IN +IP[46] +(\S+))?", re.IGNORECASE | re.ASCII)


class NegotiationError(LinesimError):
    """The far end's SDP is unusable. The message is a clause about the far end, followed by the fix."""


@dataclass(frozen=True)
class RemoteMedia:
    """The audio stream that we accepted from the far end's offer or answer."""

    description: SessionDescription
    stream: MediaDescription
    rtp_address: SocketAddress | None
    """The host may be a name. The address is None for 0.0.0.0, the old way to put a call on hold."""
    formats: PayloadFormats
    crypto: CryptoAttribute | None

    @property
    def codec(self) -> Codec:
        return self.formats.codec

    @property
    def direction(self) -> str:
        return self.description.direction_of(self.stream)

    @property
    def on_hold(self) -> bool:
        return self.rtp_address is None or self.direction in ("sendonly", "inactive")

    @property
    def multiplexed(self) -> bool:
        return bool(self.stream.values("rtcp-mux"))

    @property
    def rtcp_address(self) -> SocketAddress | None:
        """Return the address in `a=rtcp` (RFC 3605), or else the port after the RTP port."""
        if self.rtp_address is None:
            return None
        host, port = self.rtp_address[0], self.rtp_address[1] + 1
        if found := _RTCP.fullmatch(next(iter(self.stream.values("rtcp")), "")):
            named = parse_ip(found[2] or "")
            usable = named and not (named.is_unspecified or named.is_multicast)
            host, port = str(named) if usable else host, int(found[1])
        return (host, port) if 0 < port <= 65535 else None


@dataclass(frozen=True)
class LocalMedia:
    """Our side of the audio stream, as an offer or an answer describes it."""

    formats: PayloadFormats
    protocol: str = RTP_AVP
    cryptos: tuple[CryptoAttribute, ...] = ()
    multiplexed: bool = True
    direction: str = "sendrecv"

    @classmethod
    def answering(cls, offer: RemoteMedia, crypto: CryptoAttribute | None) -> "LocalMedia":
        cryptos = (crypto,) if crypto else ()
        protocol = offer.stream.protocol.upper()
        return cls(offer.formats, protocol, cryptos, offer.multiplexed, _OPPOSITE[offer.direction])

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


class SdpWriter:
    """Writes our SDP. Streams keep their order, and only a change raises the version (section 8)."""

    def __init__(self, host: str, port: int) -> None:
        self._host, self._port = host, port
        self._session_id, self._version = secrets.randbits(31), 0
        self._last = SessionDescription("", host, ())

    def move_to(self, host: str) -> bytes:
        """Give this connection address from here on, and return the last SDP with it. The origin stays."""
        if host != self._last.host:
            self._version += 1
            self._last = replace(self._last, origin=self._origin(), host=host)
        return bytes(self._last)

    def describe(self, local: LocalMedia, offer: RemoteMedia | None = None) -> bytes:
        audio, timing = local.media(self._port), self._last.timing
        if offer is None:
            media = tuple(audio if each.port else each for each in self._last.media) or (audio,)
        else:
            offered, timing = offer.description.media, offer.description.timing
            media = tuple(audio if each is offer.stream else each.rejected() for each in offered)
        if (media, timing) != (self._last.media, self._last.timing):
            self._version += 1
        self._last = replace(self._last, origin=self._origin(), media=media, timing=timing)
        return bytes(self._last)

    def _origin(self) -> str:
        return f"linesim {self._session_id} {self._version} {sdp.network_address(self._host)}"


def negotiate(
    body: bytes,
    codecs: Iterable[Codec] | None = None,
    *,
    srtp: SrtpPolicy | None = None,
    may_hold: bool = False,
) -> RemoteMedia:
    """Return the first usable audio stream. If `body` is an answer, `codecs` are those that we offered."""
    description = _parse_sdp(body)
    known = [codec for codec in codecs or CODECS.values() if codec.rtp_name]
    errors = []
    for stream in description.media:
        if stream.kind == "audio" and stream.port:
            try:
                return _negotiate_stream(description, stream, known, srtp, may_hold)
            except NegotiationError as error:
                errors.append(error)
    raise errors[0] if errors else NegotiationError(f"its SDP has no audio stream. {_codec_advice(known)}")


def select_crypto(stream: MediaDescription, srtp: SrtpPolicy | None) -> CryptoAttribute | None:
    """Return the SRTP key to use, if any. Keys beside RTP/AVP offer optional encryption (RFC 8643)."""
    protocol = stream.protocol.upper()
    if protocol not in (RTP_AVP, RTP_SAVP):
        raise NegotiationError(
            f"it wants {printable(stream.protocol)}. Configure it for {RTP_AVP}, or {RTP_SAVP} with SDES."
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


def _parse_sdp(body: bytes) -> SessionDescription:
    if not body:
        raise NegotiationError("it sent no SDP to say where audio goes. Check its media settings.")
    try:
        return SessionDescription.parse(body)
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
        offered = ", ".join(encodings.get(name, f"type {name}") for name in stream.formats)
        raise NegotiationError(
            f"it has no codec in common with ours, only {printable(offered) or 'none'}. {_codec_advice(known)}"
        )
    remote = RemoteMedia(description, stream, _rtp_address(description, stream), formats, crypto)
    if remote.on_hold and not may_hold:
        raise NegotiationError(
            "it starts on hold, and would hear nothing. Make its SDP give its IP address and sendrecv."
        )
    return remote


def _rtp_address(description: SessionDescription, stream: MediaDescription) -> SocketAddress | None:
    host = stream.host or description.host or ""
    address = parse_ip(host)
    if address is None and is_host_name(host):
        return host, stream.port
    if address is None or address.is_multicast:
        raise NegotiationError(f'it wants audio sent to "{printable(host)}". Put its IP address in its SDP.')
    return None if address.is_unspecified else (str(address), stream.port)


def _codec_advice(known: list[Codec]) -> str:
    return f"Enable {' or '.join(codec.rtp_name for codec in known)} on it."
