"""Makes the audio for a step, before the call."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from linesim.audio.files import read_audio
from linesim.audio.samples import SPEECH_RATE, Audio, silence
from linesim.audio.tempo import at_pace
from linesim.caller.sounds import cough, hum, key_tones, pitch_hz
from linesim.errors import LinesimError
from linesim.line.speech import Speech, prepare_speech
from linesim.scenarios.step import Step, pieces
from linesim.speech.engines import Voice
from linesim.speech.locate import locate

_LONGEST_LINE = 2000
_UNDER_DB = {"backchannel": 4, "aside": 12}  # a murmur, and somebody across the room
_HUM = re.compile(r"\W*(m+[- ]?h+m+|m{2,}|hm+)\W*", re.IGNORECASE)  # a voice would spell out the letters


@dataclass(frozen=True)
class Rehearsal:
    voice: Voice
    second_voice: Callable[[], Voice]
    rate: int
    handset: str = "normal"
    language: str = "en"
    pace: float = 1

    def step(self, step: Step, path_of: Callable[[str], Path] = Path) -> Speech:
        if len(step.spoken or "") > _LONGEST_LINE:
            raise LinesimError(f"a spoken line has {_LONGEST_LINE} characters at most. Split it.")
        if step.silence is not None:
            return Speech(silence(0), 0, round(step.silence * self.rate / 1000), None)
        if step.dtmf is not None:
            tones = key_tones(step.dtmf).at(self.rate).samples
            return Speech(tones, 0, len(tones) - len(tones) // len(step.dtmf) // 2, None, keys=step.dtmf)
        if step.cough:
            return replace(self.sound(cough(), "the cough"), level_dbov=None)
        name = f'"{step.spoken}"' if step.play is None else str(path_of(step.play))
        voice = self.second_voice() if step.aside else self.voice
        audio = _read(str(step.spoken), voice) if step.play is None else read_audio(path_of(step.play))
        audio = at_pace(audio, self.pace)
        aimed = tuple(locate(term, str(step.text), audio, voice, self.language) for term in step.drop)
        under_db = _UNDER_DB.get(step.action, 0)
        return prepare_speech(audio, self.rate, name, self.handset, under_db=under_db, dropped_s=aimed)

    def sound(self, audio: Audio, name: str) -> Speech:
        return prepare_speech(audio, self.rate, name, self.handset)


def _read(text: str, voice: Voice) -> Audio:
    """A piece before a pause is read as unfinished."""
    if _HUM.fullmatch(text):
        return hum(pitch_hz(voice.say("Well, all right.")))
    parts = []
    for words, pause_ms in pieces(text):
        parts.append(voice.say(f"{words}," if pause_ms and words[-1].isalnum() else words).samples)
        parts.append(silence(round(pause_ms * SPEECH_RATE / 1000)))
    return Audio(np.concatenate(parts), SPEECH_RATE)
