"""How calls add up to a failure rate and a verdict."""

import pytest

from linesim.config.soak import SoakSettings
from linesim.record.call import CallSummary, Check, Stall
from linesim.record.run import Run
from linesim.record.soak import SoakSummary
from linesim.runs.modes.soak.tally import CallConditions, SoakTally, sound_latencies_ms
from linesim.runs.modes.soak.verdict import conclude
from tests.support.far_end import STARTED
from tests.support.records import judged

CALLS = {
    "held": ("held", "says", True),
    "wrong": ("broken", "says", True),
    "slow": ("broken", "latency_ms", True),
    "doubted": ("not_judged", "outcome", True),
    "skipped": ("skipped", "rubric", True),
    "unlistened": ("not_judged", "says", False),
    "slow_unlistened": ("broken", "latency_ms", False),
}


def concluded(allowed, **numbers):
    run, tally = Run(id="run", started=STARTED, seed=0, pass_rate=1), SoakTally([])
    for kind, number in numbers.items():
        verdict, judge, listened = CALLS[kind]
        checks = [Check(judge=judge, verdict=verdict, reason="because")]
        facts = {"id": kind, "name": "a", "agent": "x", "seed": 0, "iteration": 1, "started": STARTED}
        call = CallSummary(**facts, verdict=verdict, checks=checks, listened=listened)
        for _ in range(number):
            tally.add(call, CallConditions(0, 1), None)
    conclude(run, SoakSummary(settings=SoakSettings(max_failures=allowed), cap=100, ended="max_calls"), tally)
    return run


@pytest.mark.parametrize(
    ("allowed", "calls", "status"),
    [
        (0, {"held": 5}, 0),
        (0, {"held": 99, "slow": 1}, 1),
        ("7%", {"held": 93, "wrong": 7}, 2),
        ("7%", {"held": 98, "wrong": 1}, 0),
        ("0%", {"held": 5}, 0),
        ("2%", {"held": 188}, 2),
        ("2%", {"held": 189}, 0),
        ("10%", {"held": 10, "unlistened": 990}, 2),
        ("10%", {"held": 100, "unlistened": 900}, 0),
        ("7%", {"held": 92, "wrong": 8}, 1),
        ("7%", {"held": 92, "wrong": 8, "skipped": 100}, 1),
        (3, {"held": 1, "wrong": 3}, 0),
        (3, {"held": 100, "wrong": 4}, 1),
        (0, {"held": 99, "doubted": 1}, 2),
        ("2%", {"held": 398, "wrong": 1, "doubted": 1}, 0),
        ("2%", {"held": 395, "wrong": 1, "doubted": 4}, 2),
        ("2%", {"held": 97, "wrong": 1, "doubted": 2}, 2),
        ("100%", {"doubted": 5}, 2),
        ("100%", {"skipped": 5}, 2),
        ("100%", {}, 2),
        (0, {"held": 10, "unlistened": 90}, 0),
        ("100%", {"unlistened": 90}, 2),
        (0, {"unlistened": 90, "slow_unlistened": 1}, 1),
        ("5%", {"held": 9, "wrong": 1, "unlistened": 90}, 1),
        (5, {"held": 9, "wrong": 1, "unlistened": 90}, 1),
        (1, {"held": 9, "slow": 1, "unlistened": 90}, 0),
        ("20%", {"held": 5, "doubted": 5, "unlistened": 90}, 2),
    ],
)
def test_the_exit_status(allowed, calls, status):
    assert concluded(allowed, **calls).exit_status == status


def test_sampling_leaves_the_rates_as_they_are_and_widens_their_intervals():
    whole = concluded(0, held=720, wrong=180, slow=100).soak
    tenth = concluded(0, held=72, wrong=18, slow=10, slow_unlistened=90, unlistened=810).soak
    for summary in (whole, tenth):
        assert summary.total.rate == pytest.approx(0.28)
        assert {kind.name: kind.rate for kind in summary.by_kind} == {"says": 0.18, "latency_ms": 0.1}
    assert tenth.total.low < whole.total.low < whole.total.high < tenth.total.high
    assert (tenth.total.held, tenth.total.not_judged) == (72, 0)


def test_a_latency_taken_while_our_clock_was_late_is_left_out():
    replies = [{"latency_ms": 1000}, {"latency_ms": 4000}]
    assert sound_latencies_ms(judged(["One.", "Two."], replies=replies)) == [1000, 4000]
    stalls = [Stall(at_ms=23_000, late_ms=3000)]
    assert sound_latencies_ms(judged(["One.", "Two."], replies=replies, stalls=stalls)) == [1000]
