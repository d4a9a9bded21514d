"""Carries pickled messages between two processes, in batches, because waking the other process is the main cost."""

import asyncio
import pickle
from typing import Any

from linesim.clock import now

_LENGTH_BYTES = 4


class MessageChannel:
    """Carries messages in both directions over a socket, in the order in which they were sent."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._unsent: list[bytes] = []
        self._timer: asyncio.TimerHandle | None = None

    def send(self, message: object, within_s: float = 0) -> None:
        """Pickle the message now, and write it within that time, together with all that are waiting by then."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._unsent += len(data).to_bytes(_LENGTH_BYTES), data
        due = now() + within_s
        if self._timer is None or due < self._timer.when():
            self._cancel_timer()
            self._timer = asyncio.get_running_loop().call_at(due, self._flush)

    async def receive(self) -> Any:
        """Return the next message, or None once the other side has gone."""
        try:
            size = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            return pickle.loads(await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        self._cancel_timer()
        pieces, self._unsent = self._unsent, []
        if pieces and not self._writer.is_closing():
            self._writer.write(b"".join(pieces))

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
