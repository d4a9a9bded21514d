"""What the caller says on picking up, when it is the agent that calls."""

import numpy as np

from linesim.audio.samples import Audio, silence
from linesim.speech.engines import Voice

OPENINGS = {
    "hello": "Hello?",
    "voicemail": "The person you are calling is not available. Please leave a message after the tone.",
}

_BEEP_HZ, _BEEP_S, _BEFORE_BEEP_S, _BEEP_PEAK = 1000, 0.5, 0.4, 0.15


def opening(pickup: str, voice: Voice) -> Audio:
    words = voice.say(OPENINGS[pickup])
    if pickup != "voicemail":
        return words
    beep = _BEEP_PEAK * np.sin(2 * np.pi * _BEEP_HZ / words.rate * np.arange(round(_BEEP_S * words.rate)))
    pause = silence(round(_BEFORE_BEEP_S * words.rate))
    return Audio(np.concatenate([words.samples, pause, beep], dtype=np.float32), words.rate)
