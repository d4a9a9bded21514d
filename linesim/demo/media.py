"""The agent's ears and mouth on one call, paced by the 20 ms clock."""

import asyncio
from collections import deque
from typing import NamedTuple

import numpy as np

from linesim.audio.samples import Audio, silence
from linesim.clock import TICK_S, now
from linesim.demo.turns import TurnFinder
from linesim.line.packets import Packet
from linesim.transports.connection import Connection, Inbound

_BLOCK_PACKETS = 5
_JITTER_BUFFER_S = 0.08
_YIELD_AFTER_S = 0.85  # longer than a cough or an "mm-hm" keeps the level up


class Turn(NamedTuple):
    audio: Audio
    in_passing: bool
    """Said over the agent, and too briefly to stop it."""


class Media:
    def __init__(self, connection: Connection, inbound: Inbound) -> None:
        self.turns: asyncio.Queue[Turn] = asyncio.Queue()
        self.interruptions = 0
        self._connection = connection
        self._inbound = inbound
        self._finder = TurnFinder(inbound.track.rate)
        self._codec = connection.wire.codec
        self._encoder = self._codec.encoder()
        self._unsaid = silence(0)
        self._ready: deque[Packet] = deque()

    @property
    def caller_has_more(self) -> bool:
        return self._finder.talking_s is not None or not self.turns.empty()

    def say(self, audio: Audio) -> None:
        """Plays after whatever is still unsaid."""
        self._unsaid = np.concatenate([self._unsaid, audio.at(self._codec.rate).samples])

    def hush(self) -> None:
        self._unsaid = silence(0)
        self.interruptions += 1

    async def said_all(self) -> None:
        while len(self._unsaid):
            await asyncio.sleep(TICK_S)
        await asyncio.sleep(len(self._ready) * TICK_S)

    def tick(self, due: float) -> None:
        if self._ready:
            self._connection.send(self._ready.popleft())

    def prepare(self) -> None:
        if not self._ready:
            self._listen()
            self._render()

    def failed(self, error: Exception) -> None:
        self._inbound.end(f"the agent's audio failed: {error!r}", hung_up=False)

    def _listen(self) -> None:
        track, frame = self._inbound.track, self._finder.frame
        until = track.position(now() - _JITTER_BUFFER_S) // frame * frame
        for audio in self._finder.feed(*track.take(until)):
            self.turns.put_nowait(Turn(audio, in_passing=len(self._unsaid) > 0))
        if (self._finder.talking_s or 0) >= _YIELD_AFTER_S:
            self.hush()

    def _render(self) -> None:
        if (codec := self._connection.wire.codec) != self._codec:
            self._unsaid = Audio(self._unsaid, self._codec.rate).at(codec.rate).samples
            self._codec, self._encoder = codec, codec.encoder()
        block = silence(_BLOCK_PACKETS * codec.packet_samples)
        spoken, self._unsaid = self._unsaid[: len(block)], self._unsaid[len(block) :]
        block[: len(spoken)] = spoken
        self._ready.extend(Packet(payload, codec) for payload in self._encoder.encode(block))
