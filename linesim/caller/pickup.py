"""What the caller says on picking up, when it is the agent that calls."""

import numpy as np

from linesim.audio.samples import Audio, silence
from linesim.caller.sounds import tones
from linesim.speech.engines import Voice

OPENINGS = {
    "hello": "Hello?",
    "voicemail": "The person you are calling is not available. Please leave a message after the tone.",
}

_BEEP_HZ, _BEEP_S, _BEFORE_BEEP_S = 1000, 0.5, 0.4


def opening(pickup: str, voice: Voice) -> Audio:
    words = voice.say(OPENINGS[pickup])
    if pickup != "voicemail":
        return words
    pause = silence(round(_BEFORE_BEEP_S * words.rate))
    return Audio(np.concatenate([words.samples, pause, tones(_BEEP_S, _BEEP_HZ)]), words.rate)
