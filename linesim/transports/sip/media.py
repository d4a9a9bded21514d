"""A call's audio: an RTP stream, aimed where each offer and answer say."""

import asyncio
import secrets
from collections.abc import Iterable
from dataclasses import replace

from linesim.config.media import MediaSettings, SrtpPolicy
from linesim.line.codecs import Codec
from linesim.line.packets import Packet, Wire
from linesim.transports.connection import Inbound
from linesim.transports.rtp.formats import Formats
from linesim.transports.rtp.srtp import SUITES, Encrypter
from linesim.transports.rtp.stream import Route, RtpStream
from linesim.transports.sip.grammar import ip_address
from linesim.transports.sip.negotiation import PLAIN, SECURE, Agreement, NoAgreement, Terms, agree, crypto_of
from linesim.transports.sip.network import resolve, within_reach
from linesim.transports.sip.sdp import Description, Media, network_address
from linesim.transports.sip.sdp_audio import G711, Crypto, formats_to_offer

_LOOK_UP_S = 5.0
_UNENCRYPTED = "the agent does not take SRTP, so the audio is not encrypted, though the signalling is."


def srtp_policy(settings: MediaSettings, *, secure_signalling: bool) -> SrtpPolicy | None:
    """A call over TLS requires SRTP, unless the settings say otherwise."""
    return settings.srtp or ("required" if secure_signalling else None)


class MediaLeg:
    def __init__(
        self,
        host: str,
        inbound: Inbound,
        settings: MediaSettings,
        *,
        secure_signalling: bool = False,
    ) -> None:
        """Raises `OSError`, whose `strerror` says so when `rtp_ports` is used up."""
        self.agreement: Agreement | None = None
        self._host, self._inbound = host, inbound
        self._srtp = srtp_policy(settings, secure_signalling=secure_signalling)
        self._secure_signalling = secure_signalling
        self._stream = RtpStream(host, inbound, settings.even_rtp_ports)
        self._describer = _Describer(settings.public_address or host, self._stream.port)
        self._terms = Terms(Formats())
        self._heard = Formats()
        self._encrypters: dict[str, Encrypter] = {}
        self._wire: Wire | None = None
        self._look_up: asyncio.Task[NoAgreement | None] | None = None

    @property
    def wire(self) -> Wire:
        if self._wire is None:
            raise RuntimeError("a call has no wire until it is open")
        return self._wire

    def offer(self, preferred: Codec) -> bytes:
        """RFC 3264, section 5.1: we listen from now on, since a greeting can overtake the answer."""
        if self._srtp in (None, "off"):
            return self._offer(preferred, PLAIN, ())
        insists = self._srtp == "required" or self._secure_signalling
        return self._offer(preferred, SECURE if insists else PLAIN, SUITES)

    def fall_back(self) -> bytes | None:
        """Returns an offer without SRTP to follow one that was refused, if SRTP is optional."""
        if self._srtp != "optional" or not self._terms.cryptos or self.agreement is not None:
            return None
        return self._offer(self._terms.formats.codec, PLAIN, ())

    async def wait_for_address(self) -> None:
        """Waits until a host name in the far end's SDP has been looked up. Raises `NoAgreement`."""
        while self._look_up is not None and not self._look_up.done():
            await asyncio.wait([self._look_up])
        if self._look_up is not None and (refusal := self._look_up.result()):
            raise refusal

    def _offer(self, preferred: Codec, protocol: str, suites: Iterable[str]) -> bytes:
        cryptos = tuple(self._crypto(str(tag), suite) for tag, suite in enumerate(suites, 1))
        self._terms = Terms(formats_to_offer(preferred), protocol, cryptos)
        self._stream.listen(self._terms.formats)
        if cryptos:
            self._stream.await_key()
        return self._describer.describe(self._terms)

    def take_early_media(self, sdp: bytes) -> None:
        """Ringback is decoded, with `inbound.early_media` set until the answer. Nothing is sent."""
        if self.agreement is not None:
            return
        self._inbound.early_media = True
        self._stream.listen(Formats())  # what was waiting for a key came before the mark, and is dropped
        try:
            early = self._read_answer(sdp, may_hold=True)
        except NoAgreement:
            return
        self._listen(early)

    def take_answer(self, sdp: bytes) -> None:
        """To `offer` or `reoffer`. Raises `NoAgreement`, and then nothing has changed."""
        self._start(self._read_answer(sdp, may_hold=self.agreement is not None))

    def answer(self, offer: Agreement, preferred: Codec | None = None) -> bytes:
        """It names one codec, so that neither side may change codec without a new offer.

        Raises `NoAgreement` only for an offer that `agree` would have refused under `srtp_policy`.
        """
        crypto = crypto_of(offer.stream, self._srtp)
        offer = replace(offer, formats=offer.formats.narrowed(preferred), crypto=crypto)
        self._terms = Terms.answering(offer, crypto and self._crypto(crypto.tag, crypto.key.suite))
        self._start(offer)
        return self._describer.describe(self._terms, offer)

    def reoffer(self) -> bytes:
        """The call as it stands, and never on hold from our side (RFC 6337, section 5.3)."""
        self._terms = replace(self._terms, formats=self._terms.formats.over(G711), direction="sendrecv")
        if self.agreement is not None and self.agreement.crypto is None:
            self._terms = replace(self._terms, protocol=PLAIN, cryptos=())
        return self._describer.describe(self._terms)

    def reanswer(self, sdp: bytes, codecs: Iterable[Codec] | None = None) -> bytes:
        """The codec stays if it is still offered. Raises `NoAgreement`, and then nothing has changed."""
        offer = check_reach(agree(sdp, codecs, srtp=self._policy(), may_hold=True), self._host)
        return self.answer(offer, self.agreement.codec if self.agreement else None)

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
        encrypted = self.agreement is not None and self.agreement.crypto is not None
        return self._srtp or ("required" if encrypted else None)

    def _read_answer(self, sdp: bytes, *, may_hold: bool) -> Agreement:
        srtp = self._policy() if self._terms.cryptos else "off"
        answer = agree(sdp, self._terms.formats.codecs.values(), srtp=srtp, may_hold=may_hold)
        if answer.crypto and all(answer.crypto.key.suite != ours.key.suite for ours in self._terms.cryptos):
            raise NoAgreement("it chose an SRTP suite that was not offered. Check its media settings.")
        return check_reach(answer, self._host)

    def _crypto(self, tag: str, suite: str) -> Crypto:
        """Our key lasts the call: a new one would cost the far end its count of roll-overs."""
        if suite not in self._encrypters:
            self._encrypters[suite] = Encrypter(suite)
        return Crypto(tag, self._encrypters[suite].key)

    def _listen(self, agreement: Agreement) -> None:
        """RFC 3264 has the far end send with our numbers, but some use their own."""
        self._heard = self._terms.formats.over(agreement.formats).over(self._heard)
        self._cancel_look_up()
        if agreement.remote is None or ip_address(agreement.remote[0]):
            self._stream.expect(agreement.remote, agreement.control)
        else:
            self._look_up = asyncio.create_task(self._expect_by_name(agreement, *agreement.remote))
        self._stream.listen(self._heard, agreement.crypto.key if agreement.crypto else None)

    async def _expect_by_name(self, agreement: Agreement, name: str, port: int) -> NoAgreement | None:
        """RFC 8866, section 5.7, lets SDP name a host. Until it is found, audio goes where it went before."""
        try:
            found = check_reach(replace(agreement, remote=(await self._resolve(name), port)), self._host)
        except NoAgreement as refusal:
            if self.agreement is not None:
                self._inbound.warn(f"the far end's SDP cannot be followed, since {refusal}")
            return refusal
        self._stream.expect(found.remote, found.control)
        return None

    async def _resolve(self, name: str) -> str:
        try:
            async with asyncio.timeout(_LOOK_UP_S):
                address = ip_address(await resolve(name, prefer_ipv6=":" in self._host))
        except OSError:
            address = None
        if address is None or address.is_multicast or address.is_unspecified:
            raise NoAgreement(
                f'it wants audio sent to "{name}", and no host has that name. Have it name its own IP address.'
            )
        return str(address)

    def _cancel_look_up(self) -> None:
        if self._look_up is not None:
            self._look_up.cancel()
            self._look_up = None

    def _start(self, agreement: Agreement) -> None:
        if agreement.held != (self.agreement is not None and self.agreement.held):
            self._inbound.note("held" if agreement.held else "resumed")
        was_plain = self.agreement is not None and self.agreement.crypto is None
        if self._secure_signalling and self._srtp == "optional" and not (agreement.crypto or was_plain):
            self._inbound.warn(_UNENCRYPTED)
        self.agreement, self._inbound.early_media = agreement, False
        self._wire = Wire(agreement.codec, digits=bool(agreement.formats.digits))
        encrypter = self._encrypters[agreement.crypto.key.suite] if agreement.crypto else None
        multiplexed = agreement.multiplexed and self._terms.multiplexed
        self._listen(agreement)
        self._stream.aim(Route(agreement.formats, encrypter, multiplexed, paused=agreement.held))


class _Describer:
    """Writes our SDP. RFC 3264, section 8: streams keep their places, and only a change takes a new version."""

    def __init__(self, host: str, port: int) -> None:
        self._host, self._port = host, port
        self._session, self._version = secrets.randbits(31), 0
        self._last = Description("", host, ())

    def describe(self, terms: Terms, offer: Agreement | None = None) -> bytes:
        audio = terms.media(self._port)
        if offer is None:
            media = tuple(audio if each.port else each for each in self._last.media) or (audio,)
        else:
            media = tuple(
                audio if each is offer.stream else _refused(each) for each in offer.description.media
            )
        timing = offer.description.timing if offer else self._last.timing
        self._version += (media, timing) != (self._last.media, self._last.timing)
        origin = f"linesim {self._session} {self._version} {network_address(self._host)}"
        self._last = Description(origin, self._host, media, timing=timing)
        return bytes(self._last)


def _refused(stream: Media) -> Media:
    return Media(stream.kind, 0, stream.protocol, stream.formats[:1])


def check_reach(agreement: Agreement, local_host: str) -> Agreement:
    """Audio that could never leave this machine would look like an agent that does not listen."""
    if (
        agreement.remote
        and ip_address(agreement.remote[0])
        and not within_reach(local_host, agreement.remote[0])
    ):
        raise NoAgreement(
            f"it wants audio sent to {agreement.remote[0]}, which cannot be reached from {local_host}. "
            "Call it at that address, or have it name the one that it was called at."
        )
    return agreement
