"""The media session of a SIP call: it writes our SDP, and points an RTP stream where the far end's SDP says."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

from linesim.config.sip import MediaSettings, SrtpPolicy
from linesim.line.codecs import Codec
from linesim.line.network import WireFormat
from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import PayloadFormats
from linesim.transports.rtp.srtp import SUITES, SrtpEncrypter
from linesim.transports.rtp.stream import RtpStream
from linesim.transports.rtp.transmitter import SendParameters
from linesim.transports.sip.offer_answer import (
    RTP_AVP,
    RTP_SAVP,
    LocalMedia,
    NegotiationError,
    RemoteMedia,
    SdpWriter,
    negotiate,
    select_crypto,
)
from linesim.transports.sip.sdp import G711, CryptoAttribute, formats_to_offer
from linesim.transports.sip.syntax import parse_ip
from linesim.transports.sip.transport import is_reachable, resolve_host

_LOOKUP_TIMEOUT_S = 5.0
_UNENCRYPTED = "the agent does not support SRTP, so the audio is not encrypted, though the signalling is."


class MediaSession:
    """Negotiates and carries one call's audio. A method that raises `NegotiationError` changes nothing."""

    def __init__(
        self, host: str, inbound: Inbound, settings: MediaSettings, *, secure_signalling: bool = False
    ) -> None:
        """Bind the RTP and RTCP ports. Raise `OSError` if that fails, as when `rtp_ports` is used up."""
        self.remote: RemoteMedia | None = None
        self._host, self._inbound = host, inbound
        self._srtp = srtp_policy(settings, secure_signalling=secure_signalling)
        self._secure_signalling = secure_signalling
        self.stream = RtpStream(host, inbound, settings.even_rtp_ports)
        self._sdp_writer = SdpWriter(settings.public_address or host, self.stream.port)
        self._local = LocalMedia(PayloadFormats())
        self._receive_formats = PayloadFormats()
        self._encrypters: dict[str, SrtpEncrypter] = {}
        self.wire: WireFormat | None = None
        self._lookup: asyncio.Task[NegotiationError | None] | None = None

    def offer(self, preferred: Codec) -> bytes:
        """Return our offer and start receiving, since audio can overtake the answer (RFC 3264, section 5.1)."""
        if self._srtp in (None, "off"):
            return self._offer(preferred, RTP_AVP, ())
        required = self._srtp == "required" or self._secure_signalling
        return self._offer(preferred, RTP_SAVP if required else RTP_AVP, SUITES)

    def fallback_offer(self) -> bytes | None:
        """Return an offer without SRTP to replace one that was rejected, if SRTP is optional."""
        if self._srtp != "optional" or not self._local.cryptos or self.remote is not None:
            return None
        return self._offer(self._local.formats.codec, RTP_AVP, ())

    def advertise(self, host: str) -> bytes:
        """Put this address in our SDP from here on, and return our last SDP with it."""
        return self._sdp_writer.move_to(host)

    async def wait_for_address(self) -> None:
        """Wait until a host name in the far end's SDP is resolved. Raise `NegotiationError` if it is unusable."""
        while self._lookup is not None and not self._lookup.done():
            await asyncio.wait([self._lookup])
        if self._lookup is not None and (error := self._lookup.result()):
            raise error

    def _offer(self, preferred: Codec, protocol: str, suites: Iterable[str]) -> bytes:
        cryptos = tuple(self._crypto(str(tag), suite) for tag, suite in enumerate(suites, 1))
        self._local = LocalMedia(formats_to_offer(preferred), protocol, cryptos)
        self.stream.listen(self._local.formats)
        if cryptos:
            self.stream.buffer_until_key()
        return self._sdp_writer.describe(self._local)

    def apply_early_media(self, sdp: bytes) -> None:
        """Start receiving early media, with `inbound.early_media` set until the answer. Nothing is sent."""
        if self.remote is not None:
            return
        self._inbound.early_media = True
        self.stream.listen(PayloadFormats())  # This drops the packets that were buffered for a key.
        try:
            early = self._read_answer(sdp, may_hold=True)
        except NegotiationError:
            return
        self._listen(early)

    def apply_answer(self, sdp: bytes) -> None:
        """Apply the answer to `offer` or `create_reoffer`."""
        self._activate(self._read_answer(sdp, may_hold=self.remote is not None))

    def answer(self, offer: RemoteMedia, preferred: Codec | None = None) -> bytes:
        """Return our answer. It has one codec, so that neither side can switch without a new offer.

        Raise `NegotiationError` only for an offer that `negotiate` would have rejected under `srtp_policy`.
        """
        crypto = select_crypto(offer.stream, self._srtp)
        offer = replace(offer, formats=offer.formats.with_one_codec(preferred), crypto=crypto)
        self._local = LocalMedia.answering(offer, crypto and self._crypto(crypto.tag, crypto.key.suite))
        self._activate(offer)
        return self._sdp_writer.describe(self._local, offer)

    def create_reoffer(self) -> bytes:
        """Return an offer of the current session that never holds the call (RFC 6337, section 5.3)."""
        formats = self._local.formats.merged_with(G711)
        self._local = replace(self._local, formats=formats, direction="sendrecv")
        if self.remote is not None and self.remote.crypto is None:
            self._local = replace(self._local, protocol=RTP_AVP, cryptos=())
        return self._sdp_writer.describe(self._local)

    def answer_reoffer(self, sdp: bytes, codecs: Iterable[Codec] | None = None) -> bytes:
        """Return the answer to a new offer. The current codec is kept if it is still offered."""
        offer = negotiate(sdp, codecs, srtp=self._current_policy(), may_hold=True)
        check_reachable(offer, self._host)
        return self.answer(offer, self.remote.codec if self.remote else None)

    def close(self) -> None:
        self._cancel_lookup()
        self.stream.close()

    def _current_policy(self) -> SrtpPolicy | None:
        """Return the SRTP policy. An encrypted call must stay encrypted, unless the settings say otherwise."""
        encrypted = self.remote is not None and self.remote.crypto is not None
        return self._srtp or ("required" if encrypted else None)

    def _read_answer(self, sdp: bytes, *, may_hold: bool) -> RemoteMedia:
        srtp = self._current_policy() if self._local.cryptos else "off"
        answer = negotiate(sdp, self._local.formats.codecs.values(), srtp=srtp, may_hold=may_hold)
        if answer.crypto and all(answer.crypto.key.suite != ours.key.suite for ours in self._local.cryptos):
            raise NegotiationError("it chose an SRTP suite that was not offered. Check its media settings.")
        return check_reachable(answer, self._host)

    def _crypto(self, tag: str, suite: str) -> CryptoAttribute:
        """Keep one key for the whole call, since a new one would reset the far end's rollover counter."""
        if suite not in self._encrypters:
            self._encrypters[suite] = SrtpEncrypter(suite)
        return CryptoAttribute(tag, self._encrypters[suite].key)

    def _listen(self, remote: RemoteMedia) -> None:
        """Receive the payload types of both sides. RFC 3264 requires ours, but some far ends send their own."""
        formats = self._local.formats.merged_with(remote.formats)
        self._receive_formats = formats.merged_with(self._receive_formats)
        self._cancel_lookup()
        if remote.rtp_address is None or parse_ip(remote.rtp_address[0]):
            self.stream.expect(remote.rtp_address, remote.rtcp_address)
        else:
            self._lookup = asyncio.create_task(self._resolve_remote(remote, *remote.rtp_address))
        self.stream.listen(self._receive_formats, remote.crypto.key if remote.crypto else None)

    async def _resolve_remote(self, remote: RemoteMedia, name: str, port: int) -> NegotiationError | None:
        """Resolve a host name in SDP (RFC 8866, section 5.7). Until then, audio goes to the previous address."""
        try:
            address = await self._resolve(name), port
            found = check_reachable(replace(remote, rtp_address=address), self._host)
        except NegotiationError as error:
            if self.remote is not None:
                self._inbound.warn(f"the far end's SDP cannot be used, because {error}")
            return error
        self.stream.expect(found.rtp_address, found.rtcp_address)
        return None

    async def _resolve(self, name: str) -> str:
        try:
            async with asyncio.timeout(_LOOKUP_TIMEOUT_S):
                address = parse_ip(await resolve_host(name, prefer_ipv6=":" in self._host))
        except OSError:
            address = None
        if address is None or address.is_multicast or address.is_unspecified:
            raise NegotiationError(
                f'it wants audio sent to "{name}", and no host has that name. Put its IP address in its SDP.'
            )
        return str(address)

    def _cancel_lookup(self) -> None:
        if self._lookup is not None:
            self._lookup.cancel()
            self._lookup = None

    def _activate(self, remote: RemoteMedia) -> None:
        if remote.on_hold != (self.remote is not None and self.remote.on_hold):
            self._inbound.note("held" if remote.on_hold else "resumed")
        was_plain = self.remote is not None and self.remote.crypto is None
        if self._secure_signalling and self._srtp == "optional" and not (remote.crypto or was_plain):
            self._inbound.warn(_UNENCRYPTED)
        self.remote, self._inbound.early_media = remote, False
        self.wire = WireFormat(remote.codec, digits=bool(remote.formats.digits))
        encrypter = self._encrypters[remote.crypto.key.suite] if remote.crypto else None
        multiplexed = remote.multiplexed and self._local.multiplexed
        self._listen(remote)
        self.stream.start_sending(
            SendParameters(remote.formats, encrypter, multiplexed, paused=remote.on_hold)
        )


def srtp_policy(settings: MediaSettings, *, secure_signalling: bool) -> SrtpPolicy | None:
    """Return the configured policy. Without one, a call over TLS requires SRTP."""
    return settings.srtp or ("required" if secure_signalling else None)


def check_reachable(remote: RemoteMedia, local_host: str) -> RemoteMedia:
    """Raise `NegotiationError` if our audio could not be delivered, or the agent would seem not to listen."""
    host = remote.rtp_address[0] if remote.rtp_address else ""
    if parse_ip(host) and not is_reachable(local_host, host):
        raise NegotiationError(
            f"it wants audio sent to {host}, which cannot be reached from {local_host}. "
            "Call it at that address, or make its SDP give the address that it was called at."
        )
    return remote
