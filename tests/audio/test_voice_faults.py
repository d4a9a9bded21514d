"""The wrong sample rate and two voices, in sentences that the classifier was not trained on."""

from functools import cache

import numpy as np
import pytest

from linesim.audio.levels import at_speech_level, gain, level_dbov
from linesim.audio.samples import Audio, change_tempo, silence
from linesim.audio.voice_faults import find_voice_faults
from linesim.line.acoustics import noise_loop
from linesim.line.codecs import G722, OPUS, PCMU
from linesim.speech.engines import DEFAULT_VOICE, DEMO_VOICE
from tests.support.far_end import voice

RATE = 16_000
FIRST = "I can move your delivery to another morning, if that suits you better than the afternoon."
SECOND = "Our engineer will ring the bell and wait outside for a few minutes before leaving again."
both_voices = pytest.mark.parametrize("name", [DEFAULT_VOICE, DEMO_VOICE])


@cache
def speech(text, name):
    return at_speech_level(voice(name).say(text)).samples


def faults_in(samples, rate=RATE, codec=PCMU):
    """The audio begins after a second of silence."""
    sent = np.pad(Audio(samples, rate).at(codec.rate).samples, codec.rate)
    packets = codec.encoder().encode(sent[: len(sent) - len(sent) % codec.packet_samples])
    return find_voice_faults(Audio(np.concatenate(list(map(codec.decoder().decode, packets))), codec.rate))


def in_turn(first, second, lengths_ms):
    ends = np.cumsum(np.resize(lengths_ms, 400)) * RATE // 1000
    pairs = zip(np.split(first, ends), np.split(second, ends), strict=True)
    return np.concatenate([chunk for pair in pairs for chunk in pair])


@both_voices
@pytest.mark.parametrize("speed", [1 / 6, 1 / 3, 2 / 3, 3 / 2, 3, 6])
def test_the_wrong_rate_is_found_with_its_direction(name, speed):
    (fault,) = faults_in(speech(FIRST, name), round(RATE * speed))
    assert fault.kind == "sample_rate" and ("too low" if speed < 1 else "too high") in fault.reason


@both_voices
@pytest.mark.parametrize("speed", [2 / 3, 2, 3])
def test_the_wrong_rate_is_found_in_a_short_reply(name, speed):
    (fault,) = faults_in(speech("Shall I send you a reminder?", name), round(RATE * speed))
    assert fault.kind == "sample_rate"


@both_voices
@pytest.mark.parametrize("word", ["Yes.", "Six.", "Sure!"])
def test_a_single_word_is_not_taken_for_a_fast_reply(name, word):
    assert faults_in(speech(word, name)) == []


@both_voices
@pytest.mark.parametrize(
    ("speed", "cause"), [(1 / 2, "16 kHz audio played at 8 kHz"), (2, "8 kHz audio played at 16 kHz")]
)
def test_half_and_double_speed_are_found_with_their_cause(name, speed, cause):
    (fault,) = faults_in(speech(FIRST, name), round(RATE * speed))
    assert fault.kind == "sample_rate" and cause in fault.usual_cause
    assert 900 <= fault.at_ms <= 2500


@both_voices
@pytest.mark.parametrize("lengths_ms", [[20], [150], [300], [60, 110, 80, 140]])
def test_two_replies_in_turn_are_found(name, lengths_ms):
    (fault,) = faults_in(in_turn(speech(FIRST, name), speech(SECOND, name), lengths_ms))
    assert fault.kind == "two_voices" and "in turn" in fault.reason


@pytest.mark.parametrize("codec", [G722, OPUS])
def test_other_codecs_hide_neither_fault(codec):
    first, second = speech(FIRST, DEMO_VOICE), speech(SECOND, DEFAULT_VOICE)
    assert [fault.kind for fault in faults_in(in_turn(first, second, [150]), codec=codec)] == ["two_voices"]
    assert [fault.kind for fault in faults_in(first, RATE // 2, codec)] == ["sample_rate"]


@both_voices
def test_two_replies_over_each_other_are_found_where_they_begin(name):
    first, second = speech(FIRST, DEMO_VOICE), speech(SECOND, name)
    mixed = first + np.resize(second, len(first)) * gain(-3)
    (fault,) = faults_in(np.concatenate([first, silence(RATE // 2), mixed]))
    assert fault.kind == "two_voices" and "over each other" in fault.reason
    assert fault.at_ms == pytest.approx(1500 + len(first) * 1000 / RATE, abs=1200)


@both_voices
@pytest.mark.parametrize(("pitch", "pace"), [(1, 1), (1, 1.5), (0.85, 0.85), (1.15, 1)])
def test_a_fast_a_deep_and_a_high_voice_have_no_fault(name, pitch, pace):
    paced = change_tempo(Audio(speech(FIRST, name), RATE), pace)
    assert faults_in(paced.samples, round(RATE * pitch)) == []


@both_voices
def test_a_murmur_under_the_voice_is_no_second_voice(name):
    samples = speech(FIRST, name)
    murmur = np.resize(noise_loop("babble", RATE), len(samples))
    assert faults_in(samples + murmur * gain(-41 - level_dbov(murmur))) == []


def test_a_murmur_in_a_long_pause_is_no_second_voice():
    samples = np.concatenate([speech(FIRST, DEMO_VOICE), silence(5 * RATE), speech(SECOND, DEMO_VOICE)])
    talkers = [np.resize(speech(FIRST, DEFAULT_VOICE)[start:], len(samples)) for start in (0, 9000, 21_000)]
    assert faults_in(samples + sum(talkers) * gain(-40 - level_dbov(sum(talkers)))) == []


def test_two_voices_that_speak_one_after_the_other_have_no_fault():
    assert faults_in(np.concatenate([speech(FIRST, DEFAULT_VOICE), speech(SECOND, DEMO_VOICE)])) == []


@pytest.mark.parametrize("lengths_ms", [[200], [40], [20, 60, 40, 80]])
def test_gaps_are_no_second_voice(lengths_ms):
    samples = speech(FIRST, DEMO_VOICE)
    assert faults_in(in_turn(samples, np.zeros_like(samples), lengths_ms)) == []


def test_notes_noise_and_silence_have_no_fault():
    times = np.arange(RATE * 15 // 100) / RATE
    notes = [np.sin(2 * np.pi * hertz * times) / 10 for hertz in (220, 330)] * 12
    noise = np.random.default_rng(0).normal(0, 0.05, 3 * RATE)
    for samples in (np.concatenate(notes), noise, silence(RATE)):
        assert faults_in(samples.astype(np.float32)) == []
    assert find_voice_faults(Audio(silence(0), RATE)) == []
