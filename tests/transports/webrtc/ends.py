"""Calls between two ends on loopback, with plain packets and no line."""

import asyncio
import contextlib
from dataclasses import dataclass, field

import numpy as np
import pytest

from linesim.clock import TICK_S, now
from linesim.config.agent import AgentConfig
from linesim.line.network import Packet
from linesim.transports.connection import CallFailed, Connection, Inbound, Target
from linesim.transports.webrtc.outgoing import WebRtcCall
from linesim.transports.webrtc.server import WebRtcServer

RATE = 16_000


@dataclass
class End:
    call: Connection
    notes: list = field(default_factory=list)

    def __post_init__(self):
        self.inbound = Inbound(RATE, lambda kind, facts: self.notes.append((kind, facts.get("text"))))

    def noted(self, kind):
        return "\n".join(text for each, text in self.notes if each == kind)

    async def play(self, count, level=0.2, lost=(), delays=None):
        """Sends that many packets of a tone, one on each tick."""
        codec, start = self.call.wire.codec, now()
        times = np.arange(count * codec.packet_samples) / codec.rate
        payloads = codec.encoder().encode((level * np.sin(2 * np.pi * 440 * times)).astype(np.float32))
        for number, payload in enumerate(payloads):
            self.call.send(Packet(payload, codec, number in lost, (delays or {}).get(number, 0.0)))
            await asyncio.sleep(start + (number + 1) * TICK_S - now())

    def heard(self):
        """The samples so far, and which of them came."""
        return self.inbound.track.take(self.inbound.track.end)


def target(url, codec=None, timeout_s=30.0, **settings):
    return Target(f"webrtc+{url}", "call-7", codec, timeout_s, AgentConfig(**settings), trace=True)


@contextlib.asynccontextmanager
async def calling(wanted):
    caller = End(WebRtcCall(wanted))
    try:
        await caller.call.open(caller.inbound)
        yield caller
    finally:
        await caller.call.close()


async def failure(wanted):
    with pytest.raises(CallFailed) as caught:
        async with calling(wanted):
            pass
    return caught.value


@contextlib.asynccontextmanager
async def serving():
    """Yields the URL, and a queue of the calls that ring."""
    ringing = asyncio.Queue()
    server = await WebRtcServer.listen("127.0.0.1", 0, ringing.put_nowait)
    try:
        yield f"http://127.0.0.1:{server.port}/api/offer", ringing
    finally:
        await server.close()


async def pick_up(ringing):
    agent = End(await ringing.get())
    await agent.call.open(agent.inbound)
    return agent


@contextlib.asynccontextmanager
async def both_ends(codec=None, **settings):
    async with serving() as (url, ringing):
        picking = asyncio.create_task(pick_up(ringing))
        async with calling(target(url, codec, **settings)) as caller:
            yield caller, await picking


async def until(condition, limit_s=30):
    async with asyncio.timeout(limit_s):
        while not condition():
            await asyncio.sleep(TICK_S)


def pitch(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples)


def other_tasks():
    return asyncio.all_tasks() - {asyncio.current_task()}
