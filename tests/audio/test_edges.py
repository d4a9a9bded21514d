"""The edges of trimmed clips, and the bounds of edges that the audio leaves in doubt."""

import numpy as np
import pytest

from benchmarks.timing_clips import RATE, clip_of, for_caller, trimmed
from benchmarks.timing_music import found
from linesim.audio import vad
from linesim.audio.edges import sound_edges
from linesim.audio.levels import gain
from linesim.audio.samples import Audio
from linesim.line.acoustics import prepare_speech
from tests.support.outside import human_speech


def speech(prompt="hello-world"):
    return trimmed(for_caller(clip_of(human_speech(prompt)), RATE)).samples


def hiss(length, level_dbov):
    return np.random.default_rng(0).choice(np.float32([-1, 1]), length) * gain(level_dbov)


@pytest.mark.parametrize("prompt", ["hello-world", "vm-goodbye", "please-try-again", "conf-hasleft"])
def test_a_trimmed_clip_is_speech_from_its_first_sample_to_its_last(prompt):
    samples = speech(prompt)
    prepared = prepare_speech(Audio(samples, RATE), RATE, prompt)
    assert len(prepared.samples) == len(samples)
    assert (prepared.start, prepared.end) == pytest.approx((0, len(samples)), abs=32)


@pytest.mark.parametrize("margins_ms", [(100, 100), (500, 0), (0, 500)])
def test_the_noise_around_a_clips_speech_is_not_part_of_it(margins_ms):
    before, after = (ms * 8 for ms in margins_ms)
    samples = np.pad(speech(), (before, after))
    start, end = sound_edges(Audio(samples + hiss(len(samples), -48), RATE))
    assert before <= start < end <= len(samples) - after


@pytest.mark.parametrize(("level_dbov", "in_doubt"), [(-51, True), (-49.5, True), (-56, False), (-45, False)])
def test_a_breath_at_the_threshold_leaves_both_edges_in_doubt(level_dbov, in_doubt):
    breath = hiss(1600, level_dbov)
    (span,) = found(np.pad(np.concatenate([breath, speech("please-try-again"), breath]), RATE))
    for bounds in (span.start_bounds_ms, span.end_bounds_ms):
        assert (bounds is not None and bounds[1] - bounds[0] >= 190) == in_doubt


def test_a_word_that_the_detector_missed_is_within_the_bounds_of_the_start(monkeypatch):
    word, is_speech, decisions = speech("vm-goodbye"), vad.is_speech, iter(range(10_000))
    monkeypatch.setattr(vad, "is_speech", lambda frames: next(decisions) > 50 and is_speech(frames))
    (span,) = found(np.pad(np.concatenate([word, np.zeros(RATE, np.float32), speech()]), RATE))
    assert span.start_ms == pytest.approx(2000 + len(word) / 8, abs=4)
    assert span.start_bounds_ms[0] == pytest.approx(1000, abs=10)


@pytest.mark.parametrize("lead", [0, 1600])
def test_a_last_vowel_that_was_taken_for_a_note_is_within_the_bounds_of_the_end(lead):
    samples = np.concatenate([hiss(lead, -45), speech()])
    last = found(np.pad(samples, RATE))[-1]
    assert (last.end_bounds_ms or [last.end_ms])[-1] == pytest.approx(1000 + len(samples) / 8, abs=20)


def test_a_beep_before_a_reply_leaves_its_start_sure():
    beep = np.sin(np.arange(2400, dtype=np.float32) * np.pi / 4) * gain(-23)
    (span,) = found(np.pad(np.concatenate([beep, np.zeros(4000, np.float32), speech()]), RATE))
    assert (span.start_bounds_ms or [span.start_ms])[0] == pytest.approx(1800, abs=20)
