"""Picks the agent's packets out of a channel's audio, and decrypts them. No other member's are decoded."""

from collections import Counter, deque
from typing import NamedTuple

from linesim.clock import TICK_MS, TICK_S, now
from linesim.line.codecs import OPUS
from linesim.transports.discord.context import CallContext
from linesim.transports.discord.dave import SILENCE_FRAME
from linesim.transports.discord.stream import OPUS_PAYLOAD_TYPE
from linesim.transports.discord.voice_gateway import VoiceGateway
from linesim.transports.rtp.packet import HEADER, RtpPacket
from linesim.transports.rtp.receiver import RtpReceiver

_HOLD_S = 0.1  # A packet may overtake the message that names its sender, or that brings its key.
_MAX_HELD, _MAX_SOURCES = 50, 100
_MAX_SILENT_BYTES = 24  # An encrypted frame that is this short is too short to hold speech.
_MAX_MISSED_MS = 60


class _Arrival(NamedTuple):
    data: bytes
    moment: float


class AgentReceiver:
    """Places the agent's audio on its track, which stays silent wherever the agent sends nothing.

    Audio that cannot be decrypted is linesim's failure. A few such frames are recorded as silence, with a warning.
    More end the call, so that the agent is not judged on words that it said and linesim missed.
    """

    def __init__(self, context: CallContext, voice: VoiceGateway, *, kernel_timestamps: bool) -> None:
        self.agent_id: int | None = None
        self._context, self._voice = context, voice
        self._rtp = RtpReceiver(context.inbound, kernel_timestamps=kernel_timestamps)
        self._rtp.codecs = {OPUS_PAYLOAD_TYPE: OPUS}
        self._held: dict[int, deque[_Arrival]] = {}
        self._unattributed = Counter[int]()  # This counts, by SSRC, the packets whose sender was never named.
        self._missed_ms = 0

    def receive(self, data: bytes, arrived: float) -> None:
        if len(data) < HEADER.size or data[1] & 0x7F != OPUS_PAYLOAD_TYPE:
            return
        ssrc = HEADER.unpack_from(data)[-1]
        if ssrc in self._held or len(self._held) < _MAX_SOURCES:
            self._held.setdefault(ssrc, deque()).append(_Arrival(data, arrived))
            self._drain(ssrc)

    def collect(self) -> None:
        """Deliver or give up the packets that are being held, before their part of the track is read."""
        for ssrc in list(self._held):
            self._drain(ssrc)

    def _drain(self, ssrc: int) -> None:
        held, sender = self._held[ssrc], self._voice.speakers.get(ssrc)
        while held:
            is_overdue = held[0].moment < now() - _HOLD_S or len(held) > _MAX_HELD
            if sender is None or self.agent_id is None:
                if not is_overdue:
                    return
                if ssrc in self._unattributed or len(self._unattributed) < _MAX_SOURCES:
                    self._unattributed[ssrc] += 1
            elif sender == self.agent_id:
                if count := self._unattributed.pop(ssrc, 0):
                    self._miss(count, "came before Discord said whose it was")
                if not self._deliver(sender, held[0], is_overdue=is_overdue):
                    return
            held.popleft()
        del self._held[ssrc]

    def _deliver(self, sender: int, arrival: _Arrival, *, is_overdue: bool) -> bool:
        """Return False if the packet should be held, because its key may still come."""
        cipher, frame = self._voice.cipher, None
        packet = None if cipher is None else cipher.decrypt(arrival.data)
        if packet is not None:  # A packet that is only padding has no frame to decrypt.
            frame = packet.payload and self._voice.dave.decrypt(sender, packet.payload)
        if packet is not None and frame is not None:
            self._rtp.receive(packet._replace(payload=frame), arrival.moment)
        elif is_overdue:
            self._give_up(packet, arrival.moment)
        else:
            return False
        return True

    def _give_up(self, packet: RtpPacket | None, arrived: float) -> None:
        if packet is not None and len(packet.payload) <= _MAX_SILENT_BYTES:
            self._rtp.receive(packet._replace(payload=SILENCE_FRAME), arrived)
            return
        inbound = self._context.inbound
        if packet is not None:  # The packet keeps its place in the sequence, and is not counted as lost.
            self._rtp.receive(packet._replace(payload=b""), arrived)
        inbound.note_loss(inbound.track.position(arrived), inbound.track.position(arrived + TICK_S))
        self._miss(1, "could not be decrypted")

    def _miss(self, packets: int, why: str) -> None:
        if not self._missed_ms:
            self._context.inbound.warn(f"some of the agent's audio {why}, and is silent in the recording.")
        self._missed_ms += packets * TICK_MS
        if self._missed_ms > _MAX_MISSED_MS:
            self._context.fail(
                f"linesim missed a part of the agent's speech, which {why}. If the agent speaks as soon as "
                "somebody joins, have it wait a second. Otherwise check that its Discord library supports DAVE"
            )
