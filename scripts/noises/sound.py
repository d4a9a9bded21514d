"""What the scenes are built from. Filters and echoes wrap around the end, so a loop has no seam."""

import numpy as np
from numpy.typing import NDArray

from linesim.audio.samples import SPEECH_RATE as RATE

Sound = NDArray[np.float64]
Draws = np.random.Generator

LOOP_S = 24
LENGTH = LOOP_S * RATE
TELEPHONE_HZ = (300, 3400)


def times(seconds: float = LOOP_S) -> Sound:
    return np.arange(round(seconds * RATE), dtype=np.float64) / RATE


def filtered(sound: Sound, low_hz: float, high_hz: float, order: int = 2) -> Sound:
    hertz = np.fft.rfftfreq(len(sound), 1 / RATE) + 1e-3
    response = ((1 + (low_hz / hertz) ** (2 * order)) * (1 + (hertz / high_hz) ** (2 * order))) ** -0.5
    return np.fft.irfft(np.fft.rfft(sound) * response, len(sound))


def hiss(draws: Draws, low_hz: float, high_hz: float, seconds: float = LOOP_S, order: int = 2) -> Sound:
    sound = filtered(draws.normal(size=round(seconds * RATE)), low_hz, high_hz, order)
    return sound / sound.std()


def wander(draws: Draws, fastest_hz: float, seconds: float = LOOP_S) -> Sound:
    """A slow random drift with a standard deviation of 1."""
    return hiss(draws, 1 / seconds, fastest_hz, seconds, order=4)


def at(level_db: float, sound: Sound) -> Sound:
    """Levels are those in the telephone band, so a scene keeps its balance on a call."""
    return np.asarray(sound * 10 ** (level_db / 20) / filtered(sound, *TELEPHONE_HZ, order=8).std())


def scattered(events: list[tuple[float, Sound]]) -> Sound:
    """Each sound starts at its time, in seconds."""
    loop = np.zeros(LENGTH)
    for start_s, sound in events:
        loop[(round(start_s * RATE) + np.arange(len(sound))) % LENGTH] += sound
    return loop


def now_and_then(draws: Draws, count: int) -> Sound:
    """Irregular times that leave no long gap."""
    return (np.arange(count) + draws.uniform(0.15, 0.85, count)) * LOOP_S / count


def faded(sound: Sound, fade_s: float) -> Sound:
    from_edge = np.minimum(np.arange(len(sound)), np.arange(len(sound))[::-1])
    return np.asarray(sound * np.minimum(from_edge / (fade_s * RATE), 1))


def in_room(draws: Draws, sound: Sound, reverberation_s: float, room_db: float) -> Sound:
    """`room_db` is the level of the reflections against the direct sound."""
    after = times(reverberation_s)
    echoes = hiss(draws, 100, 3500, reverberation_s, order=1) * 10 ** (-3 * after / reverberation_s)
    echoes[after < 0.006] = 0
    echoes *= 10 ** (room_db / 20) / np.linalg.norm(echoes)
    return sound + np.fft.irfft(np.fft.rfft(sound) * np.fft.rfft(echoes, len(sound)), len(sound))


def harmonics(hertz: Sound, strengths: dict[float, float], draws: Draws) -> Sound:
    """Multiples of a pitch that changes from sample to sample."""
    turns = np.cumsum(hertz) / RATE
    turns *= 2 * round(turns[-1] / 2) / turns[-1]  # so that half orders too end where they began
    waves = (size * np.sin(2 * np.pi * (turns * order + draws.random())) for order, size in strengths.items())
    return sum(waves, np.zeros(len(hertz)))


def struck(draws: Draws, modes_hz: Sound, ring_s: float) -> Sound:
    """A knock, and modes that die away, the higher ones sooner. `ring_s` is the lowest one's time constant."""
    after = times(6 * ring_s)
    sound = draws.normal(size=len(after)) * np.exp(-after / 0.002)
    for hertz in modes_hz[modes_hz < 0.47 * RATE]:
        decay = np.exp(-after / ring_s * np.sqrt(hertz / modes_hz[0]))
        # Nothing is quite round, so each mode is a close pair, which beats.
        pair = np.sin(2 * np.pi * hertz * after) + 0.5 * np.sin(2 * np.pi * hertz * 1.004 * after)
        sound += draws.uniform(0.3, 1) * decay * pair
    return np.asarray(sound / np.linalg.norm(sound))
