"""Audio that is written and placed in blocks is the same as audio that is handled packet by packet."""

import asyncio
import copy
import gc
import json
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from linesim.audio.track import Track
from linesim.clock import now
from linesim.line.codecs import PCMU, linear_pcm
from linesim.line.network import PacketBlock
from linesim.transports.websocket.address import DIALECTS
from linesim.transports.websocket.playout import PlayoutQueue
from linesim.transports.websocket.signals import AudioChunk, Digits, Mark, StreamSetup
from linesim.transports.websocket.writer import MessageWriter
from tests.support import virtual
from tests.transports.websocket.ends import bare_call, mu_law, tone


@pytest.mark.parametrize("dialect", DIALECTS)
def test_messages_are_numbered_in_the_order_in_which_they_leave(dialect):
    async def scenario():
        serializer, sent, wanted = DIALECTS[dialect].carrier(StreamSetup(8000)), [], []
        plain, draws = copy.deepcopy(serializer), np.random.default_rng(0)
        writer = MessageWriter(SimpleNamespace(encode=lambda message: message, write=sent.append), serializer)
        for count in (50, 1, 100, 50):
            payloads = [draws.bytes(160) for _ in range(count)]
            writer.put(PacketBlock(payloads, PCMU, [False] * count, [0.0] * count))
            for number, payload in enumerate(payloads):
                for signal in [Digits("5"), Mark("0 1" if dialect == "jambonz" else "1")]:
                    if draws.random() < 0.05:
                        writer.send(signal)
                        wanted += plain.write(signal)
                assert writer.unsent == count - number
                writer.send_next(now())
                wanted += plain.write(AudioChunk(payload))
        writer.put(PacketBlock([bytes(160)], PCMU, [False], [0.0]))
        writer.stop()
        writer.send_next(now())
        assert writer.unsent == 1
        assert sent == [
            each if isinstance(each, bytes) else json.dumps(each, separators=",:") for each in wanted
        ]

    virtual.run(scenario())


@pytest.mark.parametrize("codec", [PCMU, linear_pcm(8000), linear_pcm(24_000)], ids=lambda codec: codec.rate)
@pytest.mark.parametrize("seed", range(3))
def test_a_block_is_placed_as_its_packets_would_be_one_by_one(codec, seed):
    async def place(flushes_each):
        track, draws, due = Track(8000, now()), np.random.default_rng(seed), now()
        playout = PlayoutQueue(track, codec, kernel_timestamps=True)
        for number in range(250):
            sound = tone(0.02, codec.rate) * (number % 50 > 35)
            (payload,), cut = codec.encoder().encode(sound), draws.choice([0, 0, 1, 33])
            due += 0.02 + draws.choice([0, 0.1, -0.1], p=[0.96, 0.03, 0.01])
            arrived, held_up_s = due + draws.uniform(0, 0.01), draws.choice([0, 0.1])
            for part in (payload[:cut], payload[cut:]):
                playout.add(part, arrived, held_up_s)
                if flushes_each:
                    playout.flush()
        return playout.sound_ends_at, *track.take(track.end)

    together, apart = virtual.run(place(False)), virtual.run(place(True))
    assert all(map(np.array_equal, together, apart)) and not together[2].all()


def test_an_ended_call_frees_its_audio_without_garbage_collection():
    async def scenario():
        async with bare_call() as (caller, agent):
            await agent.play(mu_law(tone(1)))
            await agent.twilio("mark", name="pending")
            await asyncio.sleep(0.1)
        caller.inbound.release()
        return weakref.ref(caller.track)

    gc.disable()
    try:
        assert virtual.run(scenario())() is None
    finally:
        gc.enable()
