"""Tests linesim's two ends against each other, on injected time."""

import asyncio
import signal
import threading

import httpx
import numpy as np
import pytest

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.transports.connection import CallFailed
from linesim.transports.rtvi import rtvi_message
from linesim.transports.webrtc import server
from linesim.transports.webrtc.outgoing import WebRtcCall
from tests.support.virtual import run
from tests.transports.webrtc.ends import (
    RATE,
    End,
    both_ends,
    calling,
    failure,
    other_tasks,
    pick_up,
    pitch,
    serving,
    target,
)

either_way = pytest.mark.parametrize("signalling", ["pipecat", "sdp"])


@either_way
@pytest.mark.parametrize("codec", [None, "pcmu", "pcma"])
def test_audio_and_digits_go_both_ways(signalling, codec):
    async def scenario():
        threads = threading.active_count()
        async with both_ends(codec, webrtc_signalling=signalling) as ends:
            for end in ends:
                assert end.call.wire.codec.name == (codec or "opus") and end.call.wire.digits
            await asyncio.gather(*(end.play(25) for end in ends))
            assert [pitch(end.heard()[0]) for end in ends] == pytest.approx([440, 440], abs=5)
            for end, digits in zip(ends, ("11#", "D"), strict=True):
                for digit in digits:
                    end.call.press(digit, 100)
            await asyncio.gather(*(end.play(25) for end in ends))
            assert threading.active_count() == threads
        assert not other_tasks()
        return ends

    caller, agent = run(scenario())
    assert (agent.inbound.digits, caller.inbound.digits) == ("11#", "D")
    assert agent.call.call_id == "call-7"
    assert agent.inbound.hung_up and not caller.inbound.ended.is_set()
    assert caller.inbound.log is None and not caller.noted("warning")


def test_lost_packets_are_missing_numbers_and_come_back_in_rtcp():
    async def scenario():
        async with both_ends() as (caller, agent):
            await caller.play(100, lost={3, 40, 41, 42, 77})
            await asyncio.sleep(2)
            return agent.inbound.packets, agent.inbound.packets_lost, caller.inbound.far_end_lost

    assert run(scenario()) == (95, 5, 5)


def test_one_lost_packet_costs_20_ms_and_delays_nothing():
    async def scenario():
        async with both_ends() as (caller, agent):
            start = caller.inbound.track.position(now())
            await agent.play(50, lost={20})
            return np.flatnonzero(caller.heard()[1]) - start

    came = run(scenario())
    missing = np.setdiff1d(np.arange(RATE), came)
    assert (missing[0], len(missing), came[-1]) == (20 * 320, 320, RATE - 1)


def test_a_delayed_packet_is_overtaken():
    async def scenario():
        async with both_ends() as (caller, agent):
            await caller.play(10, delays={5: 0.5})
            before = agent.inbound.packets, agent.inbound.packets_lost
            await asyncio.sleep(0.5)
            return before, (agent.inbound.packets, agent.inbound.packets_lost)

    assert run(scenario()) == ((9, 1), (10, 0))


def test_the_answering_end_takes_pipecats_dtmf_message():
    async def scenario():
        async with both_ends() as (caller, agent):
            caller.call._channel.send(rtvi_message("dtmf", buttons=["4", 5, "x", "#"]))
            await asyncio.sleep(0.1)
            return agent.inbound.digits

    assert run(scenario()) == "4#"


@either_way
def test_the_agent_hangs_up(signalling):
    async def scenario():
        async with both_ends(webrtc_signalling=signalling) as (caller, agent):
            await asyncio.sleep(60)  # silence is not a lost connection
            assert not caller.inbound.ended.is_set()
            await agent.call.close()
            await caller.inbound.ended.wait()
            await caller.play(2)
            return caller

    caller = run(scenario())
    assert (caller.inbound.end_reason, caller.inbound.hung_up) == ("the agent hung up", True)
    assert ("peerLeft" in caller.noted("trace")) == (signalling == "pipecat")


def test_an_agent_that_vanishes_did_not_hang_up():
    async def scenario():
        async with both_ends() as (caller, agent):
            await agent.play(10)
            await agent.call._peer.ice.stop()
            gone = now()
            await caller.inbound.ended.wait()
            return caller.inbound, now() - gone

    inbound, waited_s = run(scenario())
    assert not inbound.hung_up and "connection was lost" in inbound.end_reason
    assert waited_s < 7


def test_a_message_without_end_breaks_the_call_and_not_the_memory():
    async def scenario():
        async with both_ends() as (caller, agent):
            await asyncio.sleep(0.1)
            await agent.call._peer.sctp._send(agent.call._channel._channel.id, 51, b"x" * (2 << 20))
            await caller.inbound.ended.wait()
            return caller.inbound

    inbound = run(scenario())
    assert not inbound.hung_up and "could not be read" in inbound.end_reason


def test_closing_before_opening_is_busy():
    async def scenario():
        async with serving() as (url, ringing):
            failing = asyncio.create_task(failure(target(url)))
            call = await ringing.get()
            await call.close()
            with pytest.raises(CallFailed, match="closed before"):
                await call.open(End(call).inbound)
            return await failing

    failed = run(scenario())
    assert failed.stage == "answer" and "busy" in failed.reason


def test_no_answer_times_out_and_stops_the_ringing():
    async def scenario():
        async with serving() as (url, ringing):
            start = now()
            failed = await failure(target(url, timeout_s=4))
            assert now() - start == pytest.approx(4, abs=0.1)
            await asyncio.sleep(0.1)
            with pytest.raises(CallFailed):
                await pick_up(ringing)
            return failed

    failed = run(scenario())
    assert failed.stage == "answer" and "did not answer within 4 s" in failed.reason


def test_close_is_safe_at_every_point_of_dialling():
    async def scenario(steps):
        async with serving() as (url, ringing):
            picking = asyncio.create_task(pick_up(ringing))
            caller = End(WebRtcCall(target(url)))
            opening = asyncio.create_task(caller.call.open(caller.inbound))
            for step in range(steps):
                await asyncio.sleep(0.02 if step > 60 else 0)
            await asyncio.gather(caller.call.close(), caller.call.close())
            picking.cancel()
            result, _ = await asyncio.gather(opening, picking, return_exceptions=True)
        assert not other_tasks()
        return type(result)

    assert {run(scenario(steps)) for steps in range(0, 69, 3)} == {CallFailed, type(None)}


def test_the_trace_has_no_secrets():
    async def scenario():
        async with serving() as (url, ringing):
            picking = asyncio.create_task(pick_up(ringing))
            url = url.replace("//", "//me:hush1@") + "?token=hush2"
            wanted = target(url, headers={"X-Key": "hush3"}, request_data={"key": "hush4"})
            async with calling(wanted) as caller:
                ends = caller, await picking
                return caller.noted("trace"), [
                    end.call._peer.local_description(0).ice.password for end in ends
                ]

    trace, passwords = run(scenario())
    assert trace.count("m=audio") == 2 and "X-Key: [redacted]" in trace and "HTTP 200" in trace
    assert not [secret for secret in ("hush", *passwords) if secret in trace]
    assert {line.split()[4] for line in trace.splitlines() if "a=candidate" in line} == {"127.0.0.1"}


def test_the_server_bounds_bodies_and_calls_and_keeps_to_itself(monkeypatch, capfd):
    monkeypatch.setattr(server, "MAX_CALLS", 3)

    async def scenario():
        handler = signal.getsignal(signal.SIGTERM)
        async with serving() as (url, ringing), httpx.AsyncClient(trust_env=False, verify=False) as client:
            for body, status in [(b"x" * 200_000, 413), (b"{", 400), (b'{"sdp": 1}', 400), (b"v=0", 400)]:
                assert (await client.post(url, content=body)).status_code == status
            assert (await client.delete(f"{url}/nobody")).status_code == 404
            assert signal.getsignal(signal.SIGTERM) is handler
            with pytest.raises(LinesimError, match="in use"):
                await server.WebRtcServer.listen("127.0.0.1", httpx.URL(url).port, print)
            await asyncio.gather(*(failure(target(url, timeout_s=1)) for _ in range(4)))
            return ringing.qsize()

    assert run(scenario()) == 3
    assert capfd.readouterr().out == ""
