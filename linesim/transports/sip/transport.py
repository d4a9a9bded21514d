"""The SIP transport layer (RFC 3261, section 18): addresses, and UDP, TCP and TLS sockets."""

import asyncio
import contextlib
import errno
import os
import socket
import ssl
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, cast

from linesim.transports.rtp.udp import udp_socket
from linesim.transports.sip.message import MAX_MESSAGE_BYTES, StreamFramer
from linesim.transports.sip.syntax import Headers, SipSyntaxError, SipUri, Via, format_host_port, parse_ip

# A connected socket would report ICMP errors on any system, but would miss a BYE from another address.
# Linux reports them on an unconnected one if asked: IP_RECVERR and IPV6_RECVERR, which `socket` lacks.
_REPORT_ERRORS = {socket.AF_INET: (socket.IPPROTO_IP, 11), socket.AF_INET6: (socket.IPPROTO_IPV6, 25)}
# Any other error, such as a full buffer, only loses one datagram, which is then retransmitted.
_FATAL = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EACCES, errno.EPERM, errno.EINVAL)
_READS_AT_ONCE = 8  # Reads are kept short, so that they do not delay the 20 ms tick.
_READ_BYTES = 4096
_PORT_TRIES = 8
_MAX_UNSENT_BYTES = 1 << 18
_HANDSHAKE_TIMEOUT_S = 10
MAX_STREAMS = 512


class SipPeer(NamedTuple):
    """The IP address, port and transport of one end of a SIP hop."""

    host: str
    port: int
    transport: str = "udp"

    def __str__(self) -> str:
        return f"{format_host_port(self.host, self.port)} ({self.transport.upper()})"

    @property
    def reliable(self) -> bool:
        return self.transport != "udp"

    def uri(self, user: str) -> SipUri:
        parameters = (("transport", self.transport),) if self.reliable else ()
        return SipUri(self.host, self.port, user, parameters=parameters)


class ConnectionLost(OSError):
    """A TCP or TLS connection has ended. The message is a clause that says how."""


class UdpSocket:
    """A UDP socket for signalling, which also reports the datagrams that could not be delivered."""

    def __init__(
        self,
        host: str,
        port: int,
        on_datagram: Callable[[bytes, SipPeer], None],
        on_unreachable: Callable[[SipPeer, OSError], None],
    ) -> None:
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
        self.address = SipPeer(*self._socket.getsockname()[:2])
        # Given the socket itself, asyncio would spend system calls on describing it in an error that it ignores.
        self._loop.add_reader(self._socket.fileno(), self._read)

    def send(self, data: bytes, peer: SipPeer) -> None:
        # The first error may belong to an earlier datagram to another peer, so only a second one counts.
        if self._try_send(data, peer) and (error := self._try_send(data, peer)) and error.errno in _FATAL:
            self._loop.call_soon(self._on_unreachable, peer, error)

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket.fileno())
            self._socket.close()

    def _try_send(self, data: bytes, peer: SipPeer) -> OSError | None:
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
            self._on_datagram(data, SipPeer(*source[:2]))

    def _read_error(self) -> None:
        if sys.platform == "linux":
            try:
                _, reports, _, destination = self._socket.recvmsg(1, 512, socket.MSG_ERRQUEUE)
            except OSError:
                return
            for _, _, report in reports:
                code = int.from_bytes(report[:4], sys.byteorder)  # This is sock_extended_err.ee_errno.
                if code in _FATAL and destination:
                    self._on_unreachable(SipPeer(*destination[:2]), OSError(code, os.strerror(code)))


class StreamConnection(asyncio.BufferedProtocol):
    """One TCP or TLS connection that carries SIP messages."""

    def __init__(
        self,
        transport: str,
        on_open: Callable[["StreamConnection"], None],
        on_message: Callable[[bytes, SipPeer], None],
        on_lost: Callable[["StreamConnection", ConnectionLost], None],
    ) -> None:
        self._transport_name = transport
        self._on_open, self._on_message, self._on_lost = on_open, on_message, on_lost
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._framer = StreamFramer()
        self._close_reason = "the far end closed it"

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        # A connection that was reset immediately no longer has addresses.
        ends = (transport.get_extra_info(name) or ("", 0) for name in ("sockname", "peername"))
        self.address, self.peer = (SipPeer(end[0], end[1], self._transport_name) for end in ends)
        self._on_open(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        try:
            for message in self._framer.feed(bytes(self._buffer[:nbytes])):
                self._on_message(message, self.peer)
        except SipSyntaxError as error:
            self.close(f"what came over it is not SIP: {error}")

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_lost(self, ConnectionLost(getattr(exc, "strerror", None) or self._close_reason))

    def send(self, data: bytes) -> None:
        if self._transport.is_closing():
            return
        self._transport.write(data)
        if self._transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
            self.close("the far end stopped reading it")

    def close(self, reason: str = "linesim closed it") -> None:
        """Close without waiting for a far end that has stopped reading. All other data has already been sent."""
        if not self._transport.is_closing():
            self._close_reason = reason
            self._transport.close()
            self._transport.abort()


class TransportLayer:
    """An endpoint's UDP socket, TCP or TLS server and connections, each optional. Opening one may raise `OSError`."""

    def __init__(
        self, on_message: Callable[[bytes, SipPeer], None], on_unreachable: Callable[[SipPeer, OSError], None]
    ) -> None:
        self.closed = False
        self._on_message, self._on_unreachable = on_message, on_unreachable
        self._udp: UdpSocket | None = None
        self._tcp_server: asyncio.Server | None = None
        self._streams: dict[SipPeer, StreamConnection] = {}

    def bind(self, host: str, port: int) -> int:
        """Open the UDP socket, and return its port."""
        self._udp = UdpSocket(host, port, self._on_message, self._on_unreachable)
        return self._udp.address.port

    async def listen(self, host: str, port: int) -> int:
        """Listen on UDP and TCP. Port 0 is retried, since a port that is free for UDP may be taken for TCP."""
        for _ in range(_PORT_TRIES if port == 0 else 0):
            try:
                return await self._listen_on_both(host, port)
            except OSError as error:
                if error.errno != errno.EADDRINUSE or self._udp is None:
                    raise
                self._udp.close()
        return await self._listen_on_both(host, port)

    async def listen_for_tls(self, host: str, port: int, tls: ssl.SSLContext) -> int:
        self._tcp_server = await asyncio.get_running_loop().create_server(
            lambda: self._new_stream("tls"),
            host,
            port,
            ssl=tls,
            ssl_handshake_timeout=_HANDSHAKE_TIMEOUT_S,
            start_serving=False,
        )
        await self._tcp_server.start_serving()
        return int(self._tcp_server.sockets[0].getsockname()[1])

    async def connect(self, peer: SipPeer, tls: ssl.SSLContext | None, name: str) -> None:
        """Open a connection. With TLS, the certificate must be valid for `name`."""
        await asyncio.get_running_loop().create_connection(
            lambda: self._new_stream(peer.transport),
            peer.host,
            peer.port,
            ssl=tls,
            server_hostname=name if tls else None,
        )

    def address_for(self, peer: SipPeer) -> SipPeer:
        """Return our address towards the peer. A socket bound to every interface has several."""
        if peer in self._streams:
            return self._streams[peer].address
        if self._udp is None:
            raise ConnectionLost("the far end closed it")
        address = self._udp.address
        if address.host in ("0.0.0.0", "::"):
            with contextlib.suppress(OSError):
                return address._replace(host=probe_route(peer.host, peer.port)[0])
        return address

    def send(self, data: bytes, peer: SipPeer) -> None:
        if peer in self._streams:
            self._streams[peer].send(data)
        elif self._udp is not None and not peer.reliable:
            self._udp.send(data, peer)
        else:
            asyncio.get_running_loop().call_soon(self._on_unreachable, peer, ConnectionLost("it is closed"))

    def close(self) -> None:
        self.closed = True
        for each in (self._udp, self._tcp_server, *self._streams.values()):
            if each is not None:
                each.close()

    def release(self) -> None:
        self._udp, self._streams = None, {}
        self._on_message, self._on_unreachable = lambda *_: None, lambda *_: None

    async def _listen_on_both(self, host: str, port: int) -> int:
        port = self.bind(host, port)
        self._tcp_server = await asyncio.get_running_loop().create_server(
            lambda: self._new_stream("tcp"), host, port, start_serving=False
        )
        await self._tcp_server.start_serving()
        return port

    def _new_stream(self, transport: str) -> StreamConnection:
        return StreamConnection(transport, self._on_open, self._on_message, self._on_lost)

    def _on_open(self, stream: StreamConnection) -> None:
        if self.closed or len(self._streams) >= MAX_STREAMS:
            stream.close()
        else:
            self._streams[stream.peer] = stream

    def _on_lost(self, stream: StreamConnection, error: ConnectionLost) -> None:
        if self._streams.get(stream.peer) is stream:
            del self._streams[stream.peer]
            if not self.closed:
                self._on_unreachable(stream.peer, error)


def route_response(request: Headers, source: SipPeer) -> tuple[Headers, SipPeer]:
    """Add `received` and `rport` to the top Via, and return the headers and where responses go.

    This follows section 18.2 and RFC 3581. A response never goes to any host but the one that sent the request.
    """
    top, *others = request.get_list("Via") or [""]
    via = Via.parse(top)
    parameters = dict(via.parameters)
    symmetric = "rport" in parameters
    if symmetric:
        parameters["rport"] = str(source.port)
    if symmetric or via.host != source.host:
        parameters["received"] = source.host
    vias = [str(replace(via, parameters=tuple(parameters.items()))), *others]
    stamped = Headers((("Via", ", ".join(vias)), *request.without("Via")))
    return stamped, source if symmetric or source.reliable else source._replace(port=via.port or 5060)


def next_hop(uri: SipUri, source: SipPeer) -> SipPeer:
    """Return where to reach a far end that advertises `uri`, and whose message came from `source`.

    Behind NAT or in a container, it advertises an address that works only on its own side. In that case, and
    for a host name or another transport, `source` is used, because it is known to work.
    """
    address, seen = parse_ip(uri.host), parse_ip(source.host)
    if address is None or seen is None or address.is_unspecified or address.is_multicast:
        return source
    behind_nat = address.is_loopback != seen.is_loopback or (seen.is_global and not address.is_global)
    if behind_nat or address.version != seen.version or uri.transport != source.transport:
        return source
    return SipPeer(str(address), uri.port_or_default, source.transport)


async def resolve_host(host: str, *, prefer_ipv6: bool = False) -> str:
    """Return one IP address. IPv4 comes first, since `localhost` has both and most agents use only IPv4."""
    if address := parse_ip(host):
        return str(address)
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_DGRAM)
    except UnicodeError:
        raise OSError("it is not a host name") from None
    family = socket.AF_INET6 if prefer_ipv6 else socket.AF_INET
    return str(min(found, key=lambda entry: entry[0] != family)[4][0])


def probe_route(host: str, port: int) -> tuple[str, str]:
    """Return the source and destination addresses that a packet to the host would have. Nothing is sent."""
    with udp_socket(host) as probe:
        probe.connect((host, port))
        return probe.getsockname()[0], probe.getpeername()[0]


def is_reachable(local_host: str, remote_host: str) -> bool:
    """Return whether a socket on `local_host` can send to `remote_host`. Loopback reaches only this machine."""
    local, remote = parse_ip(local_host), parse_ip(remote_host)
    if local is None or remote is None or local.version != remote.version:
        return False
    return not local.is_loopback or remote.is_loopback or _is_local_address(remote_host)


def _is_local_address(host: str) -> bool:
    try:
        with udp_socket(host) as probe:
            probe.bind((host, 0))
    except OSError:
        return False
    return True
