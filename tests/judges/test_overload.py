"""An agent on linesim's own machine is not blamed for what an overload of that machine may have caused."""

import asyncio

import pytest

from linesim.judges.evaluator import apply_rules
from linesim.line.measurement import Delivered, LineRecord
from linesim.record.call import Stall, Stop
from linesim.record.findings import Finding
from tests.support import virtual
from tests.support.far_end import call, verdicts
from tests.support.records import check, judged

SLOW = {"expect": {"latency_ms": 500}}
SILENT = {"replies": [None], "stopped": Stop(cause="silent", reason="no reply", step=1)}


def found(kind, step=1):
    at_ms = step * 10_000 + 4000
    return {"audio_findings": [Finding(kind=kind, at_ms=at_ms, step=step, reason="bad", usual_cause="a bug")]}


def late_by(late_ms, *arguments, is_local=True, **facts):
    line = LineRecord(delivered=Delivered(send_late_p99_ms=late_ms))
    return judged(*arguments, line=line, agent_is_local=is_local, transport="sip", **facts)


@pytest.mark.parametrize(
    ("judge", "facts", "late_ms"),
    [
        ("latency_ms", SLOW, 15),
        ("audio", found("gaps"), 15),
        ("audio", found("cut_off"), 15),
        ("completed", SILENT, 50),
    ],
)
def test_only_a_local_agent_on_an_overloaded_machine_is_not_blamed(judge, facts, late_ms):
    overloaded = late_by(late_ms, **facts)
    assert (overloaded.verdict, check(overloaded, judge).cause) == ("not_judged", "clock")
    assert f"{late_ms} ms late" in check(overloaded, judge).reason
    assert check(late_by(late_ms / 3, **facts), judge).verdict == "broken"
    assert check(late_by(late_ms, is_local=False, **facts), judge).verdict == "broken"


@pytest.mark.parametrize(
    "facts", [found("faint"), found("sample_rate"), {"expect": {"says": "ten", "latency_ms": 500}}]
)
def test_an_overload_explains_neither_a_wrong_level_or_rate_nor_wrong_words(facts):
    assert late_by(50, **facts).verdict == "broken"


def test_chopped_audio_may_explain_missing_words_from_its_step_on():
    steps = [{"say": "Hello.", "expect": {"says": "ten"}}] * 3
    assert verdicts(late_by(15, steps, **found("gaps", 2)), "says") == ["broken", "not_judged", "not_judged"]


@pytest.mark.parametrize(("at_ms", "verdict"), [(13_500, "not_judged"), (500, "broken")])
def test_one_stall_explains_only_the_gaps_of_the_reply_in_which_it_came(at_ms, verdict):
    assert late_by(3, stalls=[Stall(at_ms=at_ms, late_ms=50)], **found("gaps")).verdict == verdict


@pytest.mark.parametrize(("stall_s", "verdict"), [(0, "broken"), (0.035, "not_judged")])
def test_a_slow_reply_in_a_call_on_loopback(tmp_path, stall_s, verdict):
    async def behave(far):
        await far.say("Hello, how can I help?")
        await far.pause_after_caller(0.5)
        for _ in range(20):
            asyncio.get_running_loop().stall(stall_s)
            await asyncio.sleep(0.107)
        await far.say("We close at ten.")

    golden = {"input": ["What time do you close?"], "expect": {"latency_ms": 1500}}
    record = virtual.run(call(tmp_path, behave, golden))
    assert (record.agent_is_local, record.stalls, verdicts(record, "latency_ms")) == (True, [], [verdict])
    record.agent_is_local = False
    apply_rules(record)
    assert verdicts(record, "latency_ms") == ["broken"]


def test_a_delay_of_the_caller_explains_nothing_that_it_cannot_have_caused():
    steps = [{"say": "Hello.", "expect": {"says": "ten"}}] * 2
    assert verdicts(judged(steps, stalls=[Stall(at_ms=20_500, late_ms=400)]), "says") == [
        "broken",
        "not_judged",
    ]
    paused = judged(steps, longest_pause_ms=8000, **found("gaps", 0))
    assert verdicts(paused, "audio") + verdicts(paused, "says") == ["broken", "not_judged", "not_judged"]
