import numpy as np
import pytest

from linesim.audio.levels import envelope_dbov
from linesim.audio.samples import silence
from linesim.demo.turns import TurnDetector
from linesim.speech.engines import open_voice
from tests.demo.phone import RATE, hum, on_the_line, television

BLOCK = RATE // 10


def detected_turns(samples, written=None):
    """Return each turn, with the time in seconds at which its end was detected."""
    finder = TurnDetector(RATE)
    written = np.ones(len(samples), bool) if written is None else written
    return [
        (start / RATE + 0.1, turn.audio)
        for start in range(0, len(samples) - BLOCK, BLOCK)
        for turn in finder.feed(samples[start : start + BLOCK], written[start : start + BLOCK])
    ]


def background_noise(snr_db, start_s, seconds):
    return television(snr_db).take(np.arange(start_s * RATE, (start_s + seconds) * RATE), mode="wrap")


@pytest.mark.parametrize("start_s", range(0, 44, 4))
def test_the_television_alone_is_no_turn_even_when_media_starts_late(start_s):
    samples = np.concatenate([silence(2 * RATE), background_noise(12, start_s, 20)])
    assert detected_turns(samples, np.arange(len(samples)) >= 2 * RATE) == []


@pytest.mark.parametrize("start_s", range(0, 44, 8))
@pytest.mark.parametrize("text", ["Yes.", "Yes, that's right.", "Please call me back on 020 7946 0958."])
def test_a_line_over_the_television_is_one_whole_turn(start_s, text):
    samples, line = background_noise(12, start_s, 15), on_the_line(open_voice().say(text))
    samples[4 * RATE :][: len(line)] += line
    [(ended_s, turn)] = detected_turns(samples)
    assert 0.5 < ended_s - 4 - len(line) / RATE < 1.3
    assert turn.duration_s > len(line) / RATE


def test_a_caller_who_speaks_at_once_is_heard():
    line = on_the_line(open_voice().say("What time do you close?"))
    [(_, turn)] = detected_turns(np.pad(line, (0, 2 * RATE)))
    assert turn.duration_s > len(line) / RATE


def test_a_half_second_pause_does_not_end_a_turn():
    word = np.pad(on_the_line(hum(1)), (0, RATE // 2))
    assert len(detected_turns(np.pad(np.tile(word, 2), 2 * RATE))) == 1


def test_a_lost_packet_is_concealed():
    samples = np.pad(on_the_line(hum(2)), 2 * RATE)
    written = np.arange(len(samples)) // 160 != 150
    [(_, turn)] = detected_turns(samples * written, written)
    assert envelope_dbov(turn.samples[RATE : 2 * RATE], 80).min() > -30


def test_a_room_that_grows_loud_costs_one_longest_turn_and_is_then_known():
    [(ended_s, _)] = detected_turns(np.concatenate([silence(3 * RATE), background_noise(12, 0, 40)]))
    assert 17 < ended_s < 19
