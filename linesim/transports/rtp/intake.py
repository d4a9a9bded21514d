"""Decides which datagrams are the far end's, and decrypts them for the receiver and the reporter."""

from collections import deque

from linesim.transports.connection import Inbound
from linesim.transports.rtp.formats import Formats
from linesim.transports.rtp.inbox import Datagram
from linesim.transports.rtp.latch import Address, Latch
from linesim.transports.rtp.packet import COMFORT_NOISE, HEADER, PLAIN, RtpPacket
from linesim.transports.rtp.receiver import Receiver
from linesim.transports.rtp.reporter import Reporter
from linesim.transports.rtp.rtcp import is_rtcp, reports_in
from linesim.transports.rtp.srtp import Decrypter, Key

_MOST_WAITING = 250
_WARN_AT = 50  # a second's worth: fewer are strays

_STRANGER = (
    "audio came from a second address, and was ignored. Have the agent send from one address and port."
)
_UNREADABLE = "audio came that SRTP could not decrypt. Check that the agent uses the key in its SDP."


class Intake:
    def __init__(self, inbound: Inbound, reporter: Reporter, *, stamped: bool) -> None:
        self.media, self.control = Latch(), Latch()
        self._inbound, self._reporter = inbound, reporter
        self._receiver = Receiver(inbound, stamped=stamped)
        self._decrypters: list[Decrypter] = []
        self._waiting: deque[Datagram] | None = None
        self._dropped = {_STRANGER: 0, _UNREADABLE: 0}

    def await_key(self) -> None:
        """Datagrams are kept until `listen`, since only the answer says how to read them."""
        self._waiting = deque(maxlen=_MOST_WAITING)

    def listen(self, formats: Formats, key: Key | None) -> None:
        """The key before this one is kept too, for packets that were on their way."""
        self._receiver.codecs, self._receiver.digit_types = formats.codecs, formats.digits
        known = [each for each in self._decrypters if each.key == key]
        others = [each for each in self._decrypters if each.key != key]
        self._decrypters = (known or [Decrypter(key)]) + others[:1] if key else []
        waiting, self._waiting = self._waiting, None
        for datagram in waiting or ():
            self.on_media_port(*datagram)

    def on_media_block(self, datagrams: list[Datagram]) -> None:
        """Packets that only go on from the one before are taken together, which costs far less."""
        index = 0
        while index < len(datagrams):
            steady = self._steady(datagrams[index:]) if len(datagrams) > 1 else []
            if len(steady) > 1:
                arrivals = [arrived for _, _, arrived in steady]
                payloads = b"".join([data[HEADER.size :] for data, _, _ in steady])
                before = self._receiver.go_on(payloads, arrivals)
                self._reporter.went_on(before, arrivals)
                index += len(steady)
            else:
                self.on_media_port(*datagrams[index])
                index += 1

    def _steady(self, datagrams: list[Datagram]) -> list[Datagram]:
        """Those at the front that differ from the newest packet only by counting on."""
        before, held = self._receiver.joinable, self.media.held
        if before is None or self._decrypters or self._waiting is not None:
            return []
        kind, sequence, timestamp, ssrc, payload, _ = before
        size, length = len(payload), HEADER.size + len(payload)
        for count, (data, source, _) in enumerate(datagrams):
            sequence, timestamp = (sequence + 1) & 0xFFFF, (timestamp + size) & 0xFFFFFFFF
            header = HEADER.pack(PLAIN, kind, sequence, timestamp, ssrc)
            if len(data) != length or not data.startswith(header) or source != held:
                return datagrams[:count]
        return datagrams

    def on_media_port(self, data: bytes, source: Address, arrived: float) -> None:
        if self._waiting is not None:
            self._waiting.append((data, source, arrived))
        elif is_rtcp(data):
            if self.media.admits(source):
                self._read_reports(data, arrived)
        elif source == self.media.held or self.media.admits(source):
            self._read_media(data, source, arrived)
        else:
            self._drop(_STRANGER)

    def on_control_port(self, data: bytes, source: Address, arrived: float) -> None:
        if self.control.admits(source) and self._read_reports(data, arrived):
            self.control.take(source, arrived)

    def _read_media(self, data: bytes, source: Address, arrived: float) -> None:
        plain = self._decrypt(data, control=False) if self._decrypters else data
        if plain is None:
            self._drop(_UNREADABLE)
        elif packet := RtpPacket.parse(plain):
            codec = self._receiver.codecs.get(packet.payload_type)
            if source != self.media.held:
                if not (codec or packet.payload_type in (COMFORT_NOISE, *self._receiver.digit_types)):
                    return
                self.media.take(source, arrived)
            self._reporter.received(packet, arrived, codec.clock_rate if codec else None)
            self._receiver.receive(packet, arrived)

    def _read_reports(self, data: bytes, arrived: float) -> bool:
        plain = self._decrypt(data, control=True) if self._decrypters else data
        reports = reports_in(plain or b"")
        for report in reports:
            self._reporter.read(report, arrived)
        return bool(reports)

    def _decrypt(self, data: bytes, *, control: bool) -> bytes | None:
        for decrypter in self._decrypters:
            if plain := decrypter.open(data, control=control):
                return plain
        return None

    def _drop(self, why: str) -> None:
        """Audio that we threw away must not pass, unexplained, for an agent that said nothing."""
        self._dropped[why] += 1
        if self._dropped[why] == _WARN_AT:
            self._inbound.warn(why)
