"""Holds every use of aiortc's and aioice's private members. test_internals.py fails when one of them moves.

linesim uses their transports without `RTCPeerConnection`, whose senders and receivers bring an encoder, a decoder
thread and a jitter buffer that hides when packets arrived.
"""

import asyncio
import contextlib
import ssl
from collections.abc import Callable
from typing import Literal, NamedTuple

from aioice import ice, stun
from aiortc import RTCCertificate, RTCDtlsTransport, RTCIceGatherer, RTCIceTransport, RTCSctpTransport
from aiortc.rtcicetransport import parse_stun_turn_uri
from OpenSSL import SSL

_COMPONENT = 1  # RTCP shares RTP's component (RFC 5761).

Disconnection = Literal["closed", "lost", "garbled"]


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


class IceTransport(RTCIceTransport):
    """Gathers each kind of candidate on request.

    aioice's own gathering skips loopback, hides why a server failed, and leaves tasks behind when it is cancelled.
    """

    def __init__(self) -> None:
        super().__init__(RTCIceGatherer(iceServers=[]))  # None would mean a public STUN server.
        self._connection._local_candidates_start = self._connection._local_candidates_end = True

    def take_control(self) -> None:
        self._connection.ice_controlling = True

    async def gather_host(self, address: str) -> None:
        """Add a host candidate, unless the address cannot be bound."""
        agent = self._connection
        agent._local_candidates += await agent.get_component_candidates(_COMPONENT, [address])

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
            protocol_factory=lambda: ice.StunProtocol(agent),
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


class DtlsTransport(RTCDtlsTransport):
    """Hands over RTP and RTCP as soon as they are decrypted, before aiortc's router can drop any."""

    on_rtp: Callable[[bytes], None]
    on_rtcp: Callable[[bytes], None]

    def __init__(self, transport: IceTransport, on_stop: Callable[[Disconnection], None]) -> None:
        super().__init__(transport, [RTCCertificate.generateCertificate()])
        self.datagrams = 0
        self._on_stop = on_stop

    def take_role(self, *, client: bool) -> None:
        self._set_role("client" if client else "server")

    def protect(self, rtp: bytes) -> bytes:
        return self._tx_srtp.protect(rtp)

    def protect_rtcp(self, rtcp: bytes) -> bytes:
        return self._tx_srtp.protect_rtcp(rtcp)

    async def stop(self) -> None:
        reader = self._task
        await super().stop()
        if reader is not None:
            await asyncio.wait([reader])

    async def _handle_rtp_data(self, data: bytes, arrival_time_ms: int) -> None:
        self.on_rtp(data)

    async def _handle_rtcp_data(self, data: bytes) -> None:
        self.on_rtcp(data)

    async def _recv_next(self) -> None:
        try:
            await super()._recv_next()
        except ConnectionError:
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
