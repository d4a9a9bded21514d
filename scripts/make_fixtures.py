"""Writes fixtures/pickup.wav: a synthesised line that stands where a user would put a real recording."""

from pathlib import Path

import numpy as np
import soundfile

from linesim.audio.levels import at_speech_level
from linesim.speech.engines import open_voice

RATE = 22_050
PAUSE_S = 0.3

speech = at_speech_level(open_voice().say("That's for pickup.")).at(RATE)
path = Path(__file__).parents[1] / "fixtures" / "pickup.wav"
soundfile.write(path, np.pad(speech.samples, round(PAUSE_S * RATE)), RATE, subtype="PCM_16")
