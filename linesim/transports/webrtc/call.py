"""The parts that outgoing and incoming WebRTC calls share: their life cycle, and their RTP and RTCP."""

import asyncio
import random
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any

from linesim.clock import now
from linesim.line.codecs import OPUS
from linesim.line.network import Packet, WireFormat
from linesim.transports.connection import CallFailed, Inbound
from linesim.transports.rtp.packet import DtmfFormat, DtmfSender, PayloadFormats, RtpPacket, RtpSender
from linesim.transports.rtp.receiver import RtpReceiver
from linesim.transports.rtp.rtcp import RtcpReporter, parse_reports
from linesim.transports.webrtc.internals import Disconnection
from linesim.transports.webrtc.peer import PeerConnection
from linesim.transports.webrtc.rtvi import DataChannel

REPORT_INTERVAL_S = 1.0
MAX_DIALS_A_SECOND = 30  # Signalling, ICE and DTLS take about 10 ms of CPU time for each call.
_MAX_UNREAD = 10


class WebRtcMedia:
    """Sends and receives a call's RTP and RTCP with linesim's own code. aiortc provides only the keys and the path."""

    def __init__(self, peer: PeerConnection, inbound: Inbound) -> None:
        self._peer, self._inbound = peer, inbound
        self._sender, self._dtmf = RtpSender(), DtmfSender()
        self.ssrc = self._sender.ssrc
        self._reporter = RtcpReporter(self.ssrc, inbound)
        self._receiver: RtpReceiver | None = None
        self._receiving = PayloadFormats()
        self._kernel_timestamps = False
        self._unread: list[tuple[bytes, float]] = []
        self._payload_type = 0
        self._dtmf_format: DtmfFormat | None = None
        self._closed = False
        peer.dtls.on_rtp, peer.dtls.on_rtcp = self._receive, self._read_reports

    @property
    def carries_digits(self) -> bool:
        return self._dtmf_format is not None

    def set_formats(self, sending: PayloadFormats, receiving: PayloadFormats) -> None:
        self._payload_type, self._dtmf_format = next(iter(sending.codecs)), sending.dtmf_format
        self._receiving = receiving

    def press(self, digit: str, duration_ms: int) -> None:
        if self.carries_digits:
            self._dtmf.press(digit, duration_ms)

    def send(self, packet: Packet) -> None:
        """Send a packet. A lost one is encrypted too, so that SRTP's rollover counter keeps up through any burst."""
        rtp = audio = self._sender.packetize(packet, self._payload_type)
        if self._dtmf.waiting and self._dtmf_format is not None:
            rtp = self._dtmf.replace_audio(audio, self._dtmf_format)
        self._reporter.sent(audio.timestamp, packet.codec.clock_rate, len(rtp.payload), now())
        datagram = self._peer.dtls.protect(bytes(rtp))
        if packet.lost:
            return
        if packet.delay_s > 0:
            asyncio.get_running_loop().call_later(packet.delay_s, self._transmit, datagram)
        else:
            self._transmit(datagram)

    async def report(self) -> None:
        while True:
            await asyncio.sleep(REPORT_INTERVAL_S * random.uniform(0.5, 1.5))  # RFC 3550, section 6.3.1
            self._report(leaving=False)

    def close(self) -> None:
        if self._peer.dtls.state == "connected":
            self._report(leaving=True)
        self._closed, self._inbound.collect = True, lambda: None

    def _report(self, *, leaving: bool) -> None:
        self._transmit(self._peer.dtls.protect_rtcp(self._reporter.report(now(), leaving=leaving)))

    def _transmit(self, datagram: bytes) -> None:
        if not self._closed:
            self._peer.ice.send_now(datagram)

    def _receive(self, data: bytes, arrived: float) -> None:
        if self._closed:
            return
        if self._receiver is None:  # Only now is the path known.
            self._kernel_timestamps, self._inbound.collect = self._peer.ice.kernel_timestamps, self._collect
            self._receiver = RtpReceiver(self._inbound, kernel_timestamps=self._kernel_timestamps)
            self._receiver.codecs, self._receiver.dtmf_types = self._receiving.codecs, self._receiving.digits
        self._unread.append((data, arrived))
        if (
            not (self._kernel_timestamps and self._inbound.reads_in_blocks)
            or len(self._unread) >= _MAX_UNREAD
        ):
            self._collect()

    def _collect(self) -> None:
        """Decode the packets that have come. That is faster for several together than for each as it arrives."""
        assert self._receiver is not None
        unread, self._unread = self._unread, []
        for data, arrived in unread:
            if packet := RtpPacket.parse(data):
                codec = self._receiver.codecs.get(packet.payload_type)
                self._reporter.received(packet, arrived, codec.clock_rate if codec else None)
                self._receiver.receive(packet, arrived)

    def _read_reports(self, data: bytes, arrived: float) -> None:
        for report in parse_reports(data):
            self._reporter.read(report, arrived)


class WebRtcConnection(ABC):
    """The base class of a `Connection` over WebRTC. A subclass does the signalling."""

    _far_end: str

    def __init__(self) -> None:
        self.wire = WireFormat(OPUS)
        self._inbound: Inbound | None = None
        self._peer: PeerConnection | None = None
        self._media: WebRtcMedia | None = None
        self._channel: DataChannel | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._closing: asyncio.Task[None] | None = None
        self._answered = False

    async def open(self, inbound: Inbound) -> None:
        if self._closing is None:
            self._inbound, self._peer = inbound, PeerConnection(self._on_disconnect)
            self._media = WebRtcMedia(self._peer, inbound)
            opening = self._spawn(self._open(self._peer, self._media, inbound))
            await asyncio.wait([opening])
            if not opening.cancelled():
                return opening.result()
        raise CallFailed("the call was closed before it was answered.", "answer", "local")

    def send(self, packet: Packet) -> None:
        if self._media is not None and self._answered and self._closing is None:
            self._media.send(packet)

    def press(self, digit: str, duration_ms: int) -> None:
        if self._media is not None:
            self._media.press(digit, duration_ms)

    async def close(self) -> None:
        if self._closing is None:
            self._closing = asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    @abstractmethod
    async def _open(self, peer: PeerConnection, media: WebRtcMedia, inbound: Inbound) -> None:
        """Signal and connect, and then call `_begin`."""

    async def _leave(self) -> None:
        """Tell the far end that the call is over, while the path is still open."""
        if self._channel is not None:
            await self._channel.leave()

    @abstractmethod
    async def _release(self) -> None:
        """End the signalling, once everything else is closed."""

    def _begin(self, peer: PeerConnection, media: WebRtcMedia) -> None:
        self._answered = True
        self._spawn(peer.watch())
        self._spawn(media.report())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    async def _close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        try:
            await self._leave()
        finally:
            if self._peer is not None and self._media is not None:
                self._media.close()
                await self._peer.close()
            await self._release()
            # A cancelled task and the channel's listeners refer back to the call, which has all its audio.
            self._tasks.clear()
            if self._channel is not None:
                self._channel.release()
            self._channel = None

    def _on_peer_left(self) -> None:
        self._on_disconnect("closed")

    def _on_disconnect(self, how: Disconnection) -> None:
        if self._inbound is not None and self._answered and self._closing is None:
            reason = {
                "closed": f"{self._far_end} hung up",
                "lost": f"the WebRTC connection was lost: {self._far_end} stopped responding, without hanging up",
                "garbled": f"the WebRTC connection broke: {self._far_end} sent data that could not be read",
            }[how]
            self._inbound.end(reason, hung_up=how == "closed")
