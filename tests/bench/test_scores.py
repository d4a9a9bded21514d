"""Tests the scoring of key terms, and the confidence intervals."""

import numpy as np
import pytest

from linesim.bench.clips import BenchClip
from linesim.bench.scores import paired_differences, rate_with_interval
from linesim.bench.terms import terms_heard

PAO = ("kung pao", "kung pow")


@pytest.mark.parametrize(
    ("said", "term", "heard", "found"),
    [
        ("make it kung pao now", PAO, "Make it Kung Pow now.", [("kung pow", True)]),
        ("make it kung pao now", PAO, "make it come now now", [("come now", False)]),
        ("make it kung pao now", PAO, "", [("", False)]),
        ("kung pao and more kung pao", PAO, "kung pao and more cow", [("kung pao", True), ("cow", False)]),
        ("kung pao and more kung pao", PAO, "cow and more kung pao", [("cow", False), ("kung pao", True)]),
        ("I need 15 rolls", None, "I need fifteen rolls", [("fifteen", True)]),
        ("I need 15 rolls", None, "I need fifty rolls", [("fifty", False)]),
        ("press pound at 7:30", ("pound",), "Press pound at 7.30.", [("pound", True), ("7.30", True)]),
        ("call 555-0142 now", None, "call 555, 0142 now", [("555, 0142", True)]),
        ("I need 15 rolls", ("fifteen",), "I need 15 rolls", [("15", True)]),
        ("room 007", None, "room 7", [("7", False)]),
        ("it is 4821", ("4821",), "it is 9994821", [("9994821", False)]),
    ],
)
def test_a_term_is_shown_as_it_was_heard(said, term, heard, found):
    clip = BenchClip(said, None, "en", (term,) if term else ())
    assert [(each.heard_as, each.right) for each in terms_heard(clip, heard)] == found


def test_numbers_can_be_left_out():
    assert terms_heard(BenchClip("I need 15", None, "en", numbers=False), "I need 50") == []


def test_no_clips_give_no_rate_and_no_errors_leave_doubt():
    assert rate_with_interval([]) is None and rate_with_interval([(1, 0, 0)]) is None
    perfect = rate_with_interval((clip, 0, 5) for clip in range(4))
    assert (perfect.share, perfect.low) == (0, 0) and perfect.high > 0.1


def test_hearing_the_same_clips_again_does_not_narrow_the_interval():
    counts = [(clip, clip % 2, 1) for clip in range(6)]
    once, often = rate_with_interval(counts), rate_with_interval(counts * 10)
    assert (often.total, often.low, often.high) == (60, once.low, once.high)


def test_added_words_may_take_the_rate_past_one():
    found = rate_with_interval([(1, 9, 3), (2, 3, 3)])
    assert found.low <= found.share == 2 <= found.high


def test_the_interval_covers_the_truth_when_errors_come_in_clumps():
    draws = np.random.default_rng(0)
    found = [
        rate_with_interval((clip, 8 * (draws.random() < 0.3), 8) for clip in range(30)) for _ in range(100)
    ]
    assert sum(each.low <= 0.3 <= each.high for each in found) >= 88


def test_a_difference_stands_out_only_when_it_is_steady():
    def scores(errors):
        return {(clip, "clean", 1): (count, 10) for clip, count in enumerate(errors)}

    base = [0, 9, 2, 7, 4, 5, 1, 8, 3, 6]
    columns = {
        "base": base,
        "worse": [each + 1 for each in base],
        "shuffled": [*base[:0:-1], 3],
        "failed": [],
    }
    worse, shuffled = paired_differences({name: scores(errors) for name, errors in columns.items()})
    assert (worse.by, worse.stands_out, shuffled.by, shuffled.stands_out) == (0.1, True, 0.03, False)
