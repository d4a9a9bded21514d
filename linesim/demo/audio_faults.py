"""Spoils the audio of a reply in the ways that real agents do. Each fault has three strengths, and is seeded."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linesim.audio.files import wav_bytes
from linesim.audio.levels import SPEECH_DBOV, envelope_dbov, gain
from linesim.audio.samples import Audio, Samples, from_int16, silence, to_int16
from linesim.line.codecs import PCMU

# Each table has the values for strengths 1, 2 and 3. A pair is a range from which values are drawn.
_GAP_S = ((0.06, 0.1), (0.1, 0.2), (0.2, 0.3))
_BETWEEN_GAPS_S = ((0.4, 0.8), (0.25, 0.5), (0.15, 0.3))
_FAINT_DBOV = (-45, -50, -55)
_OVERDRIVE_DB = (20, 26, 34)
_RATE_RATIO = (24 / 16, 16 / 8, 24 / 8)
_BETWEEN_CLICKS_S = ((0.4, 0.7), (0.15, 0.35), (0.05, 0.12))
_CLICK_PEAK = (0.35, 0.6, 0.9)
_BURST_S = ((0.08, 0.15), (0.15, 0.3), (0.3, 0.5))
_BURST_DBOV = (-18, -14, -10)
_BETWEEN_BURSTS_S = (0.7, 1.4)
_TURN_S = (0.3, 0.15, 0.06)
_SECOND_REPLY_DB = (-6, -3, 0)
_SECOND_REPLY_AFTER_S = (0.1, 0.5)
_CUT_S = (0.25, 0.4, 0.7)
_REPEAT_PAUSES_S = ((0.6,), (0.3,), (0.3, 0.3))
_LOOPS = (4, 10, 16)
_LOOP_PAUSE_S = (0.05, 0.25)

_WHITE_NOISE_DBOV = -20
_WAV_HEADER_BYTES = 44
_FRAME_S = 0.005
_SOUND_UNDER_PEAK_DB = 30


@dataclass(frozen=True)
class _Fault:
    """One use of a fault. `index` is its strength less one, and `other` is a second reply at the same rate."""

    samples: Samples
    rate: int
    index: int
    random: np.random.Generator
    other: Samples

    def length(self, seconds: float) -> int:
        return round(seconds * self.rate)

    def draw_length(self, range_s: tuple[float, float]) -> int:
        return self.length(self.random.uniform(*range_s))

    def draw_positions(self, between_s: tuple[float, float]) -> list[int]:
        """Return positions inside the speech. There is always at least one."""
        start, end = self.speech_bounds()
        positions = [start + min(self.draw_length(between_s), (end - start) // 2)]
        while (position := positions[-1] + self.draw_length(between_s)) < end:
            positions.append(position)
        return positions

    def speech_bounds(self) -> tuple[int, int]:
        frame = self.length(_FRAME_S)
        levels = envelope_dbov(self.samples, frame)
        loud = np.flatnonzero(levels > levels.max() - _SOUND_UNDER_PEAK_DB)
        return int(loud[0]) * frame, (int(loud[-1]) + 1) * frame

    def white_noise(self, length: int, dbov: float) -> Samples:
        return self.random.standard_normal(length, np.float32) * gain(dbov)


def spoil_audio(
    audio: Audio, fault: str, strength: int, random: np.random.Generator, other: Audio | None = None
) -> Audio:
    """Return a reply, which is at the nominal level, with the fault. `interleaved` and `overlaid` need `other`."""
    second = silence(0) if other is None else other.at(audio.rate).samples
    spoiled = AUDIO_FAULTS[fault](_Fault(audio.samples, audio.rate, strength - 1, random, second))
    return Audio(np.clip(spoiled, -1, 1), audio.rate)


def _insert_gaps(fault: _Fault) -> Samples:
    first, *rest = np.split(fault.samples, fault.draw_positions(_BETWEEN_GAPS_S[fault.index]))
    gaps = [silence(fault.draw_length(_GAP_S[fault.index])) for _ in rest]
    return np.concatenate([first, *(part for pair in zip(gaps, rest, strict=True) for part in pair)])


def _attenuate(fault: _Fault) -> Samples:
    return fault.samples * gain(_FAINT_DBOV[fault.index] - SPEECH_DBOV)


def _overdrive(fault: _Fault) -> Samples:
    return fault.samples * gain(_OVERDRIVE_DB[fault.index])


def _play_slowly(fault: _Fault) -> Samples:
    return Audio(fault.samples, fault.rate).at(round(fault.rate * _RATE_RATIO[fault.index])).samples


def _play_fast(fault: _Fault) -> Samples:
    return Audio(fault.samples, fault.rate).at(round(fault.rate / _RATE_RATIO[fault.index])).samples


def _add_clicks(fault: _Fault) -> Samples:
    """A click is either a pulse of a quarter of a millisecond, or a WAV header that is played as samples."""
    header = wav_bytes(Audio(fault.samples, fault.rate))[:_WAV_HEADER_BYTES]
    pulse = np.ones(fault.length(0.00025), np.float32)
    click = pulse if fault.random.random() < 0.5 else from_int16(np.frombuffer(header, np.int16))
    click = click * (_CLICK_PEAK[fault.index] / np.abs(click).max())
    spoiled = np.pad(fault.samples, (0, len(click)))
    for position in fault.draw_positions(_BETWEEN_CLICKS_S[fault.index]):
        spoiled[position : position + len(click)] = click
    return spoiled


def _add_noise_bursts(fault: _Fault) -> Samples:
    spoiled = fault.samples.copy()
    for position in fault.draw_positions(_BETWEEN_BURSTS_S):
        burst = spoiled[position : position + fault.draw_length(_BURST_S[fault.index])]
        burst[:] = fault.white_noise(len(burst), _BURST_DBOV[fault.index])
    return spoiled


def _replace_with_static(fault: _Fault) -> Samples:
    """The strengths are white noise, 16-bit samples sent as mu-law, and samples with their bytes swapped."""
    if fault.index == 0:
        return fault.white_noise(len(fault.samples), _WHITE_NOISE_DBOV)
    if fault.index == 1:
        linear = to_int16(Audio(fault.samples, fault.rate).at(PCMU.rate).samples)
        return Audio(PCMU.decoder().decode(linear.tobytes()), PCMU.rate).at(fault.rate).samples
    return from_int16(to_int16(fault.samples).byteswap())


def _interleave(fault: _Fault) -> Samples:
    size, replies = fault.length(_TURN_S[fault.index]), (fault.samples, fault.other)
    starts = range(0, max(map(len, replies)), size)
    return np.concatenate([reply[start : start + size] for start in starts for reply in replies])


def _overlay(fault: _Fault) -> Samples:
    second = np.pad(fault.other, (fault.draw_length(_SECOND_REPLY_AFTER_S), 0))
    mixed = np.pad(fault.samples, (0, max(len(second) - len(fault.samples), 0)))
    mixed[: len(second)] += second * gain(_SECOND_REPLY_DB[fault.index])
    return mixed


def _cut_start(fault: _Fault) -> Samples:
    start, end = fault.speech_bounds()
    return fault.samples[start + min(fault.length(_CUT_S[fault.index]), (end - start) // 2) :]


def _cut_end(fault: _Fault) -> Samples:
    start, end = fault.speech_bounds()
    return fault.samples[: end - min(fault.length(_CUT_S[fault.index]), (end - start) // 2)]


def _repeat(fault: _Fault) -> Samples:
    return _repeated(fault, [fault.length(pause_s) for pause_s in _REPEAT_PAUSES_S[fault.index]])


def _loop(fault: _Fault) -> Samples:
    return _repeated(fault, [fault.draw_length(_LOOP_PAUSE_S) for _ in range(_LOOPS[fault.index] - 1)])


def _repeated(fault: _Fault, pauses: list[int]) -> Samples:
    """Return the speech, and then the speech again after each pause."""
    speech = np.trim_zeros(fault.samples)
    return np.concatenate([speech, *(np.pad(speech, (pause, 0)) for pause in pauses)])


# Faults that are given together are applied in this order.
AUDIO_FAULTS: dict[str, Callable[[_Fault], Samples]] = {
    "loops": _loop,
    "says-twice": _repeat,
    "cut-start": _cut_start,
    "cut-end": _cut_end,
    "interleaved": _interleave,
    "overlaid": _overlay,
    "plays-slow": _play_slowly,
    "plays-fast": _play_fast,
    "gaps": _insert_gaps,
    "clicks": _add_clicks,
    "noise-bursts": _add_noise_bursts,
    "static": _replace_with_static,
    "overdriven": _overdrive,
    "faint": _attenuate,
}
