"""What the demo agent says and plays when a fault keeps the caller on hold."""

from dataclasses import dataclass

import numpy as np

from linesim.audio.levels import gain, level_dbov
from linesim.audio.samples import SPEECH_RATE, Audio, Samples, silence
from linesim.demo.faults import strength_of
from linesim.line.seeding import SeededRandom

# Each table has the values for strengths 1, 2 and 3.
_MUSIC_DBOV = (-38, -30, -24)
_FILLERS_BEFORE_SILENCE = ("One moment, please.", "One moment.", "Let me check that for you.")
_FILLER_BEFORE_MUSIC = "Please hold."

_BEAT_S, _BEATS_PER_CHORD = 0.25, 8
_CHORDS = (
    (60, 64, 67),
    (57, 60, 64),
    (53, 57, 60),
    (55, 59, 62),
)  # These are MIDI notes: C, A minor, F and G.
_PERIOD_S = _BEAT_S * _BEATS_PER_CHORD * len(_CHORDS)
_HARMONICS = 4
_ATTACK_S = 0.01


@dataclass(frozen=True)
class Hold:
    """A filler, and what follows it in each period: music, the filler again, or nothing."""

    filler: str
    music: Audio | None = None
    repeats_filler: bool = False
    period_s: float = _PERIOD_S


def hold_for(faults: frozenset[str], random: SeededRandom) -> Hold | None:
    if strength := strength_of("hold-music", faults):
        return Hold(_FILLER_BEFORE_MUSIC, _music(random.of("hold", "music"), _MUSIC_DBOV[strength - 1]))
    if strength := strength_of("hold-silence", faults):
        return Hold(_FILLERS_BEFORE_SILENCE[strength - 1], repeats_filler=strength == 1)
    return None


def _music(random: np.random.Generator, dbov: float) -> Audio:
    """Return one period of chords under a melody that is drawn from their notes."""
    bars = []
    for chord in _CHORDS:
        melody = [_note(pitch + 12, _BEAT_S) for pitch in random.choice(chord, _BEATS_PER_CHORD)]
        bars.append(
            np.concatenate(melody) + sum(_note(pitch, _BEAT_S * _BEATS_PER_CHORD) for pitch in chord) / 2
        )
    samples = np.concatenate(bars)
    return Audio(samples * gain(dbov - level_dbov(samples)), SPEECH_RATE)


def _note(pitch: int, duration_s: float) -> Samples:
    times = np.arange(round(duration_s * SPEECH_RATE)) / SPEECH_RATE
    hertz, samples = 440 * 2 ** ((pitch - 69) / 12), silence(len(times))
    for harmonic in range(1, _HARMONICS + 1):
        samples += np.sin(2 * np.pi * harmonic * hertz * times) / harmonic**2
    samples *= np.minimum(np.minimum(times, duration_s - times) / _ATTACK_S, 1) * np.exp(
        -2 * times / duration_s
    )
    return samples
