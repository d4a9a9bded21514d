import asyncio
import contextlib
import json

import numpy as np
import pytest
from websockets.asyncio.client import connect as bare_connect

from linesim.clock import TICK_S
from linesim.errors import LinesimError
from linesim.transports.connection import CallFailed, Inbound
from linesim.transports.websocket.address import DIALECTS
from linesim.transports.websocket.server import WebSocketServer
from linesim.transports.websocket.signals import StreamSetup, StreamStart
from tests.support import virtual
from tests.transports.websocket.ends import HOST, Caller, assert_no_task_is_left, packets, tone

PATHS = ["twilio", "telnyx", "plivo", "pcm?rate=8000", "pcm", "pcm?rate=24000", "pcm?rate=44100"]
PATHS += ["exotel", "exotel?sample-rate=16000"]
DIGIT = {"digit": {"type": "dtmf", "digit": "{digit}"}}


def address(server, path="twilio"):
    return f"{path.partition('?')[0]}+ws://{HOST}:{server.port}/{path}"


@contextlib.asynccontextmanager
async def listening():
    calls = asyncio.Queue()
    server = await WebSocketServer.listen(HOST, 0, calls.put_nowait)
    try:
        yield server, calls
    finally:
        await server.close()
    assert_no_task_is_left()


@contextlib.asynccontextmanager
async def talking(path):
    async with listening() as (server, calls):
        caller = Caller(address(server, path), pcm=DIGIT)
        dialling = asyncio.create_task(caller.__aenter__())
        call, inbound = await calls.get(), Inbound(caller.track.rate)
        assert call.call_id == "call-7"
        await call.open(inbound)
        await dialling
        try:
            yield caller, call, inbound, server
        finally:
            await caller.connection.close()
            await call.close()


@pytest.mark.parametrize("path", PATHS)
def test_audio_and_digits_go_both_ways(path):
    async def scenario():
        async with talking(path) as (caller, call, inbound, _):
            wire = caller.connection.wire
            assert wire == call.wire and wire.reliable and wire.digits
            for packet in packets(tone(1, wire.codec.rate), wire.codec):
                caller.connection.send(packet._replace(lost=True))
                call.send(packet)
                await asyncio.sleep(TICK_S)
            caller.connection.press("5", 100)
            call.press("#", 100)
            await asyncio.sleep(0.1)
            assert (inbound.digits, caller.inbound.digits) == ("5", "#")
            assert set(caller.inbound.identity) == {"from", "to", "call_sid"}
            return inbound, caller.inbound

    for inbound in virtual.run(scenario()):
        track = inbound.track
        samples, written = track.take(track.end)
        assert inbound.packets == 50 and track.unplayed == 0 and written.sum() > 0.995 * track.rate
        assert np.abs(samples[written] - tone(1, track.rate)[: written.sum()])[50:].max() < 0.02


@pytest.mark.parametrize("path", PATHS[:5])
@pytest.mark.parametrize("ending", ["clear", "close"])
def test_what_is_cleared_or_cut_off_is_counted_and_not_recorded(path, ending):
    async def scenario():
        async with talking(path) as (caller, call, _, _):
            for packet in packets(tone(60, call.wire.codec.rate), call.wire.codec):
                call.send(packet)
            await asyncio.sleep(2)
            call.clear() if ending == "clear" else await call.close()
            await asyncio.sleep(3)
            assert caller.inbound.hung_up == caller.inbound.ended.is_set() == (ending == "close")
            return caller.played()[1].sum() / caller.track.rate, caller.track.unplayed / caller.track.rate

    assert virtual.run(scenario()) == pytest.approx((2, 58), abs=0.001)


@pytest.mark.parametrize("path", PATHS[:4])
def test_the_agent_learns_that_the_caller_hung_up(path):
    async def scenario():
        async with talking(path) as (caller, call, inbound, _):
            await asyncio.gather(caller.connection.close(), caller.connection.close())
            await inbound.ended.wait()
            call.send(packets(tone(0.02))[0])
            caller.connection.send(packets(tone(0.02))[0])
            assert inbound.hung_up and not caller.inbound.ended.is_set()

    virtual.run(scenario())


def test_closing_the_server_ends_its_calls_and_waits_for_no_idle_connection():
    async def scenario():
        async with talking("twilio") as (caller, _, inbound, server):
            _, idle = await asyncio.open_connection(HOST, server.port)
            await asyncio.sleep(0.1)
            async with asyncio.timeout(2):
                await server.close()
                await caller.inbound.ended.wait()
            idle.close()
            assert caller.inbound.hung_up and inbound.end_reason and not inbound.hung_up

    virtual.run(scenario())


@pytest.mark.parametrize("closed", ["call", "server"])
def test_closing_before_opening_is_busy(closed):
    async def scenario():
        async with listening() as (server, calls):
            dialling = asyncio.create_task(Caller(address(server)).__aenter__())
            call = await calls.get()
            await (call if closed == "call" else server).close()
            with pytest.raises(CallFailed, match="busy"):
                await dialling
            with pytest.raises(CallFailed, match="turned away"):
                await call.open(Inbound(8000))

    virtual.run(scenario())


@pytest.mark.parametrize("how", ["close", "cancel", "time out"])
def test_a_caller_may_give_up_while_it_rings(how):
    async def scenario():
        async with listening() as (server, calls):
            caller = Caller(address(server), timeout_s=5)
            dialling = asyncio.create_task(caller.__aenter__())
            call = await calls.get()
            if how != "time out":
                await caller.connection.close() if how == "close" else dialling.cancel()
            (outcome,) = await asyncio.gather(dialling, return_exceptions=True)
            await asyncio.sleep(0.1)
            with pytest.raises(CallFailed, match="hung up before"):
                await call.open(Inbound(8000))
            await call.close()
            return outcome

    outcome = virtual.run(scenario())
    if how == "cancel":
        assert isinstance(outcome, asyncio.CancelledError)
    else:
        assert (
            outcome.stage == "answer" and ("given up" if how == "close" else "within 5 s") in outcome.reason
        )


@pytest.mark.parametrize("dialect", [name for name in DIALECTS if name != "pcm"])
def test_with_no_header_the_call_id_is_the_parameter(dialect):
    async def carrier(port):
        async with bare_connect(f"ws://{HOST}:{port}/{dialect}", proxy=None) as socket:
            end = DIALECTS[dialect].carrier(StreamSetup(8000, parameters={"a": "b", "linesim_call_id": "9"}))
            for message in end.write(StreamStart()):
                await socket.send(json.dumps(message))
            await socket.wait_closed()

    async def scenario():
        async with listening() as (server, calls):
            calling = asyncio.create_task(carrier(server.port))
            call = await calls.get()
            await call.open(Inbound(8000))
            await call.close()
            await calling
            return call.call_id

    assert virtual.run(scenario()) == "9"


def test_a_wrong_path_or_rate_and_a_taken_port_are_refused():
    async def scenario():
        async with listening() as (server, calls):
            for path, status in [("ws", "404"), ("pcm?rate=1", "400")]:
                with pytest.raises(CallFailed, match=f"HTTP {status}"):
                    await Caller(f"twilio+ws://{HOST}:{server.port}/{path}").__aenter__()
            with pytest.raises(LinesimError, match="in use"):
                await WebSocketServer.listen(HOST, server.port, print)
            assert calls.empty()

    virtual.run(scenario())
