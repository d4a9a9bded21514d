"""The work of matching grows with the length of a log or a list, and not with its square."""

import random
import sys
from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from linesim.judges.losses import lost_in
from tests.support.far_end import verdicts
from tests.support.records import END, check, heard, judged

SENTENCE = (
    "we want an the table for please order chicken rolls pickup friday name is and can get soup make it"
)


def function_calls(work):
    count = 0

    def profile(*_):
        nonlocal count
        count += 1

    sys.setprofile(profile)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


def lines(count):
    chance = random.Random(count)  # Lines of another count share nothing in a cache.
    return [" ".join(chance.choices(SENTENCE.split(), k=6)) for _ in range(count)]


def outcome(expected, actual):
    log = [heard("Hello."), {"type": "outcome", "data": {"items": actual}}, END]
    return check(judged(expect={"outcome": {"items": expected}}, log=log), "outcome")


def test_four_times_the_steps_are_about_four_times_the_work():
    def work(count):
        steps = lines(count)
        log = [heard(step.rpartition(" ")[0]) for step in steps]
        assert judged(steps, log=[*log, END]).verdict == "held"

    def work_with_warm_caches(count):
        work(count)  # The count then does not depend on which tests ran before.
        return function_calls(lambda: work(count))

    # The search has fewer events to try near the log's end, so the ratio is about 5.6. A square would give 16.
    assert work_with_warm_caches(80) < 8 * work_with_warm_caches(20)


def test_four_times_the_values_in_a_line_are_about_four_times_the_work():
    def work(count):
        line = " ".join(f"take {count + number} rolls" for number in range(count))
        assert not lost_in(line, line, [], True, "en")

    assert function_calls(lambda: work(80)) < 6 * function_calls(lambda: work(20))


def test_steps_are_found_among_thousands_of_stray_events():
    steps = lines(10)
    log = [event for step in steps for event in [*[heard("in other news, a storm")] * 200, heard(step)]]
    assert verdicts(judged(steps, log=[*log, END]), "heard") == ["held"] * 10


def test_a_missed_step_that_comes_again_later_breaks_only_itself():
    steps = [*lines(30), lines(30)[2]]
    log = [heard(step) for number, step in enumerate(steps) if number != 2]
    assert verdicts(judged(steps, log=[*log, END]), "heard") == ["held", "held", "broken", *["held"] * 28]


def test_four_times_the_items_are_about_four_times_the_work():
    def work(count):
        names = (f"item {count + number}" for number in range(count))  # No name is in a cache already.
        items = [{"name": name, "qty": 1} for name in names] + ["napkin"] * count
        assert outcome(items, items[::-1]).verdict == "held"
        assert outcome(items, [*items[:0:-1], items[0] | {"qty": 2}]).verdict == "broken"

    assert function_calls(lambda: work(400)) < 6 * function_calls(lambda: work(100))


@given(st.data(), st.integers(0, 5))
def test_a_list_holds_if_any_order_of_it_fits(data, size):
    values = st.integers(0, 4)
    choices = data.draw(st.lists(st.lists(values, min_size=1, max_size=3), min_size=size, max_size=size))
    actual = data.draw(st.lists(values, min_size=size, max_size=size))
    expected = [{"$one_of": each} if len(each) > 1 else each[0] for each in choices]
    fits = any(all(map(list.__contains__, choices, order)) for order in permutations(actual))
    assert outcome(expected, actual).verdict == ("held" if fits else "broken")
