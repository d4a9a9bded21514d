"""A UDP socket for signalling, which also learns when a datagram could not be delivered."""

import asyncio
import contextlib
import errno
import os
import socket
import sys
from collections.abc import Callable

from linesim.transports.sip.message import MAX_MESSAGE_BYTES
from linesim.transports.sip.network import udp_socket
from linesim.transports.sip.peer import Peer

# A connected socket would report ICMP errors on any system, but would be deaf to a BYE from another address.
# Linux reports them on an unconnected one if asked: IP_RECVERR and IPV6_RECVERR, which `socket` lacks.
_REPORT_ERRORS = {socket.AF_INET: (socket.IPPROTO_IP, 11), socket.AF_INET6: (socket.IPPROTO_IPV6, 25)}
# Anything else, a full buffer for one, is a lost datagram, which a retransmission makes up for.
_FATAL = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EACCES, errno.EPERM, errno.EINVAL)
_READS_AT_ONCE = 8  # then the 20 ms tick has its turn


class UdpSocket:
    def __init__(
        self,
        host: str,
        port: int,
        on_datagram: Callable[[bytes, Peer], None],
        on_unreachable: Callable[[Peer, OSError], None],
    ) -> None:
        """Raises `OSError`."""
        self._loop = asyncio.get_running_loop()
        self._on_datagram = on_datagram
        self._on_unreachable = on_unreachable
        with contextlib.ExitStack() as cleanup:
            self._socket = cleanup.enter_context(udp_socket(host))
            self._socket.setblocking(False)
            self._socket.bind((host, port))
            cleanup.pop_all()
        if sys.platform == "linux":
            self._socket.setsockopt(*_REPORT_ERRORS[self._socket.family], 1)
        self.address = Peer(*self._socket.getsockname()[:2])
        self._loop.add_reader(self._socket, self._read)

    @property
    def closed(self) -> bool:
        return self._socket.fileno() < 0

    def send(self, data: bytes, peer: Peer) -> None:
        # The first failure may be news of an earlier datagram to someone else, so only a second one counts.
        if self._try_send(data, peer) and (error := self._try_send(data, peer)) and error.errno in _FATAL:
            self._loop.call_soon(self._on_unreachable, peer, error)

    def close(self) -> None:
        if not self.closed:
            self._loop.remove_reader(self._socket)
            self._socket.close()

    def _try_send(self, data: bytes, peer: Peer) -> OSError | None:
        try:
            self._socket.sendto(data, (peer.host, peer.port))
        except OSError as error:
            return error
        return None

    def _read(self) -> None:
        for _ in range(_READS_AT_ONCE):
            try:
                data, source = self._socket.recvfrom(MAX_MESSAGE_BYTES + 1)
            except OSError:
                self._read_error()
                return
            self._on_datagram(data, Peer(*source[:2]))

    def _read_error(self) -> None:
        if sys.platform == "linux":
            try:
                _, reports, _, destination = self._socket.recvmsg(1, 512, socket.MSG_ERRQUEUE)
            except OSError:
                return
            for _, _, report in reports:
                code = int.from_bytes(report[:4], sys.byteorder)  # struct sock_extended_err starts with it
                if code in _FATAL and destination:
                    self._on_unreachable(Peer(*destination[:2]), OSError(code, os.strerror(code)))
