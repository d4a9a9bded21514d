"""Tests media in real time against baresip."""

import asyncio
import contextlib

import numpy as np
import pytest
import soundfile

from linesim.config.agent import AgentConfig
from linesim.line.codecs import OPUS
from linesim.line.network import Packet
from linesim.transports.connection import Inbound, Target
from linesim.transports.sip.connect import connect
from linesim.transports.sip.incoming import SipServer
from tests.support.baresip import baresip
from tests.transports.sip.harness import run_in_real_time

TONE_HZ = 700


def tone(seconds, rate):
    return (0.3 * np.sin(2 * np.pi * TONE_HZ * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def tone_file(folder, rate=8000):
    soundfile.write(folder / "tone.wav", tone(100, rate), rate, "PCM_16")
    return folder / "tone.wav"


class Talker:
    """One end of a call, which sends a tone for as long as it waits for anything."""

    def __init__(self, call):
        self.call, self.notes = call, []
        self.inbound = Inbound(8000, lambda kind, facts: self.notes.append((kind, *facts.values())))

    async def send(self, lost=False):
        codec = self.call.wire.codec
        self.call.send(Packet(codec.encoder().encode(tone(0.02, codec.rate))[0], codec, lost))
        await asyncio.sleep(0.02)

    async def until(self, happened):
        while not happened():
            assert not self.inbound.ended.is_set(), self.inbound.end_reason
            await self.send()

    async def hears_the_tone(self):
        track, heard = self.inbound.track, np.zeros(0)
        track.take(track.end)
        while np.count_nonzero(abs(heard) > 0.05) < 2000:
            await self.send()
            heard = np.append(heard, track.take(track.end)[0])
        return np.argmax(abs(np.fft.rfft(heard))) * 8000 / len(heard) == pytest.approx(TONE_HZ, abs=30)

    async def trade_digits(self, peer):
        for digit in "4#":
            self.call.press(digit, 80)
        await self.until(lambda: "'#' (end=1)" in peer.log)
        assert "'4' (end=1)" in peer.log
        for count, digit in enumerate("7*7", 1):
            await asyncio.to_thread(peer.command, "sndcode", digit)
            await self.until(lambda count=count: len(self.inbound.digits) >= count)
        await self.hears_the_tone()
        assert self.inbound.digits == "7*7"

    async def is_held_and_resumed(self, peer):
        for command, note in (("hold", "held"), ("resume", "resumed")):
            acks = peer.log.count("\nACK sip:")
            await asyncio.to_thread(peer.command, command)
            await self.until(
                lambda note=note, acks=acks: (note,) in self.notes and peer.log.count("\nACK sip:") > acks
            )
        assert await self.hears_the_tone()


@contextlib.asynccontextmanager
async def talking(call):
    talker = Talker(call)
    try:
        await call.open(talker.inbound)
        yield talker
    finally:
        await call.close()


def calling(peer, codec=None, **settings):
    return talking(connect(Target(peer.address, "call-1", codec, settings=AgentConfig(**settings))))


@pytest.mark.parametrize(("transport", "srtp"), [("udp", "required"), ("tls", None)])
def test_srtp_with_digits_both_ways_and_hold(tmp_path, transport, srtp):
    async def scenario(peer):
        async with calling(peer, srtp=srtp, ca_file=str(peer.ca_file)) as talker:
            assert await talker.hears_the_tone()
            await talker.is_held_and_resumed(peer)
            await talker.trade_digits(peer)
            assert not [note for note in talker.notes if note[0] == "warning"]

    with baresip(tmp_path, plays=tone_file(tmp_path), transport=transport, srtp=True) as peer:
        run_in_real_time(scenario(peer))
        assert "SRTP is Enabled" in peer.log and "failed to decrypt" not in peer.log


def test_baresip_calls_us_with_srtp(tmp_path):
    async def scenario():
        ringing = asyncio.Queue()
        server = await SipServer.listen("127.0.0.1", 0, ringing.put_nowait)
        dials = f"sip:linesim@127.0.0.1:{server.port}"
        with baresip(tmp_path, plays=tone_file(tmp_path), dials=dials, srtp=True) as peer:
            async with talking(await ringing.get()) as talker:
                assert await talker.hears_the_tone()
                await talker.trade_digits(peer)
            await server.close()
            assert "SRTP is Enabled" in peer.log

    run_in_real_time(scenario())


def test_opus_with_digits(tmp_path):
    async def scenario(peer):
        async with calling(peer, "opus") as talker:
            assert talker.call.wire.codec is OPUS and await talker.hears_the_tone()
            await talker.trade_digits(peer)

    with baresip(tmp_path, plays=tone_file(tmp_path, 48_000), codec="opus/48000/1") as peer:
        run_in_real_time(scenario(peer))
        assert "Set audio decoder: opus" in peer.log


def test_the_loss_that_baresip_reports_is_what_we_dropped(tmp_path):
    async def one(peer, srtp):
        async with calling(peer, srtp=srtp) as talker:
            for n in range(40):
                await talker.send(lost=n in (10, 11, 12, 20, 25, 31, 32))
            talker.inbound.far_end_lost = None  # a report that came meanwhile had seen only some
            await talker.until(lambda: talker.inbound.far_end_lost is not None)
            return talker.inbound.far_end_lost

    async def scenario(plain, secure):
        return await asyncio.gather(one(plain, "off"), one(secure, "required"))

    plays = tone_file(tmp_path)
    with baresip(tmp_path, plays=plays) as plain, baresip(tmp_path, plays=plays, srtp=True) as secure:
        assert run_in_real_time(scenario(plain, secure)) == [7, 7]
