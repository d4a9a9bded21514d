import pytest

from linesim.judges import actions
from linesim.record.call import Stall, Stop
from linesim.scenarios.expect import Expect
from linesim.scenarios.registry import BUILTIN_JUDGES
from tests.support.far_end import verdicts
from tests.support.records import END, check, heard, judged


@pytest.mark.parametrize("expected", ["agent", "caller"])
@pytest.mark.parametrize("actual", ["agent", "caller"])
def test_ended_by(expected, actual):
    record = judged(expect={"ended_by": expected}, ended_by=actual)
    assert check(record, "ended_by").verdict == ("held" if expected == actual else "broken")


@pytest.mark.parametrize(
    ("expected", "actual", "transport", "verdict"),
    [
        ("+1 555 555 0142", "sip:+15555550142@carrier;user=phone", "sip", "held"),
        ("tel:+15555550142", "<sip:%2B15555550142@carrier>", "sip", "held"),
        ("sip:desk@pbx", "sip:desk@pbx:5060?Replaces=1", "sip", "held"),
        ("desk", "sip:desk@pbx", "sip", "held"),
        ("sip:desk@pbx", "sip:desk@elsewhere", "sip", "broken"),
        ("0142", "tel:+15555550142", "sip", "broken"),
        ("desk", None, "sip", "broken"),
        ("desk", None, "twilio", "not_judged"),
    ],
)
def test_transferred_to(expected, actual, transport, verdict):
    record = judged(expect={"transferred_to": expected}, transferred_to=actual, transport=transport)
    assert check(record, "transferred_to").verdict == verdict


def test_the_slowest_reply_decides_unless_its_step_has_its_own_budget():
    replies = [{"latency_ms": 900}, {"latency_ms": 5000}]
    assert judged(["One.", "Two."], {"latency_ms": 2000}, replies=replies).verdict == "broken"
    patient = ["One.", {"say": "Two.", "expect": {"latency_ms": "6s"}}]
    assert verdicts(judged(patient, {"latency_ms": 2000}, replies=replies), "latency_ms") == ["held", "held"]


def test_a_reply_that_was_not_timed_is_not_a_fast_one():
    record = judged(["One.", "Two."], {"latency_ms": 2000}, replies=[{"latency_ms": None}, "Fine."])
    assert record.verdict == "not_judged"


def test_nothing_holds_in_a_script_that_did_not_finish():
    stopped = Stop(cause="hung_up", reason="the agent hung up", step=2)
    record = judged(
        ["One.", "Two."], {"not": "sorry", "says": "right"}, replies=["All right."], stopped=stopped
    )
    assert record.verdict == "broken"
    assert verdicts(record, "not") + verdicts(record, "says") == ["not_judged"] * 2


def test_nothing_breaks_when_the_fault_was_ours():
    interrupted = judged(expect={"says": "ten"}, stopped=Stop(cause="interrupted", reason="interrupted"))
    stalled = judged(["Fifteen."], log=[heard("fifty"), END], stalls=[Stall(at_ms=10_500, late_ms=400)])
    assert (interrupted.verdict, stalled.verdict) == ("not_judged", "not_judged")
    assert "own clock" in check(stalled, "heard").reason and check(stalled, "heard").cause == "clock"


def test_a_sound_without_words_is_not_a_reply():
    assert check(judged(replies=[None]), "completed").verdict == "not_judged"


def test_a_judge_that_fails_is_no_pass(monkeypatch):
    monkeypatch.setattr(actions, "log_unreadable", lambda scope: 1 / 0)
    record = judged(expect={"outcome": {"size": 4}})
    assert record.verdict == "not_judged" and "ZeroDivisionError" in check(record, "outcome").reason


@pytest.mark.parametrize(
    ("transport", "latency_ms", "at_ms", "verdict"),
    [
        ("webrtc", 1100, 3000, "not_judged"),
        ("webrtc", 1300, 3000, "broken"),
        ("webrtc", 1100, 19_000, "broken"),
        ("webrtc", 900, 3000, "held"),
        ("sip", 1100, 3000, "broken"),
    ],
)
def test_an_earlier_stall_may_explain_a_small_excess(transport, latency_ms, at_ms, verdict):
    facts = {"transport": transport, "stalls": [Stall(at_ms=at_ms, late_ms=150)]}
    record = judged(expect={"latency_ms": 1000}, replies=[{"latency_ms": latency_ms}], **facts)
    assert check(record, "latency_ms").verdict == verdict
    assert check(record, "latency_ms").cause == ("clock" if verdict == "not_judged" else None)


def test_a_budget_with_nothing_to_measure_has_that_as_its_cause():
    assert check(judged(expect={"yield_ms": 500}), "yield_ms").cause == "nothing_to_measure"


def test_every_key_of_a_golden_is_a_row_of_the_table_so_that_no_plugin_can_take_it():
    assert Expect.own_keys() <= BUILTIN_JUDGES.keys()
