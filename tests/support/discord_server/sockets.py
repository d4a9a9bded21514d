"""The server's end of a WebSocket, which both gateways use."""

import asyncio
import contextlib
import json

from aiohttp import WSMsgType, web


class ClientSocket:
    """A subclass gives `opening()`, `handle(op, data)` and `closed()`. Binary messages have bytes as their data."""

    acknowledges = True

    async def run(self, request):
        self.request, self.socket = request, web.WebSocketResponse(compress=False, timeout=1)
        self.sequence, self._outbox = 0, asyncio.Queue()
        await self.socket.prepare(request)
        writing = asyncio.create_task(self._write_all())
        self.opening()
        try:
            async for frame in self.socket:
                if frame.type is WSMsgType.TEXT:
                    message = json.loads(frame.data)
                    self.handle(message["op"], message["d"])
                elif frame.type is WSMsgType.BINARY:
                    self.handle(frame.data[0], frame.data[1:])
        finally:
            self.closed()
            writing.cancel()
        return self.socket

    def write(self, message):
        """Sends JSON or bytes. A number closes the socket with that code."""
        self._outbox.put_nowait(message)

    async def _write_all(self):
        while True:
            message = await self._outbox.get()
            with contextlib.suppress(ConnectionError):
                if isinstance(message, int):
                    await self.socket.close(code=message)
                elif isinstance(message, bytes):
                    await self.socket.send_bytes(message)
                else:
                    await self.socket.send_json(message)
