"""The path to the far end: ICE, DTLS over it, and SCTP over that."""

import asyncio
import contextlib
from collections.abc import Callable

from aiortc import RTCSctpCapabilities

from linesim.transports.connection import CallFailed
from linesim.transports.webrtc import hooks, sdp

_QUIET_S = 1.0
_CHECKS_MISSED = 2
_CLOSE_S = 2.0  # a TURN server that has gone never confirms the release


class Peer:
    def __init__(self, on_stop: Callable[[hooks.Stop], None]) -> None:
        self.ice = hooks.Ice()
        self.dtls = hooks.Dtls(self.ice, on_stop)
        self.sctp = hooks.Sctp(self.dtls, sdp.SCTP_PORT)
        self._on_stop = on_stop
        self._remote: sdp.Remote | None = None

    async def gather(self, addresses: list[str]) -> None:
        for address in addresses:
            await self.ice.gather_host(address)

    def local(self, ssrc: int) -> sdp.Local:
        gatherer = self.ice.iceGatherer
        if not (candidates := gatherer.getLocalCandidates()):
            raise CallFailed("no UDP port could be opened for audio. Check ice_addresses.", "connect")
        fingerprint = self.dtls.getLocalParameters().fingerprints[0]
        return sdp.Local(gatherer.getLocalParameters(), candidates, fingerprint, ssrc)

    async def connect(self, remote: sdp.Remote) -> None:
        self._remote = remote
        for candidate in remote.candidates:
            await self.ice.addRemoteCandidate(candidate)
        if remote.candidates:  # with none, the far end may still find us (RFC 8445, section 7.3.1.3)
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
        """Why it has not connected."""
        if self.ice.state == "completed":
            return CallFailed(
                "the far end was reached, but the DTLS handshake failed. "
                "Check that its certificate matches the fingerprint in its SDP.",
                "answer",
            )
        theirs = list(dict.fromkeys(each.ip for each in self._remote.candidates)) if self._remote else []
        where = f"at {', '.join(theirs[:4])}" if theirs else "since its SDP names no IP address for UDP"
        return CallFailed(
            f"ICE failed: audio cannot reach the far end {where}. "
            "Let UDP through the firewall, or set stun, turn or ice_addresses.",
            "answer",
        )

    async def watch(self) -> None:
        """Finds out in about 6 s that the far end has gone. In aioice's 30 s it would pass for a mute agent."""
        missed = 0
        while missed < _CHECKS_MISSED:
            before = self.dtls.datagrams
            await asyncio.sleep(_QUIET_S)
            there = self.dtls.datagrams > before or await self.ice.responds() or self.dtls.datagrams > before
            missed = 0 if there else missed + 1
        self._on_stop("lost")

    async def close(self) -> None:
        await self.sctp.stop()
        await self.dtls.stop()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_S):
                await self.ice.stop()
