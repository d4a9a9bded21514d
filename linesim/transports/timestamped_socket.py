"""A socket for asyncio's transports that knows when its data reached this machine, however late we read it."""

import asyncio
import socket
import struct
import sys
import time
from typing import Any

_SO_TIMESTAMPNS = 35  # The socket module lacks this constant.
_TIMESPEC = struct.Struct("ll")
_STAMP_SPACE = socket.CMSG_SPACE(_TIMESPEC.size)
_MAX_READ = 16_384  # asyncio asks for 256 kB, which is slow to allocate and lets a flood delay other calls.


def has_kernel_timestamps() -> bool:
    """Return whether the kernel records arrival times, and the running loop keeps the real time that they fit."""
    return sys.platform == "linux" and type(asyncio.get_running_loop()).time is asyncio.BaseEventLoop.time


class TimestampedSocket(socket.socket):
    """A non-blocking socket that keeps the kernel's timestamp of each read, if `has_kernel_timestamps`."""

    __slots__ = ("_ancillary", "_last_arrival", "_now")

    def __init__(self, family: int, kind: int, protocol: int = 0) -> None:
        super().__init__(family, kind, protocol)
        self._now = asyncio.get_running_loop().time
        self._ancillary: list[tuple[int, int, bytes]] = []
        self._last_arrival = self._now()
        self.setblocking(False)
        if has_kernel_timestamps():
            self.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        data, self._ancillary, _, _ = self.recvmsg(
            size if size < _MAX_READ else _MAX_READ, _STAMP_SPACE, flags
        )
        return data

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        room = memoryview(buffer)[: nbytes or _MAX_READ]
        count, self._ancillary, _, _ = self.recvmsg_into([room], _STAMP_SPACE, flags)
        return count

    def recvfrom(self, size: int, flags: int = 0, /) -> tuple[bytes, Any]:
        data, self._ancillary, _, source = self.recvmsg(min(size, _MAX_READ), _STAMP_SPACE, flags)
        return data, source

    def arrival(self) -> float:
        """Return when the last byte that was read arrived, on the loop's clock, or else the present moment."""
        moment = self._now()
        if self._ancillary:
            seconds, nanoseconds = _TIMESPEC.unpack(self._ancillary[0][2])
            waited_s = time.time() - seconds - nanoseconds * 1e-9
            if waited_s > 0:  # The time is clamped, because the wall clock may have been set meanwhile.
                moment = max(moment - waited_s, self._last_arrival)
        self._last_arrival = moment
        return moment


async def connect_tcp(host: str, port: int) -> TimestampedSocket:
    """Connect to the first of the host's addresses that answers. Raise `OSError` if none does."""
    loop = asyncio.get_running_loop()
    *first, last = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    for address in first:
        try:
            return await _connect(*address)
        except OSError:
            continue
    return await _connect(*last)


async def _connect(family: int, kind: int, protocol: int, name: str, address: Any) -> TimestampedSocket:
    connection = TimestampedSocket(family, kind, protocol)
    try:
        await asyncio.get_running_loop().sock_connect(connection, address)
    except BaseException:
        connection.close()
        raise
    return connection
