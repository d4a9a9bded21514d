import pytest
from scipy import stats

from benchmarks.callers import share_named
from linesim.record.call import CallSummary, CaseKey
from linesim.record.events import Event, cells, planned, planned_keys
from linesim.record.run import Run
from tests.support.far_end import STARTED

VERDICTS = {"+": "held", "-": "broken", "?": "not_judged", "s": "skipped"}


def calls(marks, voice=None, pace=1, name="hours", agent="bot", **more):
    fields = {
        "name": name,
        "agent": agent,
        "caller_voice": voice,
        "pace": pace,
        "seed": 0,
        "started": STARTED,
    }
    return [
        CallSummary(id=f"{name}-{voice}-{pace}-{n}", iteration=n, verdict=VERDICTS[mark], **fields, **more)
        for n, mark in enumerate(marks, 1)
    ]


def run_of(*groups, **fields):
    placed = [call for group in groups for call in group]
    run = Run(id="run", started=STARTED, finished=STARTED, seed=0, pass_rate=1, calls=placed, **fields)
    run.work_out_verdict({})
    return run


def worse(*groups):
    return [each.voice or each.pace for each in run_of(*groups).callers if each.is_worse]


def test_a_rate_is_of_the_judged_calls_and_the_rest_are_counted_apart():
    ann, bob = run_of(calls("+++-??s", "ann"), calls("??", "bob"), voices={"ann": "a voice"}).callers
    assert (ann.held, ann.judged, ann.not_judged, ann.description) == (3, 4, 2, "a voice")
    assert (ann.low, ann.high) == pytest.approx((0.3006, 0.9544), abs=1e-4)
    assert (bob.judged, bob.not_judged, bob.low, bob.p, ann.p) == (0, 2, None, None, None)


def test_two_voices_are_compared_by_fishers_test_doubled():
    ann, _ = run_of(calls("++------", "ann"), calls("+++++++-", "bob")).callers
    assert ann.p == pytest.approx(2 * stats.fisher_exact([[6, 2], [1, 7]], "greater").pvalue)


def test_the_same_difference_counts_among_few_voices_and_not_among_many():
    pair = calls("----", "ann"), calls("++++", "bob")
    assert worse(*pair) == ["ann"]
    assert worse(*pair, *(calls("++--", f"voice {n}") for n in range(8))) == []


def test_every_pace_that_fails_is_named_when_most_do():
    assert worse(calls("+" * 6), *(calls("-" * 6, pace=pace) for pace in (1.3, 1.6, 2))) == [1.3, 1.6, 2]


def test_a_voice_is_not_blamed_for_the_harder_goldens_that_were_judged_in_it():
    hard = calls("-" * 20, "ann", name="hard"), calls("-" + "?" * 19, "bob", name="hard")
    easy = calls("+" + "?" * 19, "ann", name="easy"), calls("+" * 20, "bob", name="easy")
    assert worse(*hard, *easy) == []


def test_each_agent_is_compared_with_itself():
    good, bad = ([calls(marks * 8, voice, agent=marks) for voice in ("ann", "bob")] for marks in "+-")
    assert worse(*good, *bad) == [] and len(run_of(*good, *bad).callers) == 4


def test_a_call_that_nobody_listened_to_is_in_no_rate():
    ann, _ = run_of(calls("+", "ann"), calls("--?", "ann", listened=False), calls("+", "bob")).callers
    assert (ann.held, ann.judged, ann.not_judged) == (1, 1, 3)


def test_an_agent_that_fails_at_random_is_seldom_said_to_fail_a_caller():
    assert share_named(4, 2, 4, 0, runs=60) <= 0.05 and share_named(4, 1, 4, 0.8, runs=20) >= 0.95


def test_a_run_with_one_caller_or_a_margin_compares_nothing():
    assert run_of(calls("+-", pace=None)).callers == run_of(calls("+-", pace=1.3)).callers == []
    assert run_of(calls("+"), calls("-", pace=2), kind="margin").callers == []


def test_events_carry_the_whole_key_and_keep_their_rows():
    (call,) = calls("+", "ann", 1.3)
    event = cells([call.case_key] * 2)
    assert CaseKey.from_facts(planned(call).facts) == call.case_key
    assert event.facts["cells"] == [["hours", "bot", call.line.label, 2]]
    assert planned_keys(event) == [call.case_key] * 2
    assert planned_keys(Event("", "cells", None, {"cells": [["a", "b", "c", 1]]})) == [CaseKey("a", "b", "c")]
