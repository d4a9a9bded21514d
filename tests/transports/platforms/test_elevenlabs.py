"""Calls to the stand-in for ElevenLabs. Its own types check our messages, and its own client checks the stand-in."""

import asyncio
import contextlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.line.network import Packet
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.platforms.elevenlabs import ElevenLabsAgent
from linesim.transports.registry import transport_for
from linesim.transports.websocket.signals import (
    AudioChunk,
    Clear,
    InvalidMessage,
    Logged,
    ServiceFailure,
    StreamStop,
    ToolCall,
    ToolResult,
)
from tests.support import outside, virtual
from tests.support.far_end import agent_speech, answering, tone, verdicts
from tests.support.platform_calls import call_platform
from tests.support.stand_ins import stand_in
from tests.support.stand_ins.base import KEY
from tests.support.stand_ins.elevenlabs import AGENT_ID, SIGNATURE

QUESTION, ANSWER = "What time do you close?", "We close at ten."


def placed(folder, server, act, **expect):
    async def behave(far):
        await far.say("Hello, how can I help?")
        await far.pause_after_caller(1)
        far.call.heard(QUESTION)
        return await act(far)

    return call_platform(folder, server, behave, {"input": [QUESTION], "expect": expect})


def connect(server, use=None, **changes):
    """Opens a connection with no caller on it, and returns what it received and what `use` returned."""
    notes, far_ends = [], asyncio.Queue()

    async def scenario():
        async with answering(far_ends.put, idle=None, transport=server) as target:
            target = replace(target, call_id="ours", **changes)
            connection = transport_for(target).connect(target)
            inbound = Inbound(16_000, lambda kind, facts: notes.append(facts))
            try:
                await connection.open(inbound)
                return use and await use(connection, inbound, await far_ends.get())
            finally:
                await connection.close()

    return virtual.run(scenario()), notes


def read(*messages):
    agent = ElevenLabsAgent(Target(f"elevenlabs:{AGENT_ID}", ""))
    return [signal for message in messages for signal in agent.read(message)]


def test_the_record_completes_the_log_and_no_tool_call_counts_twice(tmp_path):
    async def act(far):
        await far.call.call_tool("show_hours", {"day": "Monday"})
        far.call.run_tool("look_up", {"shop": 7})
        far.call.collected = {"topic": "hours"}
        await far.say(ANSWER)

    tools = [
        {"name": "show_hours", "args": {"day": "Monday"}, "times": 1},
        {"name": "look_up", "args": {"shop": 7}, "times": 1},
    ]
    server = stand_in("elevenlabs", variables={"name": "Ada", "visits": 3}, extra_body={"user_id": "u"})
    record = placed(tmp_path, server, act, tools=tools, not_tools=["refund"], outcome={"topic": "hours"})
    assert [event.type for event in record.log.events] == ["heard", "tool", "tool", "outcome", "end"]
    assert (record.verdict, record.warnings) == ("held", [])

    types, (call,) = outside.sdk("elevenlabs.types"), server.calls
    opening, pong, result = (each for each in call.received if "type" in each)
    parsed = types.ConversationInitiationClientDataRequestInput.model_validate(opening)
    assert parsed.dynamic_variables == {"name": "Ada", "visits": 3, "linesim_call_id": record.id}
    assert (parsed.user_id, list(parsed.model_extra)) == ("u", ["type"])
    assert pong == {"type": "pong", "event_id": 1} and result["result"] == '{"ok": true}'
    assert types.GetConversationResponseModel.model_validate(call.record()).status == "done"


def test_without_a_key_only_what_the_socket_showed_is_judged(tmp_path):
    async def act(far):
        far.call.run_tool("look_up", {"shop": 7})
        await far.say(ANSWER)
        far.call.said("We close at ten. On Sundays we close at six.")
        far.call.correct("We close at ten. On Sundays we close at six.", ANSWER)

    server = stand_in("elevenlabs", key=None, private=False)
    tools = ["look_up", {"name": "book"}]
    record = placed(tmp_path, server, act, tools=tools, not_tools=["refund"], outcome={"topic": "hours"})
    assert verdicts(record, "heard") + verdicts(record, "tools") == ["held", "held", "not_judged"]
    assert verdicts(record, "not_tools") + verdicts(record, "outcome") == ["not_judged"] * 2
    assert [event.text for event in record.log.of("said")] == [ANSWER] and len(record.log.of("tool")) == 1
    assert "Give the key" in record.warnings[0]


def test_a_goodbye_that_was_sent_ahead_plays_before_end_call_takes_effect(tmp_path):
    goodbye = agent_speech("Thanks for calling, goodbye.")

    async def act(far):
        codec = far.call.wire.codec
        far.idle = None
        far.call.send(
            Packet(b"".join(map(b"".join, map(codec.encoder().encode, far._packets(goodbye)))), codec)
        )
        far.call.run_tool("end_call", {}, "system")
        await far.call.close(code=1001)

    record = placed(tmp_path, stand_in("elevenlabs"), act, ended_by="agent")
    reply = record.turn("agent", 1)
    assert (
        record.verdict == "held" and reply.end_ms - reply.start_ms > 800 * len(goodbye.samples) / goodbye.rate
    )


def test_an_error_that_only_the_record_shows_is_not_the_agents_hang_up(tmp_path):
    async def act(far):
        await far.say(ANSWER)
        far.call.error = {"code": 1002, "reason": "This request exceeds your quota limit."}
        return "hang up"

    record = placed(tmp_path, stand_in("elevenlabs"), act, ended_by="agent")
    assert record.verdict == "not_judged" and "exceeds your quota" in record.stopped.reason


def test_a_transfers_number_comes_from_the_record_if_the_socket_lacks_it(tmp_path):
    async def act(far):
        await far.say(ANSWER)
        far.call.transfer("+15555550123")
        return "hang up"

    server = stand_in("elevenlabs")
    server.tool_events = ["agent_tool_response"]
    assert placed(tmp_path, server, act, transferred_to="+15555550123").verdict == "held"


@pytest.mark.parametrize(
    "formats",
    [
        ("ulaw_8000", "pcm_44100"),
        ("pcm_22050", "ulaw_8000"),
        ("pcm_48000", "pcm_8000"),
        ("pcm_24000", "pcm_22050"),
    ],
)
def test_each_direction_has_the_format_that_the_agent_set(formats):
    def pitch(track):
        samples = track.take(track.position(now()))[0]
        return np.fft.rfftfreq(len(samples), 1 / track.rate)[np.abs(np.fft.rfft(samples)).argmax()]

    async def use(connection, inbound, far):
        codec = connection.wire.codec
        for payload in codec.encoder().encode(
            tone(1, 440).at(codec.rate).samples[: 20 * codec.packet_samples]
        ):
            connection.send(Packet(payload, codec))
        await far.play(tone(0.5, 1000))
        return pitch(far.inbound.track), pitch(inbound.track)

    assert connect(stand_in("elevenlabs", formats=formats), use)[0] == pytest.approx((440, 1000), abs=5)


def test_the_signed_url_and_the_key_reach_no_trace():
    async def use(connection, inbound, far):
        far.call.write({"type": "echo", "text": f"{SIGNATURE} {KEY}"})
        await asyncio.sleep(0.1)

    notes = str(connect(stand_in("elevenlabs"), use, trace=True)[1])
    assert "echo" in notes and SIGNATURE not in notes and KEY not in notes


def test_a_private_agent_asks_for_the_key_and_a_public_one_can_be_called_without_it():
    with pytest.raises(CallFailed, match="needs ELEVENLABS_API_KEY") as refused:
        connect(stand_in("elevenlabs", key=None))
    assert refused.value.stage == "authenticate"
    with pytest.raises(CallFailed, match=r"transport_settings\.public"):
        connect(stand_in("elevenlabs", key="another-account", private=False))
    server = stand_in("elevenlabs", key="another-account", private=False, transport_settings={"public": True})
    connect(server)
    assert "xi-api-key" not in server.calls[0].request.headers


def test_elevenlabs_client_understands_the_stand_in():
    sdk, api = outside.sdk("elevenlabs.conversational_ai.conversation"), outside.sdk("elevenlabs")
    server, calls, seen = stand_in("elevenlabs"), asyncio.Queue(), []

    async def note(*values):
        seen.append(values)

    class Speaker(sdk.AsyncAudioInterface):
        output = interrupt = staticmethod(note)

        async def start(self, input_callback):
            await input_callback(bytes(640))

        async def stop(self):
            pass

    async def scenario():
        async with server.serve(calls.put_nowait):
            tools = sdk.ClientTools(asyncio.get_running_loop())
            tools.register("book", lambda args: f"{args['people']} people")
            conversation = sdk.AsyncConversation(
                api.ElevenLabs(api_key=KEY, base_url=f"http://{server.origin}"),
                AGENT_ID,
                requires_auth=True,
                audio_interface=Speaker(),
                client_tools=tools,
                callback_user_transcript=note,
                callback_agent_response=note,
                callback_agent_response_correction=note,
            )
            await conversation.start_session()
            far = await calls.get()
            await far.open(Inbound(16_000))
            far.send(Packet(b"ab", None))
            far.clear()
            far.send(Packet(b"cd", None), event_id=1)
            far.heard("Stop.")
            far.said("One, two.")
            far.correct("One, two.", "One.")
            answer = await far.call_tool("book", {"people": 2})
            await far.close()
            return answer, await conversation.wait_for_session_end()

    assert asyncio.run(scenario()) == ("2 people", "conv_0")
    assert seen == [(b"ab",), (), ("Stop.",), ("One, two.",), ("One, two.", "One.")]

    theirs, ours = server.calls[0].received, ElevenLabsAgent(Target(f"elevenlabs:{AGENT_ID}", ""))
    (pong,) = ours.read(server.calls[0].sent[1])
    result = ToolResult(ToolCall(theirs[-1]["tool_call_id"], "book", {}), "2 people")
    assert [*ours.write(AudioChunk(bytes(640))), pong.message, *ours.write(result)] == theirs[1:]


def test_audio_of_an_interrupted_reply_is_dropped():
    def audio(event_id):
        return {"type": "audio", "audio_event": {"audio_base_64": f"AAA{event_id}", "event_id": event_id}}

    interruption = {"type": "interruption", "interruption_event": {"event_id": 4}}
    signals = read(audio(0), interruption, audio(3), audio(4), audio(5))
    assert signals == [AudioChunk(b"\0\0" + b"4"), Clear(), AudioChunk(b"\0\0" + b"9")]


def test_a_tool_is_answered_only_if_it_waits_and_logged_only_if_it_ran():
    call = {"tool_name": "show", "tool_call_id": "1", "parameters": {"page": 2}, "expects_response": False}
    abandoned = {"tool_name": "end_call", "tool_call_id": "2", "tool_type": "system", "is_called": False}
    assert read(
        {"type": "client_tool_call", "client_tool_call": call},
        {"type": "agent_tool_response", "agent_tool_response": abandoned},
    ) == [Logged({"type": "tool", "name": "show", "args": {"page": 2}})]


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ({"type": "error", "error_event": {"code": 1000, "error_type": "max_duration_exceeded"}}, StreamStop),
        ({"type": "error", "error_event": {"code": 1008, "error_type": "override_error"}}, ServiceFailure),
        ({"type": "mcp_tool_call", "mcp_tool_call": {"state": "awaiting_approval"}}, ServiceFailure),
        (
            {
                "conversation_initiation_metadata_event": {
                    "conversation_id": "c",
                    "user_input_audio_format": "opus",
                }
            },
            ServiceFailure,
        ),
    ],
)
def test_only_the_agents_own_time_limit_is_an_error_that_counts_as_its_hang_up(message, kind):
    assert [type(signal) for signal in read(message)] == [kind]


@pytest.mark.parametrize("address", ["elevenlabs:", "elevenlabs:a&b=c", "elevenlabs://agent"])
def test_a_bad_address_is_refused(address):
    with pytest.raises(LinesimError, match="elevenlabs:AGENT_ID"):
        ElevenLabsAgent(Target(address, ""))


_KINDS = [
    *("audio", "interruption", "ping", "conversation_initiation_metadata", "agent_response", "error"),
    *("agent_response_correction", "client_tool_call", "agent_tool_response_full_payload", "mcp_tool_call"),
]
_KEYS = [
    *(
        "audio_base_64",
        "event_id",
        "conversation_id",
        "user_input_audio_format",
        "agent_response",
        "tool_name",
    ),
    *("tool_call_id", "parameters", "tool_type", "full_tool_result", "original_agent_response", "error_type"),
]
_VALUES = st.sampled_from(
    [None, True, -1.5, 10**400, "", "²", "\ud800", "system", "{", "AAAA", [[]], {"a": {}}]
)


@given(st.sampled_from(_KINDS), st.fixed_dictionaries(dict.fromkeys(_KEYS, _VALUES)) | _VALUES)
def test_any_message_is_read_or_named_as_malformed(kind, event):
    with contextlib.suppress(InvalidMessage):
        signals = read({"type": kind, kind: event, f"{kind}_event": event})
        assert all(isinstance(each.event["name"], str) for each in signals if isinstance(each, Logged))
