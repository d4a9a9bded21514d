"""The process that an engine runs in, seen from its call."""

import asyncio
import contextlib
import json
import socket
import sys
from collections.abc import AsyncIterator

from linesim.transports.pjsip.protocol import LINGER_S, News, Order, line

_EXIT_S = LINGER_S + 1.5


class Engine:
    def __init__(
        self, process: asyncio.subprocess.Process, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._process, self._reader, self._writer = process, reader, writer
        self.hung_up = False

    @classmethod
    async def start(cls) -> "Engine":
        """In a session of its own, so that Ctrl-C leaves it the time to hang up. Raises `OSError`."""
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as cleanup:
            cleanup.enter_context(ours)
            reader, writer = await asyncio.open_connection(sock=ours)
            cleanup.callback(writer.close)
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "linesim.transports.pjsip.engine", str(theirs.fileno())),
                pass_fds=[theirs.fileno()],
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.DEVNULL,
                start_new_session=True,
            )
            cleanup.pop_all()
        return cls(process, reader, writer)

    def tell(self, what: Order | str | None) -> None:
        if not self.hung_up:
            self._writer.write(line(what))

    async def news(self) -> AsyncIterator[News]:
        """Until the process ends."""
        with contextlib.suppress(OSError):
            while (text := await self._reader.readline()).endswith(b"\n"):
                yield News(*json.loads(text))

    def hang_up(self) -> None:
        self.hung_up = True
        with contextlib.suppress(OSError):
            self._writer.write_eof()

    async def stop(self) -> int:
        """Hangs up, and gives the exit status. A process that takes too long is killed."""
        self.hang_up()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_EXIT_S):
                return await self._process.wait()
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        return await self._process.wait()

    def close(self) -> None:
        self._writer.close()
