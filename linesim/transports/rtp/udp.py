"""Reads a UDP socket, and says when each datagram arrived.

Linux notes that time itself. So it is right however busy we were, and datagrams can wait to be read in blocks.

Symmetric RTP (RFC 4961, RFC 7362): behind NAT, a far end is where it sends from, whatever its SDP says.

The two sockets of a stream. RFC 3550, section 11: RTP takes an even port, and RTCP the next.
"""

import asyncio
import contextlib
import errno
import secrets
import socket
import struct
import sys
import time
from collections.abc import Callable
from itertools import chain

SocketAddress = tuple[str, int]

_IN_FLIGHT_S = 0.5


class AddressLatch:
    def __init__(self) -> None:
        self.destination: SocketAddress | None = None
        self.held: SocketAddress | None = None
        """The one source that is listened to, or None while the next valid one will be taken."""
        self._named: SocketAddress | None = None
        self._former: SocketAddress | None = None
        self._former_until = 0.0

    def expect(self, named: SocketAddress | None, moment: float) -> None:
        """The far end has said where it listens. After the first time, it may also send from somewhere new."""
        if named is None:
            return
        if self._named is not None:
            self._former, self._former_until = self.held or self._former, moment + _IN_FLIGHT_S
            self.held = None
        if self.held is None and named != self._named:
            self.destination = named
        self._named = named

    def admits(self, source: SocketAddress) -> bool:
        """The address in the SDP always wins, so that a stray that came first cannot keep the agent out."""
        return self.held is None or source in (self.held, self._named)

    def take(self, source: SocketAddress, moment: float) -> None:
        """An admitted source sent a valid packet. One that was on its way before a move proves nothing."""
        if source != self._former or source == self._named or moment >= self._former_until:
            self.held = self.destination = source


Datagram = tuple[bytes, SocketAddress, float]

_MAX_DATAGRAM = 4096
_MAX_BATCH = 256  # so that a flood cannot hold up the other calls
_SO_TIMESTAMPNS = 35  # which Python does not name
_TIMESPEC = struct.Struct("ll")
_STAMP_SPACE = socket.CMSG_SPACE(_TIMESPEC.size)


class DatagramReader:
    def __init__(self, through: socket.socket, take: Callable[[list[Datagram]], None]) -> None:
        self._loop, self._socket, self._take = asyncio.get_running_loop(), through, take
        self.kernel_timestamps = type(self._loop).time is asyncio.BaseEventLoop.time and _enable_timestamps(
            through
        )
        """Whether the times are the kernel's. They mean nothing to an injected clock."""
        self._deferred = False
        self._waiting: list[Datagram] = []
        self._last_arrival = self._loop.time()
        self._loop.add_reader(through, self._on_readable)

    def defer(self) -> None:
        """From now on datagrams wait for `collect`."""
        if self.kernel_timestamps and not self._deferred:
            self._loop.remove_reader(self._socket)
        self._deferred = True

    def collect(self) -> None:
        if self._deferred:
            waiting, self._waiting = self._read(_MAX_BATCH) if self.kernel_timestamps else self._waiting, []
            self._take(waiting)

    def resume(self) -> None:
        self.collect()
        if self.kernel_timestamps and self._deferred:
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
        elif len(self._waiting) < _MAX_BATCH:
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


def _enable_timestamps(through: socket.socket) -> bool:
    with contextlib.suppress(OSError):
        if sys.platform == "linux":
            through.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
            return True
    return False


def bind_port_pair(host: str, even_ports: range) -> tuple[socket.socket, socket.socket]:
    """Starts anywhere in the range, so that a call seldom inherits the last one's stray packets."""
    start = secrets.randbelow(len(even_ports))
    for port in chain(even_ports[start:], even_ports[:start]):
        try:
            return _bind(host, port)
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
    span = f"{even_ports[0]}-{even_ports[-1] + 1}"
    raise OSError(errno.EADDRINUSE, f"the ports {span} are used up, two for each call: widen rtp_ports")


def _bind(host: str, port: int) -> tuple[socket.socket, socket.socket]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with contextlib.ExitStack() as cleanup:
        rtp, rtcp = (cleanup.enter_context(socket.socket(family, socket.SOCK_DGRAM)) for _ in range(2))
        for each, number in ((rtp, port), (rtcp, port + 1)):
            each.bind((host, number))
            each.setblocking(False)
        cleanup.pop_all()
    return rtp, rtcp
