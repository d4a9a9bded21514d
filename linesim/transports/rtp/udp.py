"""The UDP side of RTP: port allocation, reading with arrival times, and latching to the far end's address."""

import asyncio
import contextlib
import errno
import secrets
import socket
import struct
import time
from collections.abc import Callable
from itertools import chain

import numpy as np

from linesim.transports.rtp.batch_read import MAX_BATCH, MAX_DATAGRAM, read_waiting
from linesim.transports.timestamped_socket import enable_timestamps

SocketAddress = tuple[str, int]
Datagram = tuple[bytes, SocketAddress, float]

_IN_FLIGHT_S = 0.5
_TIMESPEC = struct.Struct("ll")
_STAMP_SPACE = socket.CMSG_SPACE(_TIMESPEC.size)


class AddressLatch:
    """Implements symmetric RTP (RFC 4961, RFC 7362): behind NAT, the far end is where it sends from."""

    def __init__(self) -> None:
        self.destination: SocketAddress | None = None
        self.source: SocketAddress | None = None
        """Only this source is accepted. While it is None, the next valid source is latched."""
        self._signalled: SocketAddress | None = None
        self._previous: SocketAddress | None = None
        self._previous_until = 0.0

    def expect(self, signalled: SocketAddress | None, moment: float) -> None:
        """Set the address from SDP. After a renegotiation, the far end may also send from a new one."""
        if signalled is None:
            return
        if self._signalled is not None:
            self._previous, self._previous_until = self.source or self._previous, moment + _IN_FLIGHT_S
            self.source = None
        if self.source is None and signalled != self._signalled:
            self.destination = signalled
        self._signalled = signalled

    def admits(self, source: SocketAddress) -> bool:
        """Always admit the address in the SDP, so that an earlier stray packet cannot lock the agent out."""
        return self.source is None or source in (self.source, self._signalled)

    def latch(self, source: SocketAddress, moment: float) -> None:
        """Latch to the source of a valid packet, unless the packet was in flight before the far end moved."""
        if source != self._previous or source == self._signalled or moment >= self._previous_until:
            self.source = self.destination = source


class DatagramReader:
    """Reads datagrams with their arrival times.

    On Linux the kernel records those times. They are then right however busy we are, so reads can be batched.
    """

    def __init__(self, sock: socket.socket, on_datagrams: Callable[[list[Datagram]], None]) -> None:
        self._loop, self._socket, self._on_datagrams = asyncio.get_running_loop(), sock, on_datagrams
        self.kernel_timestamps = enable_timestamps(sock)
        self._deferred = False
        self._queued: list[Datagram] = []
        self._last_arrival = self._loop.time()
        self._loop.add_reader(sock.fileno(), self._on_readable)

    def defer(self) -> None:
        """Leave datagrams unread from now on, until `collect` is called."""
        if self.kernel_timestamps and not self._deferred:
            self._loop.remove_reader(self._socket.fileno())
        self._deferred = True

    def collect(self) -> None:
        if self._deferred:
            queued, self._queued = self._read_all() if self.kernel_timestamps else self._queued, []
            self._on_datagrams(queued)

    def resume(self) -> None:
        self.collect()
        if self.kernel_timestamps and self._deferred:
            self._loop.add_reader(self._socket.fileno(), self._on_readable)
        self._deferred = False

    def close(self) -> None:
        self._deferred, self._on_datagrams = False, lambda _: None
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket.fileno())
            self._socket.close()

    def _on_readable(self) -> None:
        datagrams = self._read_one()
        if not self._deferred:
            self._on_datagrams(datagrams)
        elif len(self._queued) < MAX_BATCH:
            self._queued += datagrams

    def _read_one(self) -> list[Datagram]:
        arrived = now = self._loop.time()
        clock_offset_s = time.time() - now
        try:
            data, ancillary, _, source = self._socket.recvmsg(MAX_DATAGRAM, _STAMP_SPACE)
        except OSError:
            return []
        if ancillary:
            seconds, nanoseconds = _TIMESPEC.unpack(ancillary[0][2])
            arrived = seconds - clock_offset_s + nanoseconds * 1e-9
        # The time is clamped, because the wall clock may have been set meanwhile.
        self._last_arrival = min(max(arrived, self._last_arrival), now)
        return [(data, source[:2], self._last_arrival)]

    def _read_all(self) -> list[Datagram]:
        payloads, sources, times = read_waiting(self._socket)
        if not payloads:
            return []
        now = self._loop.time()
        times -= time.time() - now
        times[0] = max(times[0], self._last_arrival)
        arrivals = np.minimum(np.maximum.accumulate(times), now).tolist()
        self._last_arrival = arrivals[-1]
        return list(zip(payloads, sources, arrivals, strict=True))


def bind_port_pair(host: str, even_ports: range) -> tuple[socket.socket, socket.socket]:
    """Bind an even port for RTP and the next for RTCP (RFC 3550, section 11).

    The search starts at random, so that a call seldom receives the stray packets of the one before.
    """
    start = secrets.randbelow(len(even_ports))
    for port in chain(even_ports[start:], even_ports[:start]):
        try:
            return _bind(host, port)
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
    span = f"{even_ports[0]}-{even_ports[-1] + 1}"
    raise OSError(errno.EADDRINUSE, f"the ports {span} are used up, two for each call: widen rtp_ports")


def udp_socket(host: str) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)


def _bind(host: str, port: int) -> tuple[socket.socket, socket.socket]:
    with contextlib.ExitStack() as cleanup:
        rtp, rtcp = (cleanup.enter_context(udp_socket(host)) for _ in range(2))
        for each, number in ((rtp, port), (rtcp, port + 1)):
            each.bind((host, number))
            each.setblocking(False)
        cleanup.pop_all()
    return rtp, rtcp
