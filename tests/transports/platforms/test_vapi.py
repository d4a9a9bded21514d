"""Calls to the stand-in for Vapi. Its own types check both ends. Its client takes 10 s to import."""

import asyncio
import json
import typing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.config.agent import AgentConfig
from linesim.config.model import Config
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.runs.agents import find_agent
from linesim.transports.agent_log.hosted import HostedLog
from linesim.transports.agent_log.vapi import is_assistants_hang_up
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.platforms.vapi import VapiAssistant
from linesim.transports.registry import transport_for
from linesim.transports.websocket.signals import Logged, ServiceFailure, StreamStop, Transfer
from tests.support import outside, virtual
from tests.support.far_end import answering, project_of, verdicts
from tests.support.platform_calls import call_platform
from tests.support.stand_ins import stand_in
from tests.support.stand_ins.base import KEY
from tests.support.stand_ins.vapi import ASSISTANT_ID

QUESTION = "What time do you close?"


def placed(folder, server, act, **expect):
    async def behave(far):
        await far.say("Hello, how can I help?")
        await far.pause_after_caller(1)
        far.call.heard(QUESTION)
        return await act(far)

    return call_platform(folder, server, behave, {"input": [QUESTION], "expect": expect})


def connect(server, act=lambda far: asyncio.sleep(0), close_after_s=1.0, **changes):
    """Dials with no caller, closes the connection after that time, and returns its notes."""
    notes = []

    async def scenario():
        async with answering(act, idle=None, transport=server) as target:
            target = replace(target, **changes)
            connection = transport_for(target).connect(target)
            opening = asyncio.create_task(
                connection.open(Inbound(16_000, lambda _, facts: notes.append(facts)))
            )
            await asyncio.sleep(close_after_s)
            opening.cancel()
            await connection.close()
            await asyncio.sleep(0.1)
            assert server.open_sessions == 0 or notes
            await asyncio.wait([opening])
            return opening.cancelled() or opening.result()

    virtual.run(scenario())
    return notes


def values_of(open_literal):
    return typing.get_args(typing.get_args(open_literal)[0])


def assistant(**variables):
    return VapiAssistant(Target(f"vapi:{ASSISTANT_ID}", "", variables={"VAPI_API_KEY": KEY, **variables}))


def test_the_record_is_the_log_and_vapis_own_types_agree_with_both_ends(tmp_path):
    async def act(far):
        await far.call.call_tool("opening_hours", {"day": "Monday"})
        far.call.record["analysis"] = {"structuredData": {"topic": "hours"}}
        await far.say("We close at ten.")

    extra = {"assistantOverrides": {"maxDurationSeconds": 60}}
    server = stand_in("vapi", variables={"name": "Ada"}, extra_body=extra)
    tools = [{"name": "opening_hours", "args": {"day": "Monday"}, "times": 1}]
    record = placed(tmp_path, server, act, tools=tools, not_tools=["refund"], outcome={"topic": "hours"})
    assert [event.type for event in record.log.events] == ["heard", "tool", "outcome", "end"]
    assert (record.verdict, record.warnings) == ("held", [])

    vapi, (request,), (call,) = outside.sdk("vapi"), server.requests, server.calls
    overrides = request["assistantOverrides"]
    assert set(overrides.pop("clientMessages")) <= set(values_of(vapi.AssistantOverridesClientMessagesItem))
    variables = {"name": "Ada", "linesim_call_id": record.id}
    assert overrides == {"variableValues": variables, "maxDurationSeconds": 60}
    audio = vapi.AudioFormat(sample_rate=16_000, format="pcm_s16le", container="raw")
    assert request["transport"] == vapi.CreateCallDtoTransport_VapiWebsocket(audio_format=audio).dict()
    assert call.received[-1] == vapi.ClientInboundMessageMessage_EndCall().dict()
    _, heard, tool_calls = call.record["artifact"]["messages"]
    assert not vapi.UserMessage.model_validate(heard).model_extra
    (tool,) = vapi.ToolCallMessage.model_validate(tool_calls).tool_calls
    assert vapi.ToolCall.model_validate(tool).function.name == "opening_hours"


@pytest.mark.parametrize(
    ("reason", "verdict"), [("assistant-said-end-call-phrase", "held"), ("worker-shutdown", "not_judged")]
)
def test_the_record_tells_a_hang_up_from_an_error_if_the_socket_closes_with_no_reason(
    tmp_path, reason, verdict
):
    async def act(far):
        await far.say("Thanks for calling, goodbye.")
        far.call.end(reason, announced=False)
        return "hang up"

    assert placed(tmp_path, stand_in("vapi"), act, ended_by="agent").verdict == verdict


def test_an_assistant_that_never_transfers_breaks_the_check(tmp_path):
    record = placed(tmp_path, stand_in("vapi"), lambda far: far.say("No."), transferred_to="+15555550123")
    assert verdicts(record, "transferred_to") == ["broken"]


def test_no_error_among_vapis_own_ended_reasons_is_a_hang_up():
    reasons = values_of(outside.sdk("vapi").CallEndedReason)
    hang_ups = set(filter(is_assistants_hang_up, reasons))
    assert len(reasons) > 300 and {"assistant-ended-call", "silence-timed-out"} <= hang_ups
    assert not [
        reason for reason in hang_ups if "error" in reason or "fail" in reason or "customer" in reason
    ]


@pytest.mark.parametrize(
    ("message", "kinds"),
    [
        ({"type": "status-update", "status": "ended", "endedReason": "assistant-ended-call"}, [StreamStop]),
        ({"type": "status-update", "status": "ended", "endedReason": "not-yet-invented"}, [ServiceFailure]),
        ({"type": "status-update", "status": "ended", "endedReason": "assistant-forwarded-call"}, [Transfer]),
        ({"type": "transfer-update", "destination": {"type": "sip", "sipUri": "sip:desk@shop"}}, [Transfer]),
        ({"type": "transfer-update", "destination": {"type": "assistant", "assistantName": "Billing"}}, []),
        ({"type": "hang"}, []),
    ],
)
def test_how_a_message_ends_the_call(message, kinds):
    assert [type(signal) for signal in assistant().read(message)] == kinds


@pytest.mark.parametrize("has_control", [True, False])
@pytest.mark.parametrize("delay", ["creation_s", "handshake_s"])
def test_a_call_that_is_given_up_before_its_socket_opens_is_ended(has_control, delay):
    server = stand_in("vapi", has_control=has_control, **{delay: 1.5})
    assert connect(server) == []
    assert [record["status"] for record in server.records.values()] == ["ended"]


def test_a_call_that_cannot_be_ended_is_named():
    server = stand_in("vapi", has_control=False, handshake_s=60)
    (warning,) = connect(server)
    assert f"could not end Vapi's call {next(iter(server.records))}" in warning["text"]


def test_the_key_and_the_control_url_reach_no_trace():
    notes = str(connect(stand_in("vapi"), trace=True))
    assert "controlUrl" in notes and "/control" not in notes and KEY not in notes


@pytest.mark.parametrize(
    ("refusal", "said"),
    [
        ((400, {"message": ["assistantId must be a UUID"], "error": "Bad Request"}), "must be a UUID"),
        ((429, {}), "rate limit"),
        (
            (201, {"id": "1", "status": "ended", "endedReason": "call.start.error-subscription-frozen"}),
            "frozen",
        ),
        ((201, []), "no usable address"),
    ],
)
def test_a_refusal_is_explained(refusal, said):
    with pytest.raises(CallFailed, match=said):
        connect(stand_in("vapi", refusal=refusal))


def test_a_socket_without_tls_is_refused_if_the_api_has_tls():
    with pytest.raises(CallFailed, match="wss"):
        assistant(VAPI_BASE_URL="https://127.0.0.1").issued_socket("ws://127.0.0.1/transport")


def test_the_platforms_record_is_the_log_unless_another_is_configured():
    def log_of(variables=None, **settings):
        project = project_of(Config(agents={"a": AgentConfig(**settings)}))
        return find_agent(replace(project, secrets=Secrets(variables or {})), "a").log

    assert isinstance(log_of({"VAPI_API_KEY": KEY}, spoken="vapi:a"), HostedLog)
    assert isinstance(log_of(spoken="elevenlabs:a", api_key=KEY), HostedLog)
    assert not isinstance(log_of(spoken="vapi:a", api_key=KEY, log="{call_id}.jsonl"), HostedLog)
    assert log_of(spoken="elevenlabs:a") is None
    with pytest.raises(LinesimError, match="VAPI_API_KEY is not set"):
        log_of(spoken="vapi:a")


_KEYS = [
    "endedReason",
    "destination",
    "number",
    "transcript",
    "toolCallList",
    "function",
    "name",
    "arguments",
]
_VALUES = st.recursive(
    st.sampled_from([None, True, 7, "", "{", "assistant-forwarded-call"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=3),
    max_leaves=6,
)


@given(
    st.sampled_from(["status-update", "transfer-update", "tool-calls", "transcript"]),
    st.dictionaries(st.sampled_from(_KEYS), _VALUES, max_size=4),
)
def test_any_message_is_read(kind, fields):
    for signal in assistant().read({"type": kind, "status": "ended", **fields}):
        assert not isinstance(signal, Logged) or json.dumps(signal.event)
        assert not isinstance(signal, Transfer) or isinstance(signal.destination, str)


def test_where_vapi_keeps_no_transcript_the_sockets_words_count_but_prove_no_absence(tmp_path):
    async def act(far):
        await far.say("We close at ten.")
        del far.call.record["artifact"]

    record = placed(tmp_path, stand_in("vapi"), act, not_tools=["book"])
    assert [event.text for event in record.log.of("heard")] == [QUESTION]
    assert (verdicts(record, "heard"), verdicts(record, "not_tools")) == (["held"], ["not_judged"])
