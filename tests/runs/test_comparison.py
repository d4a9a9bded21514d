import numpy as np
import pytest

from linesim.runs.comparison import Outcome, changes, failure_change, latency_change


def verdicts(broken, calls):
    return ["broken"] * broken + ["held"] * (calls - broken)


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
    change = failure_change(verdicts(*before), verdicts(*after))
    assert (change.stands_out, change.is_worse) == (stands_out, is_worse)


def test_calls_that_were_not_judged_are_no_evidence():
    assert failure_change(verdicts(0, 9), ["not_judged", "skipped"]) is None
    assert failure_change(verdicts(0, 9), ["not_judged", "broken"]).after == 1
    assert latency_change([], [900]) is None


def test_noise_is_seldom_called_a_change_and_a_real_shift_nearly_always():
    chance = np.random.default_rng(0)

    def calls(shift_ms=0):
        return list(600 + shift_ms + chance.lognormal(6, 0.6, 40))

    assert sum(latency_change(calls(), calls()).stands_out for _ in range(200)) <= 6
    assert sum(latency_change(calls(), calls(300)).is_worse for _ in range(50)) >= 47


def test_a_shift_that_nobody_could_notice_is_no_change_however_sure():
    change = latency_change([1000] * 500, [1020] * 500)
    assert change.p < 1e-9 and not change.stands_out
    assert latency_change([1000] * 9, [1000] * 9).p == 1


def test_only_what_both_runs_called_is_compared():
    old, new = ("old", "shop", "clean"), ("new", "shop", "clean")
    before = [Outcome(old, "held", 900)] * 30
    assert not any(each.stands_out for each in changes(before, before + [Outcome(new, "broken", 3000)] * 90))
    worse = changes(before, [Outcome(old, "broken", 3000)] * 30)
    assert [each.is_worse for each in worse] == [True, True]
    assert worse[1].in_words().startswith("the median latency went from 900 ms to 3000 ms (30 and 30 calls")
