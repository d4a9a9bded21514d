"""Tests what the clients of language models send back in a round of tools, and how they read and retry."""

import asyncio
import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.config.agent import AgentConfig
from linesim.config.secrets import Secrets
from linesim.llm import openai
from linesim.scenarios.golden import HistoryMessage
from linesim.transports.connection import CallFailed
from linesim.transports.text import TextRequest, open_text_agent
from tests.support.models import claude, completion, failure, model_server
from tests.support.outside import sdk

CALL = {
    "id": "c1",
    "type": "function",
    "function": {"name": "book", "arguments": '{"size":  4}'},
    "extra_content": {"google": {"thought_signature": "c2ln"}},
}
DONE = completion("It is booked.")


def answer(address, url, **agent_settings):
    async def scenario():
        variables = {"ANTHROPIC_API_KEY": "sk-test-key", "ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": url}
        config = AgentConfig(tools=[{"name": "book"}], **agent_settings)
        agent = open_text_agent(address, config, None, Secrets(variables), 30)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(agent.close)
            return await agent.answer(TextRequest("id", [HistoryMessage(role="user", content="Book it.")]))

    return asyncio.run(scenario())


def stream(*deltas, opening="", newline="\n"):
    events = [json.dumps({"choices": [{"delta": delta}]}) for delta in deltas] + ["[DONE]"]
    return 200, opening + "".join(f"data: {event}{newline}{newline}" for event in events)


def test_anthropic_gets_its_thinking_back_unchanged_and_in_order():
    hidden = {"type": "redacted_thinking", "data": "b3BhcXVl"}
    use = {"type": "tool_use", "id": "t1", "name": "book", "input": {"size": 4}}
    first, thinking = claude("", "tool_use", hidden, use), {"type": "enabled", "budget_tokens": 8000}
    with model_server(first, claude("It is booked.")) as (url, requests):
        reply = answer("anthropic:m", url, extra_body={"thinking": thinking, "max_tokens": 9000})
    assert reply.text == "It is booked."
    _, assistant, result = requests[1].json["messages"]
    assert assistant == {"role": "assistant", "content": [first[1]["content"][0], hidden, use]}
    assert result["content"][0]["tool_use_id"] == "t1"
    assert [(each.json["thinking"], each.json["max_tokens"]) for each in requests] == [(thinking, 9000)] * 2


def test_a_compatible_server_gets_its_message_back_unchanged():
    first = completion(None, "tool_calls", reasoning_content="They want a table.", tool_calls=[CALL])
    with model_server(first, DONE) as (url, requests):
        reply = answer("openai:m", url, extra_body={"reasoning_effort": "low"})
    assert reply.text == "It is booked." and reply.events[0]["args"] == {"size": 4}
    assert requests[1].json["messages"][1] == first[1]["choices"][0]["message"]
    assert [each.json["reasoning_effort"] for each in requests] == ["low"] * 2


def test_streamed_reasoning_and_calls_go_back_whole():
    first = stream(
        {"role": "assistant", "content": None, "reasoning_content": "They want ", "reasoning_details": [1]},
        {"role": "assistant", "reasoning_content": "a table.", "reasoning_details": [2]},
        {"tool_calls": [CALL | {"index": 0, "function": {"name": "book", "arguments": '{"size":'}}]},
        {"tool_calls": [{"index": 0, "id": "", "function": {"name": None, "arguments": "  4}"}}]},
    )
    with model_server(first, DONE) as (url, requests):
        answer("openai:m", url)
    assert requests[1].json["messages"][1] == {
        "role": "assistant",
        "reasoning_content": "They want a table.",
        "reasoning_details": [1, 2],
        "tool_calls": [CALL],
    }


def test_a_call_without_an_id_gets_the_one_that_its_result_names():
    first = completion("", "tool_calls", tool_calls=[{"function": CALL["function"]}])
    with model_server(first, DONE) as (url, requests):
        answer("openai:m", url)
    _, assistant, result = requests[1].json["messages"]
    assert assistant["tool_calls"] == [
        {"type": "function", "id": result["tool_call_id"], "function": CALL["function"]}
    ]


@pytest.mark.parametrize("base", ["", "/", "/v1", "/v1beta/openai/", "/api/paas/v4"])
def test_the_path_under_a_base_url_is_the_one_that_openais_sdk_takes(base):
    with model_server(DONE) as (url, requests):
        answer("openai:m", url + base)
        with sdk("openai").OpenAI(base_url=url + base, api_key="none") as client:
            client.chat.completions.create(model="m", messages=[])
    assert requests[0].path == requests[1].path == f"{base.rstrip('/')}/chat/completions"


@pytest.mark.parametrize(
    ("given_path", "path"), [("/v1?a=b", "/v1/chat/completions?a=b"), ("/chat", "/chat")]
)
def test_a_url_is_the_endpoint_unless_it_ends_in_v1(given_path, path):
    with model_server(DONE) as (url, requests):
        answer(url + given_path, url)
    assert requests[0].path == path


@pytest.mark.parametrize(
    "reply",
    [
        stream({"content": "It is "}, {"content": "booked."}, opening=": PROCESSING\n\n: PROCESSING\n\n"),
        stream({"content": "It is booked."}, opening=":\r\n\r\nevent: chunk\r\n", newline="\r\n"),
        (200, f": keep-alive\n\n{json.dumps(DONE[1], indent=1)}"),
    ],
    ids=["comments", "a named event", "before JSON"],
)
def test_comments_before_a_reply_are_skipped(reply):
    with model_server(reply) as (url, _):
        assert answer("openai:m", url).text == "It is booked."


def test_comments_alone_are_no_reply():
    with model_server((200, ": ping\n\n")) as (url, _), pytest.raises(CallFailed, match="other than a chat"):
        answer("openai:m", url)


@pytest.mark.parametrize(("status", "tries"), [(408, 3), (409, 3), (429, 3), (500, 3), (520, 3), (400, 1)])
def test_the_statuses_that_are_retried(status, tries):
    with model_server(failure(status)) as (url, requests), pytest.raises(CallFailed, match=f"HTTP {status}"):
        answer("openai:m", url)
    assert len(requests) == tries


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.text(), st.text())))
def test_a_stream_gives_the_same_texts_however_it_is_divided(pieces):
    deltas = [{"content": "", "reasoning_content": ""}]
    deltas += [{"content": said, "reasoning_content": thought} for said, thought in pieces]
    response = openai._parse_response(openai._read_completion(stream(*deltas, opening=": hello\n")[1]))
    assert response.text == "".join(said for said, _ in pieces)
    assert response.as_received["reasoning_content"] == "".join(thought for _, thought in pieces)
