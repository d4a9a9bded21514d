import asyncio

import numpy as np
import pytest

from linesim.audio.samples import silence
from linesim.audio.track import Track
from linesim.clock import TICK_S, now
from linesim.line.codecs import PCMU, linear_pcm
from linesim.transports.websocket.playout import MAX_MARKS, PlayoutQueue
from linesim.transports.websocket.signals import InvalidMessage
from tests.support import virtual
from tests.transports.websocket.ends import bare_call, mu_law, packets, tone


def onset(track):
    start = track.taken
    return track.moment(start + np.flatnonzero(np.abs(track.take(track.end)[0]) > 0.1)[0])


@pytest.mark.parametrize("seed", range(5))
def test_a_paced_stream_with_jitter_has_no_holes_and_never_starts_early(seed):
    async def scenario():
        track = Track(8000, now() - 1)
        playout, began, arrivals = PlayoutQueue(track, PCMU, print), now(), []
        sent = packets(np.concatenate([silence(4000), tone(2)]))
        for number, late_s in enumerate(np.random.default_rng(seed).uniform(0, 0.015, len(sent))):
            await asyncio.sleep(began + number * TICK_S + late_s - now())
            playout.play(sent[number].payload)
            arrivals.append(track.position(now()))
        return track.take(track.end)[0], arrivals[25]

    samples, arrival = virtual.run(scenario())
    start = np.flatnonzero(samples)[0]
    assert arrival <= start <= arrival + 120
    assert np.array_equal(samples[start:], PCMU.decoder().decode(mu_law(tone(2))))


def test_a_real_gap_stays_and_silence_that_was_queued_plays_in_full():
    async def scenario():
        async with bare_call() as (caller, agent):
            await agent.play(mu_law(tone(1)))
            await asyncio.sleep(1.1)
            assert caller.played()[1].sum() == 8000
            sent = now()
            for packet in packets(np.concatenate([silence(16_000), tone(1)])):
                await agent.play(packet.payload)
            await asyncio.sleep(4)
            return onset(caller.track) - sent

    assert virtual.run(scenario()) == pytest.approx(2, abs=0.001)


def test_our_own_stall_does_not_make_every_later_reply_late():
    async def scenario():
        async with bare_call() as (caller, agent):
            began, (quiet,) = now(), packets(silence(160))
            for number, packet in enumerate(packets(np.concatenate([silence(24_000), tone(0.2)]))):
                if number == 25:
                    asyncio.get_running_loop().stall(0.5)
                await asyncio.sleep(began + number * TICK_S - now())
                caller.connection.send(quiet)
                await agent.play(packet.payload)
            await asyncio.sleep(1)
            return onset(caller.track) - began

    assert virtual.run(scenario()) == pytest.approx(3, abs=0.001)


def test_a_mark_returns_when_its_audio_has_played_or_is_cleared():
    async def scenario():
        async with bare_call() as (caller, agent):
            began = now()
            await agent.twilio("mark", name="at once")
            for name, seconds in [("first", 1), ("second", 2), ("third", 5)]:
                await agent.play(mu_law(tone(seconds)))
                await agent.twilio("mark", name=name)
            await asyncio.sleep(1.5)
            await agent.twilio("clear")
            await agent.play(mu_law(tone(0.5)))
            await agent.twilio("mark", name="after")
            await asyncio.sleep(10)
            assert caller.track.unplayed == 6.5 * 8000 and caller.played()[1].sum() == 2 * 8000
            return [(each["mark"]["name"], round(at - began, 3)) for at, each in agent.received[2:]]

    assert virtual.run(scenario()) == [
        ("at once", 0),
        ("first", 1),
        ("second", 1.5),
        ("third", 1.5),
        ("after", 2),
    ]


def test_plivo_confirms_checkpoints_and_clears_and_refuses_another_format():
    async def scenario():
        async with bare_call("plivo") as (caller, agent):
            stream = {"streamId": agent.events("start")[0]["start"]["streamId"]}
            for rate in (8000, 16_000):
                media = {"contentType": "audio/x-mulaw", "sampleRate": rate, "payload": "AAAA" * 800}
                await agent.send({"event": "playAudio", "media": media})
            await agent.send({"event": "checkpoint", "name": "a", **stream})
            await asyncio.sleep(1)
            await agent.send({"event": "clearAudio", **stream})
            await asyncio.sleep(1)
            assert [each["event"] for _, each in agent.received] == ["start", "playedStream", "clearedAudio"]
            assert agent.received[1][0] - agent.received[0][0] == pytest.approx(0.4, abs=0.001)
            assert "8000 Hz" in caller.noted("warning")[0]

    virtual.run(scenario())


def test_frames_may_be_cut_in_the_middle_of_a_sample():
    data = b"".join(packet.payload for packet in packets(tone(0.2, 16_000), linear_pcm(16_000)))

    async def scenario():
        async with bare_call("pcm") as (caller, agent):
            for start in range(0, len(data), 333):
                await agent.send(data[start : start + 1])
                await agent.send(data[start + 1 : start + 333])
            await asyncio.sleep(1)
            samples, written = caller.played()
            return samples[written]

    assert np.array_equal(virtual.run(scenario()), linear_pcm(16_000).decoder().decode(data))


def test_the_queue_and_the_marks_are_bounded():
    async def scenario():
        track = Track(8000, now())
        playout = PlayoutQueue(track, PCMU, lambda name: None)
        for _ in range(10):
            playout.play(bytes(8000 * 60))
        for _ in range(MAX_MARKS):
            playout.mark("x")
        with pytest.raises(InvalidMessage):
            playout.mark("x")
        return track.end / 8000, track.unplayed / 8000

    assert virtual.run(scenario()) == (300, 300)
