"""Renders the line in blocks, ahead of the clock: it mixes speech with noise, encodes it, and applies the network."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from linesim.audio.levels import SPEECH_DBOV
from linesim.audio.samples import Flags, LowLatencyResampler, Samples, silence
from linesim.clock import TICK_MS, TICK_S
from linesim.line.acoustics import HANDSET_GAIN_DB, NoisePlayer, noise_loop
from linesim.line.capture import PacketTrace
from linesim.line.codecs import CODECS, Codec, RepairingDecoder, linear_pcm
from linesim.line.concealment import Concealer
from linesim.line.conditions import Line
from linesim.line.network import NetworkModel, PacketBlock, PacketOutcomes, WireFormat
from linesim.line.seeding import SeededRandom

_HEADROOM_S = 0.003
_BUFFERED_JITTERS = 2  # An adaptive buffer settles here. About 2% of packets then come too late.
MAX_BLOCK_PACKETS, _COSTLY_BLOCK_PACKETS = 50, 10
_GATE_POWER = 10 ** (-60 / 10)
_HANGOVER_S = 0.2  # On a wire that does not always transmit, packets are sent for this long after a sound.


@dataclass(frozen=True, eq=False)
class LinePlan:
    """A line whose files are already read, so that starting it does not delay the media clock."""

    line: Line
    randomness: SeededRandom
    rate: int
    noise: Samples | None
    trace: PacketTrace | None = None

    @classmethod
    def of(cls, line: Line, randomness: SeededRandom, usual_rate: int) -> "LinePlan":
        """Prepare a line. Raise `LinesimError` if a file of it cannot be read, or its codec is not installed."""
        rate = usual_rate
        if line.codec is not None:
            CODECS[line.codec].encoder()
            rate = CODECS[line.codec].rate
        noise = None if line.snr_db is None else noise_loop(line.noise, rate, line.handset)
        stream = line.captured_stream()
        trace = None if stream is None else stream.in_ticks(line.capture_start_ms)
        return cls(line, randomness, rate, noise, trace)


@dataclass(frozen=True, eq=False)
class RenderedBlock:
    """A block of packets, with the facts that are needed to record and measure it."""

    packets: PacketBlock
    delivered: Samples  # The packets that are sent decode to this audio.
    outcomes: PacketOutcomes  # These apply on the wire, or on a leg before it.
    late: Flags
    noise_power: Samples  # This is the mean square of the noise in each packet.


class _RouteOutput(NamedTuple):
    packets: PacketBlock
    played: Samples  # The packets decode to this audio.
    late: Flags  # These packets arrived too late for the jitter buffer.


class LineRoute:
    """The legs between the caller's phone and the agent.

    On a packet transport, losses and delays are real. A codec that the wire does not carry becomes a leg before it,
    as on a mobile call. TCP loses nothing, so before a reliable wire the network acts on that leg, which ends in a
    jitter buffer and concealment, as at a carrier.
    """

    def __init__(self, line: Line, rate: int, wire: WireFormat, trace: PacketTrace | None = None) -> None:
        self.wire = wire
        self.before: _CodecLeg | None = None
        if line.codec is not None and line.codec != wire.codec.name:
            self.before = _CodecLeg(CODECS[line.codec], rate, conceals=wire.reliable)
        elif wire.reliable:
            codec = wire.codec if wire.codec.name in CODECS else linear_pcm(rate)
            self.before = _CodecLeg(codec, rate, conceals=True)
        self._wire_leg = _CodecLeg(wire.codec, rate, conceals=False)
        mean_delay_ms = line.mean_delay_ms + (trace.mean_delay_ms if trace else 0)
        self._deadline_ms = mean_delay_ms
        if jitter_ms := math.hypot(line.jitter_ms, trace.jitter_ms if trace else 0):
            self._deadline_ms += max(_BUFFERED_JITTERS * jitter_ms, TICK_MS)
        self._in_transit = silence(round(self._deadline_ms * rate / 1000) if wire.reliable else 0)
        # On average, packets are held this long before they are sent.
        self.flight_s = 0.0 if wire.reliable else mean_delay_ms / 1000
        # This is the delay and the jitter buffer before a reliable wire.
        self.buffered_s = len(self._in_transit) / rate
        # A sound is sent this much later than it was made.
        self.delay_s = self.flight_s + self.buffered_s + self._wire_leg.sending_delay_s
        if self.before is not None:
            self.delay_s += self.before.sending_delay_s + self.before.playing_delay_s
        # A sound is this much later in the packets that can be lost.
        self.loss_delay_s = (
            self.before.sending_delay_s if wire.reliable and self.before else self.delay_s - self.flight_s
        )
        self.playing_delay_s = self._wire_leg.playing_delay_s
        self.conceals = wire.reliable or self._wire_leg.repairs
        is_costly = wire.codec.is_costly or (self.before is not None and self.before.codec.is_costly)
        # A block of a live call should have no more packets than this.
        self.max_packets = _COSTLY_BLOCK_PACKETS if is_costly else MAX_BLOCK_PACKETS
        self.is_light = wire.codec.is_stateless and self.before is None  # Its coding is only look-ups.

    def carry(self, sound: Samples, outcomes: PacketOutcomes) -> _RouteOutput:
        none = np.zeros(len(outcomes.lost), np.bool_)
        late, missing = none, none
        if self.wire.reliable:
            late = (outcomes.delay_ms > self._deadline_ms) & ~outcomes.lost
            missing, outcomes = outcomes.lost | late, PacketOutcomes(none, np.zeros(len(none)))
        if self.before is not None:
            sound = self._delayed(self.before.play(self.before.encode(sound), missing))
        payloads = self._wire_leg.encode(sound)
        delays_s = (outcomes.delay_ms / 1000).tolist()
        packets = PacketBlock(payloads, self.wire.codec, outcomes.lost.tolist(), delays_s)
        return _RouteOutput(packets, self._wire_leg.play(payloads, outcomes.lost), late)

    def _delayed(self, sound: Samples) -> Samples:
        if not len(self._in_transit):
            return sound
        joined = np.concatenate([self._in_transit, sound])
        self._in_transit = joined[len(sound) :]
        return joined[: len(sound)]


class LineRenderer:
    """Renders the caller's side of one call."""

    def __init__(self, plan: LinePlan) -> None:
        self._plan, line = plan, plan.line
        self.packet_samples = plan.rate * TICK_MS // 1000
        self._noise = None
        if plan.noise is not None and line.snr_db is not None:
            noise_dbov = SPEECH_DBOV + HANDSET_GAIN_DB[line.handset] - line.snr_db
            self._noise = NoisePlayer(plan.noise, noise_dbov, plan.rate)
        self._route: LineRoute | None = None
        self._packets = 0
        self._hangover_packets = 0
        self.begin("start")

    def begin(self, step: str, speech: Samples | None = None, dropped: tuple[range, ...] = ()) -> None:
        """Start a step on the next packet. Its noise, losses and delays do not depend on earlier steps."""
        self._speech, self._dropped = silence(0) if speech is None else speech, dropped
        self._position = 0
        self._network = NetworkModel(self._plan.line, self._plan.randomness, step)
        if self._noise is not None:
            self._noise.restart(self._plan.randomness.of(step, "noise"))

    def render(self, count: int, wire: WireFormat, added: Samples | None = None) -> RenderedBlock:
        """Render the next `count` packets. `added` is further sound to mix in, such as an echo."""
        length = count * self.packet_samples
        sound = silence(length) if self._noise is None else self._noise.play(length)
        frames = sound.reshape(count, -1)
        noise_power = np.vecdot(frames, frames) / self.packet_samples
        spoken = self._speech[self._position : self._position + length]
        sound[: len(spoken)] += spoken
        if added is not None:
            sound[: len(added)] += added
        route = self.route(wire)
        outcomes = self._next_outcomes(count, route)
        self._position += length
        if wire.transmit == "always":
            output = route.carry(sound, outcomes)
        else:
            trigger = sound if wire.transmit == "sound" else np.pad(spoken, (0, length - len(spoken)))
            unsent = ~self._gate(trigger.reshape(count, -1), route)
            frames[unsent], outcomes.lost[unsent] = 0, False
            output = route.carry(sound, outcomes)
            for index in np.flatnonzero(unsent):
                output.packets.payloads[index] = b""
        return RenderedBlock(output.packets, output.played, outcomes, output.late, noise_power)

    def route(self, wire: WireFormat) -> LineRoute:
        """Return the route to this wire. It is rebuilt when a renegotiation changes the wire."""
        if self._route is None or (self._route.wire is not wire and self._route.wire != wire):
            self._route = LineRoute(self._plan.line, self._plan.rate, wire, self._plan.trace)
        return self._route

    def _gate(self, frames: Samples, route: LineRoute) -> Flags:
        """Return which packets are transmitted: those with a sound in their frame, and those shortly after one."""
        hangover = round((_HANGOVER_S + route.loss_delay_s) / TICK_S)
        transmitted = []
        for is_loud in np.vecdot(frames, frames) > _GATE_POWER * self.packet_samples:
            transmitted.append(is_loud or self._hangover_packets > 0)
            self._hangover_packets = hangover if is_loud else max(self._hangover_packets - 1, 0)
        return np.array(transmitted, np.bool_)

    def _next_outcomes(self, count: int, route: LineRoute) -> PacketOutcomes:
        outcomes = self._network.outcomes(count)
        if (trace := self._plan.trace) is not None:  # It runs on through the steps, and repeats at its end.
            captured = np.arange(self._packets, self._packets + count) % len(trace.lost)
            outcomes = PacketOutcomes(
                outcomes.lost | trace.lost[captured], outcomes.delay_ms + trace.delay_ms[captured]
            )
        for dropped in self._dropped:
            first = self._position - round(route.loss_delay_s * self._plan.rate)
            starts = first + np.arange(count) * self.packet_samples
            outcomes.lost[(starts + self.packet_samples > dropped.start) & (starts < dropped.stop)] = True
        if not self._packets:  # A receiver cannot tell that the first packet of a stream is missing.
            outcomes.lost[0] = False
        self._packets += count
        return outcomes


class _RateConverter:
    """Resamples blocks, with a fixed delay that keeps each block's duration unchanged."""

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


class _CodecLeg:
    """One codec and the phone that decodes it. Each block comes out at the same rate and length as it went in."""

    def __init__(self, codec: Codec, rate: int, *, conceals: bool) -> None:
        self.codec = codec
        self._to_codec_rate = _RateConverter(rate, codec.rate)
        self._to_line_rate = _RateConverter(codec.rate, rate)
        self._encoder, self._decoder = codec.encoder(), codec.decoder()
        self._concealer = None
        self._held: bytes | None = None
        # A sound is this much later in the packets than in the input.
        self.sending_delay_s = self._to_codec_rate.delay_s + codec.delay_s
        self.playing_delay_s = self._to_line_rate.delay_s  # It is played this much later again.
        self._repairer = self._decoder if isinstance(self._decoder, RepairingDecoder) else None
        self.repairs = self._repairer is not None
        if self.repairs:
            self.playing_delay_s += TICK_S
        elif conceals:
            self._concealer = Concealer(codec.rate)
            self.playing_delay_s += self._concealer.delay / codec.rate

    def encode(self, sound: Samples) -> list[bytes]:
        return self._encoder.encode(self._to_codec_rate(sound))

    def play(self, payloads: list[bytes], lost: Flags) -> Samples:
        """Decode the payloads. A lost packet is repaired by the codec, or else concealed, or else left silent."""
        if self._repairer is not None:
            arrived = [None if is_lost else payload for payload, is_lost in zip(payloads, lost, strict=True)]
            repaired = [self._repair(self._repairer, each) for each in arrived]
            return self._to_line_rate(np.concatenate(repaired))
        if self.codec.is_stateless:
            sound = self._decoder.decode(b"".join(payloads))
            frames = sound.reshape(len(payloads), -1)
            frames[lost] = 0
        else:
            sound = silence(len(payloads) * self.codec.packet_samples)
            arrived_bytes = b"".join(itertools.compress(payloads, (~lost).tolist()))
            frames = sound.reshape(len(payloads), -1)
            frames[~lost] = self._decoder.decode(arrived_bytes).reshape(-1, frames.shape[1])
        if self._concealer is not None:
            sound = self._concealer.process(sound, lost.repeat(frames.shape[1] // self._concealer.frame))
        return self._to_line_rate(sound)

    def _repair(self, decoder: RepairingDecoder, following: bytes | None) -> Samples:
        """Decode one packet behind, since the data that repairs a packet comes in the next."""
        held, self._held = self._held, following
        return decoder.recover(following) if held is None else decoder.decode(held)
