"""Makes the audio of the caller's steps: speech, key presses, a cough and a hum."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from linesim.audio.files import read_audio
from linesim.audio.samples import SPEECH_RATE, Audio, Samples, change_tempo, silence
from linesim.errors import LinesimError
from linesim.language.markup import read_marks
from linesim.language.tables import table_for
from linesim.line.acoustics import ASIDE_UNDER_DB, PreparedSpeech, prepare_speech
from linesim.media.protocol import BETWEEN_KEYS_MS, KEY_MS
from linesim.scenarios.step import Step, split_at_pauses, split_keys
from linesim.speech.engines import Voice
from linesim.speech.word_timing import locate_term

_KEYPAD = ("123A", "456B", "789C", "*0#D")
_ROW_HZ, _COLUMN_HZ = (697, 770, 852, 941), (1209, 1336, 1477, 1633)  # ITU-T Q.23
_COUGH_FORMANTS_HZ = ((450, 160), (1400, 300), (2500, 450))
_NASAL_FORMANTS_HZ = ((250, 90, 1.0), (1100, 200, 0.04), (2200, 250, 0.03))
_VOICE_HZ = (70, 320)

_MAX_TEXT_LENGTH = 2000
_UNDER_DB = {"backchannel": 4, "aside": ASIDE_UNDER_DB}  # A backchannel is murmured.
_HUM = re.compile(r"\W*(m+[- ]?h+m+|m{2,}|hm+)\W*", re.IGNORECASE)  # A voice would spell these out.


def tones(seconds: float, *hertz: float, peak: float = 0.15) -> Samples:
    times = np.arange(round(seconds * SPEECH_RATE)) / SPEECH_RATE
    return np.asarray(peak * np.sin(2 * np.pi * np.outer(hertz, times)).sum(axis=0), np.float32)


def key_tones(keys: str) -> Audio:
    gap = silence(BETWEEN_KEYS_MS * SPEECH_RATE // 1000)
    rows = [next(row for row, labels in enumerate(_KEYPAD) if key in labels) for key in keys]
    pairs = [(_ROW_HZ[row], _COLUMN_HZ[_KEYPAD[row].index(key)]) for row, key in zip(rows, keys, strict=True)]
    return Audio(
        np.concatenate([part for pair in pairs for part in (tones(KEY_MS / 1000, *pair), gap)]), SPEECH_RATE
    )


def key_presses(dtmf: str, rate: int) -> PreparedSpeech:
    """Return the tones of a step's keys with its pauses, and the start of each key."""
    parts, presses, at_ms = [], [], 0
    for keys, pause_ms in split_keys(dtmf):
        for key in keys:
            presses.append((at_ms, key))
            parts.append(key_tones(key).samples)
            at_ms += KEY_MS + BETWEEN_KEYS_MS
        parts.append(silence(round(pause_ms) * SPEECH_RATE // 1000))
        at_ms += round(pause_ms)
    samples = Audio(np.concatenate(parts), SPEECH_RATE).at(rate).samples
    return PreparedSpeech(
        samples, 0, len(samples) - BETWEEN_KEYS_MS * rate // 1000, None, keys=tuple(presses)
    )


def pitch_hz(speech: Audio) -> float:
    """Return the median pitch of the louder frames."""
    size, (shortest, longest) = speech.rate // 20, (speech.rate // hertz for hertz in reversed(_VOICE_HZ))
    frames = np.pad(speech.samples, (0, -len(speech.samples) % size)).reshape(-1, size)
    likeness = np.fft.irfft(np.abs(np.fft.rfft(frames, 2 * size)) ** 2)
    loud = likeness[likeness[:, 0] >= np.median(likeness[:, 0])]
    return speech.rate / float(shortest + np.median(loud[:, shortest:longest].argmax(axis=1)))


def hum(voice_hz: float) -> Audio:
    """Return an "mm-hm": two notes through the nose, the second rising, with a breath between them."""
    times = np.arange(round(0.52 * SPEECH_RATE)) / SPEECH_RATE
    draws, hertz = np.random.default_rng(0), np.fft.rfftfreq(len(times), 1 / SPEECH_RATE)
    pitch = voice_hz * np.interp(times, (0, 0.18, 0.28, 0.42, 0.52), (1, 0.93, 1.15, 1.35, 1.42))
    pitch *= 1 + 0.012 * np.interp(times, np.linspace(0, 0.52, 50), draws.normal(size=50))
    phase = 2 * np.pi * np.cumsum(pitch) / SPEECH_RATE
    voice = sum(np.sin(n * phase) / n for n in range(1, int(4000 / voice_hz)))
    voice *= np.interp(
        times, (0, 0.03, 0.15, 0.21, 0.26, 0.31, 0.44, 0.52), (0, 0.8, 0.8, 0.05, 0.05, 1, 0.9, 0)
    )
    breath = draws.normal(size=len(times)) * np.interp(times, (0.16, 0.23, 0.32), (0.02, 0.25, 0.02))
    nose = sum(gain / (1 + 1j * (hertz - centre) / width) for centre, width, gain in _NASAL_FORMANTS_HZ)
    sound = np.fft.irfft(np.fft.rfft(voice + breath) * nose, len(times))
    return Audio((0.5 * sound / np.abs(sound).max()).astype(np.float32), SPEECH_RATE)


def cough() -> Audio:
    """Return two bursts of breath through an open vocal tract, each ending in a little voice."""
    draws = np.random.default_rng(0)
    times = np.arange(round(0.26 * SPEECH_RATE)) / SPEECH_RATE
    hertz = np.fft.rfftfreq(len(times), 1 / SPEECH_RATE)
    tract = sum(1 / (1 + ((hertz - centre) / width) ** 2) for centre, width in _COUGH_FORMANTS_HZ)
    swell = np.minimum(times / 0.008, 1) * np.minimum((times[-1] - times) / 0.03, 1)
    bursts = []
    for strength in (1.0, 0.7):
        breath = draws.normal(size=len(times)) * np.exp(-times / 0.07)
        voice = ((230 * times - 150 * times**2) % 1 - 0.5) * np.exp(-(((times - 0.17) / 0.04) ** 2))
        bursts.append(strength * swell * np.fft.irfft(np.fft.rfft(breath + voice) * tract, len(times)))
    sound = np.concatenate(bursts)
    return Audio((0.5 * sound / np.abs(sound).max()).astype(np.float32), SPEECH_RATE)


@dataclass(frozen=True)
class StepSynthesiser:
    """Makes the audio of steps in one voice, for one line."""

    voice: Voice
    second_voice: Callable[[], Voice]
    rate: int
    handset: str = "normal"
    language: str = "en"
    pace: float = 1

    def step(self, step: Step, path_of: Callable[[str], Path] = Path) -> PreparedSpeech:
        if len(step.spoken or "") > _MAX_TEXT_LENGTH:
            raise LinesimError(f"a spoken line has {_MAX_TEXT_LENGTH} characters at most. Split it.")
        if step.silence is not None:
            return PreparedSpeech(silence(0), 0, round(step.silence * self.rate / 1000), None)
        if step.hangup:
            return PreparedSpeech(silence(0), 0, 0, None)
        if step.dtmf is not None:
            return key_presses(step.dtmf, self.rate)
        if step.cough:
            return replace(self.sound(cough(), "the cough"), level_dbov=None)
        name = f'"{step.spoken}"' if step.play is None else str(path_of(step.play))
        voice = self.second_voice() if step.aside else self.voice
        if step.play is None:
            audio = self.read(str(step.spoken), voice)
            text = " ".join(words for words, _ in split_at_pauses(str(step.spoken)))
        else:
            audio, text = change_tempo(read_audio(path_of(step.play)), self.pace), str(step.text)
        aimed = tuple(locate_term(term, text, audio, voice, self.language) for term in step.drop)
        under_db = _UNDER_DB.get(step.action, 0)
        return prepare_speech(audio, self.rate, name, self.handset, under_db=under_db, dropped_s=aimed)

    def sound(self, audio: Audio, name: str) -> PreparedSpeech:
        return prepare_speech(audio, self.rate, name, self.handset)

    def read(self, text: str, voice: Voice) -> Audio:
        """Synthesise text with marks. The words before a pause get the intonation of an unfinished sentence."""
        if is_hum(text):
            return change_tempo(hum(pitch_hz(voice.say(table_for(self.language).pitch_sample))), self.pace)
        parts = []
        for words, pause_ms in split_at_pauses(read_marks(text, self.language)):
            speech = voice.say(f"{words}," if pause_ms and words[-1].isalnum() else words)
            parts += [change_tempo(speech, self.pace).samples, silence(round(pause_ms * SPEECH_RATE / 1000))]
        return Audio(np.concatenate(parts), SPEECH_RATE)


def is_hum(text: str) -> bool:
    return _HUM.fullmatch(text) is not None
