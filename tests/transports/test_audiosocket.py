"""Tests AudioSocket against the socket code of asterisk-ai-voice-agent, and against a bare socket."""

import asyncio
import contextlib
import importlib
import socket

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.clock import TICK_S
from linesim.errors import LinesimError
from linesim.transports.agent_log.sources import FinishedCall, open_log, read_log
from linesim.transports.connection import CallFailed
from tests.support import virtual
from tests.support.outside import missing, pipecat_python
from tests.transports.websocket.ends import HOST, Caller, assert_no_task_is_left, packets, tone


@contextlib.asynccontextmanager
async def connected(query=""):
    ends = asyncio.Queue()
    async with await asyncio.start_server(lambda *end: ends.put_nowait(end), HOST, 0) as server:
        async with Caller(f"audiosocket://{HOST}:{server.sockets[0].getsockname()[1]}{query}") as caller:
            reader, writer = await ends.get()
            yield caller, reader, writer
        writer.close()
    assert_no_task_is_left()


@pytest.fixture
def their_transport(monkeypatch):
    folder = pipecat_python().parents[1] / "peers"
    if not (folder / "asterisk_ai_voice_agent").exists():
        missing("asterisk-ai-voice-agent is not installed (make .venv-pipecat/installed)")
    monkeypatch.syspath_prepend(folder)
    return importlib.import_module("asterisk_ai_voice_agent.transport")


def test_an_agent_that_we_did_not_write_learns_the_uuid_and_echoes_us(their_transport, monkeypatch):
    async def scenario():
        monkeypatch.setattr(
            their_transport, "time", type("Clock", (), {"monotonic": asyncio.get_running_loop().time})
        )
        async with connected() as (caller, reader, writer):
            agent = their_transport.AudioSocketTransport(reader, writer)
            assert await agent.handshake() == caller.inbound.identity["call_sid"]
            for packet in packets(tone(2), caller.connection.wire.codec):
                caller.connection.send(packet)

            async def echo():
                for _ in range(100):
                    yield await agent.read_audio()

            await agent.play(echo(), lambda: False)
            await asyncio.sleep(0.2)
            await agent.close()
            await caller.inbound.ended.wait()
            assert caller.inbound.hung_up and not caller.noted("warning")
            return caller.played()

    samples, written = virtual.run(scenario())
    assert np.abs(samples[written][-15_000:] - tone(2)[-15_000:]).max() < 0.001


def test_the_messages_that_are_sent():
    async def scenario():
        async with connected("?rate=16000") as (caller, reader, _):
            caller.connection.send(packets(np.zeros(320, np.float32), caller.connection.wire.codec)[0])
            caller.connection.press("#", 100)
            await caller.connection.close()
            return caller.inbound.identity["call_sid"], await reader.read()

    call_sid, sent = virtual.run(scenario())
    opening = b"\x01\x00\x10" + bytes.fromhex(call_sid.replace("-", ""))
    assert sent == opening + b"\x12\x02\x80" + bytes(640) + b"\x03\x00\x01#" + b"\x00\x00\x00"


@pytest.mark.parametrize(
    ("data", "hung_up", "reason"),
    [(b"\x00\x00\x00", True, "hung up"), (b"\xff\x00\x01\x04", False, "code 04")],
)
def test_a_hang_up_and_an_error_end_the_call(data, hung_up, reason):
    async def scenario():
        async with connected() as (caller, _, writer):
            for byte in data:
                writer.write(bytes([byte]))
                await asyncio.sleep(TICK_S)
            return caller.inbound

    inbound = virtual.run(scenario())
    assert inbound.hung_up == hung_up and reason in inbound.end_reason


def test_audio_that_is_not_paced_gives_a_warning():
    async def scenario():
        async with connected() as (caller, _, writer):
            writer.write((b"\x10\x01\x40" + bytes(320)) * 100)
            await asyncio.sleep(0.1)
            return caller.noted("warning")

    assert ["ahead of real time" in text for text in virtual.run(scenario())] == [True]


def test_an_agent_that_stops_reading_breaks_the_call():
    async def scenario():
        async with connected() as (caller, _, writer):
            writer.transport.pause_reading()
            (packet,) = packets(tone(TICK_S), caller.connection.wire.codec)
            async with asyncio.timeout(600):
                while not caller.inbound.ended.is_set():
                    for _ in range(50):
                        caller.connection.send(packet)
                    await asyncio.sleep(TICK_S)
            return caller.inbound

    inbound = virtual.run(scenario())
    assert not inbound.hung_up and "stopped reading" in inbound.end_reason


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from([1, 3, 0x10, 0x15, 0x17]), st.binary(max_size=5))),
    st.binary(max_size=2),
)
def test_no_message_ends_the_call_or_piles_up_warnings(messages, tail):
    async def scenario():
        async with connected() as (caller, _, writer):
            writer.write(b"".join(bytes([kind, 0, len(body)]) + body for kind, body in messages) + tail)
            await asyncio.sleep(0.1)
            return caller.inbound.end_reason, len(caller.noted("warning")) <= 2

    assert virtual.run(scenario()) == (None, True)


def test_nothing_listens():
    async def scenario():
        with socket.socket() as held:
            held.bind((HOST, 0))
            await Caller(f"audiosocket://{HOST}:{held.getsockname()[1]}").__aenter__()

    with pytest.raises(CallFailed, match="nothing listens") as raised:
        virtual.run(scenario())
    assert raised.value.stage == "connect"


@pytest.mark.parametrize("rest", ["h:1", "//h", "//h:0", "//h:1/path", "//h:1?rate=11025", "//h:1?rat=8000"])
def test_a_bad_address_is_refused(rest):
    with pytest.raises(LinesimError, match="Write audiosocket://"):
        Caller(f"audiosocket:{rest}")


@pytest.mark.parametrize(("ids", "ended"), [({"call_sid": "uuid"}, True), ({}, False)])
def test_a_log_is_found_by_the_uuid(tmp_path, ids, ended):
    for name in ("uuid.jsonl", ".jsonl"):
        (tmp_path / name).write_text('{"type": "end"}')
    source = open_log("{call_sid}.jsonl", tmp_path)
    assert virtual.run(read_log(source, FinishedCall("call-7", ids=ids), 1)).ended == ended
