"""Messages between linesim and its own media process, over a socket pair that nothing else can reach."""

import asyncio
import pickle
import socket
from collections import deque
from dataclasses import dataclass
from typing import Any

from linesim.audio.samples import Samples

_GATHER_S = 0.2


@dataclass(frozen=True)
class Request:
    number: int
    call_id: str
    method: str
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Answer:
    number: int
    value: Any = None
    error: Exception | None = None


@dataclass(frozen=True)
class Noise:
    number: int
    samples: Samples
    kept: tuple[int, ...]
    """The numbers that later calls may name."""


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._waiting: list[object] = []
        self._received: deque[object] = deque()

    @classmethod
    async def over(cls, end: socket.socket) -> "Channel":
        return cls(*await asyncio.open_connection(sock=end))

    def send(self, message: object) -> None:
        self._waiting.append(message)
        self._flush()

    def send_soon(self, message: object) -> None:
        """With others, and still in order. Each write wakes the other process, which costs both more than the rest."""
        if not self._waiting:
            asyncio.get_running_loop().call_later(_GATHER_S, self._flush)
        self._waiting.append(message)

    async def receive(self) -> Any:
        """None once the other side has gone."""
        try:
            if not self._received:
                size = int.from_bytes(await self._reader.readexactly(4))
                self._received.extend(pickle.loads(await self._reader.readexactly(size)))
            return self._received.popleft()
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        messages, self._waiting = self._waiting, []
        if messages and not self._writer.is_closing():
            data = pickle.dumps(messages, pickle.HIGHEST_PROTOCOL)
            self._writer.write(len(data).to_bytes(4) + data)
