"""Real calls, in real time, with programs that we did not write."""

import asyncio
import contextlib

import numpy as np
import pytest
import soundfile

from linesim.line.codecs import PCMA, PCMU
from linesim.line.packets import Packet
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.sip.incoming import SipServer
from linesim.transports.sip.outgoing import SipCall
from tests.support.baresip import baresip
from tests.support.sipp import sipp

RATE = 8000
TONE_HZ = 700
CALL_ENDED = "Transmit:"  # heads the statistics that baresip prints after a call


def tone(seconds):
    return (0.3 * np.sin(2 * np.pi * TONE_HZ * np.arange(int(seconds * RATE)) / RATE)).astype(np.float32)


@pytest.fixture
def long_tone(tmp_path):
    soundfile.write(tmp_path / "tone.wav", tone(120), RATE, "PCM_16")
    return tmp_path / "tone.wav"


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 100))


@contextlib.asynccontextmanager
async def calling(address, codec=None):
    call, inbound = SipCall(Target(address, "call-1", codec)), Inbound(RATE)
    try:
        await call.open(inbound)
        yield call, inbound
    finally:
        await call.close()


async def hear_tone(call, inbound):
    """Sends a tone until half a second of sound has come back, and returns the pitch of that."""
    heard = np.zeros(0)
    payload = call.wire.codec.encoder().encode(tone(0.02))[0]
    while np.count_nonzero(abs(heard) > 0.05) < RATE // 2:
        call.send(Packet(payload, call.wire.codec))
        await asyncio.sleep(0.02)
        heard = np.append(heard, inbound.track.take(inbound.track.end)[0])
    return np.argmax(abs(np.fft.rfft(heard))) * RATE / len(heard)


@pytest.mark.parametrize(("its_codec", "codec"), [(None, PCMU), ("PCMA", PCMA)])
def test_we_call_baresip_and_audio_goes_both_ways(tmp_path, long_tone, its_codec, codec):
    async def scenario(peer):
        async with calling(peer.address) as (call, inbound):
            assert await hear_tone(call, inbound) == pytest.approx(TONE_HZ, abs=30)
            assert call.wire.codec is codec
            assert not inbound.ended.is_set()

    with baresip(tmp_path, plays=long_tone, codec=its_codec) as peer:
        run(scenario(peer))
        assert peer.wait_for(CALL_ENDED)
        assert "X-Linesim-Call-Id: call-1" in peer.log
        assert "BYE sip:" in peer.log
        assert "incoming rtp for 'audio' established" in peer.log


def test_baresip_hangs_up_when_its_file_ends(tmp_path):
    async def scenario(peer):
        async with calling(peer.address) as (_, inbound):
            await inbound.ended.wait()
            return inbound

    soundfile.write(tmp_path / "short.wav", tone(1), RATE, "PCM_16")
    with baresip(tmp_path, plays=tmp_path / "short.wav") as peer:
        inbound = run(scenario(peer))
    assert (inbound.hung_up, inbound.end_reason) == (True, "the agent hung up")


def test_baresip_knows_no_such_user(tmp_path, long_tone):
    async def scenario(peer):
        async with calling(peer.address.replace("agent", "nobody")):
            pass

    with baresip(tmp_path, plays=long_tone) as peer, pytest.raises(CallFailed, match=r"no such user.*404"):
        run(scenario(peer))


@pytest.mark.parametrize("who_hangs_up", ["baresip", "we"])
def test_baresip_calls_us(tmp_path, long_tone, who_hangs_up):
    async def scenario():
        ringing, inbound = asyncio.Queue(), Inbound(RATE)
        server = await SipServer.listen("127.0.0.1", 0, ringing.put_nowait)
        with baresip(tmp_path, plays=long_tone, dials=f"sip:linesim@127.0.0.1:{server.port}") as peer:
            call = await ringing.get()
            await call.open(inbound)
            assert await hear_tone(call, inbound) == pytest.approx(TONE_HZ, abs=30)
            if who_hangs_up == "baresip":
                peer.hang_up()
                await inbound.ended.wait()
            await call.close()
            await server.close()
            assert peer.wait_for(CALL_ENDED)
        assert inbound.hung_up == (who_hangs_up == "baresip")

    run(scenario())


def test_sipp_takes_our_calls_and_echoes_them(tmp_path):
    async def one(peer):
        async with calling(peer.address, "pcma") as (call, inbound):
            assert call.wire.codec is PCMU
            return await hear_tone(call, inbound)

    async def scenario(peer):
        return await asyncio.gather(*(one(peer) for _ in range(3)))

    with sipp(tmp_path, calls=3) as peer:
        assert run(scenario(peer)) == pytest.approx([TONE_HZ] * 3, abs=30)
        assert peer.verdict() == 0, peer.log


def test_sipp_calls_us(tmp_path):
    async def take(ringing):
        call, inbound = await ringing.get(), Inbound(RATE)
        await call.open(inbound)
        await inbound.ended.wait()
        await call.close()
        return inbound.hung_up

    async def scenario():
        ringing = asyncio.Queue()
        server = await SipServer.listen("127.0.0.1", 0, ringing.put_nowait)
        with sipp(tmp_path, calls=5, dials_port=server.port) as peer:
            assert await asyncio.gather(*(take(ringing) for _ in range(5))) == [True] * 5
            assert await asyncio.to_thread(peer.verdict) == 0, peer.log
        await server.close()

    run(scenario())
