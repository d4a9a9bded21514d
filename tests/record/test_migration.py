"""Records of the first release get cause codes from their text. No other record does."""

import json

import pytest

from linesim.judges.completion import fail_refused_call
from linesim.record.blame import Blame
from linesim.record.call import CallRecord, Check, Stop
from linesim.record.run import Run
from linesim.transports.connection import CallFailed
from tests.support.records import judged

LATE = "linesim's own clock was 90 ms late (the machine is overloaded)"


def stored(**fields):
    return json.loads(judged().model_dump_json()) | fields


@pytest.mark.parametrize(
    ("verdict", "reason", "cause"),
    [
        ("not_judged", LATE, "clock"),
        ("not_judged", 'the agent logged "ten", but our recogniser heard "then"', "recogniser"),
        ("not_judged", 'we heard "no", but the agent logged "now"', "recogniser"),
        ("skipped", "nothing in the call is measured by it", "nothing_to_measure"),
        ("broken", 'the agent said "our recogniser is down"', None),
        ("not_judged", "the script did not finish", None),
    ],
)
def test_an_old_check_gets_its_cause_in_a_call_and_in_a_run(verdict, reason, cause):
    checks = [{"judge": "says", "verdict": verdict, "reason": reason}]
    call = stored(checks=checks)
    call["earlier"] = [{"until": call["started"], "verdict": verdict, "checks": checks}]
    run = {"id": "run", "started": call["started"], "seed": 0, "pass_rate": 1, "calls": [call]}
    record, (summary,) = CallRecord.model_validate(call), Run.model_validate_json(json.dumps(run)).calls
    assert record.checks[0].cause == record.earlier[0].checks[0].cause == summary.checks[0].cause == cause


def test_a_new_check_keeps_its_cause_whatever_its_words():
    check = Check(judge="python", verdict="not_judged", reason=LATE)
    assert CallRecord.model_validate(stored(checks=[check.model_dump()])).checks[0].cause is None


@pytest.mark.parametrize(
    ("reason", "is_refusal"),
    [
        ("486 Busy Here", True),
        ("no UDP port could be opened for audio. Check ice_addresses.", False),
        ("the pjsua2 engine died. This is no fault of the agent's: try --sip-stack builtin", False),
        ("ca_file x.pem cannot be read as PEM certificates", False),
    ],
)
def test_an_old_failed_dial_gets_its_cause(reason, is_refusal):
    record = CallRecord.model_validate(stored(stopped={"cause": "unreachable", "reason": reason}))
    assert record.stopped.is_refusal == is_refusal


@pytest.mark.parametrize(("cause", "verdict"), [("local", "not_judged"), ("remote", "broken")])
def test_a_soak_blames_a_failed_dial_by_its_code_and_not_its_words(cause, verdict):
    stop = Stop.from_failed_dial(CallFailed("no UDP port could be opened", "connect", cause=cause))
    record = CallRecord.model_validate_json(judged(stopped=stop).model_dump_json())
    fail_refused_call(record)
    assert record.verdict == verdict


def test_an_old_retry_gets_its_impairment_from_its_label():
    def impairment(**retry):
        retries = [{"verdict": "held", "call": "a-1-0"} | retry]
        return Blame(call="a", name="a", cause="line", reason="", retrials=retries).retrials[0].impairment

    assert impairment(what="only packet loss") == "packet loss"
    assert impairment(what="a clean line") is impairment(what="only once", impairment=None) is None
