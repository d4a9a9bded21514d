import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.record import events
from linesim.record.call import Check, Timing
from linesim.record.run import Run
from linesim.record.summary import RunSummary
from linesim.record.turn import Turn
from tests.support.far_end import STARTED
from tests.support.records import judged

CALL = judged().summary()
CALL.timing = CALL.measure_timing()


def call(verdict="held", **changes):
    return CALL.model_copy(update={"verdict": verdict, **changes})


def summary_of(*calls, planned=None):
    run = Run(id="run", started=STARTED, seed=0, pass_rate=1, calls=list(calls))
    run.work_out_verdict(planned or {})
    return RunSummary.from_run(run)


@given(st.lists(st.integers(-500, 3000)))
def test_latency_figures_are_exact(latencies_ms):
    turns = [Turn(speaker="agent", step=1, start_ms=0, end_ms=0, latency_ms=ms) for ms in latencies_ms]
    summary = summary_of(call(turns=turns[:3]), call(turns=turns[3:]))
    assert (summary.timing, summary.replies) == (Timing.of(latencies_ms), len(latencies_ms))


def test_calls_that_were_not_judged_or_never_placed_lower_the_pass_rate():
    summary = summary_of(call(), call("not_judged"), call("skipped"), planned={CALL.case_key: 5})
    assert (summary.unjudged(), summary.unjudged(CALL.case_key), summary.pass_rate) == (3, 3, 0.25)
    assert summary.pass_interval == pytest.approx((0.046, 0.699), abs=0.001)
    assert (summary.calls.attempted, summary.results) == (2, {"not_judged": 1})
    assert summary_of(call("not_judged")).pass_rate is None


def test_a_case_is_intermittent_only_if_the_same_words_both_held_and_broke():
    assert summary_of(call(), call("broken")).intermittent == {CALL.case_key}
    assert not summary_of(call(), call("broken", variant="Other words."), call("not_judged")).intermittent


def test_a_budget_with_nothing_to_measure_is_not_a_skipped_check():
    checks = [
        Check(judge="tools", verdict="skipped", reason="any words"),
        Check(judge="yield_ms", verdict="skipped", reason="any words", cause="nothing_to_measure"),
        Check(judge="intelligible", verdict="skipped", reason="any words", decides=False),
    ]
    assert summary_of(call(checks=checks)).skipped_checks == 1


def test_events_give_the_same_counts_as_calls_and_a_damaged_event_is_no_pass():
    calls, summary = [call(), call("broken", name="other")], RunSummary()
    for each in calls:
        summary.add_judged(events.judged(each).facts)
    assert (summary.by_case, summary.timing) == (summary_of(*calls).by_case, summary_of(*calls).timing)
    summary.add_judged({"verdict": ["held"], "latency_ms": "soon"})
    assert (summary.calls, summary.unjudged()) == ({"held": 1, "broken": 1, "not_judged": 1}, 1)


def test_memory_does_not_grow_with_the_calls():
    assert len(pickle.dumps(summary_of(*[CALL] * 2000))) < len(pickle.dumps(summary_of(CALL))) + 50
