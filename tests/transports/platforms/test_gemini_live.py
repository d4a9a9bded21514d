"""The order of Gemini's messages and our answers, checked with Google's own types and client."""

import asyncio
import contextlib
import json
import ssl

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from linesim.config.agent import AgentConfig
from linesim.errors import LinesimError
from linesim.transports.connection import Inbound, Target
from linesim.transports.platforms.gemini_live import GeminiLive
from linesim.transports.websocket.signals import AudioChunk, InvalidMessage, ToolCall
from tests.support import outside, virtual
from tests.support.model_sessions import logged, run_session, speak
from tests.support.stand_ins import stand_in
from tests.support.stand_ins.base import KEY

PARAMETERS = {
    "$defs": {"Guest": {"type": "object", "title": "Guest", "properties": {"title": {"enum": ["Mr", "Ms"]}}}},
    "type": "object",
    "additionalProperties": False,
    "required": ["people"],
    "properties": {
        "people": {"type": "integer", "enum": [2, 4]},
        "note": {"type": ["string", "null"]},
        "guests": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/Guest"}}, {"type": "null"}]},
    },
}
TOOLS = [{"name": "book", "parameters": PARAMETERS}, {"name": "hours", "parameters": {"type": "object"}}]


def platform(variables=None, **settings):
    variables = {"GEMINI_API_KEY": KEY} if variables is None else variables
    return GeminiLive(Target("gemini-live:m", "", settings=AgentConfig(**settings), variables=variables))


def session(act, **settings):
    server = stand_in("gemini_live", **settings)
    return run_session(server, act), server.calls[0]


def answered(call):
    responses = (
        each["toolResponse"]["functionResponses"] for each in call.received if "toolResponse" in each
    )
    return [[each["name"] for each in batch] for batch in responses]


async def use_every_message(call, inbound=None):
    speak(call, 0.1)
    call.clear()
    call.heard("A table for two.")
    await call.call_tool("book", {"people": 2})
    call.said("Done.")


def test_googles_types_accept_every_message_of_a_call():
    types = outside.sdk("google.genai.types")
    extra = {"generationConfig": {"temperature": 0.2}}
    _, call = session(use_every_message, prompt="Be brief.", tools=TOOLS, voice="Kore", extra_body=extra)
    setup, greeting, audio, response = (
        types.LiveClientMessage.model_validate_json(json.dumps(message)) for message in call.received
    )
    config = setup.setup.generation_config
    assert (config.temperature, config.speech_config.voice_config.prebuilt_voice_config.voice_name) == (
        0.2,
        "Kore",
    )
    assert (setup.setup.model, setup.setup.system_instruction.parts[0].text) == (
        "models/gemini-3.8-live",
        "Be brief.",
    )
    assert greeting.realtime_input.text and audio.realtime_input.audio.data == bytes(160)
    assert response.tool_response.function_responses[0].response == {"output": {"ok": True}}


def test_googles_client_understands_the_stand_in_at_the_same_address(tmp_path, monkeypatch):
    genai = outside.sdk("google.genai")
    server, calls = stand_in("gemini_live"), asyncio.Queue()
    authority, server_context = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
    )  # The SDK insists on TLS.
    authority.issue_cert("127.0.0.1").configure_cert(server_context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))

    async def act():
        call = await calls.get()
        await call.open(Inbound(16_000))
        await use_every_message(call)

    async def scenario():
        async with server.serve(calls.put_nowait, ssl_context=server_context) as target:
            monkeypatch.setenv("GOOGLE_GENAI_API_VERSION", "beta")
            monkeypatch.delenv("GOOGLE_API_KEY", raising=False)
            for name, value in target.variables.items():
                monkeypatch.setenv(name, value)
            acting, messages = asyncio.create_task(act()), []
            client = genai.Client(vertexai=False)
            async with client.aio.live.connect(
                model="m", config={"response_modalities": ["AUDIO"]}
            ) as socket:
                for _ in range(3):
                    async for message in socket.receive():
                        messages.append(message)
                        for each in message.tool_call.function_calls if message.tool_call else ():
                            answer = {"id": each.id, "name": each.name, "response": {"output": 7}}
                            await socket.send_tool_response(function_responses=answer)
            await acting
            return messages, await platform(target.variables).locate(None)

    messages, request = virtual.run(scenario())
    call = server.calls[0]
    assert messages == [genai.types.LiveServerMessage.model_validate_json(each) for each in call.sent[1:]]
    assert len(messages[0].data) == 4800 and request.url == f"ws://{server.origin}{call.request.raw_path}"


def test_json_schema_becomes_geminis_own_schema():
    book, hours = platform(tools=TOOLS)._setup["tools"][0]["functionDeclarations"]
    guest = {"type": "OBJECT", "properties": {"title": {"type": "STRING", "enum": ["Mr", "Ms"]}}}
    assert "parameters" not in hours and book["parameters"] == {
        "type": "OBJECT",
        "required": ["people"],
        "properties": {
            "people": {"type": "INTEGER", "description": "One of [2, 4]."},
            "note": {"type": "STRING", "nullable": True},
            "guests": {"type": "ARRAY", "nullable": True, "items": guest},
        },
    }


@pytest.mark.parametrize(
    ("reference", "message"), [("#", "refer to themselves"), ("#/$defs/A", "does not define")]
)
def test_a_schema_that_gemini_cannot_take_is_refused(reference, message):
    with pytest.raises(LinesimError, match=message):
        platform(tools=[{"name": "book", "parameters": {"properties": {"inner": {"$ref": reference}}}}])


def test_late_fragments_keep_the_place_of_their_turn():
    async def act(call, inbound):
        await call.call_tool("hours", {})
        call.content(turnComplete=True)
        speak(call, 1)
        call.content(inputTranscription={"text": "When do"}, outputTranscription={"text": "At"})
        call.content(inputTranscription={"text": " you close?"})
        call.content(turnComplete=True)
        call.content(outputTranscription={"text": " ten."})
        await asyncio.sleep(3)
        call.heard("Thanks.")

    assert logged(session(act)[0]) == [
        "heard When do you close?",
        "tool hours",
        "said At ten.",
        "heard Thanks.",
        "end",
    ]


def test_a_cancelled_call_is_logged_and_gets_no_answer_and_does_not_hang_up():
    async def act(call, inbound):
        _, *cancelled = call.request_tools(("hours", {}), ("book", {}), ("end_call", {}))
        await asyncio.sleep(0.2)
        call.write({"toolCallCancellation": {"ids": cancelled}})
        await asyncio.sleep(2)

    inbound, call = session(act, tool_delays_ms={"book": 1000})
    assert answered(call) == [["hours"]] and not inbound.ended.is_set()
    assert logged(inbound) == ["tool hours", "tool book", "tool end_call", "end"]


def test_a_function_call_that_gemini_could_not_read_leaves_the_log_without_its_end():
    async def act(call, inbound):
        call.content(turnComplete=True, turnCompleteReason="MALFORMED_FUNCTION_CALL")

    assert logged(session(act)[0]) == []


def test_go_away_ends_nothing_and_explains_the_close_that_follows():
    async def act(call, inbound):
        call.write({"goAway": {"timeLeft": "50s"}})
        await call.call_tool("hours", {})
        call.close_soon(1008, "")

    inbound, _ = session(act)
    assert inbound.failed_locally and "goAway" in inbound.end_reason


def test_audio_may_be_url_safe_base64_at_another_rate():
    async def read():
        reader, audio = platform(), {"mimeType": "audio/pcm;rate=16000", "data": "-_8"}
        *_, chunk = reader.read({"serverContent": {"modelTurn": {"parts": [{"inlineData": audio}]}}})
        return chunk, reader.receive_codec.rate

    assert virtual.run(read()) == (AudioChunk(b"\xfb\xff"), 16_000)


def test_the_key_and_the_version_come_from_the_variables_of_googles_sdk():
    assert ".v1.Gen" in platform({"GEMINI_API_KEY": KEY, "GOOGLE_GENAI_API_VERSION": "v1"})._request.url
    both = {"GEMINI_API_KEY": "gemini", "GOOGLE_API_KEY": "google"}
    assert platform(both)._request.headers == {"x-goog-api-key": "google"}
    assert platform({"GOOGLE_GEMINI_BASE_URL": "http://127.0.0.1:1"})._request.headers == {}
    with pytest.raises(LinesimError, match="GEMINI_API_KEY is not set"):
        platform({})


_KEYS = st.sampled_from(
    [
        *(
            "modelTurn",
            "parts",
            "inlineData",
            "mimeType",
            "data",
            "text",
            "inputTranscription",
            "turnComplete",
        ),
        *("outputTranscription", "turnCompleteReason", "functionCalls", "id", "ids", "name", "args"),
        *("properties", "items", "type", "enum", "anyOf", "allOf", "$ref"),
    ]
)
_VALUES = st.recursive(
    st.none() | st.floats() | st.sampled_from(["audio/pcm", "AAAA", "A", "#", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=5),
    max_leaves=8,
)


@given(
    st.dictionaries(st.sampled_from(["serverContent", "toolCall", "toolCallCancellation", "error"]), _VALUES)
)
def test_any_message_is_read_or_named_as_malformed(message):
    async def read():
        return list(platform().read(message))

    with contextlib.suppress(InvalidMessage):
        assert all(each.name for each in virtual.run(read()) if isinstance(each, ToolCall))


@given(_VALUES)
def test_any_schema_is_converted_or_refused(parameters):
    with contextlib.suppress(LinesimError):
        (tools,) = platform(tools=[{"name": "book", "parameters": parameters}])._setup["tools"]
        assert tools["functionDeclarations"][0]["name"] == "book"
