"""Reads a UDP socket, and says when each datagram arrived.

Linux notes that time itself. So it is right however busy we were, and datagrams can wait to be read in blocks.
"""

import asyncio
import contextlib
import socket
import struct
import sys
import time
from collections.abc import Callable

from linesim.transports.rtp.latch import Address

Datagram = tuple[bytes, Address, float]

_MAX_DATAGRAM = 4096
_MOST_AT_ONCE = 256  # so that a flood cannot hold up the other calls
_SO_TIMESTAMPNS = 35  # which Python does not name
_TIMESPEC = struct.Struct("ll")
_STAMP_SPACE = socket.CMSG_SPACE(_TIMESPEC.size)


class Inbox:
    def __init__(self, through: socket.socket, take: Callable[[list[Datagram]], None]) -> None:
        self._loop, self._socket, self._take = asyncio.get_running_loop(), through, take
        self.stamped = type(self._loop).time is asyncio.BaseEventLoop.time and _ask_for_stamps(through)
        """Whether the times are the kernel's. They mean nothing to an injected clock."""
        self._deferred = False
        self._waiting: list[Datagram] = []
        self._last_arrival = self._loop.time()
        self._loop.add_reader(through, self._on_readable)

    def defer(self) -> None:
        """From now on datagrams wait for `collect`."""
        if self.stamped and not self._deferred:
            self._loop.remove_reader(self._socket)
        self._deferred = True

    def collect(self) -> None:
        if self._deferred:
            waiting, self._waiting = self._read(_MOST_AT_ONCE) if self.stamped else self._waiting, []
            self._take(waiting)

    def resume(self) -> None:
        self.collect()
        if self.stamped and self._deferred:
            self._loop.add_reader(self._socket, self._on_readable)
        self._deferred = False

    def close(self) -> None:
        self._deferred, self._take = False, lambda _: None
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket)
            self._socket.close()

    def _on_readable(self) -> None:
        if not self._deferred:
            self._take(self._read(1))
        elif len(self._waiting) < _MOST_AT_ONCE:
            self._waiting += self._read(1)
        else:
            self._read(1)

    def _read(self, most: int) -> list[Datagram]:
        datagrams, receive, last = [], self._socket.recvmsg, self._last_arrival
        now = self._loop.time()
        ahead_s = time.time() - now
        with contextlib.suppress(OSError):
            for _ in range(most):
                data, notes, _, source = receive(_MAX_DATAGRAM, _STAMP_SPACE)
                arrived = now
                if notes:
                    seconds, nanoseconds = _TIMESPEC.unpack(notes[0][2])
                    arrived = seconds - ahead_s + nanoseconds * 1e-9
                # Somebody may have set the wall clock meanwhile.
                last = now if arrived > now else arrived if arrived > last else last
                datagrams.append((data, source[:2], last))
        self._last_arrival = last
        return datagrams


def _ask_for_stamps(through: socket.socket) -> bool:
    with contextlib.suppress(OSError):
        if sys.platform == "linux":
            through.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
            return True
    return False
