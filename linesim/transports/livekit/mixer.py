"""Receives the agent's audio tracks, such as its voice and its background sound, and mixes them into one."""

import asyncio
import random
import secrets
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from linesim.audio.samples import Samples
from linesim.audio.track import Track
from linesim.clock import now
from linesim.line.codecs import Codec
from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import RtpPacket
from linesim.transports.rtp.receiver import RtpReceiver
from linesim.transports.rtp.rtcp import RtcpReporter, parse_reports
from linesim.transports.webrtc.call import REPORT_INTERVAL_S
from linesim.transports.webrtc.peer import PeerConnection

_MAX_STREAMS = 8
_IDLE_S = 5.0


class _MixerInput(Track):
    """One stream's audio. Each write also puts the sum of all the inputs, for that stretch, on the output."""

    def __init__(self, output: Track, inputs: list["_MixerInput"]) -> None:
        super().__init__(output.rate, output.origin)
        self._output, self._inputs = output, inputs

    def write(self, position: int, samples: Samples) -> None:
        self.taken = self._output.taken
        super().write(position, samples)
        others = [each for each in self._inputs if each is not self and each.end > position]
        if others:
            samples = np.clip(sum((each.peek(position, len(samples)) for each in others), samples), -1, 1)
        self._output.write(position, samples)


@dataclass
class _Stream:
    track: _MixerInput
    receiver: RtpReceiver
    reporter: RtcpReporter
    last_arrival: float = 0.0


class AudioMixer:
    """Decodes and times each RTP stream of a peer connection by itself, and reports on each in RTCP."""

    def __init__(self, peer: PeerConnection, inbound: Inbound) -> None:
        self.ssrc = secrets.randbits(32)
        self._peer, self._inbound = peer, inbound
        self._codecs: dict[int, Codec] = {}
        self._streams: dict[int, _Stream] = {}
        self._inputs: list[_MixerInput] = []
        peer.dtls.on_rtp, peer.dtls.on_rtcp = self._receive, self._read_reports

    def accept(self, codecs: Mapping[int, Codec]) -> None:
        self._codecs.update(codecs)

    async def report(self) -> None:
        while True:
            await asyncio.sleep(REPORT_INTERVAL_S * random.uniform(0.5, 1.5))  # RFC 3550, section 6.3.1
            for stream in self._streams.values():
                self._peer.ice.send_now(self._peer.dtls.protect_rtcp(stream.reporter.report(now())))

    def _receive(self, data: bytes, arrived: float) -> None:
        if self._inbound.transferred_to is not None and self._inbound.ended.is_set():
            return  # An agent may talk on after a transfer, which would look like an ending that was cut off.
        packet = RtpPacket.parse(data)
        if packet is None or (codec := self._codecs.get(packet.payload_type)) is None:
            return
        if stream := self._streams.get(packet.ssrc) or self._add_stream(packet.ssrc, arrived):
            stream.last_arrival = arrived
            stream.reporter.received(packet, arrived, codec.clock_rate)
            stream.receiver.receive(packet, arrived)

    def _add_stream(self, ssrc: int, arrived: float) -> _Stream | None:
        """Return a new stream, or None if too many are playing. At the limit, one that has gone idle makes room."""
        if len(self._streams) == _MAX_STREAMS:
            oldest = min(self._streams, key=lambda each: self._streams[each].last_arrival)
            if arrived - self._streams[oldest].last_arrival < _IDLE_S:
                return None
            self._inputs.remove(self._streams.pop(oldest).track)
        track = _MixerInput(self._inbound.track, self._inputs)
        receiver = RtpReceiver(self._inbound, kernel_timestamps=self._peer.ice.kernel_timestamps, track=track)
        receiver.codecs = self._codecs
        self._inputs.append(track)
        self._streams[ssrc] = _Stream(track, receiver, RtcpReporter(self.ssrc, self._inbound))
        return self._streams[ssrc]

    def _read_reports(self, data: bytes, arrived: float) -> None:
        for report in parse_reports(data):
            if stream := self._streams.get(report.ssrc):
                stream.reporter.read(report, arrived)
