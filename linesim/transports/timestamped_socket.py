"""A socket for asyncio's transports that knows when its data reached this machine, however late we read it."""

import asyncio
import contextlib
import socket
import struct
import sys
import time
from typing import Any

_SO_TIMESTAMPNS = 35  # The socket module lacks this constant.
_TIMESPEC = struct.Struct("ll")
_STAMP_SPACE = socket.CMSG_SPACE(_TIMESPEC.size)
MAX_READ = 16_384  # asyncio asks for 256 kB, which is slow to allocate and lets a flood delay other calls.


def has_kernel_timestamps() -> bool:
    """Return whether the kernel records arrival times, and the running loop keeps the real time that they fit."""
    return sys.platform == "linux" and type(asyncio.get_running_loop()).time is asyncio.BaseEventLoop.time


def enable_timestamps(sock: socket.socket) -> bool:
    """Ask for the arrival times of the socket's data, and return whether they will come. A sandbox may refuse."""
    with contextlib.suppress(OSError):
        if has_kernel_timestamps():
            sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
            return True
    return False


def _present() -> bytes:
    """Return a timestamp for data that came with none, as the first does after they are enabled."""
    return _TIMESPEC.pack(*divmod(time.time_ns(), 10**9))


class TimestampedSocket(socket.socket):
    """A non-blocking socket that keeps the kernel's timestamp of each read, or else the time of the read."""

    __slots__ = ("_has_timestamps", "_last_arrival", "_now", "timestamp")

    def __init__(self, family: int, kind: int, protocol: int = 0) -> None:
        super().__init__(family, kind, protocol)
        self._now = asyncio.get_running_loop().time
        self.timestamp = _present()
        """The timestamp of the last read, for `arrivals`."""
        self._last_arrival = self._now()
        self.setblocking(False)
        self._has_timestamps = enable_timestamps(self)

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        data, ancillary, _, _ = self.recvmsg(size if size < MAX_READ else MAX_READ, _STAMP_SPACE, flags)
        self.timestamp = ancillary[0][2] if ancillary else _present()
        return data

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        room = memoryview(buffer)[: nbytes or MAX_READ]
        count, ancillary, _, _ = self.recvmsg_into([room], _STAMP_SPACE, flags)
        self.timestamp = ancillary[0][2] if ancillary else _present()
        return count

    def recvfrom(self, size: int, flags: int = 0, /) -> tuple[bytes, Any]:
        data, ancillary, _, source = self.recvmsg(min(size, MAX_READ), _STAMP_SPACE, flags)
        self.timestamp = ancillary[0][2] if ancillary else _present()
        return data, source

    def arrival(self) -> float:
        """Return when the last byte that was read arrived, on the loop's clock, or else the present moment."""
        return self.arrivals([self.timestamp])[0] if self._has_timestamps else self._now()

    def arrivals(self, timestamps: list[bytes]) -> list[float]:
        """Return the moments of earlier reads. They are clamped, because the wall clock may have been set."""
        now, last, moments = self._now(), self._last_arrival, []
        clock_offset_s = time.time() - now
        for timestamp in timestamps:
            seconds, nanoseconds = _TIMESPEC.unpack(timestamp)
            arrived = seconds - clock_offset_s + nanoseconds * 1e-9
            moments.append(last := now if arrived > now else arrived if arrived > last else last)
        self._last_arrival = last
        return moments


async def connect_tcp(host: str, port: int) -> TimestampedSocket:
    """Connect to the first of the host's addresses that answers. Raise `OSError` if none does."""
    try:  # An IP address needs no look-up, and so no thread.
        *first, last = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        *first, last = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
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
