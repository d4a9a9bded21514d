"""What linesim does as the application of either speech-to-speech model."""

import asyncio
import json

import pytest

from linesim.clock import now
from linesim.config.agent import AgentConfig
from linesim.errors import LinesimError
from linesim.transports.connection import Target
from linesim.transports.registry import transport_for
from tests.support.far_end import case_of
from tests.support.model_sessions import logged, run_session, speak
from tests.support.stand_ins import stand_in

MODELS = pytest.mark.parametrize("name", ["openai_realtime", "gemini_live"])


@MODELS
@pytest.mark.parametrize("greeting", [True, False])
def test_a_greeting_is_asked_for_exactly_if_the_golden_expects_one(name, greeting):
    case = case_of(Target("sip:bot@127.0.0.1", ""), {"input": [{"silence": "1s"}], "greeting": greeting})
    server = stand_in(name)
    run_session(
        server, lambda *_: asyncio.sleep(1), expects_greeting=case.setup.agent.target.expects_greeting
    )
    received = server.calls[0].received
    asked = [
        each
        for each in received
        if each == {"type": "response.create"} or "text" in each.get("realtimeInput", {})
    ]
    assert len(asked) == greeting


@MODELS
def test_only_a_reply_that_played_to_its_end_is_logged_as_said(name):
    async def act(call, inbound):
        for text, waited_s in (("Whole.", 2.1), ("Cut by the caller.", 1), ("Whole again.", 2.1)):
            speak(call, 2)
            call.said(text)
            await asyncio.sleep(waited_s)
            call.clear()
            await asyncio.sleep(1)
        speak(call, 2)
        call.said("Cut by the hang-up.")

    assert logged(run_session(stand_in(name), act)) == [
        "said Whole.",
        "x-interrupted Cut by the caller.",
        "said Whole again.",
        "x-interrupted Cut by the hang-up.",
        "end",
    ]


@MODELS
def test_the_model_goes_on_once_after_the_last_of_several_results(name):
    async def act(call, inbound):
        began = now()
        slow, quick = await call.call_tools(("slow", {}), ("quick", {}))
        assert now() - began == pytest.approx(2, abs=0.05)
        assert "22:00" in json.dumps(slow) and "ok" in json.dumps(quick)

    server = stand_in(name, tool_delays_ms={"slow": 2000}, tool_results={"slow": "22:00"})
    assert logged(run_session(server, act, expects_greeting=False)) == ["tool slow", "tool quick", "end"]
    received = server.calls[0].received
    assert sum(each == {"type": "response.create"} or "toolResponse" in each for each in received) == 1


@MODELS
@pytest.mark.parametrize(
    ("tool", "args", "destination"), [("end_call", {}, None), ("transfer", {"number": 123}, "123")]
)
def test_a_tool_ends_the_call_after_the_queued_speech(name, tool, args, destination):
    async def act(call, inbound):
        began = now()
        speak(call, 3)
        call.said("Goodbye.")
        call.request_tools((tool, args))
        await inbound.ended.wait()
        assert now() - began == pytest.approx(3.5, abs=0.05)

    inbound = run_session(stand_in(name), act)
    assert (inbound.hung_up, inbound.transferred_to) == (True, destination)
    assert logged(inbound) == ["said Goodbye.", f"tool {tool}", "end"]


@MODELS
@pytest.mark.parametrize(
    ("args", "errors", "told"),
    [
        ({"number": "123"}, {"transfer": "Nobody is in."}, "Nobody is in."),
        ({}, {}, "must name the destination"),
    ],
)
def test_a_transfer_that_fails_is_answered_with_its_error(name, args, errors, told):
    async def act(call, inbound):
        assert told in json.dumps(await call.call_tool("transfer", args))
        await asyncio.sleep(2)

    inbound = run_session(stand_in(name, tool_errors=errors), act)
    assert not inbound.ended.is_set() and inbound.transferred_to is None


@MODELS
def test_a_session_that_the_platform_closes_is_no_hang_up_of_the_agent(name):
    async def act(call, inbound):
        call.close_soon(1000, "")

    inbound = run_session(stand_in(name), act)
    assert inbound.failed_locally and "ended the session" in inbound.end_reason
    assert "end" not in logged(inbound)


@MODELS
def test_a_message_that_cannot_be_read_leaves_the_log_without_its_end(name):
    async def act(call, inbound):
        await call.socket.send_str('{"toolCall": ')
        await asyncio.sleep(0.1)
        await call.call_tool("book", {})

    assert logged(run_session(stand_in(name), act)) == ["tool book"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"hang_up_tool": "transfre"},
            '"transfre" is not one of the agent\'s tools. Did you mean "transfer"',
        ),
        ({"transfer_tool": "transfer", "transfer_argument": "to"}, '"to" is not an argument of "transfer"'),
        ({"transfer_argument": "number"}, 'needs "transfer_tool"'),
    ],
)
def test_a_misspelt_tool_or_argument_is_refused_before_any_call(settings, message):
    tools = [{"name": "transfer", "parameters": {"properties": {"number": {}}}}]
    target = Target("openai-realtime:model", "", settings=AgentConfig(tools=tools, api_key="key", **settings))
    with pytest.raises(LinesimError, match=message):
        transport_for(target).connect(target)
