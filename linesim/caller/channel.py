"""Messages between linesim and its own media process, over a socket pair that nothing else can reach."""

import asyncio
import pickle
import socket
from dataclasses import dataclass
from typing import Any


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


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def over(cls, end: socket.socket) -> "Channel":
        return cls(*await asyncio.open_connection(sock=end))

    def send(self, message: object) -> None:
        if not self._writer.is_closing():
            data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
            self._writer.write(len(data).to_bytes(4) + data)

    async def receive(self) -> Any:
        """None once the other side has gone."""
        try:
            size = int.from_bytes(await self._reader.readexactly(4))
            return pickle.loads(await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def close(self) -> None:
        self._writer.close()
