"""Tests RTVI as the agent's log. The messages have the shapes that Pipecat's models define."""

import asyncio
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyee import EventEmitter

from linesim.transports.agent_log.parse import MAX_EVENTS, log_from_events
from linesim.transports.rtvi import rtvi_message
from linesim.transports.webrtc.rtvi import PEER_LEFT, ClientChannel
from tests.support.virtual import run
from tests.transports.webrtc.ends import End

HEARD = rtvi_message("user-input", text="yes", input_type="transcription", final=True)
HEARD_AS_OF_OLD = rtvi_message("user-transcription", text="yes", final=True)
STARTED = rtvi_message("llm-function-call-started")
STOPPED = rtvi_message("llm-function-call-stopped", tool_call_id="1")


def tool(**data):
    return rtvi_message("llm-function-call-in-progress", tool_call_id="1", **data)


def segment(number, status, so_far=""):
    progress = {"accumulated_text": so_far}
    return rtvi_message(
        "bot-output", text="One two.", segment_id=number, spoken_status=status, spoken_progress=progress
    )


class FakeBot(EventEmitter):
    readyState = "open"

    def __init__(self, responsive):
        super().__init__()
        self._responsive = responsive

    def send(self, text):
        if self._responsive and "flush" in text:
            reply = json.loads(text) | {"type": "error-response"}
            asyncio.get_running_loop().call_later(0.1, self.emit, "message", json.dumps(reply))


def after(messages, *, responsive=True, broken=False):
    async def scenario():
        bot, end = FakeBot(responsive), End(None)
        channel = ClientChannel(bot, end.inbound, lambda: end.inbound.end("left", hung_up=True), trace=False)
        for message in messages:
            bot.emit("message", json.dumps(message) if isinstance(message, dict) else message)
        if broken:
            end.inbound.end("lost", hung_up=False)
        await channel.leave()
        return end

    return run(scenario())


def log_after(*messages, **how):
    return log_from_events(after(messages, **how).inbound.log)


def texts(log, kind):
    return [event.text for event in log.of(kind)]


def test_without_rtvi_there_is_no_log():
    assert after([{"type": "chat"}, "pong", PEER_LEFT]).inbound.log is None


def test_each_thing_heard_counts_once_and_a_repeat_counts_again():
    interim = rtvi_message("user-transcription", text="ye", final=False)
    log = log_after(interim, HEARD, HEARD_AS_OF_OLD, HEARD, HEARD_AS_OF_OLD)
    assert texts(log, "heard") == ["yes", "yes"] and log.ended
    assert texts(log_after(HEARD_AS_OF_OLD), "heard") == ["yes"]


def test_a_segment_is_said_once_and_only_as_far_as_it_got():
    log = log_after(
        *(segment(1, "new"), segment(1, "in-progress", "One"), rtvi_message("bot-tts-text", text="One")),
        *(rtvi_message("bot-stopped-speaking"), segment(1, "completed"), segment(1, "completed")),
        *(segment(2, "in-progress", "One"), segment(3, "new"), rtvi_message("bot-interrupted")),
    )
    assert texts(log, "said") == ["One two.", "One"]


def test_a_bot_with_no_segments_says_the_words_that_it_voices():
    words = [rtvi_message("bot-tts-text", text=word) for word in ("Good", "day.")]
    assert texts(log_after(*words, rtvi_message("bot-stopped-speaking")), "said") == ["Good day."]


def test_a_tool_counts_once_however_it_is_told_even_when_its_id_is_used_again():
    called = tool(function_name="pay", arguments={})
    old = rtvi_message("llm-function-call", tool_call_id="1", function_name="pay", args={})
    published = rtvi_message("server-message", type="tool", name="pay", args={})
    log = log_after(STARTED, called, called, old, published, STOPPED, STARTED, called, STOPPED)
    assert [event.name for event in log.of("tool")] == ["pay", "pay"] and log.ended


def test_only_server_messages_that_are_log_events_are_taken():
    log = log_after(
        HEARD,
        rtvi_message("server-message", type="outcome", data={"a": 1}),
        rtvi_message("server-message", type="ui"),
    )
    assert [event.type for event in log.events] == ["heard", "outcome", "end"]


@pytest.mark.parametrize(
    ("messages", "how", "words"),
    [
        ([HEARD, STARTED, tool(), STOPPED], {}, "function_call_report_level"),
        ([HEARD, STARTED, tool(function_name="pay"), STOPPED], {}, "function_call_report_level"),
        ([HEARD, tool(), rtvi_message("server-message", type=" End")], {}, "function_call_report_level"),
        ([HEARD, STARTED], {}, "had announced"),
        ([HEARD, STOPPED], {}, "never gave"),
        ([rtvi_message("bot-ready", version="1.0.0"), HEARD], {}, "RTVI 1"),
        ([rtvi_message("bot-ready", version="2.3.0")], {}, "RTVIObserver"),
        ([HEARD, '{"label": "rtvi'], {}, "not JSON"),
        ([HEARD, tool(function_name="x" * 300_000)], {}, "256 kB"),
        ([HEARD], {"responsive": False}, "no sign"),
        ([HEARD], {"broken": True}, "no sign"),
        ([HEARD] * (MAX_EVENTS + 1), {}, "10,000 events"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_log_that_may_lack_something_never_ends(messages, how, words):
    end = after(messages, **how)
    assert not log_from_events(end.inbound.log).ended and words in end.noted("warning")


def test_the_observer_is_not_doubted_when_its_messages_came():
    warning = after([rtvi_message("bot-started-speaking")]).noted("warning")
    assert "reported nothing" in warning and "RTVIObserver" not in warning


def test_the_bots_own_farewell_shows_that_all_arrived():
    assert log_after(HEARD, PEER_LEFT, responsive=False).ended


def test_a_flood_does_not_grow_memory():
    def flood():
        for number in range(300):
            text = f"{number}" + "x" * 200_000
            yield rtvi_message(
                "llm-function-call-in-progress", tool_call_id=number, function_name="f", arguments=text
            )
            yield segment(number, "in-progress", text)

    tracemalloc.start()
    try:
        after(flood())
        assert tracemalloc.get_traced_memory()[1] < 15 << 20
    finally:
        tracemalloc.stop()


KINDS = (
    "bot-ready user-input bot-output bot-tts-text bot-interrupted error error-response metrics server-message"
)
KINDS += " llm-function-call llm-function-call-in-progress llm-function-call-stopped outcome tool completed"
KEYS = (
    "type text final data segment_id spoken_status spoken_progress function_name arguments tool_call_id error"
)
kinds, keys = st.sampled_from(KINDS.split()), st.sampled_from(KEYS.split())
values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=4) | kinds,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=4,
)
senseless = st.fixed_dictionaries(
    {
        "label": st.just("rtvi-ai"),
        "type": kinds | values,
        "id": values,
        "data": st.dictionaries(keys, values) | values,
    }
)


@given(st.lists(senseless, max_size=4), st.integers(0, len(json.dumps(HEARD)) - 1), st.binary(max_size=8))
def test_senseless_and_truncated_messages(messages, length, noise):
    log = log_after(HEARD, *messages, json.dumps(HEARD)[:length], noise, "[" * 100_000)
    assert texts(log, "heard")[0] == "yes" and not log.ended
