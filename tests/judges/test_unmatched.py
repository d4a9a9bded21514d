"""What the agent heard and the caller did not say is kept apart from the caller's lines."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.far_end import STARTED, verdicts
from tests.support.records import END, heard, judged, said

STEPS = ["I'd like a table for four.", "What time do you close tonight?"]
TELEVISION = "Heavy rain is expected across northern areas"
CLOCKS = {
    "linesim's clock": lambda s: STARTED.timestamp() + s,
    "from the start": lambda s: s,
    "milliseconds": lambda s: (STARTED.timestamp() + s) * 1000,
    "ISO 8601": lambda s: datetime.fromtimestamp(STARTED.timestamp() + s, UTC).isoformat(),
    "an hour ahead": lambda s: STARTED.timestamp() + 3600 + s,
}


def timed(clock, *events):
    """Step 1 is said from 10 s to 12 s, and step 2 from 20 s to 22 s."""
    return judged(STEPS, log=[*(heard(text) | {"at": clock(s)} for s, text in events), END])


@pytest.mark.parametrize("clock", CLOCKS.values(), ids=CLOCKS)
@pytest.mark.parametrize("television", [TELEVISION, "and you can see more of that tonight on channel four"])
def test_an_event_from_before_a_line_is_an_entry_at_its_own_time(clock, television):
    record = timed(clock, (12.7, STEPS[0]), (16.1, television))
    (entry,) = record.unmatched_hearings
    assert (entry.text, entry.at_ms, entry.turns_before) == (television, 16100, 3)
    missed = record.turn("caller", 2)
    assert (missed.heard, missed.log_index) == (None, None)
    (reason,) = [each.reason for each in record.checks if each.verdict == "broken"]
    assert reason == f'said "{STEPS[1]}", the agent heard nothing (at 0:20)'


def test_the_event_at_the_lines_time_is_preferred_to_an_earlier_one_with_more_of_its_words():
    television = "what a time for you to see the weather in the north"
    record = timed(float, (12.7, STEPS[0]), (16, television), (22.5, "or dime to use clothes tonight"))
    assert record.turn("caller", 2).heard == "or dime to use clothes tonight"
    assert [each.text for each in record.unmatched_hearings] == [television]


def test_without_times_an_unrelated_event_keeps_its_place_in_the_order():
    record = judged(STEPS, log=[heard(STEPS[0]), said("All right."), heard(TELEVISION), END])
    assert record.turn("caller", 2).heard is None and verdicts(record, "heard") == ["held", "broken"]
    assert [(each.text, each.at_ms) for each in record.unmatched_hearings] == [(TELEVISION, None)]


@pytest.mark.parametrize(
    ("line", "text"),
    [("Fifteen.", "50"), ("Yes.", "no"), ("Two spring rolls.", "to sprinkle holes"), ("Hello there.", "")],
)
def test_a_mishearing_stays_with_its_line(line, text):
    record = judged([line], log=[heard(text), END])
    assert record.turn("caller", 1).heard == text and not record.unmatched_hearings


def test_a_partial_transcript_is_not_reported_as_unsaid():
    record = judged(STEPS, log=[heard("I'd like"), heard(STEPS[0]), heard(STEPS[1]), END])
    assert record.verdict == "held" and not record.unmatched_hearings


@settings(max_examples=40, derandomize=True)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=30), min_size=3, max_size=3)
)
def test_no_times_can_break_lines_that_were_heard(times):
    record = timed(lambda at: at, *zip(times, [STEPS[0], TELEVISION, STEPS[1]], strict=True))
    assert verdicts(record, "heard") == ["held", "held"]
    assert [each.text for each in record.unmatched_hearings] == [TELEVISION]
