"""A call's audio: an RTP stream, aimed where each offer and answer say."""

import asyncio
import secrets
from collections.abc import Iterable
from dataclasses import replace

from linesim.config.sip import MediaSettings, SrtpPolicy
from linesim.line.codecs import Codec
from linesim.line.network import Packet, WireFormat
from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import PayloadFormats
from linesim.transports.rtp.srtp import SUITES, SrtpEncrypter
from linesim.transports.rtp.stream import RtpStream, SendParameters
from linesim.transports.sip.offer_answer import (
    RTP_AVP,
    RTP_SAVP,
    LocalMedia,
    NegotiationError,
    RemoteMedia,
    negotiate,
    select_crypto,
)
from linesim.transports.sip.sdp import (
    G711,
    CryptoAttribute,
    MediaDescription,
    SessionDescription,
    formats_to_offer,
    network_address,
)
from linesim.transports.sip.syntax import parse_ip
from linesim.transports.sip.transport import is_reachable, resolve_host

_LOOK_UP_S = 5.0
_UNENCRYPTED = "the agent does not take SRTP, so the audio is not encrypted, though the signalling is."


def srtp_policy(settings: MediaSettings, *, secure_signalling: bool) -> SrtpPolicy | None:
    """A call over TLS requires SRTP, unless the settings say otherwise."""
    return settings.srtp or ("required" if secure_signalling else None)


class MediaSession:
    def __init__(
        self,
        host: str,
        inbound: Inbound,
        settings: MediaSettings,
        *,
        secure_signalling: bool = False,
    ) -> None:
        """Raises `OSError`, whose `strerror` says so when `rtp_ports` is used up."""
        self.remote_media: RemoteMedia | None = None
        self._host, self._inbound = host, inbound
        self._srtp = srtp_policy(settings, secure_signalling=secure_signalling)
        self._secure_signalling = secure_signalling
        self._stream = RtpStream(host, inbound, settings.even_rtp_ports)
        self._sdp_writer = _SdpWriter(settings.public_address or host, self._stream.port)
        self._local_media = LocalMedia(PayloadFormats())
        self._receive_formats = PayloadFormats()
        self._encrypters: dict[str, SrtpEncrypter] = {}
        self._wire: WireFormat | None = None
        self._lookup: asyncio.Task[NegotiationError | None] | None = None

    @property
    def wire(self) -> WireFormat:
        if self._wire is None:
            raise RuntimeError("a call has no wire until it is open")
        return self._wire

    def offer(self, preferred: Codec) -> bytes:
        """RFC 3264, section 5.1: we listen from now on, since a greeting can overtake the answer."""
        if self._srtp in (None, "off"):
            return self._offer(preferred, RTP_AVP, ())
        insists = self._srtp == "required" or self._secure_signalling
        return self._offer(preferred, RTP_SAVP if insists else RTP_AVP, SUITES)

    def fallback_offer(self) -> bytes | None:
        """Returns an offer without SRTP to follow one that was refused, if SRTP is optional."""
        if self._srtp != "optional" or not self._local_media.cryptos or self.remote_media is not None:
            return None
        return self._offer(self._local_media.formats.codec, RTP_AVP, ())

    async def wait_for_address(self) -> None:
        """Waits until a host name in the far end's SDP has been looked up. Raises `NegotiationError`."""
        while self._lookup is not None and not self._lookup.done():
            await asyncio.wait([self._lookup])
        if self._lookup is not None and (refusal := self._lookup.result()):
            raise refusal

    def _offer(self, preferred: Codec, protocol: str, suites: Iterable[str]) -> bytes:
        cryptos = tuple(self._crypto(str(tag), suite) for tag, suite in enumerate(suites, 1))
        self._local_media = LocalMedia(formats_to_offer(preferred), protocol, cryptos)
        self._stream.listen(self._local_media.formats)
        if cryptos:
            self._stream.buffer_until_key()
        return self._sdp_writer.describe(self._local_media)

    def apply_early_media(self, sdp: bytes) -> None:
        """Ringback is decoded, with `inbound.early_media` set until the answer. Nothing is sent."""
        if self.remote_media is not None:
            return
        self._inbound.early_media = True
        self._stream.listen(
            PayloadFormats()
        )  # what was waiting for a key came before the mark, and is dropped
        try:
            early = self._read_answer(sdp, may_hold=True)
        except NegotiationError:
            return
        self._listen(early)

    def take_answer(self, sdp: bytes) -> None:
        """To `offer` or `reoffer`. Raises `NegotiationError`, and then nothing has changed."""
        self._start(self._read_answer(sdp, may_hold=self.remote_media is not None))

    def answer(self, offer: RemoteMedia, preferred: Codec | None = None) -> bytes:
        """It names one codec, so that neither side may change codec without a new offer.

        Raises `NegotiationError` only for an offer that `agree` would have refused under `srtp_policy`.
        """
        crypto = select_crypto(offer.stream, self._srtp)
        offer = replace(offer, formats=offer.formats.with_one_codec(preferred), crypto=crypto)
        self._local_media = LocalMedia.answering(offer, crypto and self._crypto(crypto.tag, crypto.key.suite))
        self._start(offer)
        return self._sdp_writer.describe(self._local_media, offer)

    def reoffer(self) -> bytes:
        """The call as it stands, and never on hold from our side (RFC 6337, section 5.3)."""
        self._local_media = replace(
            self._local_media, formats=self._local_media.formats.merged_with(G711), direction="sendrecv"
        )
        if self.remote_media is not None and self.remote_media.crypto is None:
            self._local_media = replace(self._local_media, protocol=RTP_AVP, cryptos=())
        return self._sdp_writer.describe(self._local_media)

    def reanswer(self, sdp: bytes, codecs: Iterable[Codec] | None = None) -> bytes:
        """The codec stays if it is still offered. Raises `NegotiationError`, and then nothing has changed."""
        offer = check_reachable(negotiate(sdp, codecs, srtp=self._policy(), may_hold=True), self._host)
        return self.answer(offer, self.remote_media.codec if self.remote_media else None)

    def send(self, packet: Packet) -> None:
        self._stream.send(packet)

    def press(self, digit: str, duration_ms: int) -> None:
        self._stream.press(digit, duration_ms)

    def stop_sending(self) -> None:
        """Receiving goes on, for the last packets that a BYE overtook."""
        self._stream.stop_sending()

    def close(self) -> None:
        self._cancel_look_up()
        self._stream.close()

    def _policy(self) -> SrtpPolicy | None:
        """A call that is encrypted stays so, unless the user has said that it need not be."""
        encrypted = self.remote_media is not None and self.remote_media.crypto is not None
        return self._srtp or ("required" if encrypted else None)

    def _read_answer(self, sdp: bytes, *, may_hold: bool) -> RemoteMedia:
        srtp = self._policy() if self._local_media.cryptos else "off"
        answer = negotiate(sdp, self._local_media.formats.codecs.values(), srtp=srtp, may_hold=may_hold)
        if answer.crypto and all(
            answer.crypto.key.suite != ours.key.suite for ours in self._local_media.cryptos
        ):
            raise NegotiationError("it chose an SRTP suite that was not offered. Check its media settings.")
        return check_reachable(answer, self._host)

    def _crypto(self, tag: str, suite: str) -> CryptoAttribute:
        """Our key lasts the call: a new one would cost the far end its count of roll-overs."""
        if suite not in self._encrypters:
            self._encrypters[suite] = SrtpEncrypter(suite)
        return CryptoAttribute(tag, self._encrypters[suite].key)

    def _listen(self, agreement: RemoteMedia) -> None:
        """RFC 3264 has the far end send with our numbers, but some use their own."""
        self._receive_formats = self._local_media.formats.merged_with(agreement.formats).merged_with(
            self._receive_formats
        )
        self._cancel_look_up()
        if agreement.remote is None or parse_ip(agreement.remote[0]):
            self._stream.expect(agreement.remote, agreement.control)
        else:
            self._lookup = asyncio.create_task(self._expect_by_name(agreement, *agreement.remote))
        self._stream.listen(self._receive_formats, agreement.crypto.key if agreement.crypto else None)

    async def _expect_by_name(self, agreement: RemoteMedia, name: str, port: int) -> NegotiationError | None:
        """RFC 8866, section 5.7, lets SDP name a host. Until it is found, audio goes where it went before."""
        try:
            found = check_reachable(replace(agreement, remote=(await self._resolve(name), port)), self._host)
        except NegotiationError as refusal:
            if self.remote_media is not None:
                self._inbound.warn(f"the far end's SDP cannot be followed, since {refusal}")
            return refusal
        self._stream.expect(found.remote, found.control)
        return None

    async def _resolve(self, name: str) -> str:
        try:
            async with asyncio.timeout(_LOOK_UP_S):
                address = parse_ip(await resolve_host(name, prefer_ipv6=":" in self._host))
        except OSError:
            address = None
        if address is None or address.is_multicast or address.is_unspecified:
            raise NegotiationError(
                f'it wants audio sent to "{name}", and no host has that name. Have it name its own IP address.'
            )
        return str(address)

    def _cancel_look_up(self) -> None:
        if self._lookup is not None:
            self._lookup.cancel()
            self._lookup = None

    def _start(self, agreement: RemoteMedia) -> None:
        if agreement.held != (self.remote_media is not None and self.remote_media.held):
            self._inbound.note("held" if agreement.held else "resumed")
        was_plain = self.remote_media is not None and self.remote_media.crypto is None
        if self._secure_signalling and self._srtp == "optional" and not (agreement.crypto or was_plain):
            self._inbound.warn(_UNENCRYPTED)
        self.remote_media, self._inbound.early_media = agreement, False
        self._wire = WireFormat(agreement.codec, digits=bool(agreement.formats.digits))
        encrypter = self._encrypters[agreement.crypto.key.suite] if agreement.crypto else None
        multiplexed = agreement.multiplexed and self._local_media.multiplexed
        self._listen(agreement)
        self._stream.start_sending(
            SendParameters(agreement.formats, encrypter, multiplexed, paused=agreement.held)
        )


class _SdpWriter:
    """Writes our SDP. RFC 3264, section 8: streams keep their places, and only a change takes a new version."""

    def __init__(self, host: str, port: int) -> None:
        self._host, self._port = host, port
        self._session, self._version = secrets.randbits(31), 0
        self._last = SessionDescription("", host, ())

    def describe(self, terms: LocalMedia, offer: RemoteMedia | None = None) -> bytes:
        audio = terms.media(self._port)
        if offer is None:
            media = tuple(audio if each.port else each for each in self._last.media) or (audio,)
        else:
            media = tuple(
                audio if each is offer.stream else _rejected_stream(each) for each in offer.description.media
            )
        timing = offer.description.timing if offer else self._last.timing
        self._version += (media, timing) != (self._last.media, self._last.timing)
        origin = f"linesim {self._session} {self._version} {network_address(self._host)}"
        self._last = SessionDescription(origin, self._host, media, timing=timing)
        return bytes(self._last)


def _rejected_stream(stream: MediaDescription) -> MediaDescription:
    return MediaDescription(stream.kind, 0, stream.protocol, stream.formats[:1])


def check_reachable(agreement: RemoteMedia, local_host: str) -> RemoteMedia:
    """Audio that could never leave this machine would look like an agent that does not listen."""
    if (
        agreement.remote
        and parse_ip(agreement.remote[0])
        and not is_reachable(local_host, agreement.remote[0])
    ):
        raise NegotiationError(
            f"it wants audio sent to {agreement.remote[0]}, which cannot be reached from {local_host}. "
            "Call it at that address, or have it name the one that it was called at."
        )
    return agreement
