"""Offer and answer (RFC 9429) for audio, and optionally a data channel that is bundled with it."""

import re
import secrets
from dataclasses import dataclass

from aiortc import RTCDtlsFingerprint, RTCDtlsParameters, RTCIceCandidate, RTCIceParameters
from aiortc.sdp import candidate_from_sdp, candidate_to_sdp

from linesim.clock import TICK_MS
from linesim.errors import LinesimError
from linesim.line.codecs import OPUS, PCMA, PCMU, Codec, with_sdp_limits
from linesim.transports.rtp.packet import PayloadFormats
from linesim.transports.sip.sdp import (
    PAYLOAD_TYPES,
    Attributes,
    MediaDescription,
    SessionDescription,
    encoding_of,
)
from linesim.transports.sip.syntax import SipSyntaxError, parse_ip, printable

MAX_SDP_BYTES = 64 << 10
MAX_CANDIDATES = 32
MAX_MESSAGE_BYTES = 256 << 10
SCTP_PORT = 5000
TRACK_ID = "audio"
OPUS_TYPE = 111

OFFERED = PayloadFormats({OPUS_TYPE: OPUS, 0: PCMU, 8: PCMA}, {110: 48_000, 126: 8000})

_DISCARD_PORT = 9
_KEYS = re.compile(r"(ice-pwd:|inline:)[^\r\n]*", re.IGNORECASE)


class UnusableSdp(LinesimError):
    """The far end's SDP allows no call. The message is a clause about the SDP, followed by advice."""


@dataclass(frozen=True)
class LocalDescription:
    """The parameters of our end that go into an offer or an answer."""

    ice: RTCIceParameters
    candidates: list[RTCIceCandidate]
    fingerprint: RTCDtlsFingerprint
    ssrc: int


@dataclass(frozen=True)
class RemoteTransport:
    """The parameters of the path that we take from the far end's offer or answer."""

    description: SessionDescription
    channel: MediaDescription | None
    ice: RTCIceParameters
    candidates: list[RTCIceCandidate]
    dtls: RTCDtlsParameters
    active: bool
    """Whether it starts the DTLS handshake."""

    @property
    def sctp_port(self) -> int:
        port = _value(self.channel.attributes if self.channel else (), "sctp-port") or ""
        return int(port) & 0xFFFF if re.fullmatch("[0-9]{1,5}", port) else SCTP_PORT


@dataclass(frozen=True)
class RemoteDescription(RemoteTransport):
    """An offer or an answer that has one stream of two-way audio."""

    audio: MediaDescription
    formats: PayloadFormats


def offer(local: LocalDescription, preferred: Codec, *, channel: bool) -> bytes:
    """Return our offer. The audio comes first, because Pipecat looks for it there."""
    codecs = dict(sorted(OFFERED.codecs.items(), key=lambda entry: entry[1] != preferred))
    media = [_audio(local, "UDP/TLS/RTP/SAVPF", PayloadFormats(codecs, OFFERED.digits), "0", "actpass")]
    if channel:
        media.append(_channel(local, "1", "actpass"))
    return _describe(media, [_mid(each) for each in media])


def answer(local: LocalDescription, remote: RemoteDescription, formats: PayloadFormats) -> bytes:
    setup = "passive" if remote.active else "active"
    media = []
    for offered in remote.description.media:
        if offered is remote.audio:
            media.append(_audio(local, offered.protocol, formats, _mid(offered), setup))
        elif offered is remote.channel:
            media.append(_channel(local, _mid(offered), setup))
        else:
            media.append(_refusal(local, offered, setup))
    return _describe_answer(media, remote)


def publishing_offer(local: LocalDescription) -> bytes:
    """Return an offer to send Opus to a media server, with a data channel. The track's id is `TRACK_ID`."""
    formats = PayloadFormats({OPUS_TYPE: OPUS})
    audio = _audio(local, "UDP/TLS/RTP/SAVPF", formats, "0", "actpass", "sendonly")
    return _describe([audio, _channel(local, "1", "actpass")], ["0", "1"])


def subscribing_answer(local: LocalDescription, remote: RemoteTransport) -> tuple[bytes, dict[int, Codec]]:
    """Return an answer that receives every audio stream of a media server, and the codec of each payload type.

    It accepts no RED, retransmission or header extension, so the server sends each packet plainly and once.
    """
    setup = "passive" if remote.active else "active"
    media, codecs = [], dict[int, Codec]()
    for offered in remote.description.media:
        if offered is remote.channel:
            media.append(_channel(local, _mid(offered), setup))
        elif offered.kind == "audio" and _is_live(offered):
            formats = PayloadFormats(_formats(offered).codecs)
            is_sent = remote.description.direction_of(offered) in ("sendonly", "sendrecv")
            direction = "recvonly" if is_sent else "inactive"
            media.append(_audio(local, offered.protocol, formats, _mid(offered), setup, direction))
            codecs.update(formats.codecs)
        else:
            media.append(_refusal(local, offered, setup))
    return _describe_answer(media, remote), codecs


def read(sdp: bytes) -> RemoteDescription:
    """Parse the far end's offer or answer. Raise `UnusableSdp` if it allows no call."""
    description = _parse(sdp)
    audio = _two_way_audio(description)
    bundle = _bundle(description)
    channel = next((m for m in description.media if _is_channel(m, audio, bundle)), None)
    # RFC 9143, section 7: a bundle's first stream describes the shared transport.
    tagged = channel if channel and bundle.index(_mid(channel)) < bundle.index(_mid(audio)) else audio
    formats = _formats(audio)
    transport = _transport(description, channel, tagged, audio.attributes)
    return RemoteDescription(**vars(transport), audio=audio, formats=formats)


def read_bundle(sdp: bytes) -> RemoteTransport:
    """Parse a media server's offer or answer, whose streams share one path. Raise `UnusableSdp` if it has none."""
    description = _parse(sdp)
    if not (live := [media for media in description.media if _is_live(media)]):
        raise UnusableSdp("has no stream. Check the server's log.")
    tagged = next((media for media in live if [_mid(media)] == _bundle(description)[:1]), live[0])
    channel = next((media for media in live if media.formats == ("webrtc-datachannel",)), None)
    return _transport(description, channel, tagged)


def read_candidate(text: str) -> RTCIceCandidate | None:
    """Return the candidate only if it has an IP address for UDP, since a `.local` name would start multicast DNS."""
    try:
        found = candidate_from_sdp(text.removeprefix("candidate:"))
    except ValueError:
        return None
    address = parse_ip(found.ip)
    is_unicast = address is not None and not (address.is_multicast or address.is_unspecified)
    is_usable = is_unicast and found.component == 1 and found.protocol.lower() == "udp" and found.port
    return found if is_usable else None


def without_keys(sdp: bytes) -> str:
    """Return the SDP for a trace, with its keys redacted. Text that is not SDP may hold anything, and is left out."""
    if not sdp.lstrip().startswith(b"v=0"):
        return f"[{len(sdp)} bytes that are not SDP]"
    return _KEYS.sub(r"\1[redacted]", sdp[:MAX_SDP_BYTES].decode(errors="replace"))


def _parse(sdp: bytes) -> SessionDescription:
    if len(sdp) > MAX_SDP_BYTES:
        raise UnusableSdp(f"is larger than {MAX_SDP_BYTES >> 10} kB. Is that a WebRTC endpoint?")
    try:
        return SessionDescription.parse(sdp)
    except SipSyntaxError:  # Its message quotes the line, which may be part of a key.
        raise UnusableSdp("cannot be read as SDP. Check the address, and webrtc_signalling.") from None


def _transport(
    description: SessionDescription,
    channel: MediaDescription | None,
    tagged: MediaDescription,
    fallback: Attributes = (),
) -> RemoteTransport:
    attributes = tagged.attributes + fallback + description.attributes
    found = map(read_candidate, _values(tagged.attributes, "candidate"))
    candidates = [candidate for candidate in found if candidate is not None][:MAX_CANDIDATES]
    active = _value(attributes, "setup") == "active"
    return RemoteTransport(description, channel, _ice(attributes), candidates, _dtls(attributes), active)


def _two_way_audio(description: SessionDescription) -> MediaDescription:
    audio = next((m for m in description.media if m.kind == "audio" and _is_live(m)), None)
    if audio is None:
        raise UnusableSdp("takes no audio. Enable Opus, PCMU or PCMA there.")
    if (direction := description.direction_of(audio)) != "sendrecv":
        raise UnusableSdp(
            f"is one-way ({direction}), as WHIP's and WHEP's are. A call needs an endpoint that both hears and speaks."
        )
    return audio


def _is_live(media: MediaDescription) -> bool:
    return bool(media.port) or ("bundle-only", None) in media.attributes


def _is_channel(media: MediaDescription, audio: MediaDescription, bundle: list[str]) -> bool:
    is_bundled = {_mid(media), _mid(audio)} <= {*bundle}
    return media.formats == ("webrtc-datachannel",) and _is_live(media) and is_bundled


def _formats(audio: MediaDescription) -> PayloadFormats:
    maps = (value.lower().split() for value in _values(audio.attributes, "rtpmap"))
    named = {"0": "pcmu/8000", "8": "pcma/8000"} | {words[0]: words[1] for words in maps if len(words) > 1}
    listed = {
        PAYLOAD_TYPES[n]: named.get(n, "").removesuffix("/1") for n in audio.formats if n in PAYLOAD_TYPES
    }
    known = {encoding_of(codec).lower(): codec for codec in OFFERED.codecs.values()}
    rates = {f"telephone-event/{rate}": rate for rate in OFFERED.digits.values()}
    codecs = {
        number: with_sdp_limits(known[name], audio.format_parameters(number))
        for number, name in listed.items()
        if name in known
    }
    if not codecs:
        theirs = printable(", ".join(filter(None, listed.values()))) or "none"
        raise UnusableSdp(
            f"has no codec in common with ours, only {theirs}. Enable Opus, PCMU or PCMA there."
        )
    return PayloadFormats(codecs, {number: rates[name] for number, name in listed.items() if name in rates})


def _ice(attributes: Attributes) -> RTCIceParameters:
    username, password = _value(attributes, "ice-ufrag"), _value(attributes, "ice-pwd")
    if not username or not password or len(username) > 256:
        raise UnusableSdp("has no ICE credentials, so it is not WebRTC's. Check the address.")
    return RTCIceParameters(username, password, iceLite=("ice-lite", None) in attributes)


def _dtls(attributes: Attributes) -> RTCDtlsParameters:
    prints = {tuple(value.split()) for value in _values(attributes, "fingerprint")}
    if not (fingerprints := [RTCDtlsFingerprint(*words) for words in prints if len(words) == 2]):
        raise UnusableSdp("has no DTLS fingerprint, so it is not WebRTC's. Check the address.")
    return RTCDtlsParameters(fingerprints)


def _values(attributes: Attributes, name: str) -> list[str]:
    return [value for key, value in attributes if key == name and value]


def _value(attributes: Attributes, name: str) -> str | None:
    return next(iter(_values(attributes, name)), None)


def _mid(media: MediaDescription) -> str:
    return _value(media.attributes, "mid") or "0"


def _bundle(description: SessionDescription) -> list[str]:
    groups = (value.split() for value in _values(description.attributes, "group"))
    return next((group[1:] for group in groups if group[:1] == ["BUNDLE"]), [])


def _describe(media: list[MediaDescription], bundle: list[str]) -> bytes:
    group = (("group", " ".join(["BUNDLE", *bundle])),) if bundle else ()
    return bytes(SessionDescription(f"- {secrets.randbits(62)} 1 IN IP4 0.0.0.0", None, tuple(media), group))


def _describe_answer(media: list[MediaDescription], remote: RemoteTransport) -> bytes:
    taken = [_mid(each) for each in media if each.port]
    return _describe(media, [mid for mid in _bundle(remote.description) if mid in taken])


def _refusal(local: LocalDescription, offered: MediaDescription, setup: str) -> MediaDescription:
    attributes = (("mid", _mid(offered)), ("inactive", None), *_credentials(local, setup))
    return MediaDescription(offered.kind, 0, offered.protocol, offered.formats[:1], "0.0.0.0", attributes)


def _audio(
    local: LocalDescription,
    protocol: str,
    formats: PayloadFormats,
    mid: str,
    setup: str,
    direction: str = "sendrecv",
) -> MediaDescription:
    codecs, events = formats.codecs, formats.digits
    source = (("msid", f"linesim {TRACK_ID}"), ("ssrc", f"{local.ssrc} cname:linesim"))
    attributes = (
        *(("mid", mid), (direction, None)),
        *(source if direction.startswith("send") else ()),
        *(("rtcp", f"{_DISCARD_PORT} IN IP4 0.0.0.0"), ("rtcp-mux", None), ("ptime", str(TICK_MS))),
        *(("rtpmap", f"{number} {encoding_of(codec)}") for number, codec in codecs.items()),
        *(("fmtp", f"{number} {c.rtp_parameters}") for number, c in codecs.items() if c.rtp_parameters),
        *(("rtpmap", f"{number} telephone-event/{rate}") for number, rate in events.items()),
        *_transport_attributes(local, setup),
    )
    return MediaDescription(
        "audio", _DISCARD_PORT, protocol, tuple(map(str, [*codecs, *events])), "0.0.0.0", attributes
    )


def _channel(local: LocalDescription, mid: str, setup: str) -> MediaDescription:
    sctp = (("sctp-port", str(SCTP_PORT)), ("max-message-size", str(MAX_MESSAGE_BYTES)))
    attributes = (("mid", mid), *sctp, *_transport_attributes(local, setup))
    return MediaDescription(
        "application", _DISCARD_PORT, "UDP/DTLS/SCTP", ("webrtc-datachannel",), "0.0.0.0", attributes
    )


def _transport_attributes(local: LocalDescription, setup: str) -> Attributes:
    candidates = (("candidate", candidate_to_sdp(each)) for each in local.candidates)
    return (*_credentials(local, setup), *candidates, ("end-of-candidates", None))


def _credentials(local: LocalDescription, setup: str) -> Attributes:
    return (
        ("ice-ufrag", local.ice.usernameFragment),
        ("ice-pwd", local.ice.password),
        ("fingerprint", f"{local.fingerprint.algorithm} {local.fingerprint.value}"),
        ("setup", setup),
    )
