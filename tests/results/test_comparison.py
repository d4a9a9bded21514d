"""The significance tests, `runs diff` and --baseline."""

import json
import random

import pytest

from benchmarks.differences import alarms
from linesim.record.turn import Phrase
from linesim.results.comparison import CallOutcome, agent_word_error_rate, is_surely_no_worse, measure_changes
from tests.support.records import judged


def calls(broken, total, case="golden", latency_ms=None):
    return [CallOutcome(case, "broken" if n < broken else "held", latency_ms) for n in range(total)]


@pytest.mark.parametrize(
    ("before", "after", "stands_out", "is_worse"),
    [
        ((3, 300), (6, 300), False, False),
        ((3, 300), (20, 300), True, True),
        ((20, 300), (3, 300), True, False),
        ((0, 3), (3, 3), False, False),
        ((0, 300), (0, 300), False, False),
    ],
)
def test_a_failure_rate_has_changed_only_when_it_stands_out(before, after, stands_out, is_worse):
    (change,) = measure_changes(calls(*before), calls(*after))
    assert (change.stands_out, change.is_worse) == (stands_out, is_worse)


def test_one_golden_that_now_always_breaks_is_seen_among_many_flaky_ones():
    others = [call for case in range(60) for call in calls(5, 10, case)]
    assert measure_changes(others + calls(0, 10), others + calls(10, 10))[0].is_worse


@pytest.mark.parametrize("goldens", [3, 4, 7, 20])
@pytest.mark.parametrize("flaky", [3, 20])
def test_flips_by_chance_seldom_raise_an_alarm_even_among_goldens_that_break_half_of_the_time(goldens, flaky):
    chance = random.Random(0)

    def run():
        return [
            call for case in range(goldens) for call in calls(case < flaky and chance.random() < 0.5, 1, case)
        ]

    assert sum(measure_changes(run(), run())[0].is_worse for _ in range(400)) <= 0.035 * 400


def test_a_rare_failure_among_many_calls_is_surely_no_great_rise():
    assert is_surely_no_worse(calls(0, 200), calls(1, 200))
    assert not is_surely_no_worse(calls(0, 30), calls(1, 30))


def test_calls_that_were_not_judged_are_no_evidence():
    assert measure_changes(calls(0, 9), [CallOutcome("golden", "not_judged", 900)]) == []


@pytest.mark.parametrize(("goldens", "each"), [(7, 1), (7, 3)])
def test_like_runs_seldom_raise_an_alarm_and_a_slowdown_mostly_does(goldens, each):
    assert alarms(200, goldens, each, 200, 0) <= 0.05
    assert alarms(50, goldens, each, 50, 300) >= 0.8


def test_a_shift_that_nobody_could_notice_is_no_change_however_sure():
    change = measure_changes(calls(0, 500, latency_ms=1000), calls(0, 500, latency_ms=1050))[1]
    assert change.p < 1e-9 and not change.stands_out
    assert measure_changes(calls(0, 1, latency_ms=1000), calls(0, 1, latency_ms=9000))[1].p is None


def test_only_what_both_runs_called_is_compared():
    before = calls(0, 30, latency_ms=900)
    assert not any(each.stands_out for each in measure_changes(before, before + calls(90, 90, "new", 3000)))
    worse = measure_changes(before, calls(30, 30, latency_ms=3000))
    assert [each.is_worse for each in worse] == [True, True]
    assert worse[1].in_words().startswith("the latency went from 900 ms to 3000 ms (30 and 30 calls")


def test_worse_hearing_is_a_regression_though_every_call_holds():
    before, after = (
        [CallOutcome(n, "held", None, rate + n / 100 * rate) for n in range(8)] for rate in (0.05, 0.2)
    )
    assert [each.measure for each in measure_changes(before, after) if each.is_worse] == ["word_error_rate"]


AGENT = """
import itertools
count = itertools.count()
def good(messages): return "ten"
def bad(messages): return "never" if "close" in messages[-1]["content"] else "ten"
def flaky(messages): return "never" if "close" in messages[-1]["content"] and next(count) % 2 else "ten"
"""


@pytest.fixture
def shop(project):
    project.write("agent.py", AGENT)
    for name in ("open", "close"):
        project.write(f"goldens/{name}.yaml", f"{{input: [When do you {name}], expect: {{says: [ten]}}}}")
    project.test = lambda name, *flags: project.run(
        "test", "--agent", f"python:agent:{name}", "--label", name, *flags
    )
    return project


def test_runs_are_compared_by_their_labels_and_stand_side_by_side(shop):
    for name in ("good", "bad", "flaky"):
        shown = shop.test(name, "--iterations", 10).out
    assert "Intermittent: close held 5 of 10 (24-76%)" in shown
    worse, better = shop.run("runs", "diff", "good", "bad"), shop.run("runs", "diff", "bad", "good", "flaky")
    assert (worse.status, better.status) == (1, 0)
    assert "newly broken    close" in worse.out and "A regression" in worse.out
    assert "mended          close" in better.out and "python:agent:flaky" in better.out
    assert json.loads(shop.run("runs", "diff", "bad", "good", "--json").out)[0]["verdict"] == "held"


def test_one_newly_broken_call_is_named_but_not_settled(shop):
    shop.test("good"), shop.test("bad")
    done = shop.run("runs", "diff", "good")
    assert done.status == 2 and "newly broken" in done.out and "--iterations" in done.out


def test_a_baseline_breaks_a_run_that_would_have_held_and_mends_none(shop):
    shop.test("good", "--iterations", 20)
    assert shop.test("flaky", "--iterations", 20, "--pass-rate", "50%").status == 0
    done = shop.test(
        "flaky", "--iterations", 20, "--pass-rate", "50%", "--baseline", "good", "--junit", "j.xml"
    )
    assert (
        done.status == 1 and "A regression" in done.out and "<failure" in (shop.folder / "j.xml").read_text()
    )
    assert shop.run("runs", "judge").status == 1
    shop.test("bad")
    assert shop.test("bad", "--baseline", "last").status == 1
    assert shop.test("good", "--baseline", "good").status == 0


def test_a_baseline_that_is_missing_or_unlike_is_no_pass(shop):
    done = shop.test("good", "--baseline", "nowhere")
    assert done.status == 2 and 'no run "nowhere"' in done.err and "held" not in done.out
    shop.test("good", "--grep", "open")
    assert shop.test("good", "--grep", "close", "--baseline", "last").status == 2


def test_word_errors_are_counted_in_the_language_of_the_call():
    call = judged(["Quiero quince rollos."], golden={"language": "es"})
    call.turn("caller", 1).heard = "quiero 15 rollos"
    call.turn("agent", 1).phrases = [Phrase(start_ms=13_000, end_ms=15_000, text="Vale.", language="es")]
    assert agent_word_error_rate([call]) == 0
