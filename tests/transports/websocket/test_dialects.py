"""Tests what is particular to Exotel, Vonage and jambonz."""

import asyncio
import base64
import contextlib
import io
import json

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from linesim.clock import TICK_S
from linesim.errors import LinesimError
from linesim.transports.websocket.address import DIALECTS
from linesim.transports.websocket.signals import InvalidMessage, Mark, StreamSetup, Transfer
from tests.support import virtual
from tests.support.outside import sdk
from tests.transports.websocket.ends import HOST, Caller, bare_call, packets, tone


def pcm(seconds, rate=8000):
    return (tone(seconds, rate) * 32767).astype("<i2").tobytes()


def wav(samples, rate):
    soundfile.write(file := io.BytesIO(), samples, rate, "PCM_16", format="WAV")
    return file.getvalue()


def encoded(audio):
    return base64.b64encode(audio).decode()


def texts(agent):
    return [each for _, each in agent.received if isinstance(each, dict)]


def test_exotel_takes_its_rate_and_its_parameters_from_the_query():
    async def scenario():
        async with bare_call("exotel", "/?sample-rate=16000&shop=12") as (caller, agent):
            await agent.send({"event": "media", "media": {"payload": encoded(pcm(1, 16_000))}})
            await agent.send({"event": "mark", "mark": {"name": "done"}})
            await asyncio.sleep(0.9)
            assert not agent.events("mark")
            await asyncio.sleep(0.2)
            caller.connection.press("7", 160)
        return texts(agent)

    connected, start, mark, dtmf, stop = virtual.run(scenario())
    assert connected == {"event": "connected"} and start["stream_sid"] == start["start"]["stream_sid"]
    assert start["start"]["custom_parameters"] == {"shop": "12", "linesim_call_id": "call-7"}
    assert start["start"]["media_format"]["sample_rate"] == "16000"
    assert (mark["mark"], dtmf["dtmf"]) == ({"name": "done"}, {"digit": "7", "duration": "160"})
    assert stop["stop"]["reason"] == "callended"


def test_vonage_returns_a_notify_with_its_payload_and_confirms_a_clear():
    async def scenario():
        async with bare_call("vonage", parameters={"shop": "12"}) as (caller, agent):
            await agent.send(pcm(1, 16_000))
            await agent.send({"action": "notify", "payload": {"turn": [1, "é"]}})
            await agent.send(pcm(3, 16_000))
            await asyncio.sleep(0.9)
            assert len(texts(agent)) == 1
            await asyncio.sleep(1.1)
            await agent.send({"action": "clear"})
            await asyncio.sleep(0.1)
            caller.connection.press("#", 160)
            assert caller.track.unplayed == pytest.approx(2 * 16_000, abs=50)
        return texts(agent)

    connected = {"event": "websocket:connected", "content-type": "audio/l16;rate=16000"}
    assert virtual.run(scenario()) == [
        connected | {"shop": "12", "linesim_call_id": "call-7"},
        {"event": "websocket:notify", "payload": {"turn": [1, "é"]}},
        {"event": "websocket:cleared"},
        {"event": "websocket:dtmf", "digit": "#", "duration": 160},
    ]


def test_jambonz_says_whether_a_mark_played_or_was_cleared_and_forgets_marks_when_told():
    async def scenario():
        async with bare_call("jambonz") as (_, agent):
            for name, command in [
                ("a b", None),
                ("cut", "killAudio"),
                ("gone", "clearMarks"),
                ("last", None),
            ]:
                await agent.send(pcm(1))
                await agent.send({"type": "mark", "data": {"name": name}})
                if command:
                    await agent.send({"type": command})
                await asyncio.sleep(1.5)
        return [tuple(each["data"].values()) for each in texts(agent)[1:]]

    assert virtual.run(scenario()) == [("a b", "playout"), ("cut", "cleared"), ("last", "playout")]


@pytest.mark.parametrize(
    "clip",
    [
        {"audioContent": encoded(pcm(1, 24_000)), "audioContentType": "raw", "sampleRate": "24000"},
        {"audioContent": encoded(pcm(1, 16_000)), "audioContentType": "raw"},
        {"audioContent": encoded(wav(np.stack([tone(1, 22_050)] * 2, 1), 22_050)), "audioContentType": "wav"},
    ],
    ids=["raw", "default rate", "stereo wav"],
)
def test_jambonz_plays_a_clip_at_its_own_rate_and_then_the_stream_at_the_reply_rate(clip):
    async def scenario():
        async with bare_call("jambonz", pcm={"reply_rate": 48_000}) as (caller, agent):
            await agent.send({"type": "playAudio", "data": clip | {"id": "hello"}})
            await agent.send(pcm(0.5, 48_000))
            await asyncio.sleep(2)
            assert texts(agent)[1:] == [{"type": "playDone", "data": {"id": "hello"}}]
            assert not caller.noted("warning")
            return caller.played()

    samples, written = virtual.run(scenario())
    assert written.sum() == pytest.approx(12_000, abs=40)
    assert np.abs(samples[written][50:7900] - tone(1)[50:7900]).max() < 0.02


def redirect(*verbs):
    return {"type": "command", "command": "redirect", "data": list(verbs)}


@pytest.mark.parametrize(
    ("message", "destination"),
    [
        ({"type": "transfer", "data": "desk"}, "desk"),
        (redirect({"verb": "say"}, {"verb": "dial", "target": [{"number": "+15555550142"}]}), "+15555550142"),
        (redirect({"verb": "sip:refer", "referTo": "sip:desk@pbx"}), "sip:desk@pbx"),
        (redirect({"verb": "hangup"}, {"verb": "enqueue", "name": "sales"}), None),
        ({"type": "transfer", "data": {}}, None),
    ],
)
def test_a_transfer_that_is_asked_of_jambonz(message, destination):
    async def scenario():
        async with bare_call("jambonz") as (caller, agent):
            await agent.send(message)
            await asyncio.sleep(0.1)
            assert len(caller.noted("warning")) == 1
            return caller.inbound.transferred_to, caller.inbound.hung_up

    assert virtual.run(scenario()) == (destination, destination is not None)


def test_an_agent_on_jambonzs_own_sdk_hears_us_replies_clears_and_disconnects():
    endpoint, heard = sdk("jambonz_sdk.websocket"), []

    async def scenario():
        streams = asyncio.Queue()
        make_service, runner = await endpoint.create_endpoint(host=HOST, port=0)
        make_service.audio(path="/audio").on("connection", streams.put_nowait)
        try:
            async with Caller(f"jambonz+ws://{HOST}:{runner.addresses[0][1]}/audio") as caller:
                stream = (await streams.get()).on("audio", heard.append)
                stream.on("playDone", heard.append)
                caller.connection.send(packet := packets(tone(TICK_S), caller.connection.wire.codec)[0])
                await stream.play_audio(encoded(pcm(1)), id="hello")
                await stream.send_audio(pcm(5))
                await asyncio.sleep(2)
                await stream.kill_audio()
                await asyncio.sleep(1)
                await stream.disconnect()
                await caller.inbound.ended.wait()
                return caller, packet, caller.played()[1].sum()
        finally:
            await runner.cleanup()

    caller, packet, played = virtual.run(scenario())
    assert heard == [packet.payload, {"type": "playDone", "data": {"id": "hello"}}]
    assert (played, caller.track.unplayed) == pytest.approx((2 * 8000, 4 * 8000), abs=50)
    assert caller.inbound.hung_up and not caller.noted("warning")


@pytest.mark.parametrize("address", ["exotel+ws://h/?sample-rate=11", "vonage+ws://h/?rate=48000"])
def test_a_rate_that_the_carrier_lacks_is_refused(address):
    with pytest.raises(LinesimError, match="is one of 8000, 16000, 24000"):
        Caller(address)


_WORDS = "playAudio mark transfer command redirect notify dial enqueue raw wav AAAA é \ud800"
_KEYS = "name to verb target audioContent audioContentType sampleRate id"
_words = st.sampled_from([*_WORDS.split(), "", "a b", 8000, -1, 1e999, None, True])
_values = st.recursive(
    _words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS.split()), inner),
    max_leaves=6,
)
_messages = st.fixed_dictionaries(
    {"type": _words, "action": _words, "command": st.just("redirect"), "data": _values, "payload": _values}
)


@given(st.sampled_from(["vonage", "jambonz"]), _messages)
def test_any_message_gives_signals_that_can_be_answered_or_names_the_mistake(name, message):
    carrier = DIALECTS[name].carrier(StreamSetup(8000))
    with contextlib.suppress(InvalidMessage):
        for signal in carrier.read(message):
            assert not isinstance(signal, Transfer) or signal.destination
            assert not isinstance(signal, Mark) or json.dumps(carrier.write(signal)) != "[]"


@given(st.integers(0, 60), st.binary(max_size=4), st.integers(0, 90))
def test_a_damaged_wav_clip_plays_or_names_the_mistake(place, junk, length):
    whole, carrier = wav(tone(0.002), 8000), DIALECTS["jambonz"].carrier(StreamSetup(8000))
    damaged = (whole[:place] + junk + whole[place + len(junk) :])[:length]
    clip = {"audioContent": encoded(damaged), "audioContentType": "wav"}
    with contextlib.suppress(InvalidMessage):
        audio, _ = carrier.read({"type": "playAudio", "data": clip})
        assert len(audio.payload) < len(whole) and 8000 <= carrier.receive_codec.rate <= 48_000
