"""The `completed` judge on stored calls."""

from tests.support.records import judged


def test_a_stored_call_whose_caller_hung_up_after_a_filler_does_not_hold():
    assert judged(replies=["Sure. One moment, please."]).verdict == "not_judged"
    assert judged(replies=["One moment. We close at ten."]).verdict == "held"
