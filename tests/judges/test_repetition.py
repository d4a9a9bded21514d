"""The `delivery` judge's faults that only the audio shows. Each transcript is as a recogniser might write it."""

import numpy as np
import pytest

from linesim.audio.detector import Span
from linesim.audio.files import StereoWriter
from linesim.audio.repetition import Repetition
from linesim.audio.samples import Audio, change_tempo, silence
from linesim.caller.turns import agent_turn, interleave
from linesim.judges.evaluator import apply_rules
from linesim.judges.inspection import inspect_recording
from linesim.record.call import CallRecord
from linesim.record.turn import Turn
from linesim.scenarios.golden import Golden
from tests.support.far_end import STARTED, agent_speech
from tests.support.records import check

RATE = 8000
BOOKED = "Your table is booked for tomorrow at seven."
FIRST_MS = 3000


def speech(text):
    return agent_speech(text).at(RATE).samples


def said_anew(text, pace):
    """The same words with other timing and another pitch, as a second synthesis has them."""
    return change_tempo(Audio(speech(text), round(RATE * (2 - pace) ** 0.3)).at(RATE), pace).samples


@pytest.fixture
def delivery(tmp_path):
    def judge(parts, text, *, pause_ms=300, line="Is my table booked?", kind="say", later=None):
        samples, spans = silence(FIRST_MS * 8), []
        for part in parts:
            spans.append(Span(len(samples) // 8, (len(samples) + len(part)) // 8))
            samples = np.concatenate([samples, part, silence(pause_ms * 8)])
        samples = np.pad(samples, (0, RATE))
        samples += np.random.default_rng(0).normal(0, 0.001, len(samples)).astype(np.float32)
        writer = StereoWriter(tmp_path / "call.wav", RATE)
        writer.write(np.zeros_like(samples), samples)
        writer.close()

        said = [Turn(speaker="caller", kind=kind, step=1, start_ms=500, end_ms=2000, text=line)]
        if later:
            start_ms, end_ms = (spans[0].end_ms + offset_ms for offset_ms in later)
            said.append(
                Turn(speaker="caller", kind="say", step=2, start_ms=start_ms, end_ms=end_ms, text="Good.")
            )
        golden = Golden.model_validate({"name": "test", "input": ["Hello."] * len(said), "greeting": False})
        record = CallRecord(
            id="id",
            name="test",
            agent="agent",
            seed=0,
            iteration=1,
            started=STARTED,
            golden=golden,
            speech=spans,
        )
        for turn in interleave(said, spans):
            for phrase in turn.phrases or []:
                phrase.text = text
            record.turns.append(agent_turn(turn.phrases, said[turn.step - 1]) if turn.phrases else turn)
        record.audio_findings = inspect_recording(record, tmp_path / "call.wav")
        apply_rules(record)
        return check(record, "delivery")

    return judge


@pytest.mark.parametrize("pause_ms", [0, 300, 1200])
@pytest.mark.parametrize("written", [1, 2])
def test_a_reply_said_twice_breaks_whether_or_not_the_transcript_shows_it(delivery, pause_ms, written):
    found = delivery([speech(BOOKED)] * 2, " ".join([BOOKED] * written), pause_ms=pause_ms)
    assert (found.verdict, found.step) == ("broken", 1)
    assert "said its reply again" in found.reason and "handled twice" in found.reason
    second_round_s = (FIRST_MS + pause_ms) / 1000 + len(speech(BOOKED)) / RATE
    assert float(found.reason.split()[1]) == pytest.approx(second_round_s, abs=0.25)


def test_a_reply_that_is_synthesised_again_breaks(delivery):
    assert delivery([speech(BOOKED), said_anew(BOOKED, 1.12)], BOOKED).verdict == "broken"


def test_a_long_reply_said_twice_breaks_though_one_round_is_misheard(delivery):
    text = "Good, your service is booked for Thursday and we will send you a message."
    written = f"{text.replace('Good', 'Vid')} {text.replace('booked', 'both')}"
    assert delivery([speech(text), said_anew(text, 0.95)], written, pause_ms=1000).verdict == "broken"


@pytest.mark.parametrize("extra_ms", [0, 5, 10, 15])
def test_a_loop_of_the_same_audio_is_counted_rightly(delivery, extra_ms):
    text = "I can help with that."
    part = np.pad(speech(text), (0, -len(speech(text)) % 160 + 8 * extra_ms))
    assert "said one phrase 10 times over" in delivery([part] * 10, text, pause_ms=100).reason


def test_a_reply_with_a_number_breaks_when_all_of_it_is_said_twice(delivery):
    text = "Your number is 555 555 5555."
    assert delivery([speech(text)] * 2, text).verdict == "broken"


def test_a_second_round_that_begins_under_the_callers_next_line_breaks(delivery):
    found = delivery([speech(BOOKED)] * 2, BOOKED, pause_ms=1400, later=(900, 2400))
    assert (found.verdict, found.step) == ("broken", 1)


def test_the_same_reply_after_the_callers_next_line_holds(delivery):
    assert delivery([speech(BOOKED)] * 2, BOOKED, pause_ms=1400, later=(300, 900)).verdict == "held"


@pytest.mark.parametrize(
    ("phrase", "rounds"),
    [("I'm sorry.", 10), ("Let me check that.", 4), ("Thank you.", 16), ("Table for 22.", 6)],
)
def test_a_loop_breaks_though_the_transcript_has_it_once(delivery, phrase, rounds):
    parts = [said_anew(phrase, 0.92 + 0.06 * (number % 4)) for number in range(rounds)]
    found = delivery([speech(BOOKED), *parts], f"{BOOKED} {phrase}", pause_ms=120)
    assert found.verdict == "broken"
    assert f"said one phrase {rounds} times over" in found.reason and "loops" in found.reason


@pytest.mark.parametrize(
    "text",
    [
        "Your number is 555 555 5555.",
        "The card is 4111 1111 1111 1111.",
        "Press 1 for sales. Press 2 for sales. Press 3 for sales.",
        "One large pizza with ham. One large pizza with lamb.",
        "One large pizza with extra cheese, olives and ham. One large pizza with extra cheese, olives and lamb.",
        "No, no, that's fine. Bye bye.",
        "Please call us back on 555 0142. That's 555 0142.",
        "This is the clinic about your visit. Call us on 555 0142. Call us on 555 0142. Goodbye.",
    ],
)
def test_words_that_are_rightly_alike_hold(delivery, text):
    assert delivery([speech(text)], text).verdict == "held"


def test_syllables_that_share_a_vowel_are_no_loop(delivery, monkeypatch):
    """The repetition is as it was found in a recording of this text. Most readings of it do not give one."""
    text = (
        "You are booked for Friday at half past 10. It takes about half an hour. Do you have any questions?"
    )
    found = Repetition(
        1800, 2020, 3760, 6, round_ms=238, pause_ms=80, share=0.3, likeness=0.67, worst_likeness=0.67
    )
    monkeypatch.setattr("linesim.judges.repetition.find_repetitions", lambda *_: [found])
    assert delivery([speech(text)], text).verdict == "held"


def test_a_loop_of_one_syllable_within_a_long_reply_breaks(delivery):
    syllable = change_tempo(Audio(speech("no"), RATE), len(speech("no")) / (0.28 * RATE)).samples
    parts = [speech(BOOKED), np.tile(syllable, 6), speech("We look forward to seeing you and your guests.")]
    assert "times over" in delivery(parts, f"{BOOKED} We look forward to seeing you and your guests.").reason


def test_a_digit_that_is_played_from_one_recording_holds(delivery):
    parts = [speech("Your account is"), *[speech("zero")] * 8]
    assert delivery(parts, "Your account is 00000000.", pause_ms=100).verdict == "held"


@pytest.mark.parametrize(
    ("text", "rounds", "how"),
    [
        (BOOKED, 2, {"line": "Could you say that twice?"}),
        (BOOKED, 3, {"pause_ms": 2500}),
        (BOOKED, 2, {"pause_ms": 1000, "kind": "silence", "line": None}),
        ("One moment, please.", 2, {}),
        ("One moment, please.", 5, {"pause_ms": 1200}),
        ("Your call is important to us. Please stay on the line.", 4, {}),
        ("For sales, press 1. For support, press 2.", 2, {"pause_ms": 1000}),
    ],
)
def test_words_that_are_rightly_said_again_hold(delivery, text, rounds, how):
    assert delivery([speech(text)] * rounds, text, **how).verdict == "held"


def test_a_tune_that_was_taken_for_speech_is_no_loop(delivery):
    times = np.arange(RATE // 4) / RATE
    notes = [np.sin(2 * np.pi * hertz * times) * np.exp(-6 * times) / 8 for hertz in (440, 660, 523, 880)]
    assert delivery([np.concatenate(notes, dtype=np.float32)] * 8, "Thank you.", pause_ms=0).verdict == "held"
