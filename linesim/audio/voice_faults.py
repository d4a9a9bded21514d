"""Finds speech that is played at the wrong sample rate, and two voices that sound at once or in turn."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from linesim.audio.alternation import find_alternation
from linesim.audio.levels import envelope_dbov
from linesim.audio.samples import Audio, Flags, Samples
from linesim.audio.voice_classifier import (
    ALTERNATING,
    FRAMES_PER_STEP,
    MIXED,
    NOT_SPEECH,
    ONE_VOICE,
    RECEPTIVE_FRAMES,
    SPEEDS,
    class_probabilities,
    embed,
    trained_weights,
)
from linesim.audio.voice_features import HOP, HOP_MS, RATE, loud_level_dbov, sounding_frames, voice_features

_FAINTEST_DBOV = -38  # Fainter sound may be the ambience between two turns.
_FEWEST_FRAMES = 70
_FEWEST_FAST_FRAMES = 24  # A whole sentence at six times its speed lasts a quarter of a second.
_SILENT_DB, _MOST_SILENCE = 40, 0.3  # Sound that is silent more often than this is one voice with gaps.
_AMBIENCE_DB, _LOUDEST_MURMUR_DBOV = 8, -29
_MARGIN_FRAMES, _MARGIN_DB = 30, 18
_PAUSE_FRAMES, _PAUSE_STEP_FRAMES, _PAUSE_UNDER_SPEECH_DB = 200, 50, (14, 30)
_RESTORED_PROBABILITY = 0.95
_ONSET_STEPS, _ONSET_PROBABILITY = 6, 0.5

_WRONG_RATES = {
    1 / 3: ("a third of its speed or less, and far too low", "24 kHz audio played at 8 kHz, or 48 at 16"),
    1 / 2: ("about half speed, an octave too low", "16 kHz audio played at 8 kHz"),
    2 / 3: ("about two thirds of its speed, and too low", "24 or 22.05 kHz audio played at 16 kHz"),
    3 / 2: ("about one and a half times its speed, and too high", "16 kHz audio played at 22.05 or 24 kHz"),
    2.0: ("about double speed, an octave too high", "8 kHz audio played at 16 kHz, or 24 at 48"),
    3.0: ("three times its speed or more, and far too high", "8 kHz audio played at 24 kHz, or 16 at 48"),
}
_TWO_VOICES = {
    MIXED: ("two voices spoke over each other", "two responses are mixed into one output"),
    ALTERNATING: ("two replies played in turn, in short chunks", "two responses share one output"),
}


class _Test(NamedTuple):
    """It finds a fault where these classes together reach the probability, in a window of this many steps."""

    classes: list[int]
    steps: int
    probability: float


_SLOW = [number for number, speed in SPEEDS.items() if speed < 1]
_FAST = [number for number, speed in SPEEDS.items() if speed > 1]
_PRIORS = {
    _FAST[-1]: 0.15
}  # A high voice at double speed resembles a low one at triple speed, which is rarer.
# A deep or a fast voice comes near to the mildest speeds, so a test that includes one of them asks for more.
_TESTS = (
    _Test(_SLOW, 40, 0.96),
    _Test(_SLOW[:-1], 40, 0.85),
    _Test(_FAST, 40, 0.975),
    _Test(_FAST[1:], 40, 0.85),
    _Test(list(_TWO_VOICES), 28, 0.93),
    _Test(list(_TWO_VOICES), 18, 0.985),
    _Test(list(_TWO_VOICES), 12, 0.997),
)
_SHORT_SOUND_TESTS = (_Test(_FAST[1:], 40, 0.9),)
_MAY_BE_SLOW = _Test(_SLOW, 150, 0.4)


@dataclass(frozen=True)
class VoiceFault:
    """A fault of the voice, and the time from the start of the audio at which it began."""

    kind: Literal["sample_rate", "two_voices"]
    at_ms: int
    reason: str
    usual_cause: str


def find_voice_faults(audio: Audio) -> list[VoiceFault]:
    """Return the fault that most of the audio shows, if any. Music, tones and noise have none."""
    samples = audio.at(RATE).samples
    levels = envelope_dbov(samples, HOP)
    if len(levels) < _FEWEST_FAST_FRAMES or loud_level_dbov(levels) < _FAINTEST_DBOV:
        return []
    fault = _classified_fault(samples)
    if len(levels) >= _FEWEST_FRAMES and (fault is None or fault.kind == "two_voices"):
        fault = _steady_alternation(samples) or fault
    return [fault] if fault else []


def holds_speech(audio: Audio) -> bool:
    """Return whether most of the sound is a voice, and not music, a tone or noise."""
    samples = audio.at(RATE).samples
    if len(frames := sounding_frames(samples)) < _FEWEST_FRAMES:
        return False
    return _is_speech(embed(voice_features(samples, frames), trained_weights()))


def _is_speech(rows: Samples) -> bool:
    return bool(class_probabilities(rows.mean(axis=0), trained_weights())[NOT_SPEECH] < 0.5)


def _steady_alternation(samples: Samples) -> VoiceFault | None:
    """The notes of a tune may also take turns at a steady beat, so the chunks must be speech."""
    if (span := find_alternation(samples)) is None:
        return None
    chunks = samples[span.start_ms * RATE // 1000 : span.end_ms * RATE // 1000]
    if _are_silent(chunks, sounding_frames(chunks)).mean() > _MOST_SILENCE or not holds_speech(
        Audio(chunks, RATE)
    ):
        return None
    return VoiceFault("two_voices", span.start_ms, *_TWO_VOICES[ALTERNATING])


def _classified_fault(samples: Samples) -> VoiceFault | None:
    if len(frames := sounding_frames(samples)) < _FEWEST_FAST_FRAMES:
        return None
    tests = _TESTS if len(frames) >= _FEWEST_FRAMES else _SHORT_SOUND_TESTS
    frames = np.resize(frames, max(len(frames), RECEPTIVE_FRAMES + FRAMES_PER_STEP))
    rows = embed(voice_features(samples, frames), trained_weights())
    is_silent = _are_silent(samples, frames)
    silence = sliding_window_view(is_silent, RECEPTIVE_FRAMES)[::FRAMES_PER_STEP].mean(axis=1)
    # A murmur that plays alone in a pause is many voices, so it counts as silence.
    levels = envelope_dbov(samples, HOP)
    peaks = sliding_window_view(levels[frames], RECEPTIVE_FRAMES)[::FRAMES_PER_STEP].max(axis=1)
    silence[peaks < loud_level_dbov(levels) - _AMBIENCE_DB] = 1
    if tests is _SHORT_SOUND_TESTS:  # Its margins are most of a short sound, and they are no gaps.
        silence[:] = 0
    found = [result for test in tests if (result := _apply(test, rows, silence))]
    if not found and tests is _TESTS and (slow := _apply(_MAY_BE_SLOW, rows, silence)):
        found = [slow] if _is_natural_when_faster(samples, SPEEDS[slow[2]]) else []
    if not found or not _is_speech(rows):
        return None
    _, first_step, label = max(found)
    at_ms = int(frames[first_step * FRAMES_PER_STEP]) * HOP_MS
    if label in _TWO_VOICES and _may_be_murmur(levels, label):
        return None
    if label in _TWO_VOICES:
        return VoiceFault("two_voices", at_ms, *_TWO_VOICES[label])
    speed, cause = _WRONG_RATES[SPEEDS[label]]
    return VoiceFault("sample_rate", at_ms, f"the agent's voice played at {speed}", cause)


def _is_natural_when_faster(samples: Samples, speed: float) -> bool:
    """Return whether the sound is an ordinary voice once that speed is undone.

    A high voice at two thirds of its speed resembles a deep and slow one, which would then be too fast.
    """
    restored = Audio(samples, round(RATE / speed)).at(RATE).samples
    if len(frames := sounding_frames(restored)) < RECEPTIVE_FRAMES:
        return False
    rows = embed(voice_features(restored, frames), trained_weights())
    return bool(class_probabilities(rows.mean(axis=0), trained_weights())[ONE_VOICE] >= _RESTORED_PROBABILITY)


def _may_be_murmur(levels: Samples, label: int) -> bool:
    """Return whether the sound is faint, or is mixed with a loud one that also plays around it or in a pause."""
    loud = loud_level_dbov(levels)
    margin = min(float(levels[:_MARGIN_FRAMES].max()), float(levels[-_MARGIN_FRAMES:].max()))
    has_ambience = margin > loud - _MARGIN_DB or _has_filled_pause(loud - levels)
    return loud < _LOUDEST_MURMUR_DBOV or (label == MIXED and has_ambience)


def _has_filled_pause(under_speech_db: Samples) -> bool:
    """Return whether, for a long pause, most frames are well under the speech and yet far from silent."""
    if len(under_speech_db) < _PAUSE_FRAMES:
        return False
    windows = sliding_window_view(under_speech_db, _PAUSE_FRAMES)[::_PAUSE_STEP_FRAMES]
    louder, fainter = np.percentile(windows, (25, 80), axis=1)
    return bool(((louder > _PAUSE_UNDER_SPEECH_DB[0]) & (fainter < _PAUSE_UNDER_SPEECH_DB[1])).any())


def _are_silent(samples: Samples, frames: NDArray[np.intp]) -> Flags:
    levels = envelope_dbov(samples, HOP)
    return np.asarray(levels[frames] < loud_level_dbov(levels) - _SILENT_DB)


def _apply(test: _Test, rows: Samples, silence: Samples) -> tuple[float, int, int] | None:
    """Return the share of the windows that show the fault, the step at which it begins, and its class."""
    probabilities = _classify_windows(rows, test.steps)[:, test.classes]
    is_chopped = sliding_window_view(silence, min(len(rows), test.steps)).mean(axis=1) > _MOST_SILENCE
    shown = (probabilities.sum(axis=1) >= test.probability) & ~is_chopped
    if not shown.any():
        return None
    votes = probabilities[shown].sum(axis=0) * [_PRIORS.get(each, 1) for each in test.classes]
    label = test.classes[int(votes.argmax())]
    # The first window may begin well before the fault, so shorter windows find the onset within it.
    first = int(shown.argmax())
    within = _classify_windows(rows[first : first + test.steps], _ONSET_STEPS)[:, test.classes].sum(axis=1)
    onset = int(np.cumsum(within[::-1] - _ONSET_PROBABILITY)[::-1].argmax())
    return float(shown.mean()), first + onset, label


def _classify_windows(rows: Samples, steps: int) -> Samples:
    """Return the probabilities of the classes in the window that begins at each step."""
    windows = sliding_window_view(rows, min(len(rows), steps), axis=0)
    return class_probabilities(windows.mean(axis=-1), trained_weights())
