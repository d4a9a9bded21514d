"""A light far end for WebRTC, which says the same thing in Opus every few seconds.

aiortc negotiates each call and does its ICE, DTLS and SRTP. The audio is encoded beforehand, and none is decoded.
"""

import asyncio
import contextlib
import socket
from collections.abc import Iterator
from pathlib import Path

import aioice.ice
import psutil
from aiohttp import web
from aiortc import RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from aiortc.rtp import RtpPacket
from aiortc.sdp import SessionDescription

from benchmarks.far_end_process import HOST, Pacer, far_end_process, serve
from benchmarks.sipp_agent import period_payloads
from linesim.line.codecs import OPUS


@contextlib.contextmanager
def webrtc_agent(folder: Path, lifetime_s: float) -> Iterator[tuple[str, psutil.Process]]:
    """Yield its address and its process."""
    with far_end_process(__name__, period_payloads(OPUS), folder, lifetime_s) as (port, process):
        yield f"webrtc+http://{HOST}:{port}/call", process


class _Call:
    """Goes around aiortc's sender and receiver, which would cost more than linesim does."""

    def __init__(self, peer: RTCPeerConnection, payloads: list[bytes]) -> None:
        (audio,) = SessionDescription.parse(peer.localDescription.sdp).media
        self._peer, self._payloads, self._sent = peer, payloads, 0
        self._packet = RtpPacket(payload_type=audio.rtp.codecs[0].payloadType, ssrc=audio.ssrc[0].ssrc)
        self._dtls = peer.getSenders()[0].transport
        self._dtls._handle_rtp_data = self._discard
        self._closing: asyncio.Task[None] | None = None

    def tick(self) -> bool:
        """Send one packet, and return whether the call goes on."""
        if self._dtls.state in ("closed", "failed"):
            self._closing = asyncio.create_task(self._peer.close())
        elif self._dtls.state == "connected":
            packet, number = self._packet, self._sent
            packet.sequence_number, packet.timestamp = number & 0xFFFF, number * 960
            packet.payload = self._payloads[number % len(self._payloads)]
            self._sent += 1
            for pair in self._dtls.transport._connection._nominated.values():
                pair.protocol.transport.sendto(
                    self._dtls._tx_srtp.protect(packet.serialize()), pair.remote_addr
                )
        return self._closing is None

    async def _discard(self, data: bytes, arrival_time_ms: int) -> None:
        pass


async def _answer_calls(listener: socket.socket, payloads: list[bytes], pacer: Pacer) -> None:
    aioice.ice.get_host_addresses = lambda **_: [HOST]  # It would offer every address but loopback.

    async def answer(request: web.Request) -> web.Response:
        peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))  # The default is a public STUN server.
        await peer.setRemoteDescription(RTCSessionDescription(await request.text(), "offer"))
        peer.getTransceivers()[0].direction = "sendrecv"
        await peer.setLocalDescription()
        pacer.add(_Call(peer, payloads).tick)
        return web.Response(status=201, text=peer.localDescription.sdp, content_type="application/sdp")

    application = web.Application()
    application.router.add_post("/call", answer)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener).start()


if __name__ == "__main__":
    serve(_answer_calls)
