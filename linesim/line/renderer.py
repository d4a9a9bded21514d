"""Renders the line in blocks, ahead of the clock: speech, the room, the codec, each packet's fate.

The legs between the caller's phone and the agent.

On a wire of packets, losses and delays are real ones. A codec that the wire does not carry is a leg before
it, as on a mobile call. TCP loses nothing, so before a reliable wire the network acts on that leg, which ends
in a jitter buffer and concealment, as at a carrier.

A leg of the line: a codec, and the phone at its far end. Every block comes out as long as it went in.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linesim.audio.levels import SPEECH_DBOV
from linesim.audio.samples import LowLatencyResampler, Samples, silence
from linesim.clock import TICK_MS, TICK_S
from linesim.line.acoustics import HANDSET_GAIN_DB, NoisePlayer, noise_loop
from linesim.line.codecs import CODECS, Codec, RepairingDecoder, linear_pcm
from linesim.line.concealment import Concealer
from linesim.line.conditions import Line
from linesim.line.network import Flags, NetworkModel, PacketBlock, PacketOutcomes, WireFormat
from linesim.line.seeding import SeededRandom

_HEADROOM_S = 0.003

_BUFFERED_JITTERS = 2  # where an adaptive buffer settles; about 2% of packets then come too late


class _RateConverter:
    """From one sample rate to another."""

    def __init__(self, from_rate: int, to_rate: int) -> None:
        self._from_rate, self._to_rate = from_rate, to_rate
        self.delay_s = 0.0 if from_rate == to_rate else _HEADROOM_S
        self._resample = LowLatencyResampler(from_rate, to_rate)
        self._ready = silence(round(self.delay_s * to_rate))

    def __call__(self, samples: Samples) -> Samples:
        if not self.delay_s:
            return samples
        length = len(samples) * self._to_rate // self._from_rate
        ready = np.concatenate([self._ready, self._resample(samples)])
        self._ready = ready[length:]
        return ready[:length]


class CodecLeg:
    """Takes and gives audio at the line's rate."""

    def __init__(self, codec: Codec, rate: int, *, conceals: bool) -> None:
        self.codec = codec
        self._inward, self._outward = _RateConverter(rate, codec.rate), _RateConverter(codec.rate, rate)
        self._encoder, self._decoder = codec.encoder(), codec.decoder()
        self._concealer = None
        self._held: bytes | None = None
        self.sending_delay_s = self._inward.delay_s + codec.delay_s
        """How much later a sound stands in the packets than it went in."""
        self.playing_delay_s = self._outward.delay_s
        """And how much later again it is played."""
        self._repairer = self._decoder if isinstance(self._decoder, RepairingDecoder) else None
        self.repairs = self._repairer is not None
        if self.repairs:
            self.playing_delay_s += TICK_S
        elif conceals:
            self._concealer = Concealer(codec.rate)
            self.playing_delay_s += self._concealer.delay / codec.rate

    def encode(self, sound: Samples) -> list[bytes]:
        return self._encoder.encode(self._inward(sound))

    def play(self, payloads: list[bytes], lost: NDArray[np.bool_]) -> Samples:
        """A lost packet is repaired where the codec can, or else concealed, or else left as silence."""
        if self._repairer is not None:
            arrived = [None if gone else payload for payload, gone in zip(payloads, lost, strict=True)]
            return self._outward(np.concatenate([self._repair(self._repairer, each) for each in arrived]))
        sound = silence(len(payloads) * self.codec.packet_samples)
        arrived_bytes = b"".join(
            payload for payload, gone in zip(payloads, lost.tolist(), strict=True) if not gone
        )
        frames = sound.reshape(len(payloads), -1)
        frames[~lost] = self._decoder.decode(arrived_bytes).reshape(-1, frames.shape[1])
        if self._concealer is not None:
            sound = self._concealer.process(sound, lost.repeat(frames.shape[1] // self._concealer.frame))
        return self._outward(sound)

    def _repair(self, decoder: RepairingDecoder, following: bytes | None) -> Samples:
        """One packet behind, since a packet's repair comes in the next."""
        held, self._held = self._held, following
        return decoder.recover(following) if held is None else decoder.decode(held)


class RouteOutput(NamedTuple):
    packets: PacketBlock
    played: Samples
    """What they decode to."""
    late: Flags
    """The packets that came, but too late for the jitter buffer."""


class LineRoute:
    def __init__(self, line: Line, rate: int, wire: WireFormat) -> None:
        self.wire = wire
        self.before: CodecLeg | None = None
        if line.codec is not None and line.codec != wire.codec.name:
            self.before = CodecLeg(CODECS[line.codec], rate, conceals=wire.reliable)
        elif wire.reliable:
            self.before = CodecLeg(
                wire.codec if wire.codec.name in CODECS else linear_pcm(rate), rate, conceals=True
            )
        self._last = CodecLeg(wire.codec, rate, conceals=False)
        self._deadline_ms = line.mean_delay_ms
        if line.jitter_ms:
            self._deadline_ms += max(_BUFFERED_JITTERS * line.jitter_ms, TICK_MS)
        self._in_transit = silence(round(self._deadline_ms * rate / 1000) if wire.reliable else 0)
        self.flight_s = 0.0 if wire.reliable else line.mean_delay_ms / 1000
        """How long packets are held back before they leave, on average."""
        self.buffered_s = len(self._in_transit) / rate
        """The delay and the jitter buffer before a reliable wire."""
        self.delay_s = self.flight_s + self.buffered_s + self._last.sending_delay_s
        """How much later a sound leaves than it was made."""
        if self.before is not None:
            self.delay_s += self.before.sending_delay_s + self.before.playing_delay_s
        self.loss_delay_s = (
            self.before.sending_delay_s if wire.reliable and self.before else self.delay_s - self.flight_s
        )
        """How much later a sound stands in the packets that can be lost."""
        self.playing_delay_s = self._last.playing_delay_s
        self.conceals = wire.reliable or self._last.repairs

    def carry(self, sound: Samples, outcomes: PacketOutcomes) -> RouteOutput:
        none = np.zeros(len(outcomes.lost), np.bool_)
        late, missing = none, none
        if self.wire.reliable:
            late = (outcomes.delay_ms > self._deadline_ms) & ~outcomes.lost
            missing, outcomes = outcomes.lost | late, PacketOutcomes(none, np.zeros(len(none)))
        if self.before is not None:
            sound = self._delayed(self.before.play(self.before.encode(sound), missing))
        payloads = self._last.encode(sound)
        packets = PacketBlock(
            payloads, self.wire.codec, outcomes.lost.tolist(), (outcomes.delay_ms / 1000).tolist()
        )
        return RouteOutput(packets, self._last.play(payloads, outcomes.lost), late)

    def _delayed(self, sound: Samples) -> Samples:
        joined = np.concatenate([self._in_transit, sound])
        self._in_transit = joined[len(sound) :]
        return joined[: len(sound)]


@dataclass(frozen=True, eq=False)
class LinePlan:
    """A line with its files already read, so that starting it costs the media clock nothing."""

    line: Line
    randomness: SeededRandom
    rate: int
    noise: Samples | None

    @classmethod
    def of(cls, line: Line, randomness: SeededRandom, usual_rate: int) -> "LinePlan":
        """Raises `LinesimError` for a noise that cannot be read, or a codec that is not installed."""
        rate = usual_rate
        if line.codec is not None:
            CODECS[line.codec].encoder()
            rate = CODECS[line.codec].rate
        return cls(
            line,
            randomness,
            rate,
            None if line.snr_db is None else noise_loop(line.noise, rate, line.handset),
        )


@dataclass(frozen=True, eq=False)
class RenderedBlock:
    packets: PacketBlock
    delivered: Samples
    """What the packets that leave decode to."""
    outcomes: PacketOutcomes
    """On the wire, or on a leg before it."""
    late: Flags
    noise_power: Samples
    """The noise's mean square in each packet."""


class LineRenderer:
    def __init__(self, plan: LinePlan) -> None:
        self._plan, line = plan, plan.line
        self.packet_samples = plan.rate * TICK_MS // 1000
        self._room = None
        if plan.noise is not None and line.snr_db is not None:
            self._room = NoisePlayer(
                plan.noise, SPEECH_DBOV + HANDSET_GAIN_DB[line.handset] - line.snr_db, plan.rate
            )
        self._route: LineRoute | None = None
        self._first = True
        self.begin("start")

    def begin(self, step: str, speech: Samples | None = None, dropped: tuple[range, ...] = ()) -> None:
        """Starts a step on the next packet. Its noise and its packets' fates owe nothing to what came before."""
        self._speech, self._dropped = silence(0) if speech is None else speech, dropped
        self._position = 0
        self._network = NetworkModel(self._plan.line, self._plan.randomness, step)
        if self._room is not None:
            self._room.restart(self._plan.randomness.of(step, "noise"))

    def render(self, count: int, wire: WireFormat, added: Samples | None = None) -> RenderedBlock:
        """`added` is sound beside the step's own, such as an echo."""
        length = count * self.packet_samples
        sound = silence(length) if self._room is None else self._room.play(length)
        frames = sound.reshape(count, -1)
        noise_power = np.vecdot(frames, frames) / self.packet_samples
        spoken = self._speech[self._position : self._position + length]
        sound[: len(spoken)] += spoken
        if added is not None:
            sound[: len(added)] += added
        route = self.route(wire)
        fates = self._fates(count, route)
        self._position += length
        carried = route.carry(sound, fates)
        return RenderedBlock(carried.packets, carried.played, fates, carried.late, noise_power)

    def route(self, wire: WireFormat) -> LineRoute:
        """Made anew when a renegotiation changes the wire."""
        if self._route is None or (self._route.wire is not wire and self._route.wire != wire):
            self._route = LineRoute(self._plan.line, self._plan.rate, wire)
        return self._route

    def _fates(self, count: int, route: LineRoute) -> PacketOutcomes:
        fates = self._network.outcomes(count)
        for aimed in self._dropped:
            starts = (
                self._position
                - round(route.loss_delay_s * self._plan.rate)
                + np.arange(count) * self.packet_samples
            )
            fates.lost[(starts + self.packet_samples > aimed.start) & (starts < aimed.stop)] = True
        if self._first:  # nobody can tell that a stream's first packet is missing
            fates.lost[0] = self._first = False
        return fates
