"""Makes labelled examples from clean speech. Each is in a random style, and passes through a random line."""

from collections.abc import Mapping, Sequence

import numpy as np
import soxr
from scipy import fft, signal
from scipy.ndimage import uniform_filter1d

from linesim.audio.levels import envelope_dbov, gain, level_dbov
from linesim.audio.samples import SPEECH_RATE, Audio, Flags, Samples, change_tempo, silence
from linesim.audio.voice_classifier import ALTERNATING, MIXED, NOT_SPEECH, ONE_VOICE, SPEEDS
from linesim.audio.voice_features import HOP, RATE, loud_level_dbov, sounding_frames, voice_features
from linesim.line.codecs import G722, GSM, OPUS, PCMU

FRAMES = 176
_LENGTH_S = 2.4

# These are the speeds that stand for each of the classifier's own, in their order.
_SPEED_RANGES = ((0.16, 0.4), (0.44, 0.56), (0.64, 0.7), (1.44, 1.56), (1.8, 2.25), (2.6, 6.3))
_HEALTHY_SPEEDS = (0.83, 1.2)
_SHARES = {ONE_VOICE: 0.4, NOT_SPEECH: 0.04, MIXED: 0.21, ALTERNATING: 0.1}
_SHARES |= dict(zip(SPEEDS, (0.02, 0.03, 0.09, 0.06, 0.025, 0.025), strict=True))
_ESPEAK_WEIGHT = 0.3  # eSpeak has a third of the voices, and no agent sounds like it.


class ExampleMaker:
    """Draws examples from the clips of each voice, and from music and noises."""

    def __init__(self, voices: Mapping[str, Sequence[Audio]], sounds: Sequence[Audio], seed: int) -> None:
        self._voices = [
            np.concatenate([_trimmed(clip.samples) for clip in clips]) for clips in voices.values()
        ]
        weights = np.array([min(len(voice) / SPEECH_RATE, 60) ** 0.5 for voice in self._voices])
        weights *= [_ESPEAK_WEIGHT if name.startswith("espeak") else 1 for name in voices]
        self._weights, self._sounds = weights / weights.sum(), [sound.samples for sound in sounds]
        self._random = np.random.default_rng(seed)

    def example(self) -> tuple[Samples, Flags, int]:
        """Return the features of `FRAMES` frames, whether each has an overlap and a cut, and the class."""
        label = int(self._random.choice(list(_SHARES), p=list(_SHARES.values())))
        while True:
            marks = np.zeros((round(_LENGTH_S * RATE) // HOP * 2, 2), np.bool_)
            samples = self._through_line(self._clean(label, marks), label)
            if len(frames := sounding_frames(samples)) >= FRAMES:
                return voice_features(samples, frames[:FRAMES]), marks[frames[:FRAMES]], label

    def _clean(self, label: int, marks: Flags) -> Samples:
        """Return the audio, and set the marks of its frames."""
        voice = self._voice()
        if label == NOT_SPEECH:
            return self._other_sound()
        if label == ONE_VOICE:
            return self._with_other_fault(self._reply(voice, self._healthy_speed()))
        if label in SPEEDS:
            return self._reply(voice, self._between(*_SPEED_RANGES[list(SPEEDS).index(label)]), styled=False)
        speed = self._healthy_speed()
        first = self._reply(voice, speed)
        second = self._reply(voice if self._happens(0.6) else self._voice(), speed)
        if label == MIXED:
            second *= gain(min(self._random.uniform(-8, 2), 0))
            levels = np.array([uniform_filter1d(envelope_dbov(each, HOP), 3) for each in (first, second)])
            marks[: levels.shape[1], 0] = (levels.min(axis=0) > -39) & (np.ptp(levels, axis=0) < 12)
            return first + second
        chunks = self._alternating(first, second)
        marks[np.cumsum([len(chunk) for chunk in chunks]) // HOP, 1] = True
        return np.concatenate(chunks)

    def _voice(self) -> Samples:
        return self._voices[self._random.choice(len(self._voices), p=self._weights)]

    def _healthy_speed(self) -> float:
        return self._between(*_HEALTHY_SPEEDS) if self._happens(0.7) else 1.0

    def _reply(self, voice: Samples, speed: float, *, styled: bool = True) -> Samples:
        tempo = 1.0
        if self._happens(0.35 if styled else 0.2):
            tempo = self._between(0.68, 1.6) / speed if styled else self._between(0.85, 1.25)
        samples = self._excerpt(voice, round((_LENGTH_S + 0.2) * speed * tempo * SPEECH_RATE))
        samples = change_tempo(Audio(samples, SPEECH_RATE), tempo).samples
        rate = SPEECH_RATE
        if speed < 1 and self._happens(0.3):
            samples, rate = soxr.resample(samples, rate, RATE), RATE
        return _levelled(
            np.resize(soxr.resample(samples, round(rate * speed), RATE), round(_LENGTH_S * RATE))
        )

    def _alternating(self, first: Samples, second: Samples) -> list[Samples]:
        size = self._between(0.02, 0.32) if self._happens(0.6) else self._random.uniform(0.12, 0.32)
        spread = 0.5 if self._happens(0.3) else 0
        keeps_all, fade = self._happens(0.75), 24 if self._happens(0.25) else 1
        replies, places = (first, second * gain(self._random.uniform(-4, 4))), [0, 0]
        chunks: list[Samples] = []
        while (made := sum(map(len, chunks))) < len(first):
            length = round(size * RATE * self._random.uniform(1 - spread, 1 + spread))
            which = len(chunks) % 2
            start = places[which] if keeps_all else made
            chunk = replies[which][start : start + length]
            ramp = np.minimum(np.arange(1, len(chunk) + 1) / fade, 1).astype(np.float32)
            chunks.append(chunk * ramp * ramp[::-1])
            places[which] += length
        return chunks

    def _with_other_fault(self, samples: Samples) -> Samples:
        """Sometimes add gaps, clicks, bursts or clipping, which the classifier must leave to other detectors."""
        kind, samples = self._random.integers(24), samples.copy()
        if kind == 0:
            return _levelled(np.clip(samples * gain(self._random.uniform(14, 34)), -1, 1))
        if kind in (3, 4):
            return self._with_clicks(samples)
        length, spacing = round(self._between(0.02, 0.25) * RATE), self._between(0.15, 0.8) * RATE
        for start in np.cumsum(self._random.uniform(0.7, 1.3, 20) * spacing + length).astype(int):
            part = samples[start : start + length]
            if kind == 1:
                part[:] = 0
            elif kind == 2:
                samples = np.concatenate([samples[:start], silence(length), samples[start:]])
            elif kind == 5 and self._happens(0.5):
                part += self._random.normal(0, 0.1, len(part))
        return samples

    def _with_clicks(self, samples: Samples) -> Samples:
        click = self._random.uniform(-1, 1, round(self._between(1, 24))) * self._between(0.2, 1)
        spacing, spread = self._between(0.02, 0.4) * RATE, self._random.uniform(0, 0.5)
        starts = np.cumsum(self._random.uniform(1 - spread, 1 + spread, 200) * spacing).astype(int)
        for start in starts[starts < len(samples) - len(click)]:
            samples[start : start + len(click)] = click
        return samples

    def _other_sound(self) -> Samples:
        length = round(_LENGTH_S * RATE)
        if self._happens(0.6):
            return self._background(length)
        times = np.arange(length) / RATE
        if self._happens(0.4):
            sound = signal.lfilter(
                [1], [1, -self._random.uniform(-0.5, 0.99)], self._random.normal(size=length)
            )
        else:
            notes = self._random.uniform(0.1, 1.5)
            sound = np.zeros(length)
            for _ in range(self._random.integers(1, 4)):
                hertz = np.array([self._between(80, 1500) for _ in range(40)])[(times / notes).astype(int)]
                for harmonic in range(1, self._random.integers(2, 7)):
                    sound += (
                        np.sin(2 * np.pi * harmonic * hertz * times) * (harmonic * hertz < 3800) / harmonic
                    )
        decay = np.exp(-(times % self._between(0.08, 0.6)) * self._between(1, 100) * self._random.integers(2))
        return _levelled((sound * decay).astype(np.float32))

    def _background(self, length: int) -> Samples:
        speed = self._between(0.7, 1.4)
        sound = self._excerpt(self._sounds[self._random.integers(len(self._sounds))], length * 3)
        return _levelled(soxr.resample(sound, round(SPEECH_RATE * speed), RATE)[:length])

    def _through_line(self, samples: Samples, label: int) -> Samples:
        if self._happens(0.08):
            tail = self._random.normal(size=2400) * np.exp(-np.arange(2400) / self._between(150, 500))
            tail *= gain(self._random.uniform(-20, -8)) / np.linalg.norm(tail)
            samples = samples + signal.fftconvolve(samples, tail)[: len(samples)].astype(np.float32)
        if self._happens(0.3):
            samples = samples + self._background(len(samples)) * gain(-self._random.uniform(6, 26))
        elif label != NOT_SPEECH and self._happens(0.3):
            talkers = sum(
                self._reply(self._voice(), 1, styled=False) for _ in range(self._random.integers(1, 6))
            )
            murmur = _levelled(np.resize(talkers, len(samples)))
            samples = samples + murmur * gain(-self._random.uniform(14, 24))
        samples = _levelled(self._filtered(samples)) * gain(self._random.uniform(-14, 4))
        codec = (PCMU, OPUS, G722, GSM)[self._random.choice(4, p=[0.84, 0.06, 0.04, 0.06])]
        wide = Audio(samples, RATE).at(codec.rate).samples
        packets = codec.encoder().encode(wide[: len(wide) - len(wide) % codec.packet_samples])
        decoder = codec.decoder()
        return (
            Audio(np.concatenate([decoder.decode(packet) for packet in packets]), codec.rate).at(RATE).samples
        )

    def _filtered(self, samples: Samples) -> Samples:
        size = fft.next_fast_len(len(samples), real=True)
        hertz = fft.rfftfreq(size, 1 / RATE)
        response = 10 ** (np.interp(hertz, [0, 400, 1000, 2000, 4000], self._random.normal(0, 3, 5)) / 20)
        if self._happens(0.35):
            response /= np.sqrt(1 + (self._between(100, 320) / (hertz + 1)) ** 8)
            response /= np.sqrt(1 + (hertz / self._between(3300, 4000)) ** 24)
        return np.asarray(fft.irfft(fft.rfft(samples, size) * response, size)[: len(samples)], np.float32)

    def _excerpt(self, samples: Samples, length: int) -> Samples:
        return samples.take(np.arange(length) + self._random.integers(len(samples)), mode="wrap")

    def _between(self, lowest: float, highest: float) -> float:
        return float(lowest * (highest / lowest) ** self._random.random())

    def _happens(self, probability: float) -> bool:
        return bool(self._random.random() < probability)


def _levelled(samples: Samples) -> Samples:
    return samples * gain(-26 - level_dbov(samples))


def _trimmed(samples: Samples) -> Samples:
    """Shorten the pauses to 240 ms, so that two replies that are mixed both sound for most of the time."""
    levels = envelope_dbov(samples, 2 * HOP)
    near_sound = np.convolve(levels > loud_level_dbov(levels) - 28, np.ones(25), "same") > 0
    return _levelled(samples[: len(levels) * 2 * HOP].reshape(len(levels), -1)[near_sound].ravel())
