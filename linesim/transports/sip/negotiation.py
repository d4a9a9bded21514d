"""Offer and answer (RFC 3264), for one stream of audio."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from linesim.clock import TICK_MS
from linesim.config.media import SrtpPolicy
from linesim.errors import LinesimError
from linesim.line.codecs import CODECS, Codec
from linesim.transports.rtp.formats import Formats
from linesim.transports.rtp.latch import Address
from linesim.transports.rtp.srtp import SUITES
from linesim.transports.sip import sdp_audio
from linesim.transports.sip.grammar import SipSyntaxError, ip_address, is_host_name, printable
from linesim.transports.sip.sdp import Description, Media
from linesim.transports.sip.sdp_audio import Crypto

PLAIN, SECURE = "RTP/AVP", "RTP/SAVP"

_ANSWER_TO = {"sendrecv": "sendrecv", "sendonly": "recvonly", "recvonly": "sendonly", "inactive": "inactive"}
_RTCP = re.compile(r"([0-9]{1,5})(?: +IN +IP[46] +(\S+))?", re.IGNORECASE | re.ASCII)


class NoAgreement(LinesimError):
    """The far end's SDP leaves no way to talk. The message is a clause about it, and then what to try."""


@dataclass(frozen=True)
class Agreement:
    """What we take from the far end's offer or answer."""

    description: Description
    stream: Media
    remote: Address | None
    """An IP address or a host name, and a port. It is None for 0.0.0.0, the old way to hold a call."""
    formats: Formats
    crypto: Crypto | None

    @property
    def codec(self) -> Codec:
        return self.formats.codec

    @property
    def direction(self) -> str:
        """As the far end sees it."""
        names = (name for name, _ in self.stream.attributes + self.description.attributes)
        return next((name for name in names if name in _ANSWER_TO), "sendrecv")

    @property
    def held(self) -> bool:
        return self.remote is None or self.direction in ("sendonly", "inactive")

    @property
    def multiplexed(self) -> bool:
        return bool(self.stream.values("rtcp-mux"))

    @property
    def control(self) -> Address | None:
        """Where it takes RTCP on a port apart: as it says (RFC 3605), or else on the next one."""
        if self.remote is None:
            return None
        host, port = self.remote[0], self.remote[1] + 1
        if found := _RTCP.fullmatch(next(iter(self.stream.values("rtcp")), "")):
            named = ip_address(found[2] or "")
            usable = named and not (named.is_unspecified or named.is_multicast)
            host, port = str(named) if usable else host, int(found[1])
        return (host, port) if 0 < port <= 65535 else None


@dataclass(frozen=True)
class Terms:
    """Our side of the stream, as an offer or an answer states it."""

    formats: Formats
    protocol: str = PLAIN
    cryptos: tuple[Crypto, ...] = ()
    multiplexed: bool = True
    direction: str = "sendrecv"

    @classmethod
    def answering(cls, offer: Agreement, crypto: Crypto | None) -> "Terms":
        cryptos = (crypto,) if crypto else ()
        protocol = offer.stream.protocol.upper()
        return cls(offer.formats, protocol, cryptos, offer.multiplexed, _ANSWER_TO[offer.direction])

    def media(self, port: int) -> Media:
        attributes = (
            *sdp_audio.format_attributes(self.formats),
            *(("crypto", str(crypto)) for crypto in self.cryptos),
            *([("rtcp-mux", None)] if self.multiplexed else []),
            ("ptime", str(TICK_MS)),
            (self.direction, None),
        )
        kinds = tuple(map(str, (*self.formats.codecs, *self.formats.digits)))
        return Media("audio", port, self.protocol, kinds, attributes=attributes)


def agree(
    sdp: bytes,
    codecs: Iterable[Codec] | None = None,
    *,
    srtp: SrtpPolicy | None = None,
    may_hold: bool = False,
) -> Agreement:
    """Takes the first stream that will do. `codecs` are those that we offered, if this is the answer."""
    description = _read(sdp)
    known = [codec for codec in codecs or CODECS.values() if codec.rtp_name]
    refusals = []
    for stream in description.media:
        if stream.kind == "audio" and stream.port:
            try:
                return _agree_on(description, stream, known, srtp, may_hold)
            except NoAgreement as refusal:
                refusals.append(refusal)
    raise refusals[0] if refusals else NoAgreement(f"it takes no audio. {_codec_advice(known)}")


def crypto_of(stream: Media, srtp: SrtpPolicy | None) -> Crypto | None:
    """Keys beside the plain profile are an offer to encrypt that may be passed over (RFC 8643)."""
    protocol = stream.protocol.upper()
    if protocol not in (PLAIN, SECURE):
        raise NoAgreement(
            f"it wants {printable(stream.protocol)}. Let it take {PLAIN}, or {SECURE} with SDES."
        )
    if srtp == "off":
        if protocol == SECURE:
            raise NoAgreement(f'it wants encrypted audio ({SECURE}). Set srtp = "required" for it.')
        return None
    crypto = next(sdp_audio.usable_cryptos(stream), None)
    if crypto is None and protocol == SECURE:
        raise NoAgreement(
            f"it gives no SRTP key that can be used. Enable {' or '.join(SUITES)}, with no MKI."
        )
    if crypto is None and srtp == "required":
        raise NoAgreement('it does not encrypt its audio. Enable SRTP on it, or set srtp = "optional".')
    return crypto


def _read(sdp: bytes) -> Description:
    if not sdp:
        raise NoAgreement("it sent no SDP to say where audio goes. Check its media settings.")
    try:
        return Description.parse(sdp)
    except SipSyntaxError as error:
        raise NoAgreement(f"its SDP cannot be read ({error}). Check its media settings.") from None


def _agree_on(
    description: Description, stream: Media, known: list[Codec], srtp: SrtpPolicy | None, may_hold: bool
) -> Agreement:
    crypto, formats = crypto_of(stream, srtp), sdp_audio.common_formats(stream, known)
    if not formats.codecs:
        encodings = sdp_audio.encodings(stream)
        theirs = ", ".join(encodings.get(name, f"type {name}") for name in stream.formats)
        raise NoAgreement(
            f"it has no codec in common with ours, only {printable(theirs) or 'none'}. {_codec_advice(known)}"
        )
    agreement = Agreement(description, stream, _listener(description, stream), formats, crypto)
    if agreement.held and not may_hold:
        raise NoAgreement(
            "it starts on hold, and would hear nothing. Have it name its own IP address, with sendrecv."
        )
    return agreement


def _listener(description: Description, stream: Media) -> Address | None:
    host = stream.host or description.host or ""
    address = ip_address(host)
    if address is None and is_host_name(host):
        return host, stream.port
    if address is None or address.is_multicast:
        raise NoAgreement(f'it wants audio sent to "{printable(host)}". Have it name its own IP address.')
    return None if address.is_unspecified else (str(address), stream.port)


def _codec_advice(known: list[Codec]) -> str:
    return f"Enable {' or '.join(codec.rtp_name for codec in known)} on it."
