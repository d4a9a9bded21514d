"""What the judges make of the platforms' exported calls, where those lack results or have been redacted."""

import pytest

from linesim.judges.platform_record import apply_platform_record
from linesim.record.call import Stop
from linesim.record.log import AgentLog
from linesim.transports.agent_log import elevenlabs, retell, vapi
from linesim.transports.agent_log.merge import merge_logs
from linesim.transports.agent_log.parse import log_from_events
from tests.support.records import check, judged, tool

LINE = "My name is Ada Lovelace and I want two rolls."
DATA_PLAN = {"analysisPlan": {"structuredDataPlan": {"enabled": True}}}
MULTI_PLAN = {
    "analysisPlan": {"structuredDataMultiPlan": [{"key": key, "plan": {"enabled": True}} for key in "ab"]}
}
OUTPUTS_PLAN = {"artifactPlan": {"structuredOutputIds": ["x"]}}


def record_of(log, steps=(LINE,), facts=None, **expect):
    assert log.ended
    return judged(steps, expect, log=log.model_dump()["events"], **facts or {})


def verdict(log, **expect):
    return check(record_of(log, **expect), next(iter(expect))).verdict


def vapi_call(analysis=None, outputs=None, messages=2, **fields):
    said = [{"role": "bot", "message": "Welcome."}, {"role": "user", "message": LINE}]
    artifact = {"messages": [{"role": "system"}, *said[:messages]], "structuredOutputs": outputs}
    return {"status": "ended", "artifact": artifact, "analysis": analysis} | fields


def scrubbed_call(heard="My name is [person name 1] and I want two rolls."):
    transcript = [
        {"role": "user", "content": heard},
        {
            "role": "tool_call_invocation",
            "name": "order",
            "arguments": '{"name": "[person name 1]", "qty": 2}',
        },
    ]
    analysis = {"custom_analysis_data": {"name": "[person name 1]", "qty": 2}}
    return {
        "call_status": "ended",
        "scrubbed_transcript_with_tool_calls": transcript,
        "scrubbed_call_analysis": analysis,
    }


def conversation(*entries):
    return {"status": "done", "transcript": [{"role": "user", "message": LINE}, *entries], "analysis": {}}


@pytest.mark.parametrize("plan", [DATA_PLAN, MULTI_PLAN, OUTPUTS_PLAN, None])
def test_results_that_vapi_never_makes_leave_only_the_outcome_unjudged(plan):
    assert not vapi.read_call(vapi_call(), plan, is_settled=False).ended
    log = vapi.read_call(vapi_call(), plan)
    assert (verdict(log, outcome={"qty": 2}), verdict(log, not_tools=["refund"])) == ("not_judged", "held")
    assert verdict(log, outcome={"refund": None}) == "not_judged"


def test_a_vapi_call_with_too_few_messages_for_an_analysis_ends_at_once():
    log = vapi.read_call(vapi_call(messages=1), DATA_PLAN, is_settled=False)
    assert verdict(log, outcome={"qty": 2}) == "not_judged"


def test_every_entry_of_vapis_structured_data_multi_is_awaited_and_read():
    def log_of(*entries):
        return vapi.read_call(vapi_call({"structuredDataMulti": list(entries)}), MULTI_PLAN, is_settled=False)

    assert not log_of({"qty": 2}).ended
    whole = log_of({"qty": 2}, {"paid": True})
    assert [verdict(whole, outcome={"qty": 2, key: True}) for key in ("paid", "sent")] == ["held", "broken"]
    assert verdict(log_of({"qty": 2}, {"qty": 3}), outcome={"qty": 3}) == "not_judged"


@pytest.mark.parametrize(
    ("expected", "result"),
    [
        ({"order": {"qty": 2}}, "not_judged"),
        ({"order": None}, "not_judged"),
        ({"paid": False}, "held"),
        ({"paid": True, "order": {"qty": 2}}, "broken"),
    ],
)
def test_a_null_result_at_vapi_is_not_the_agents_outcome(expected, result):
    outputs = {"x": {"name": "order", "result": None}, "y": {"name": "paid", "result": False}}
    assert verdict(vapi.read_call(vapi_call(outputs=outputs), OUTPUTS_PLAN), outcome=expected) == result


@pytest.mark.parametrize(
    ("reason", "facts", "cause"),
    [
        ("pipeline-error-eleven-labs-quota-exceeded", {"stopped": Stop(cause="silent", reason="")}, "fault"),
        ("customer-ended-call", {"stopped": Stop(cause="silent", reason="")}, "silent"),
        ("worker-shutdown", {"ended_by": "caller"}, None),
        ("call.in-progress.sip-completed-call", {"ended_by": "agent"}, None),
        ("call.in-progress.error-transfer-failed", {"ended_by": "agent", "transferred_to": "100"}, None),
    ],
)
def test_a_platforms_error_stops_a_call_only_if_it_cut_the_call_short(reason, facts, cause):
    record = record_of(vapi.read_call(vapi_call(endedReason=reason)), facts=facts)
    apply_platform_record(record)
    assert (record.stopped and record.stopped.cause) == cause


@pytest.mark.parametrize(
    ("expect", "result"),
    [
        ({"tools": [{"name": "order", "args": {"qty": 2}}]}, "held"),
        ({"tools": [{"name": "order", "args": {"qty": 3}}]}, "broken"),
        ({"tools": [{"name": "order", "args": {"name": "Ada Lovelace"}}]}, "not_judged"),
        ({"tools": [{"name": "order", "args": {"name": "Ada Lovelace"}, "times": 0}]}, "not_judged"),
        ({"tools_in_order": [{"name": "order", "args": {"name": "Ada Lovelace"}}]}, "not_judged"),
        ({"not_tools": [{"name": "order", "args": {"name": "Ada Lovelace"}}]}, "not_judged"),
        ({"not_tools": ["order"]}, "broken"),
        ({"not_tools": ["refund"]}, "held"),
        ({"outcome": {"qty": 2}}, "held"),
        ({"outcome": {"paid": True}}, "broken"),
        ({"outcome": {"name": "Ada Lovelace"}}, "not_judged"),
    ],
)
def test_retells_scrubbed_record_is_judged_except_for_what_was_redacted(expect, result):
    assert verdict(retell.read_call(scrubbed_call()), **expect) == result


@pytest.mark.parametrize(
    ("heard", "result"),
    [("My name is [person name 1] and I want two rolls.", "not_judged"), ("I want two rolls.", "broken")],
)
def test_a_redacted_word_was_not_misheard(heard, result):
    record = record_of(retell.read_call(scrubbed_call(heard)), [{"say": LINE, "key": ["Lovelace"]}])
    for _ in range(2):
        apply_platform_record(record)
    assert check(record, "heard").verdict == result
    assert len(record.warnings) == 1 and "redacted words cannot be judged" in record.warnings[0]


def test_the_socket_supplies_an_argument_that_elevenlabs_redacted():
    call = {"tool_name": "order", "params_as_json": '{"name": "[NAME]", "qty": 2}'}
    log = elevenlabs.read_call(conversation({"tool_calls": [call]}))
    log = AgentLog.model_validate_json(log.model_dump_json())
    expected = [{"name": "order", "args": {"name": "Ada"}, "times": 1}]
    assert verdict(log, tools=expected) == "not_judged"
    merged = merge_logs(log, [], log_from_events([tool("order") | {"args": {"name": "Ada", "qty": 2}}]), [])
    assert verdict(merged, tools=expected) == "held"


def test_elevenlabs_tools_count_inside_a_workflow_and_not_if_they_never_ran():
    abandoned = {"tool_name": "book", "request_id": "1", "tool_has_been_called": False}
    step = {"requests": [{"tool_name": "refund", "request_id": "2", "params_as_json": '{"sum": 9}'}]}
    results = [abandoned, {"type": "workflow", "result": {"steps": [step]}}]
    log = elevenlabs.read_call(conversation({"tool_calls": [abandoned]}, {"tool_results": results}))
    assert [(event.name, event.args) for event in log.of("tool")] == [("refund", {"sum": 9})]
    assert log.omission_reason is None
