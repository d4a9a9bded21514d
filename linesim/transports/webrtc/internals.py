"""Holds every use of aiortc's and aioice's private members. test_internals.py fails when one of them moves.

linesim uses their transports without `RTCPeerConnection`, whose senders and receivers bring an encoder, a decoder
thread and a jitter buffer that hides when packets arrived.
"""

import asyncio
import contextlib
import socket
import ssl
from collections import deque
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import pylibsrtp
from aioice import ice, stun, turn
from aioice.candidate import Candidate, candidate_foundation, candidate_priority
from aiortc import (
    RTCCertificate,
    RTCDtlsParameters,
    RTCDtlsTransport,
    RTCIceGatherer,
    RTCIceTransport,
    RTCSctpTransport,
)
from aiortc.rtcicetransport import parse_stun_turn_uri
from OpenSSL import SSL

from linesim.clock import now
from linesim.transports.rtp.rtcp import is_rtcp
from linesim.transports.timestamped_socket import TimestampedSocket, has_kernel_timestamps

_COMPONENT = 1  # RTCP shares RTP's component (RFC 5761).
_MAX_EARLY_PACKETS = 250

Disconnection = Literal["closed", "lost", "garbled"]
OnPacket = Callable[[bytes, float], None]
"""It is given a packet and the moment of its arrival."""


class IceServer(NamedTuple):
    """The address of a STUN or TURN server."""

    scheme: str
    host: str
    port: int
    transport: str = "udp"

    @classmethod
    def parse(cls, uri: str) -> "IceServer":
        """Raise `ValueError` if the URI is malformed."""
        return cls(**parse_stun_turn_uri(uri))


def machine_addresses() -> list[str]:
    """Return this machine's IP addresses, except loopback."""
    return ice.get_host_addresses(use_ipv4=True, use_ipv6=True)


class _CandidateProtocol(ice.StunProtocol):
    """Hands over SRTP and SRTCP as they are read, with no queue and no task between."""

    def __init__(self, agent: ice.Connection, on_srtp: OnPacket, arrival: Callable[[], float]) -> None:
        super().__init__(agent)
        self._on_srtp, self._arrival = on_srtp, arrival

    def datagram_received(self, data: bytes | str, addr: tuple[Any, ...]) -> None:
        assert isinstance(data, bytes)
        if not data or not 128 <= data[0] < 192:  # RFC 7983, section 7
            super().datagram_received(data, addr)
        elif self.receiver.is_paired(self, addr[:2]):
            self._on_srtp(data, self._arrival())


class IceTransport(RTCIceTransport):
    """Gathers each kind of candidate on request.

    aioice's own gathering skips loopback, hides why a server failed, and leaves tasks behind when it is cancelled.
    """

    on_srtp: OnPacket

    def __init__(self) -> None:
        super().__init__(RTCIceGatherer(iceServers=[]))  # None would mean a public STUN server.
        self._connection._local_candidates_start = self._connection._local_candidates_end = True

    @property
    def kernel_timestamps(self) -> bool:
        """Whether the kernel gives the arrival times on the path that was chosen. A relay has none."""
        pair = self._connection._nominated.get(_COMPONENT)
        return pair is not None and pair.local_candidate.type != "relay" and has_kernel_timestamps()

    def take_control(self) -> None:
        self._connection.ice_controlling = True

    async def gather_host(self, address: str) -> None:
        """Add a host candidate, unless the address cannot be bound."""
        agent = self._connection
        try:
            bound = _bind(address)
        except OSError:
            return
        protocol, (host, port, *_) = (
            _CandidateProtocol(agent, self.on_srtp, bound.arrival),
            bound.getsockname(),
        )
        foundation, priority = (
            candidate_foundation("host", "udp", host),
            candidate_priority(_COMPONENT, "host"),
        )
        protocol.local_candidate = Candidate(foundation, _COMPONENT, "udp", priority, host, port, "host")
        await asyncio.get_running_loop().create_datagram_endpoint(lambda: protocol, sock=bound)
        agent._protocols.append(protocol)
        agent._local_candidates.append(protocol.local_candidate)

    async def gather_reflexive(self, server: IceServer) -> None:
        """Ask from every IPv4 socket at once, and keep the first reply, since the others may have no route."""
        sockets = [p for p in self._connection._protocols if p.local_candidate.type == "host"]
        sockets = [p for p in sockets if ":" not in p.local_candidate.host]
        if not sockets:
            raise OSError("no IPv4 address")
        place = (server.host, server.port)
        asking = [asyncio.create_task(ice.server_reflexive_candidate(each, place)) for each in sockets]
        try:
            candidate, _ = await next(asyncio.as_completed(asking))
        finally:
            for task in asking:
                task.cancel()
            await asyncio.gather(*asking, return_exceptions=True)
        self._connection._local_candidates.append(candidate)

    async def gather_relayed(
        self, server: IceServer, username: str | None, password: str | None, tls: ssl.SSLContext | None
    ) -> None:
        agent = self._connection
        candidate, protocol = await ice.relayed_candidate(
            component=_COMPONENT,
            hide_related_address=False,
            protocol_factory=lambda: _CandidateProtocol(agent, self.on_srtp, now),
            turn_server=(server.host, server.port),
            turn_username=username,
            turn_password=password,
            turn_ssl=tls,  # type: ignore[arg-type]  # It reaches create_connection, which takes a context.
            turn_transport=server.transport,
        )
        agent._protocols.append(protocol)
        agent._local_candidates.append(candidate)

    def send_now(self, datagram: bytes) -> None:
        if pair := self._connection._nominated.get(_COMPONENT):
            pair.protocol.transport.sendto(datagram, pair.remote_addr)

    async def responds(self) -> bool:
        """Return whether the far end answers one consent check (RFC 7675) within 1.5 s."""
        agent = self._connection
        if (pair := agent._nominated.get(_COMPONENT)) is None:
            return False
        check, key = agent.build_request(pair, nominate=False), (agent.remote_password or "").encode()
        try:
            await pair.protocol.request(check, pair.remote_addr, integrity_key=key, retransmissions=1)
        except stun.TransactionError:
            return False
        return True


def _ignore(*arguments: object) -> None:
    pass


def _bind(address: str) -> TimestampedSocket:
    bound = TimestampedSocket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
    try:
        bound.bind((address, 0))
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, turn.UDP_SOCKET_BUFFER_SIZE)
    except OSError:
        bound.close()
        raise
    return bound


class DtlsTransport(RTCDtlsTransport):
    """Decrypts RTP and RTCP as they arrive, and hands them over. aiortc's reader sees only DTLS."""

    on_rtp: OnPacket
    on_rtcp: OnPacket

    def __init__(self, transport: IceTransport, on_stop: Callable[[Disconnection], None]) -> None:
        super().__init__(transport, [RTCCertificate.generateCertificate()])
        self.datagrams = 0
        self._on_stop = on_stop
        self._is_reading = False
        self._early: deque[tuple[bytes, float]] = deque(maxlen=_MAX_EARLY_PACKETS)
        transport.on_srtp = self._receive_srtp

    def release(self) -> None:
        """Drop the callbacks and the keys once it has stopped. aioice's own cycles would keep them in memory."""
        self.on_rtp = self.on_rtcp = self._on_stop = _ignore
        self._ssl = self._rx_srtp = self._tx_srtp = None  # type: ignore[assignment]

    def take_role(self, *, client: bool) -> None:
        self._set_role("client" if client else "server")

    def protect(self, rtp: bytes) -> bytes:
        return self._tx_srtp.protect(rtp)

    def protect_rtcp(self, rtcp: bytes) -> bytes:
        return self._tx_srtp.protect_rtcp(rtcp)

    async def start(self, remoteParameters: RTCDtlsParameters) -> None:
        await super().start(remoteParameters)
        self._is_reading = self.state == "connected"
        for _ in range(len(self._early)):
            self._receive_srtp(*self._early.popleft())

    async def stop(self) -> None:
        reader, self._is_reading = self._task, False
        await super().stop()
        if reader is not None:
            await asyncio.wait([reader])

    def _receive_srtp(self, data: bytes, arrived: float) -> None:
        self.datagrams += 1
        if not self._is_reading:  # Media may overtake our handling of the handshake's last message.
            self._early.append((data, arrived))
            return
        try:
            if is_rtcp(data):
                self.on_rtcp(self._rx_srtp.unprotect_rtcp(data), arrived)
            else:
                self.on_rtp(self._rx_srtp.unprotect(data), arrived)
        except pylibsrtp.Error:
            return
        except Exception:  # Otherwise the audio would be missing, with no reason given.
            self._is_reading = False
            self._on_stop("garbled")

    async def _recv_next(self) -> None:
        try:
            await super()._recv_next()
        except ConnectionError:
            self._is_reading = False
            in_order = self._ssl is not None and self._ssl.get_shutdown() & SSL.RECEIVED_SHUTDOWN
            self._on_stop("closed" if in_order else "lost")
            raise
        except Exception as error:  # aiortc would stop reading, with a traceback, on malformed SCTP.
            self._on_stop("garbled")
            raise ConnectionError from error
        self.datagrams += 1

    async def _send_data(self, data: bytes) -> None:
        with contextlib.suppress(ConnectionError, SSL.Error):  # SCTP sends from tasks that nobody awaits.
            await super()._send_data(data)


class SctpTransport(RTCSctpTransport):
    """Stops a far end that overruns the receive window."""

    async def _handle_data(self, data: bytes) -> None:
        await super()._handle_data(data)
        if self._advertised_rwnd < 0:  # aiortc would collect the pieces of one message without a limit.
            raise BufferError("the far end overran the receive window")
