"""The data channel as Pipecat's SmallWebRTC uses it: pings, `peerLeft`, and RTVI."""

import asyncio
import contextlib
import json
from collections.abc import Callable

from aiortc import RTCDataChannel

from linesim.transports.connection import Inbound
from linesim.transports.webrtc.messages import PEER_LEFT, RTVI_LABEL, Json, json_object, part, rtvi
from linesim.transports.webrtc.rtvi import RtviLog
from linesim.transports.webrtc.sdp import MAX_MESSAGE_BYTES

_PING_S = 1.0  # Pipecat stops speaking after 3 s without one
_FLUSH_S = 2.0
_RTVI_VERSION = "2.0.0"
_MAX_WAITING = 100


class Channel:
    """What both ends do. The answering end also takes key presses."""

    def __init__(
        self, channel: RTCDataChannel, inbound: Inbound, on_left: Callable[[], None], trace: bool
    ) -> None:
        self._channel, self._inbound, self._on_left, self._trace = channel, inbound, on_left, trace
        self._waiting: list[str] = []
        self._left = False
        channel.on("open", self._send_waiting)
        channel.on("message", self._receive)

    def send(self, message: Json) -> None:
        if len(self._waiting) < _MAX_WAITING:
            self._waiting.append(json.dumps(message))
        self._send_waiting()

    async def leave(self) -> None:
        if not self._inbound.ended.is_set():
            self.send(PEER_LEFT)
            await asyncio.sleep(0)  # aiortc sends from a task

    def _send_waiting(self) -> None:
        while self._waiting and self._channel.readyState == "open":
            text = self._waiting.pop(0)
            self._channel.send(text)
            if self._trace:
                self._inbound.trace("sent", text)

    def _receive(self, text: str | bytes) -> None:
        message = json_object(text) if len(text) <= MAX_MESSAGE_BYTES else None
        if message is None:
            self._unreadable(text)
        elif message.get("label") == RTVI_LABEL:
            self._rtvi(message)
        elif message.get("type") == "signalling" and part(message, "message").get("type") == "peerLeft":
            if self._trace:
                self._inbound.trace("received", json.dumps(PEER_LEFT))
            self._left = True
            self._on_left()

    def _unreadable(self, text: str | bytes) -> None:
        """A client's pings are not JSON."""

    def _rtvi(self, message: Json) -> None:
        buttons = part(message, "data").get("buttons")
        if message.get("type") == "dtmf" and isinstance(buttons, list):
            for button in buttons:
                self._inbound.pressed(button if isinstance(button, str) else "")


class ClientChannel(Channel):
    def __init__(
        self, channel: RTCDataChannel, inbound: Inbound, on_left: Callable[[], None], trace: bool
    ) -> None:
        super().__init__(channel, inbound, on_left, trace)
        self.log = RtviLog(inbound)
        self._flush = rtvi("linesim-flush")
        self._flushed = False
        self._settled = asyncio.Event()
        self._presses: list[str] = []
        self._finished = False
        channel.on("close", self._settled.set)
        self.send(rtvi("client-ready", version=_RTVI_VERSION, about={"library": "linesim"}))

    async def ping(self) -> None:
        while True:
            if self._channel.readyState == "open" and not self._channel.bufferedAmount:
                self._channel.send("ping")
            await asyncio.sleep(_PING_S)

    def press(self, digit: str) -> None:
        message = rtvi("dtmf", buttons=[digit])
        self._presses = [*self._presses[-_MAX_WAITING:], message["id"]]
        self.send(message)

    async def leave(self) -> None:
        """A client hangs up by closing DTLS. Pipecat takes no `peerLeft` from one, and would log an error."""
        await self._catch_up()
        self._finished = True
        if not (self._left or self._flushed):
            self.log.doubt("the data channel ended with no sign that all of its messages had arrived.")
        if self._presses and not self.log.spoken:
            self._inbound.warn(
                "Keys were pressed as RTVI messages, but the bot speaks no RTVI and missed them."
            )
        self.log.finish()

    async def _catch_up(self) -> None:
        """RTVI refuses a message of an unknown type. The channel is ordered, so the refusal follows all before it."""
        if self.log.spoken and not self._inbound.ended.is_set():
            self.send(self._flush)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FLUSH_S):
                    await self._settled.wait()

    def _unreadable(self, text: str | bytes) -> None:
        if text[:4] not in ("ping", "pong"):
            self.log.doubt(
                f"a message on the data channel is not JSON, or is over {MAX_MESSAGE_BYTES >> 10} kB."
            )

    def _rtvi(self, message: Json) -> None:
        if message.get("id") == self._flush["id"]:
            self._flushed = True
            self._settled.set()
        elif message.get("type") == "error-response" and message.get("id") in self._presses:
            self._inbound.warn(
                "The bot refused a key press. Pipecat takes 0-9, * and # only, and an old one none."
            )
        elif not self._finished:
            self.log.take(message)
