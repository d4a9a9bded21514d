import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from linesim.clock import TICK_S
from linesim.config.agent import AgentConfig
from linesim.transports.websocket.address import DIALECTS
from linesim.transports.websocket.signals import InvalidMessage, StreamSetup, parse_message
from tests.support import virtual
from tests.transports.websocket.ends import bare_call, mu_law, packets, tone


def test_twilio_is_told_of_the_call_in_its_own_words():
    async def scenario():
        async with bare_call(parameters={"shop": 12}, headers={"X-Env": "staging"}) as (caller, agent):
            for packet in packets(tone(0.04)):
                caller.connection.send(packet)
            caller.connection.press("*", 100)
        return caller.inbound.identity, agent

    identity, agent = virtual.run(scenario())
    connected, start, _, media, dtmf, stop = messages = [each for _, each in agent.received]
    assert connected == {"event": "connected", "protocol": "Call", "version": "1.0.0"}
    assert [each["sequenceNumber"] for each in messages[1:]] == list("12345")
    assert start["start"]["customParameters"] == {"shop": "12", "linesim_call_id": "call-7"}
    assert start["start"]["callSid"] == stop["stop"]["callSid"] == identity["call_sid"]
    assert (media["media"]["chunk"], media["media"]["timestamp"], dtmf["dtmf"]["digit"]) == ("2", "20", "*")
    headers = agent.socket.request.headers
    assert (headers["X-Env"], headers["X-Linesim-Call-Id"]) == ("staging", "call-7")


def test_the_agents_mistakes_are_each_told_once_and_met_as_a_carrier_would():
    async def scenario():
        async with bare_call() as (caller, agent):
            for _ in range(3):
                await agent.play(b"RIFF\0\0\0\0WAVEfmt ")
                await agent.send({"event": "media", "streamSid": "MZ0", "media": {"payload": "AAAA"}})
                await agent.send({"event": "media", "media": {"payload": "AAAA"}})
                await agent.twilio("media", payload="A?")
                await agent.send(mu_law(tone(0.02)))
                await agent.send('{"event": "me')
                await agent.send("[" * 30_000)
            await asyncio.sleep(1)
            assert caller.played()[1].sum() == 3 * 16 and not caller.inbound.ended.is_set()
            return caller.noted("warning")

    causes = ["WAV header", '"streamSid"', "base64", "binary frame", "not a JSON object", "20,000 values"]
    assert all(cause in warning for cause, warning in zip(causes, virtual.run(scenario()), strict=True))


def test_pcm_control_messages_are_the_users():
    controls = {
        "start": [{"type": "hello", "id": "c-{call_id}", "audio": {"rate": "{rate}"}}, '{"go": null}'],
        "stop": {"type": "bye", "from": "{from}"},
        "clear": {"type": "state", "data": {"is": "interrupted"}},
        "hang_up": {"type": "end"},
        "reply_rate": 24_000,
    }

    async def scenario(ends):
        async with bare_call("pcm", "/?rate=16000", pcm=controls, caller_id="+15555550123") as (
            caller,
            agent,
        ):
            await agent.send(bytes(2 * 24_000 * 3))
            await agent.send({"type": "state", "data": {"is": "speaking"}})
            await asyncio.sleep(1)
            await agent.send(ends)
            await asyncio.sleep(0.1)
            assert caller.track.unplayed / 16_000 == pytest.approx(2, abs=0.005)
            assert not caller.connection.wire.digits and not caller.noted("warning")
        return caller.inbound.hung_up, [each for _, each in agent.received]

    started = [{"type": "hello", "id": "c-call-7", "audio": {"rate": 16_000}}, {"go": None}]
    cleared = virtual.run(scenario({"type": "state", "data": {"is": "interrupted", "at": 3}}))
    assert cleared == (False, [*started, {"type": "bye", "from": "+15555550123"}])
    assert virtual.run(scenario({"type": "end", "why": "done"})) == (True, started)


@pytest.mark.parametrize(
    "pcm",
    [
        {"clear": {}},
        {"start": "{"},
        {"digit": {"a": 1}},
        {"reply_rate": 22_051},
        {"transfer": {"to": "x{destination}"}},
    ],
)
def test_senseless_pcm_settings_are_refused(pcm):
    with pytest.raises(ValidationError):
        AgentConfig(pcm=pcm)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_trace_has_no_audio_and_no_secrets(dialect):
    options = {
        "parameters": {"api_key": "hush1", "shop": "12"},
        "headers": {"Authorization": "Bearer hush-header"},
        "pcm": {"start": {"auth": {"is": "hush3"}, "id": "{call_id}"}},
    }

    async def scenario():
        async with bare_call(dialect, "/?token=hush-query", trace=True, **options) as (caller, agent):
            for packet in packets(tone(0.1)):
                caller.connection.send(packet)
            await agent.send(
                {"event": "echo", "text": "hush-header, hush-query", "media": {"payload": "hush"}}
            )
            await agent.socket.close(1008, "not hush-header\x1b[2J")
            await asyncio.sleep(TICK_S)
            return "\n".join([*caller.noted("trace"), caller.inbound.end_reason])

    trace = virtual.run(scenario())
    assert "call-7" in trace and "echo" in trace and "1008" in trace
    assert "hush" not in trace and "chunk" not in trace and "\x1b" not in trace


_words = st.sampled_from(["", "AAAA", "A=", "é", "\ud800", "5", "STREAM", "audio/x-mulaw", 8000, None, 1e999])
_keys = st.sampled_from(
    ["payload", "name", "digit", "contentType", "sampleRate", "customParameters", "streamId"]
)
_values = st.recursive(_words, lambda inner: st.lists(inner) | st.dictionaries(_keys, inner), max_leaves=5)
_events = ["media", "mark", "clear", "dtmf", "start", "playAudio", "checkpoint", "clearAudio", "sendDTMF", []]
_texts = st.fixed_dictionaries(
    {"event": st.sampled_from(_events), "streamSid": st.just("STREAM")},
    optional=dict.fromkeys(["media", "mark", "dtmf", "name", "start", "streamId", "extra_headers"], _values),
).map(json.dumps)
_data = _texts | st.builds(lambda text, cut: text[:cut], _texts, st.integers(0, 80)) | st.binary(max_size=9)


@settings(max_examples=40)
@given(st.sampled_from(list(DIALECTS)), st.lists(_data, min_size=5, max_size=15))
def test_no_message_from_the_agent_ends_the_call_or_piles_up_warnings(dialect, messages):
    async def scenario():
        async with bare_call(dialect, trace=True) as (caller, agent):
            start = next(iter(agent.events("start")), {})
            stream = start.get("streamSid") or start.get("streamId") or ""
            for data in messages * 3:
                await agent.send(data.replace("STREAM", stream) if isinstance(data, str) else data)
            await asyncio.sleep(1)
            assert caller.inbound.end_reason is None and len(caller.noted("warning")) < 8
            json.dumps(caller.notes, ensure_ascii=False).encode()

    virtual.run(scenario())


@given(st.sampled_from(list(DIALECTS.values())), _data)
def test_the_agents_end_reads_any_message_or_names_the_mistake(dialect, data):
    try:
        dialect.agent(StreamSetup(8000)).read(parse_message(data))
    except InvalidMessage as mistake:
        assert str(mistake)
