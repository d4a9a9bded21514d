"""Deepgram's own types check our messages, and its own client checks the stand-in."""

import asyncio
import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.config.agent import AgentConfig
from linesim.errors import LinesimError
from linesim.transports.connection import Inbound, Target
from linesim.transports.platforms.deepgram import DeepgramAgent
from linesim.transports.websocket.signals import InvalidMessage, LogGap, Logged, ToolCancelled
from tests.support import outside, virtual
from tests.support.far_end import call
from tests.support.stand_ins import stand_in
from tests.support.stand_ins.base import KEY

TOOLS = [{"name": "book", "description": "Books a table.", "parameters": {"type": "object"}}]
SAVED = "3f2b8c1e-9a47-4d05-b6e3-7c1d2a9f8e40"


def platform(address="deepgram-agent:", **settings):
    return DeepgramAgent(
        Target(address, "", settings=AgentConfig(**settings), variables={"DEEPGRAM_API_KEY": KEY})
    )


def test_deepgrams_types_accept_every_message_of_a_call(tmp_path):
    types = outside.sdk("deepgram.agent.v1.types")

    async def behave(far):
        await far.say("Hello, how can I help?")
        await far.pause_after_caller(1)
        await far.call.call_tool("book", {"people": 2})
        await far.say("We close at ten.")

    extra = {"agent": {"greeting": "Hello.", "think": {"provider": {"temperature": 0.2}}}}
    server = stand_in("deepgram", prompt="Be brief.", tools=TOOLS, voice="aura-2-thalia-en", extra_body=extra)
    virtual.run(call(tmp_path, behave, {"input": ["A table for two, please."]}, transport=server))
    settings, response = (each for each in server.calls[0].received if isinstance(each, dict))
    for kind, message in (
        (types.AgentV1Settings, settings),
        (types.AgentV1SendFunctionCallResponse, response),
    ):
        parsed = kind.model_validate(message)
        assert not parsed.model_extra and parsed.dict(exclude_unset=True) == message
    agent = types.AgentV1Settings.model_validate(settings).agent
    assert (agent.greeting, agent.think.prompt, agent.think.functions[0].name) == (
        "Hello.",
        "Be brief.",
        "book",
    )
    assert (agent.think.provider.model, agent.think.provider.temperature) == ("gpt-4o-mini", 0.2)


def test_deepgrams_client_understands_the_stand_in():
    deepgram, types = outside.sdk("deepgram"), outside.sdk("deepgram.agent.v1.types")
    server, calls = stand_in("deepgram"), asyncio.Queue()

    async def act():
        far = await calls.get()
        await far.open(Inbound(16_000))
        far.clear()
        far.heard("A table for two.")
        answer = await far.call_tool("book", {"people": 2})
        far.spend_quota()
        await far.close()
        return answer

    async def scenario():
        async with server.serve(calls.put_nowait):
            urls = dict.fromkeys(["base", "production", "agent", "agent_rest"], f"ws://{server.origin}")
            environment = deepgram.DeepgramClientEnvironment(**urls)
            acting, kinds = asyncio.create_task(act()), []
            async with deepgram.AsyncDeepgramClient(
                api_key=KEY, environment=environment
            ).agent.v1.connect() as socket:
                await socket.send_settings(types.AgentV1Settings.model_validate(platform()._settings()))
                async for message in socket:
                    kinds.append(type(message).model_validate(message.dict()).__class__.__name__)
                    for function in getattr(message, "functions", ()):
                        answer = types.AgentV1SendFunctionCallResponse(
                            id=function.id, name=function.name, content="7"
                        )
                        await socket.send_function_call_response(answer)
            return kinds, await acting

    names = [
        "Welcome",
        "SettingsApplied",
        "UserStartedSpeaking",
        "ConversationText",
        "FunctionCallRequest",
        "Error",
    ]
    assert virtual.run(scenario()) == ([f"AgentV1{name}" for name in names], "7")


@pytest.mark.parametrize(
    ("address", "agent"),
    [
        (f"deepgram-agent:{SAVED}", SAVED),
        ("deepgram-agent:anthropic/claude-haiku-5-5", {"type": "anthropic", "model": "claude-haiku-5-5"}),
        ("deepgram-agent:groq/openai/gpt-oss-20b", {"type": "groq", "model": "openai/gpt-oss-20b"}),
    ],
)
def test_the_address_names_a_saved_agent_or_a_model(address, agent):
    (reply,) = platform(address).read({"type": "Welcome"})
    assert reply.message["agent"] == (agent if isinstance(agent, str) else {"think": {"provider": agent}})


def test_a_missing_key_is_named():
    with pytest.raises(LinesimError, match="DEEPGRAM_API_KEY is not set"):
        DeepgramAgent(Target("deepgram-agent:", ""))


def test_a_function_that_deepgram_runs_is_logged_and_one_that_cannot_be_read_leaves_a_gap():
    own = {"id": "1", "name": "book", "arguments": '{"people": 2}', "client_side": False}
    logged, gap = platform().read({"type": "FunctionCallRequest", "functions": [own, {"id": "2"}]})
    assert logged == Logged({"type": "tool", "name": "book", "args": {"people": 2}}) and isinstance(
        gap, LogGap
    )
    assert list(platform().read({"type": "FunctionCallCancelled", "functions": [{"id": "1"}]})) == [
        ToolCancelled("1")
    ]


_KINDS = [
    "ConversationText",
    "FunctionCallRequest",
    "FunctionCallCancelled",
    "LatencyReport",
    "Warning",
    "Error",
]
_KEYS = st.sampled_from(
    ["role", "content", "functions", "id", "name", "arguments", "stt_latency", "description"]
)
_VALUES = st.recursive(
    st.none() | st.floats() | st.sampled_from(["user", "{", "{}"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=4),
    max_leaves=6,
)


@given(st.sampled_from(_KINDS), st.dictionaries(_KEYS, _VALUES, max_size=4))
def test_any_message_is_read_or_named_as_malformed(kind, fields):
    with contextlib.suppress(InvalidMessage):
        events = [
            each.event for each in platform().read({"type": kind, **fields}) if isinstance(each, Logged)
        ]
        assert all(event["type"] in ("heard", "said", "tool", "timing") for event in events)
