"""The agent's speech on its way out: a packet on each tick, or all at once where the far end queues it."""

from collections import deque
from typing import Protocol, runtime_checkable

import numpy as np

from linesim.audio.samples import Audio, silence
from linesim.clock import TICK_S, now
from linesim.line.packets import Packet
from linesim.transports.connection import Connection

_BLOCK_PACKETS = 5


class Playback(Protocol):
    @property
    def left_s(self) -> float:
        """How much is still to play."""

    def say(self, audio: Audio) -> None:
        """Plays after whatever is still unsaid."""

    def hush(self) -> None: ...

    def tick(self) -> None: ...

    def prepare(self) -> None: ...


@runtime_checkable
class _Queueing(Connection, Protocol):
    def clear(self) -> None: ...


def playback_on(connection: Connection) -> Playback:
    return _Ahead(connection) if isinstance(connection, _Queueing) else _Paced(connection)


class _Paced:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._codec = connection.wire.codec
        self._encoder = self._codec.encoder()
        self._unsaid = silence(0)
        self._ready: deque[Packet] = deque()

    @property
    def left_s(self) -> float:
        return len(self._unsaid) / self._codec.rate

    def say(self, audio: Audio) -> None:
        self._unsaid = np.concatenate([self._unsaid, audio.at(self._codec.rate).samples])

    def hush(self) -> None:
        self._unsaid = silence(0)

    def tick(self) -> None:
        if self._ready:
            self._connection.send(self._ready.popleft())

    def prepare(self) -> None:
        if self._ready:
            return
        if (codec := self._connection.wire.codec) != self._codec:
            self._unsaid = Audio(self._unsaid, self._codec.rate).at(codec.rate).samples
            self._codec, self._encoder = codec, codec.encoder()
        block = silence(_BLOCK_PACKETS * codec.packet_samples)
        spoken, self._unsaid = self._unsaid[: len(block)], self._unsaid[len(block) :]
        block[: len(spoken)] = spoken
        self._ready.extend(Packet(payload, codec) for payload in self._encoder.encode(block))


class _Ahead:
    """As agents do on a WebSocket: each sentence as soon as it is made, and nothing between replies."""

    def __init__(self, connection: _Queueing) -> None:
        self._connection = connection
        self._codec = connection.wire.codec
        self._encoder = self._codec.encoder()
        self._plays_until = now()

    @property
    def left_s(self) -> float:
        return max(self._plays_until - now(), 0)

    def say(self, audio: Audio) -> None:
        samples = audio.at(self._codec.rate).samples
        payloads = self._encoder.encode(np.pad(samples, (0, -len(samples) % self._codec.packet_samples)))
        self._plays_until = max(self._plays_until, now()) + len(payloads) * TICK_S
        for payload in payloads:
            self._connection.send(Packet(payload, self._codec))

    def hush(self) -> None:
        if self.left_s:
            self._connection.clear()
            self._plays_until = now()

    def tick(self) -> None:
        """The far end does the pacing."""

    prepare = tick
