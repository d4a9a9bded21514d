"""A recogniser that runs beside a speech-to-speech model never breaks `heard`."""

import pytest

from tests.support.records import END, check, heard, judged

LINE = "I want fifteen spring rolls."


@pytest.mark.parametrize(
    ("step", "text", "is_separate", "verdict"),
    [
        (LINE, "I want 15 spring rolls", True, "held"),
        (LINE, "I want fifty spring rolls", False, "broken"),
        (LINE, "I want fifty spring rolls", True, "skipped"),
        (LINE, "", True, "skipped"),
        ({"say": LINE, "key": "spring rolls"}, "I want fifteen string bowls", True, "not_judged"),
        ({"say": LINE, "numbers": True}, "I want fifty spring rolls", True, "not_judged"),
        ({"dtmf": "4821"}, "4822", True, "skipped"),
    ],
)
def test_what_it_lost_is_not_blamed_on_the_agent(step, text, is_separate, verdict):
    record = judged([step], log=[heard(text) | {"separate_recogniser": is_separate}, END])
    assert check(record, "heard").verdict == verdict
