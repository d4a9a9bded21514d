"""The path to the far end (ICE, DTLS over it, and SCTP over that), and the candidates that a caller offers."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from aioice import stun
from aiortc import RTCIceCandidate, RTCSctpCapabilities

from linesim.errors import LinesimError
from linesim.httpclient import is_loopback
from linesim.transports import web
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.sip.syntax import parse_ip, printable
from linesim.transports.webrtc import internals, sdp

_QUIET_S = 1.0
_MAX_MISSED_CHECKS = 2
_CLOSE_S = 2.0  # A TURN server that has gone never confirms the release.

_SERVER_TIMEOUT_S = 5.0
_SERVER_ERRORS = (OSError, ValueError, KeyError, stun.TransactionError)
_SUPPORTED = {"stun": {("stun", "udp")}, "turn": {("turn", "udp"), ("turn", "tcp"), ("turns", "tcp")}}
_EXAMPLES = {
    "stun": "stun:host:3478",
    "turn": "turn:host:3478, turn:host:3478?transport=tcp or turns:host:5349",
}


class PeerConnection:
    """One call's ICE, DTLS and SCTP transports."""

    def __init__(self, on_stop: Callable[[internals.Disconnection], None]) -> None:
        self.ice = internals.IceTransport()
        self.dtls = internals.DtlsTransport(self.ice, on_stop)
        self.sctp = internals.SctpTransport(self.dtls, sdp.SCTP_PORT)
        self._on_stop = on_stop
        self._remote_addresses: list[str] = []

    async def gather(self, addresses: list[str]) -> None:
        for address in addresses:
            await self.ice.gather_host(address)

    def local_description(self, ssrc: int) -> sdp.LocalDescription:
        gatherer = self.ice.iceGatherer
        if not (candidates := gatherer.getLocalCandidates()):
            raise CallFailed(
                "no UDP port could be opened for audio. Check ice_addresses.", "connect", "local"
            )
        fingerprint = self.dtls.getLocalParameters().fingerprints[0]
        return sdp.LocalDescription(gatherer.getLocalParameters(), candidates, fingerprint, ssrc)

    async def add_candidate(self, candidate: RTCIceCandidate) -> None:
        if len(self._remote_addresses) < sdp.MAX_CANDIDATES:
            self._remote_addresses.append(candidate.ip)
            await self.ice.addRemoteCandidate(candidate)

    async def connect(self, remote: sdp.RemoteTransport, *, trickle: bool = False) -> None:
        """With `trickle`, more candidates may come through `add_candidate`, so ICE never fails by itself."""
        if remote.ice.iceLite:  # RFC 8445, section 6.1.1
            self.ice.take_control()
        for candidate in remote.candidates:
            await self.add_candidate(candidate)
        # With no candidate, the far end may still find us (RFC 8445, section 7.3.1.3).
        if remote.candidates and not trickle:
            await self.ice.addRemoteCandidate(None)
        await self.ice.start(remote.ice)
        if self.ice.state == "completed":
            self.dtls.take_role(client=not remote.active)
            await self.dtls.start(remote.dtls)
        if self.dtls.state != "connected":
            raise self.failure()
        if remote.channel is not None:
            await self.sctp.start(RTCSctpCapabilities(sdp.MAX_MESSAGE_BYTES), remote.sctp_port)

    def failure(self) -> CallFailed:
        """Return the error that says why the peer has not connected."""
        if self.ice.state == "completed":
            return CallFailed(
                "the far end was reached, but the DTLS handshake failed. "
                "Check that its certificate matches the fingerprint in its SDP.",
                "answer",
            )
        theirs = list(dict.fromkeys(self._remote_addresses))
        where = f"at {', '.join(theirs[:4])}" if theirs else "since its SDP names no IP address for UDP"
        return CallFailed(
            f"ICE failed: audio cannot reach the far end {where}. "
            "Let UDP through the firewall, or set stun, turn or ice_addresses.",
            "answer",
        )

    async def watch(self) -> None:
        """Notice within about 6 s that the far end has gone. In aioice's 30 s it would look like a silent agent."""
        missed = 0
        while missed < _MAX_MISSED_CHECKS:
            before = self.dtls.datagrams
            await asyncio.sleep(_QUIET_S)
            alive = self.dtls.datagrams > before or await self.ice.responds() or self.dtls.datagrams > before
            missed = 0 if alive else missed + 1
        self._on_stop("lost")

    async def close(self) -> None:
        await self.sctp.stop()
        await self.dtls.stop()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_S):
                await self.ice.stop()
        self.dtls.release()
        self._on_stop = lambda how: None


class OfferedServer(NamedTuple):
    """A STUN or TURN server that the far end offers in its signalling."""

    uri: str
    username: str
    password: str


class CandidateGatherer:
    """Gathers a caller's ICE candidates. It contacts only the servers that the settings or the far end name."""

    def __init__(self, target: Target, url: str) -> None:
        """Raise `LinesimError` if the ICE settings are invalid."""
        self._target, self._host = target, urlsplit(url).hostname or ""
        settings = target.settings
        self._stun, self._turn = _parse_server("stun", settings.stun), _parse_server("turn", settings.turn)
        if self._turn and not (settings.turn_username and settings.turn_password):
            raise LinesimError("A TURN server needs credentials. Set turn_username and turn_password.")
        for text in settings.ice_addresses:
            if (address := parse_ip(text)) is None or address.is_unspecified or address.is_multicast:
                raise LinesimError(
                    f'ice_addresses holds "{printable(text)}". List IP addresses of this machine.'
                )

    async def run(self, peer: PeerConnection, inbound: Inbound) -> None:
        """Gather the candidates. A server that fails gives only a warning, since the call may not need it."""
        await peer.gather(await self._addresses())
        settings = self._target.settings
        if self._stun:
            await _query_server(self._stun, peer.ice.gather_reflexive(self._stun), inbound)
        if self._turn:
            tls = await web.ssl_context(self._target) if self._turn.scheme == "turns" else None
            relaying = peer.ice.gather_relayed(
                self._turn, settings.turn_username, settings.turn_password, tls
            )
            await _query_server(self._turn, relaying, inbound)

    async def add_relay(self, peer: PeerConnection, offered: Iterable[OfferedServer]) -> None:
        """Add a candidate on one of the far end's own TURN servers, unless the settings name one.

        TLS is preferred, since a relay is needed only where UDP is blocked. A failure is therefore not reported.
        """
        usable = [
            (server, each)
            for each in offered
            if (server := _usable_server("turn", each.uri))
            and (is_loopback(server.host) or not is_loopback(self._host))
        ]
        if self._turn or not usable:
            return
        server, chosen = max(usable, key=lambda pair: (pair[0].scheme == "turns", pair[0].transport == "tcp"))
        tls = await web.ssl_context(self._target) if server.scheme == "turns" else None
        with contextlib.suppress(*_SERVER_ERRORS):
            async with asyncio.timeout(_SERVER_TIMEOUT_S):
                await peer.ice.gather_relayed(server, chosen.username, chosen.password, tls)

    async def _addresses(self) -> list[str]:
        if self._target.settings.ice_addresses:
            return self._target.settings.ice_addresses
        if is_loopback(self._host):
            return ["::1", "127.0.0.1"] if ":" in self._host else ["127.0.0.1"]
        return await asyncio.get_running_loop().run_in_executor(None, internals.machine_addresses)


def _parse_server(setting: str, uri: str | None) -> internals.IceServer | None:
    if uri is None:
        return None
    if (server := _usable_server(setting, uri)) is None:
        raise LinesimError(f"The {setting} setting is not understood. Write it like {_EXAMPLES[setting]}.")
    return server


def _usable_server(kind: str, uri: str) -> internals.IceServer | None:
    try:
        server = internals.IceServer.parse(uri)
    except ValueError:
        return None
    has_valid_address = 0 < server.port < 65536 and not set(server.host) & set("/@ ")
    return server if has_valid_address and (server.scheme, server.transport) in _SUPPORTED[kind] else None


async def _query_server(server: internals.IceServer, query: Awaitable[None], inbound: Inbound) -> None:
    try:
        async with asyncio.timeout(_SERVER_TIMEOUT_S):
            await query
    except _SERVER_ERRORS as error:
        name = f"the {server.scheme[:4].upper()} server {server.host}:{server.port}"
        inbound.warn(f"{name} {_describe_failure(error)} The call goes on without it.")


def _describe_failure(error: Exception) -> str:
    if isinstance(error, stun.TransactionFailed):
        return "refused the request. Check turn_username and turn_password."
    if isinstance(error, socket.gaierror):
        return "is not known. Check its spelling, and DNS."
    if isinstance(error, ssl.SSLCertVerificationError):
        return "has a certificate that is not trusted. Name its authority in ca_file."
    return "did not answer. Check its address, and the firewall."
