"""A leg of the line: a codec, and the phone at its far end. Every block comes out as long as it went in."""

import numpy as np
from numpy.typing import NDArray

from linesim.audio.samples import PromptResampler, Samples, silence
from linesim.clock import TICK_S
from linesim.line.codecs import Codec, Repairing
from linesim.line.conceal import Concealer

_HEADROOM_S = 0.003


class Converter:
    """From one sample rate to another."""

    def __init__(self, from_rate: int, to_rate: int) -> None:
        self._from_rate, self._to_rate = from_rate, to_rate
        self.delay_s = 0.0 if from_rate == to_rate else _HEADROOM_S
        self._resample = PromptResampler(from_rate, to_rate)
        self._ready = silence(round(self.delay_s * to_rate))

    def __call__(self, samples: Samples) -> Samples:
        if not self.delay_s:
            return samples
        length = len(samples) * self._to_rate // self._from_rate
        ready = np.concatenate([self._ready, self._resample(samples)])
        self._ready = ready[length:]
        return ready[:length]


class Leg:
    """Takes and gives audio at the line's rate."""

    def __init__(self, codec: Codec, rate: int, *, conceals: bool) -> None:
        self.codec = codec
        self._inward, self._outward = Converter(rate, codec.rate), Converter(codec.rate, rate)
        self._encoder, self._decoder = codec.encoder(), codec.decoder()
        self._concealer = None
        self._held: bytes | None = None
        self.sending_delay_s = self._inward.delay_s + codec.delay_s
        """How much later a sound stands in the packets than it went in."""
        self.playing_delay_s = self._outward.delay_s
        """And how much later again it is played."""
        self._repairer = self._decoder if isinstance(self._decoder, Repairing) else None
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

    def _repair(self, decoder: Repairing, following: bytes | None) -> Samples:
        """One packet behind, since a packet's repair comes in the next."""
        held, self._held = self._held, following
        return decoder.recover(following) if held is None else decoder.decode(held)
