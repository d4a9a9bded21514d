"""The order of OpenAI's events and our answers, checked with OpenAI's own types and client."""

import asyncio
import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from linesim.config.agent import AgentConfig
from linesim.errors import LinesimError
from linesim.transports.connection import Inbound, Target
from linesim.transports.platforms.openai_realtime import OpenAIRealtime
from linesim.transports.websocket.signals import Clear, InvalidMessage, LogGap, ServiceFailure, ToolCall
from tests.support import outside, virtual
from tests.support.model_sessions import logged, run_session, speak
from tests.support.stand_ins import stand_in
from tests.support.stand_ins.base import KEY

TOOLS = [{"name": "book", "description": "Books a table.", "parameters": {"type": "object"}}]


def platform(variables=None, **settings):
    variables = {"OPENAI_API_KEY": KEY} if variables is None else variables
    return OpenAIRealtime(
        Target("openai-realtime:m", "", settings=AgentConfig(**settings), variables=variables)
    )


def session(act, **settings):
    server = stand_in("openai_realtime", **settings)
    return run_session(server, act, expects_greeting=False), server.calls[0]


def of_type(messages, kind):
    return [each for each in messages if each["type"] == kind]


async def use_every_event(call, inbound=None):
    speak(call, 2)
    await asyncio.sleep(1)
    call.clear()
    call.heard("A table for two.")
    await call.call_tool("book", {"people": 2})
    speak(call, 0.1)
    call.said("Done.")
    call.error("response_cancel_not_active", "There is no response.")
    call.spend_quota()


def test_openais_types_accept_every_message_of_a_call():
    types = outside.sdk("openai.types.realtime")
    extra = {"audio": {"input": {"turn_detection": {"type": "semantic_vad"}}}}
    _, call = session(use_every_event, prompt="Be brief.", tools=TOOLS, voice="marin", extra_body=extra)
    adapter = TypeAdapter(types.RealtimeClientEvent)
    events = [adapter.validate_python(message, extra="forbid") for message in call.received]
    assert len({event.type for event in events}) == 5
    ours = events[0].session
    assert (ours.instructions, ours.tools[0].name, ours.audio.output.voice) == ("Be brief.", "book", "marin")
    assert (ours.audio.input.turn_detection.type, ours.audio.input.format.rate) == ("semantic_vad", 24_000)


def test_openais_client_understands_the_stand_in_at_the_same_address(monkeypatch):
    openai, types = outside.sdk("openai"), outside.sdk("openai.types.realtime")
    server, calls, adapter = (
        stand_in("openai_realtime"),
        asyncio.Queue(),
        TypeAdapter(types.RealtimeServerEvent),
    )

    async def act():
        call = await calls.get()
        await call.open(Inbound(16_000))
        await use_every_event(call)
        call.close_soon(1000, "")

    async def scenario():
        async with server.serve(calls.put_nowait) as target:
            for name, value in target.variables.items():
                monkeypatch.setenv(name, value)
            acting, kinds = asyncio.create_task(act()), set()
            async with openai.AsyncOpenAI().realtime.connect(model="m") as socket:
                await socket.session.update(session=platform()._session)
                async for event in socket:
                    kinds.add(adapter.validate_python(event.to_dict(), extra="forbid").type)
                    if event.type == "response.function_call_arguments.done":
                        item = {"type": "function_call_output", "call_id": event.call_id, "output": "7"}
                        await socket.conversation.item.create(item=item)
                        await socket.response.create()
            await acting
            return kinds, await platform(target.variables).locate(None)

    kinds, request = virtual.run(scenario())
    assert kinds == {message["type"] for message in server.calls[0].sent} and len(kinds) == 13
    assert request.url == f"ws://{server.origin}{server.calls[0].request.raw_path}"


@pytest.mark.parametrize("audio_format", ["audio/pcm", "audio/pcmu"])
def test_each_queued_item_is_truncated_at_the_audio_that_played(audio_format):
    async def act(call, inbound):
        for text in ("Played.", "Half played.", "Never played."):
            speak(call, 1)
            call.said(text)
        await asyncio.sleep(1.4)
        call.clear()

    formats = {side: {"format": {"type": audio_format}} for side in ("input", "output")}
    inbound, call = session(act, extra_body={"audio": formats})
    ends = {
        each["item_id"]: each["audio_end_ms"] for each in of_type(call.received, "conversation.item.truncate")
    }
    assert list(ends) == list(call.audio_bytes)[1:] and list(ends.values()) == pytest.approx([400, 0], abs=5)
    assert logged(inbound)[0] == "said Played." and not of_type(call.sent, "error")


def test_audio_that_was_on_its_way_at_an_interruption_does_not_play():
    async def act(call, inbound):
        speak(call, 1)
        await asyncio.sleep(0.5)
        call.emit("input_audio_buffer.speech_started", item_id="caller")
        await asyncio.sleep(0.01)
        cleared_at = inbound.track.end
        speak(call, 1)
        await asyncio.sleep(0.1)
        assert inbound.track.end == cleared_at

    _, call = session(act)
    assert len(of_type(call.received, "conversation.item.truncate")) == 1


def test_nothing_is_cleared_if_the_session_forbids_interruptions():
    detection = {"type": "server_vad", "interrupt_response": False}
    started = {"type": "input_audio_buffer.speech_started"}
    assert list(platform().read(started)) == [Clear(returns_marks=False)]
    assert not list(platform(extra_body={"audio": {"input": {"turn_detection": detection}}}).read(started))


def test_a_late_or_missing_transcript_keeps_its_place_before_the_tool_call():
    async def act(call, inbound):
        first = call.commit()
        await call.call_tool("hours", {})
        call.commit()
        await call.call_tool("book", {})
        call.heard("When do you close?", first)

    assert logged(session(act)[0]) == ["heard When do you close?", "tool hours", "heard", "tool book", "end"]


def test_a_late_result_waits_for_the_end_of_the_active_response():
    async def act(call, inbound):
        call.request_tools(("slow", {}))
        call.begin_response()
        await asyncio.sleep(2)
        assert of_type(call.received, "conversation.item.create") and not of_type(
            call.received, "response.create"
        )
        call.end_response()

    _, call = session(act, tool_delays_ms={"slow": 1000})
    assert len(of_type(call.received, "response.create")) == 1 and not of_type(call.sent, "error")


def test_a_result_that_comes_while_the_caller_speaks_is_left_to_the_servers_own_response():
    async def act(call, inbound):
        call.request_tools(("slow", {}))
        call.emit("input_audio_buffer.speech_started", item_id="caller")
        await asyncio.sleep(2)
        call.emit("input_audio_buffer.speech_stopped", item_id="caller")
        await asyncio.sleep(0.1)
        call.begin_response()
        call.end_response()

    _, call = session(act, tool_delays_ms={"slow": 1000})
    assert of_type(call.received, "conversation.item.create") and not of_type(
        call.received, "response.create"
    )


def test_a_request_that_crossed_the_servers_own_response_is_sent_again():
    async def act(call, inbound):
        await call.call_tool("book", {})
        call.error("conversation_already_has_active_response", "A response is in progress.")
        call.end_response()

    inbound, call = session(act)
    assert len(of_type(call.received, "response.create")) == 2 and not inbound.ended.is_set()


@pytest.mark.parametrize(
    ("status", "event"), [("cancelled", "x-unfinished-tool book"), ("completed", "tool book")]
)
def test_broken_arguments_are_a_tool_call_only_if_the_model_finished_them(status, event):
    async def act(call, inbound):
        item = {"type": "function_call", "call_id": "1", "name": "book", "arguments": '{"peo'}
        call.begin_response()
        call.emit("response.function_call_arguments.done", call_id="1", name="book", arguments='{"peo')
        call.end_response(status, [item])

    inbound, call = session(act)
    assert logged(inbound) == [event, "end"]
    assert len(of_type(call.received, "response.create")) == (status == "completed")


def test_a_function_call_that_cannot_be_read_leaves_a_gap():
    (gap,) = platform().read({"type": "response.output_item.done", "item": {"type": "function_call"}})
    assert isinstance(gap, LogGap)


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (
            {"code": "rate_limit_exceeded", "message": "Slow down."},
            "Slow down (rate_limit_exceeded). Place fewer",
        ),
        ({"type": "server_error"}, "server_error"),
        ({"code": "session_expired"}, "session_expired"),
        ({"code": "invalid_value", "event_id": "linesim_truncate"}, None),
        ({"code": "response_cancel_not_active"}, None),
        ({"type": "input_audio_buffer_commit_empty"}, None),
    ],
)
def test_only_a_harmless_error_lets_the_call_go_on(error, reason):
    signals = platform().read({"type": "error", "error": error})
    failures = [each.reason for each in signals if isinstance(each, ServiceFailure)]
    assert [reason in each for each in failures] == ([True] if reason else [])


def test_only_a_server_of_the_users_own_needs_no_key():
    request = platform({"OPENAI_BASE_URL": "https://127.0.0.1/openai/v1/?api-version=1"})._request
    assert (request.url, request.headers) == ("wss://127.0.0.1/openai/v1/realtime?api-version=1&model=m", {})
    with pytest.raises(LinesimError, match="OPENAI_API_KEY is not set"):
        platform({})


@pytest.mark.parametrize("audio", [{"turn_detection": None}, {"format": {"type": "audio/pcm", "rate": 8000}}])
def test_a_session_that_linesim_cannot_serve_is_refused(audio):
    with pytest.raises(LinesimError, match="extra_body"):
        platform(extra_body={"audio": {"input": audio}})


_KINDS = st.sampled_from(
    [
        *("error", "input_audio_buffer.speech_stopped", "response.done", "response.output_item.done"),
        *("response.output_audio.delta", "response.output_audio_transcript.done"),
        *("response.function_call_arguments.done", "conversation.item.input_audio_transcription.completed"),
    ]
)
_KEYS = st.sampled_from(
    "type id item item_id delta transcript response status output error code name call_id arguments".split()  # noqa: SIM905
)
_VALUES = st.recursive(
    st.none() | st.floats() | st.sampled_from(["function_call", "message", "failed", "AAAA", "{", "{}", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=5),
    max_leaves=6,
)


@given(st.lists(st.tuples(_KINDS, st.dictionaries(_KEYS, _VALUES, max_size=5)), max_size=3))
def test_any_messages_are_read_or_named_as_malformed(messages):
    reader = platform()
    for kind, fields in messages:
        with contextlib.suppress(InvalidMessage):
            signals = list(reader.read(fields | {"type": kind}))
            assert all(each.name for each in signals if isinstance(each, ToolCall))
    assert all(each["audio_end_ms"] >= 0 for each in reader.write(Clear(dropped_ms=1)))
