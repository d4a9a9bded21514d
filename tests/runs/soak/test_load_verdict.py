"""The verdict of a load test, on simulated agents whose behaviour is known. benchmarks/load_onsets.py has the rates."""

import pytest

from benchmarks.load_simulation import SimulatedAgent, simulate
from linesim.config.soak import SoakSettings
from linesim.record.call import CallSummary, Check
from linesim.record.soak import SoakSummary
from linesim.record.turn import Turn
from linesim.reports.load_test import load_coverage, load_findings
from linesim.runs.modes.soak.load_analysis import analyse_load
from linesim.runs.modes.soak.load_verdict import load_verdict
from linesim.runs.modes.soak.observations import LoadObservations
from linesim.runs.modes.soak.tally import CallConditions, is_unlistened
from tests.support.far_end import STARTED


def simulated(agent, **settings):
    return simulate(agent, SoakSettings(**({"over": 240} | (settings or {"ramp": "4..50"}))), seed=0)


def past(limit, value):
    return lambda load, _: value if load > limit else 0


def findings(test):
    return " ".join(text for _, text in load_findings(test))


def test_untranscribed_calls_hold_the_load_but_not_their_words():
    verdict, reason, test = simulated(SimulatedAgent())
    assert (verdict, test.onsets) == ("held", []) and reason.endswith("words were judged in none")
    assert "nothing shows that the agent said the right things" in load_coverage(test)


@pytest.mark.parametrize(("allowed", "verdict"), [("25%", "broken"), ("100%", "held")])
def test_a_slowdown_is_reported_and_breaks_the_test_only_over_its_limit(allowed, verdict):
    found, _, test = simulated(SimulatedAgent(past(30, 400)), ramp="4..50", max_slowdown=allowed)
    (onset,) = test.onsets
    assert found == verdict and onset.low <= 30 <= onset.high < onset.low + 10


def test_slowing_with_time_is_not_put_down_to_the_load():
    verdict, _, test = simulated(SimulatedAgent(lambda _, at_s: 5 * max(at_s - 60, 0)), spike="10..40")
    assert (verdict, [onset.follows for onset in test.onsets]) == ("broken", ["time"])


def test_failures_that_do_not_depend_on_the_load_are_called_so():
    verdict, _, test = simulated(SimulatedAgent(refusal_chance=lambda *_: 0.1))
    assert (verdict, test.onsets) == ("broken", []) and "do not rise with the load" in findings(test)


def test_failures_at_the_peak_are_not_hidden_by_the_total():
    agent = SimulatedAgent(silence_chance=past(44, 0.2))
    verdict, reason, test = simulated(agent, ramp="4..50", max_failures="20%")
    assert test.total.rate < 0.2 and verdict == "broken" and "calls began to fail past" in reason


def test_an_agent_is_blamed_only_below_the_load_at_which_linesim_was_late():
    late = {"linesim_late_from": 35}
    verdict, reason, test = simulated(SimulatedAgent(past(35, 900), silence_chance=past(40, 0.5), **late))
    assert (verdict, test.onsets, test.total.failed) == ("not_judged", [], 0) and "did not keep up" in reason
    assert simulated(SimulatedAgent(past(15, 900), **late))[0] == "broken"


def test_too_few_replies_do_not_show_that_the_agent_kept_its_pace():
    verdict, reason, _ = simulated(SimulatedAgent(noise=0.8), ramp="1..3", over=60)
    assert verdict == "not_judged" and "too few or too uneven" in reason


def call_of(verdict, judge="says", cause=None, *, listened):
    turns = [Turn(speaker="caller", kind="say", step=1, start_ms=0, end_ms=10)]
    turns.append(Turn(speaker="agent", step=1, start_ms=500, end_ms=900, latency_ms=490))
    checks = [Check(judge=judge, verdict=verdict, reason="because", cause=cause)]
    facts = {"id": "a", "name": "a", "agent": "x", "seed": 0, "iteration": 1, "started": STARTED}
    return CallSummary(
        **facts, verdict=verdict, checks=checks, listened=listened, turns=turns, duration_ms=900
    )


CALLS = {
    "untranscribed": call_of("not_judged", listened=False),
    "late": call_of("not_judged", "latency_ms", "clock", listened=False),
    "unsure": call_of("not_judged", "latency_ms", "unsure", listened=False),
    "gaps": call_of("broken", "audio", listened=False),
    "right": call_of("held", listened=True),
    "wrong": call_of("broken", listened=True),
    "unclear": call_of("not_judged", listened=True),
}


@pytest.mark.parametrize(
    ("allowed", "calls", "verdict"),
    [
        (0, {}, "not_judged"),
        (0, {"untranscribed": 20}, "held"),
        (0, {"untranscribed": 20, "late": 1}, "not_judged"),
        (0, {"untranscribed": 20, "unsure": 1}, "not_judged"),
        (0, {"untranscribed": 20, "gaps": 1}, "broken"),
        ("1%", {"untranscribed": 300}, "not_judged"),
        ("1%", {"untranscribed": 400, "right": 5}, "held"),
        ("1%", {"untranscribed": 400, "right": 9, "wrong": 1}, "broken"),
        (9, {"untranscribed": 20, "right": 1, "unclear": 2}, "not_judged"),
        (9, {"untranscribed": 20, "right": 2, "unclear": 1}, "held"),
    ],
)
def test_the_verdict_at_a_constant_load(allowed, calls, verdict):
    observations, settings = (
        LoadObservations(),
        SoakSettings(load_test=True, concurrency=1, max_failures=allowed),
    )
    for at_s, kind in enumerate(kind for kind, number in calls.items() for _ in range(number)):
        observations.add(CALLS[kind], CallConditions(at_s, 1))
    summary = SoakSummary(settings=settings, cap=1000, ended="max_calls")
    assert load_verdict(summary, analyse_load(observations, settings), [])[0] == verdict


def test_a_check_that_our_lateness_spoiled_is_not_put_down_to_sampling():
    assert is_unlistened(CALLS["untranscribed"]) and not is_unlistened(CALLS["late"])
