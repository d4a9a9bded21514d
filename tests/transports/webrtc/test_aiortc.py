"""Tests calls against aiortc's own RTCPeerConnection, in real time because it uses threads."""

import asyncio
import contextlib
import fractions

import aioice.ice
import av
import httpx
import numpy as np
import pytest
from aiortc import MediaStreamTrack, RTCConfiguration, RTCPeerConnection, RTCSessionDescription

from tests.support.http import serving_http
from tests.transports.webrtc.ends import calling, failure, pick_up, pitch, serving, target, until


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    monkeypatch.setattr(aioice.ice, "get_host_addresses", lambda **_: ["127.0.0.1"])


class Tone(MediaStreamTrack):
    kind, sent = "audio", 0

    async def recv(self):
        await asyncio.sleep(0.02)
        wave = 8000 * np.sin(2 * np.pi * 600 * np.arange(960) / 48_000)
        frame = av.AudioFrame.from_ndarray(wave.astype(np.int16)[None], layout="mono")
        frame.sample_rate, frame.pts, frame.time_base = 48_000, self.sent, fractions.Fraction(1, 48_000)
        self.sent += 960
        return frame


@contextlib.asynccontextmanager
async def aiortc_peer():
    peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))
    try:
        yield peer
    finally:
        await peer.close()


@contextlib.contextmanager
def endpoint(peer, status=201, location="/sessions/1"):
    """A stand-in HTTP server in front of the peer. Yields its URL, and the requests that came."""
    loop, requests = asyncio.get_running_loop(), []

    async def answer(offer):
        await peer.setRemoteDescription(RTCSessionDescription(offer, "offer"))
        await peer.setLocalDescription()
        return peer.localDescription.sdp

    def respond(request):
        requests.append((request.command, request.path, request.headers))
        if request.command == "DELETE":
            return 200, ""
        sdp = asyncio.run_coroutine_threadsafe(answer(request.body.decode()), loop).result(30)
        return status, sdp, {"Location": location}

    with serving_http(respond) as url:
        yield f"{url}/call", requests


def sequence_numbers_seen_by(receiver):
    seen, handle = [], receiver._handle_rtp_packet

    async def spy(packet, arrival_time_ms):
        seen.append(packet.sequence_number)
        await handle(packet, arrival_time_ms)

    receiver._handle_rtp_packet = spy
    return seen


async def tone_heard_by(receiver):
    frames = [await receiver.track.recv() for _ in range(15)][5:]
    samples = np.concatenate([frame.to_ndarray()[0][:: len(frame.layout.channels)] for frame in frames])
    return np.abs(np.fft.rfft(samples)).argmax() * frames[0].sample_rate / len(samples)


@pytest.mark.parametrize(("codec", "status"), [("opus", 201), ("pcma", 200)])
def test_calling_it(codec, status):
    lost = {25, 31, 32, 33, 44}

    async def scenario():
        async with asyncio.timeout(60), aiortc_peer() as peer:
            peer.addTrack(Tone())
            receiver = peer.getReceivers()[0]
            seen = sequence_numbers_seen_by(receiver)
            with endpoint(peer, status) as (url, requests):
                async with calling(target(url, codec, headers={"Authorization": "Bearer k"})) as caller:
                    await until(lambda: caller.inbound.packets > 10)  # Its receiver starts after its sender.
                    await caller.play(50, lost=lost)
                    await until(lambda: caller.inbound.far_end_lost == len(lost) and len(seen) == 45)
                    assert await tone_heard_by(receiver) == pytest.approx(440, abs=5)
                await until(lambda: peer.connectionState == "closed")
        return caller, seen, requests

    caller, seen, requests = asyncio.run(scenario())
    assert set(range(50)) - {number - seen[0] for number in seen} == lost
    assert (caller.call.wire.codec.name, caller.call.wire.digits) == (codec, False)
    assert pitch(caller.heard()[0]) == pytest.approx(600, abs=50)
    assert [request[:2] for request in requests] == [("POST", "/call"), ("DELETE", "/sessions/1")]
    assert requests[0][2]["Content-Type"] == "application/sdp"
    for _, _, headers in requests:
        assert (headers["Authorization"], headers["X-Linesim-Call-Id"]) == ("Bearer k", "call-7")


def test_a_one_way_answer_is_refused_and_its_session_deleted():
    async def scenario():
        async with aiortc_peer() as peer:
            with endpoint(peer) as (url, requests):
                return await failure(target(url)), requests

    failed, requests = asyncio.run(scenario())
    assert "one-way (recvonly)" in failed.reason and failed.stage == "answer"
    assert requests[-1][0] == "DELETE"


def test_its_hang_up_and_a_location_elsewhere():
    async def scenario():
        async with aiortc_peer() as peer:
            peer.addTrack(Tone())
            with endpoint(peer, location="http://127.0.0.2:9/1") as (url, _):
                async with calling(target(url)) as caller:
                    await until(lambda: caller.inbound.packets > 10)  # Its receiver starts after its sender.
                    await peer.close()
                    await until(caller.inbound.ended.is_set)
                    return caller

    caller = asyncio.run(scenario())
    assert caller.inbound.hung_up and "no DELETE" in caller.noted("warning")


def test_it_calls_us_with_video_and_a_channel_as_a_browser_does():
    async def scenario():
        async with asyncio.timeout(60), aiortc_peer() as peer, serving() as (url, ringing):
            peer.addTrack(Tone())
            peer.addTransceiver("video")
            channel = peer.createDataChannel("chat")
            await peer.setLocalDescription()
            picking = asyncio.create_task(pick_up(ringing))
            async with httpx.AsyncClient(trust_env=False, verify=False, timeout=None) as client:
                reply = await client.post(url, content=peer.localDescription.sdp)
                await peer.setRemoteDescription(RTCSessionDescription(reply.text, "answer"))
                agent = await picking
                await until(lambda: channel.readyState == "open")
                await agent.play(25)
                assert await tone_heard_by(peer.getReceivers()[0]) == pytest.approx(440, abs=5)
                await client.delete(httpx.URL(url).join(reply.headers["Location"]))
            return agent

    agent = asyncio.run(scenario())
    assert agent.inbound.hung_up and pitch(agent.heard()[0]) == pytest.approx(600, abs=50)
