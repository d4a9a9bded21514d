"""The agent's log from its data streams. It may end with `end` only if no tool call can be missing."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from livekit.protocol import models
from livekit.protocol.agent_pb import agent_session as session

from linesim.transports.agent_log.parse import log_from_events
from linesim.transports.connection import Inbound
from linesim.transports.livekit.session_log import SESSION_TOPIC, TRANSCRIPTION_TOPIC, SessionLog
from linesim.transports.livekit.streams import StreamReader, byte_stream
from tests.support.stand_ins.livekit import AgentCall
from tests.support.virtual import run
from tests.transports.livekit.ends import after, log_of, stand_in


async def converse(agent):
    agent.heard("Book Monday.")
    await agent.call_tool("book", {"day": "Monday"})
    agent.said("It is booked.")


def summary(log):
    return [(event.type, event.text or event.name) for event in log.events]


def test_each_event_is_logged_once_however_often_it_is_reported():
    async def act(agent):
        await converse(agent)
        metrics = session.ChatMessage(role=session.USER, metrics={"end_of_turn_delay": 0.25})
        agent.report(conversation_item_added={"item": {"message": metrics}})
        agent.report(error={"message": "The voice failed."})

    log = log_of(run(after(act)))
    assert summary(log) == [
        *[("heard", "Book Monday."), ("tool", "book"), ("x-rpc", "book"), ("said", "It is booked.")],
        *[("timing", None), ("error", "The voice failed."), ("end", None)],
    ]
    assert list(log.of("timing")[0].stages_ms()) == [("end_of_turn_delay", 250)]
    assert log.omission_reason is None and log.of("tool")[0].args == {"day": "Monday"}


def test_transcriptions_stand_in_for_a_session_but_cannot_vouch_for_tools():
    class WithoutSession(AgentCall):
        def _send_session(self, **fields):
            pass

    caller = run(after(converse, stand_in(call_type=WithoutSession)))
    assert summary(log_of(caller)) == [("heard", "Book Monday."), ("tool", "book"), ("said", "It is booked.")]
    assert "session_host=False" in caller.noted("warning")


def test_a_tool_call_that_only_the_history_shows_is_logged():
    call = session.FunctionCall(
        call_id="c1", name="refund", arguments="{not json", created_at={"seconds": 77}
    )
    log = log_of(run(after(lambda agent: agent.history.append({"function_call": call}))))
    assert [(event.name, event.args, event.at) for event in log.of("tool")] == [("refund", "{not json", 77)]
    assert log.ended


def withhold_history(agent):
    agent.sends_history = False


async def hang_up_while_thinking(agent, tool=None):
    agent.set_state("thinking")
    if tool:
        agent.start_tool(tool, {})
    await asyncio.sleep(0.1)
    agent.room.delete()


async def hang_up_inside_an_event(agent):
    agent.send_data(stream_header={"stream_id": "s", "topic": SESSION_TOPIC})
    await asyncio.sleep(0.1)
    agent.room.delete()


@pytest.mark.parametrize(
    ("act", "words"),
    [
        (withhold_history, "did not send its chat history"),
        (lambda agent: agent.set_state("thinking"), "may have been in a tool"),
        (hang_up_while_thinking, "in the middle of a reply"),
        (hang_up_inside_an_event, "did not arrive whole"),
        (lambda agent: agent.send_stream(SESSION_TOPIC, b"\xff\xff"), "could not be read"),
        (lambda agent: agent.send_stream(SESSION_TOPIC, b"", total_length=9), "did not arrive whole"),
        (lambda agent: agent.send_data(encrypted_packet={"iv": b"1"}), "encrypts its data"),
    ],
)
def test_a_log_from_which_something_may_be_missing_has_no_end(act, words):
    caller = run(after(act))
    assert not log_of(caller).ended and words in caller.noted("warning")


def test_a_log_ends_if_the_tool_that_hung_up_was_reported():
    log = log_of(run(after(lambda agent: hang_up_while_thinking(agent, "end_call"))))
    assert summary(log) == [("tool", "end_call"), ("end", None)]


def test_an_answer_that_is_too_large_for_rpc_is_an_error():
    answers = []

    async def act(agent):
        answers.append(await agent.call_tool("menu", {}))

    caller = run(after(act, stand_in({"tool_results": {"menu": "x" * 16_000}})))
    assert answers == ["Response payload too large"] and "15 kB" in caller.noted("warning")


def test_a_long_stream_is_read_whole_and_one_with_a_gap_or_no_end_in_sight_is_not():
    def read(content, skipped=None):
        broken = []
        reader = StreamReader(["t"], broken.append)
        streams = [reader.read(each) for n, each in enumerate(byte_stream("t", content)) if n != skipped]
        return [bytes(stream.content) for stream in streams if stream], broken

    content = bytes(range(256)) * 200
    assert read(content) == ([content], [])
    assert read(content, skipped=2) == read(bytes(9 << 20)) == ([], ["t"])


_IDS = st.sampled_from("ab")
_EVENT = session.AgentSessionMessage(
    event={"tool_execution_updated": {"started": {"function_call": {"name": "t", "arguments": '{"a": NaN}'}}}}
).SerializeToString()
_CONTENTS = st.one_of(
    st.binary(max_size=20),
    st.builds(
        lambda at, byte: _EVENT[:at] + byte + _EVENT[at + 1 :], st.integers(0, 40), st.binary(max_size=1)
    ),
)
_TOPICS = st.sampled_from([SESSION_TOPIC, TRANSCRIPTION_TOPIC])
_PACKETS = st.one_of(
    st.builds(byte_stream, _TOPICS, _CONTENTS),
    st.builds(
        lambda id, topic: [models.DataPacket(stream_header={"stream_id": id, "topic": topic})], _IDS, _TOPICS
    ),
    st.builds(
        lambda id, data: [models.DataPacket(stream_chunk={"stream_id": id, "content": data})], _IDS, _CONTENTS
    ),
    st.builds(lambda id: [models.DataPacket(stream_trailer={"stream_id": id})], _IDS),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(_PACKETS, max_size=8))
def test_any_packets_give_a_log_that_can_be_read(groups):
    async def scenario():
        log = SessionLog(inbound := Inbound(8000), lambda packet: None)
        for packet in (packet for group in groups for packet in group):
            log.read(packet)
        await log.finish_after_agent()
        return log_from_events(inbound.log or [])

    log = run(scenario())
    assert log.problem is None and not log.ended
