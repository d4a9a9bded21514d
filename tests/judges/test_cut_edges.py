"""Cut words that only the audio shows, at one edge or at the edges of several replies."""

import numpy as np
import pytest

from benchmarks.cuts import recorded_call
from linesim.audio.detector import Span
from linesim.audio.levels import envelope_dbov, gain
from linesim.audio.samples import Audio
from linesim.judges import cut_edges
from linesim.judges.inspection import inspect_recording
from linesim.record.call import ReceivedMedia
from tests.support.far_end import agent_speech
from tests.support.replies import recorded_reply

RATE = 8000
TEXTS = ["All of our tables are booked.", "Eleven is our opening hour.", "Pizza is on the menu."]


def speech(text):
    return agent_speech(text).at(RATE).samples


def cut(samples, end):
    """Cut in the loudest vowel of the middle of the speech."""
    margin = len(samples) // 4
    at = margin + int(envelope_dbov(samples[margin:-margin], 160).argmax()) * 160 + 80
    return samples[at:] if end == "start" else samples[:at]


def trimmed(samples):
    loud = np.flatnonzero(np.abs(samples) > gain(-42))
    return samples[loud[0] : loud[-1]]


@pytest.fixture
def recording(tmp_path):
    return tmp_path / "call.wav"


def call(recording, change=lambda samples: samples, codec="pcmu", texts=TEXTS):
    return recorded_call(recording, [(Audio(change(speech(text)), RATE), text) for text in texts], codec)


def cuts(record, recording):
    return [finding for finding in inspect_recording(record, recording) if finding.kind == "cut_off"]


@pytest.mark.parametrize("codec", ["pcmu", "opus"])
@pytest.mark.parametrize(("end", "words"), [("start", "began"), ("end", "broke off")])
def test_cut_replies_are_found_without_a_log(recording, end, words, codec):
    found = cuts(call(recording, lambda samples: cut(samples, end), codec), recording)
    assert len(found) >= 2 and all(words in finding.reason for finding in found)


@pytest.mark.parametrize("codec", ["pcmu", "opus"])
def test_tightly_trimmed_replies_hold(recording, codec):
    assert cuts(call(recording, trimmed, codec), recording) == []


def test_an_edge_beside_lost_packets_is_no_cut(recording):
    record = call(recording, lambda samples: cut(samples, "end"))
    lost = [Span(turn.end_ms, turn.end_ms + 40) for turn in record.turns_of("agent")]
    record.received = ReceivedMedia(packets=900, packets_lost=6, unplayed_ms=0, lost=lost)
    assert cuts(record, recording) == []


@pytest.mark.parametrize(
    ("starts", "texts", "steps"),
    [
        ([2, -9, -9], TEXTS, []),
        ([2, 2, 2], TEXTS, [1, 2, 3]),
        ([2.5, -9, 2, 2], [*TEXTS, "Thank you."], [1, 3, 4]),
        ([2, 2, 2], [TEXTS[0]] * 3, []),
    ],
)
def test_doubtful_starts_add_up_unless_they_are_of_one_word(recording, monkeypatch, starts, texts, steps):
    record = call(recording, texts=texts)
    for turn in record.turns_of("agent"):
        turn.phrases = [turn.phrases[0].model_copy(update={"end_ms": turn.end_ms})]
    scores = iter(starts)
    monkeypatch.setattr(cut_edges, "cut_log_odds", lambda _, end, __: next(scores) if end == "start" else -9)
    assert [finding.step for finding in cuts(record, recording)] == steps


@pytest.mark.parametrize(
    ("logged", "count"), [("A nurse will call you.", 0), ("Our nurse will call you.", 1)]
)
def test_a_lone_vowel_that_was_not_heard_confirms_no_doubtful_start(recording, monkeypatch, logged, count):
    record = recorded_reply(recording, Audio(speech(TEXTS[0]), RATE), "Nurse will call you.", logged=logged)
    monkeypatch.setattr(cut_edges, "cut_log_odds", lambda _, end, __: 1 if end == "start" else -9)
    assert len(cuts(record, recording)) == count
