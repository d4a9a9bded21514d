"""Finds all the speech on one side of a stereo recording, for cutting it out.

`SpeechDetector` times a live agent, and would rather miss a murmur than take a noise for a reply. Here a lost word is
the worse mistake, so each sound over the noise floor is tried again at full level, and the doubtful ones are named.
"""

from dataclasses import dataclass

import numpy as np

from linesim.audio.detector import STOP_MS, Span, SpeechDetector
from linesim.audio.levels import at_speech_level, envelope_dbov
from linesim.audio.samples import Audio, Flags, Samples

_FRAME_MS = 10
_FLOOR_FRAMES, _SMOOTHING_FRAMES = 400, 10
_OVER_FLOOR_DB, _QUIETEST_DBOV = 8, -72
_GAP_MS, _SHORTEST_MS = 250, 60
_CONTEXT_MS = 300
_MAX_ECHO_FRAMES, _ECHO_SPREAD_FRAMES = 80, 21
_LOUD_RANGE_DB, _ECHO_FIT_DB, _ECHO_FIT_SHARE, _OVER_ECHO_DB, _LOUDEST_ECHO_DB = 25, 3, 0.55, 6, -3
_VOICE_HZ, _VOICE_FRAME_MS, _PERIODIC, _VOICED_FRAMES, _STEADY_PITCH = (70, 400), 40, 0.6, 3, 0.01
_SAME_CHANNELS = 0.9


@dataclass(frozen=True)
class SideSpeech:
    """The stretches of one side that are speech, and those that are some other sound."""

    speech: list[Span]
    other_sounds: list[Span]


def find_speech(side: Audio, other: Audio) -> SideSpeech:
    """Return the side's speech, joined across breaths, without the echo of the `other` side."""
    from scipy.ndimage import minimum_filter1d, uniform_filter1d

    frame = side.rate * _FRAME_MS // 1000
    levels, other_levels = (
        envelope_dbov(each.samples - each.samples.mean(), frame) for each in (side, other)
    )
    if not len(levels):
        return SideSpeech([], [])
    floor = minimum_filter1d(uniform_filter1d(levels, _SMOOTHING_FRAMES), _FLOOR_FRAMES)
    audible = levels > np.maximum(floor + _OVER_FLOOR_DB, _QUIETEST_DBOV)
    echo = _echo_frames(levels, other_levels, audible)
    own = Audio(side.samples[: len(levels) * frame] * np.repeat(~echo, frame), side.rate)
    speech = _detect(own)
    doubtful: list[Span] = []
    for sound in _runs(audible & ~echo):
        is_speech = any(_gap_ms(sound, span) < 0 for span in speech) or _is_voice(own, sound)
        (speech if is_speech else doubtful).append(sound)
    # A soft consonant or a whispered word beside speech belongs to it.
    near = [sound for sound in doubtful if any(_gap_ms(sound, span) < STOP_MS for span in speech)]
    return SideSpeech(_joined([*speech, *near]), [sound for sound in doubtful if sound not in near])


def are_one_signal(left: Audio, right: Audio) -> bool:
    """Return whether both channels hold the same mix, as a mono recording that was saved as stereo does."""
    energy = float(left.samples @ left.samples) * float(right.samples @ right.samples)
    return energy > 0 and abs(float(left.samples @ right.samples)) > _SAME_CHANNELS * energy**0.5


def cut(audio: Audio, start_ms: float, end_ms: float) -> Audio:
    start, end = (max(round(ms * audio.rate / 1000), 0) for ms in (start_ms, end_ms))
    return Audio(audio.samples[start:end], audio.rate)


def _detect(audio: Audio) -> list[Span]:
    detector, samples = SpeechDetector(audio.rate), at_speech_level(audio).samples
    for start in range(0, len(samples), audio.rate // 5):
        detector.feed(samples[start : start + audio.rate // 5])
    detector.finish()
    return detector.spans


def _is_voice(audio: Audio, sound: Span) -> bool:
    """A hum or a very short word may escape the detector, but it has a voice's pitch, which no tone's follows."""
    if _detect(cut(audio, sound.start_ms - _CONTEXT_MS, sound.end_ms + _CONTEXT_MS)):
        return True
    samples, size = cut(audio, sound.start_ms, sound.end_ms).samples, audio.rate * _VOICE_FRAME_MS // 1000
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    if len(frames) < _VOICED_FRAMES:
        return False
    shortest, longest = (audio.rate // hertz for hertz in reversed(_VOICE_HZ))
    likeness = np.fft.irfft(np.abs(np.fft.rfft(frames - frames.mean(axis=1, keepdims=True), 2 * size)) ** 2)
    lags = shortest + likeness[:, shortest:longest].argmax(axis=1)
    is_periodic = likeness[np.arange(len(lags)), lags] > _PERIODIC * likeness[:, 0] * (1 - lags / size)
    pitches = lags[is_periodic & (lags > shortest)]
    return len(pitches) >= _VOICED_FRAMES and bool(pitches.std() > _STEADY_PITCH * pitches.mean())


def _echo_frames(levels: Samples, other_levels: Samples, audible: Flags) -> Flags:
    """Flag the frames that the other side's echo explains. An echo follows its source at one delay and one loss."""
    from scipy.ndimage import maximum_filter1d

    none = np.zeros(len(levels), bool)
    count = min(len(levels), len(other_levels)) - _MAX_ECHO_FRAMES
    if count <= 0:
        return none
    loud = np.flatnonzero(other_levels[:count] > np.percentile(other_levels, 99) - _LOUD_RANGE_DB)
    fits = []
    for delay in range(_MAX_ECHO_FRAMES if len(loud) else 0):
        losses = levels[loud + delay] - other_levels[loud]
        loss = float(np.median(losses))
        follows = (np.abs(losses - loss) < _ECHO_FIT_DB) & audible[loud + delay]
        fits.append((follows.sum() / max(audible[loud + delay].sum(), len(loud) / 4), delay, loss))
    share, delay, loss = max(fits, default=(0, 0, 0))
    if share < _ECHO_FIT_SHARE or loss > _LOUDEST_ECHO_DB:
        return none
    source = np.pad(other_levels, (delay, len(levels)), "minimum")[: len(levels)]
    flags: Flags = levels < maximum_filter1d(source, _ECHO_SPREAD_FRAMES) + loss + _OVER_ECHO_DB
    return flags


def _runs(flags: Flags) -> list[Span]:
    """Return the stretches of flagged frames, joined across short gaps. A click is left out."""
    frames = np.flatnonzero(flags)
    groups = np.split(frames, np.flatnonzero(np.diff(frames) * _FRAME_MS > _GAP_MS) + 1)
    return [
        Span(int(group[0]) * _FRAME_MS, (int(group[-1]) + 1) * _FRAME_MS)
        for group in groups
        if len(group) * _FRAME_MS >= _SHORTEST_MS
    ]


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    abrupt_ends = [span.end_ms for span in spans if span.abrupt]
    for span in sorted(spans, key=lambda each: each.start_ms):
        if joined and span.start_ms - joined[-1].end_ms < STOP_MS:
            joined[-1].end_ms = max(joined[-1].end_ms, span.end_ms)
        else:
            joined.append(Span(span.start_ms, span.end_ms))
    for span in joined:
        span.abrupt = any(0 <= span.end_ms - end_ms <= 3 * _FRAME_MS for end_ms in abrupt_ends)
    return joined


def _gap_ms(one: Span, other: Span) -> int:
    """Return the time between two spans, which is negative if they overlap."""
    return max(one.start_ms, other.start_ms) - min(one.end_ms, other.end_ms)
