"""A stored voicemail call is judged on what the machine recorded. The beep ends at 5 s."""

import pytest

from linesim.judges.evaluator import apply_rules
from linesim.record.call import CallRecord
from linesim.record.turn import Phrase, Turn
from linesim.scenarios.golden import Golden
from tests.support.far_end import STARTED
from tests.support.records import check

READY = "Your order is ready."


def verdict(expect, *phrases):
    phrases = [Phrase(start_ms=start, end_ms=end, text=text) for start, end, text in phrases]
    message = Turn(
        speaker="agent",
        step=0,
        start_ms=phrases[0].start_ms,
        end_ms=phrases[-1].end_ms,
        phrases=phrases,
        text=" ".join(phrase.text for phrase in phrases),
    )
    record = CallRecord(
        id="id",
        name="test",
        agent="agent",
        seed=0,
        iteration=1,
        ended_by="agent",
        started=STARTED,
        golden=Golden.model_validate({"name": "test", "pickup": "voicemail", "expect": expect}),
        turns=[Turn(speaker="caller", step=0, kind="pickup", start_ms=500, end_ms=5000), message],
    )
    apply_rules(record)
    return check(record, next(iter(expect))).verdict


@pytest.mark.parametrize("expect", [{"says": "ready"}, {"says_any": ["ready", "done"]}, {"regex": "read."}])
def test_only_words_after_the_beep_count(expect):
    assert verdict(expect, (1000, 3000, READY)) == "broken"
    assert verdict(expect, (1000, 3000, READY), (6000, 7000, "Goodbye.")) == "broken"
    assert verdict(expect, (4000, 6000, READY)) == "not_judged"
    assert verdict(expect, (1000, 2000, "Hello?"), (6000, 8000, READY)) == "held"


def test_silent_means_that_no_message_was_left():
    assert verdict({"silent": True}, (1000, 3000, "Hello?")) == "held"
    assert verdict({"silent": True}, (6000, 8000, READY)) == "broken"


def test_a_forbidden_word_counts_wherever_it_is_said():
    assert verdict({"not": "ready"}, (1000, 3000, READY)) == "broken"
