"""What a far end plays besides its own speech: hold music, typing, and a murmur of other people."""

from functools import cache

import numpy as np

from linesim.audio.files import read_audio
from linesim.audio.levels import at_speech_level, gain
from linesim.audio.samples import Audio
from tests.support.outside import human_speech, installed

RATE = 8000


def _at_level(samples, level_dbov):
    return Audio((samples / samples.std() * gain(level_dbov)).astype(np.float32), RATE)


@cache
def hold_music(seconds, level_dbov=-26, piece=0):
    folder = installed("/usr/share/asterisk/moh", "asterisk-moh-opsound-wav")
    music = read_audio(sorted(folder.glob("*.wav"))[piece], RATE).samples
    return _at_level(music[20 * RATE : (20 + seconds) * RATE], level_dbov)


def typing(seconds, level_dbov=-34):
    chance, samples = np.random.default_rng(0), np.zeros(seconds * RATE)
    starts = np.cumsum(chance.choice([0.09, 0.12, 0.16, 0.2, 0.6], seconds * 12))
    for start in (starts[starts < seconds - 0.05] * RATE).astype(int):
        samples[start : start + 320] += chance.normal(0, chance.uniform(0.5, 1), 320) * np.exp(
            -np.arange(320) / 60
        )
    return _at_level(samples, level_dbov)


@cache
def murmur(level_dbov, talkers=5, seconds=20):
    """A voice activity detector takes so few voices for speech."""
    speech = at_speech_level(read_audio(human_speech("demo-instruct"), RATE)).samples
    return _at_level(
        sum(np.roll(speech, each * 97_001)[: seconds * RATE] for each in range(talkers)), level_dbov
    )
