"""The data channel as Pipecat's SmallWebRTC uses it, with RTVI in it."""

import asyncio
import json
from collections.abc import Callable

from aiortc import RTCDataChannel

from linesim.transports.agent_log.in_call import InCallLog
from linesim.transports.agent_log.parse import dig, load_json
from linesim.transports.agent_log.rtvi import Json
from linesim.transports.connection import Inbound
from linesim.transports.rtvi import RTVI_LABEL, RtviClient
from linesim.transports.webrtc.sdp import MAX_MESSAGE_BYTES

PEER_LEFT = {"type": "signalling", "message": {"type": "peerLeft"}}

_PING_S = 1.0  # Pipecat stops speaking after 3 s without a ping.
_MAX_WAITING = 100


class DataChannel:
    """The data channel at either end. The answering end also takes key presses from it."""

    def __init__(
        self, channel: RTCDataChannel, inbound: Inbound, on_left: Callable[[], None], trace: bool
    ) -> None:
        self._channel, self._inbound, self._on_left, self._trace = channel, inbound, on_left, trace
        self._waiting: list[str] = []
        channel.on("open", self._send_waiting)
        channel.on("message", self._receive)

    def send(self, message: Json) -> None:
        if len(self._waiting) < _MAX_WAITING:
            self._waiting.append(json.dumps(message))
        self._send_waiting()

    async def leave(self) -> None:
        if not self._inbound.ended.is_set():
            self.send(PEER_LEFT)
            await asyncio.sleep(0)  # aiortc sends from a task, which needs a turn of the loop.

    def release(self) -> None:
        """Break the reference cycles, once the call is over."""
        self._channel.remove_all_listeners()

    def _send_waiting(self) -> None:
        while self._waiting and self._channel.readyState == "open":
            text = self._waiting.pop(0)
            self._channel.send(text)
            if self._trace:
                self._inbound.trace("sent", text)

    def _receive(self, text: str | bytes) -> None:
        message = json_object(text) if len(text) <= MAX_MESSAGE_BYTES else None
        if message is None:
            self._handle_unreadable(text)
        elif message.get("label") == RTVI_LABEL:
            self._handle_rtvi(message)
        elif message.get("type") == "signalling" and dig(message, "message", "type") == "peerLeft":
            self._handle_peer_left()

    def _handle_peer_left(self) -> None:
        if self._trace:
            self._inbound.trace("received", json.dumps(PEER_LEFT))
        self._on_left()

    def _handle_unreadable(self, text: str | bytes) -> None:
        """Ignore the message, since a client's pings are not JSON."""

    def _handle_rtvi(self, message: Json) -> None:
        buttons = dig(message, "data", "buttons")
        if message.get("type") == "dtmf" and isinstance(buttons, list):
            for button in buttons:
                self._inbound.pressed(button if isinstance(button, str) else "")


class ClientChannel(DataChannel):
    """The data channel at the caller's end, which pings the bot, presses keys and collects the log."""

    def __init__(
        self, channel: RTCDataChannel, inbound: Inbound, on_left: Callable[[], None], trace: bool
    ) -> None:
        super().__init__(channel, inbound, on_left, trace)
        self.rtvi = RtviClient(inbound, InCallLog(inbound), self.send)
        channel.on("close", lambda: self.rtvi.settle(is_complete=False))
        self.rtvi.start()

    async def ping(self) -> None:
        while True:
            if self._channel.readyState == "open" and not self._channel.bufferedAmount:
                self._channel.send("ping")
            await asyncio.sleep(_PING_S)

    async def leave(self) -> None:
        """Finish the log. No `peerLeft` is sent: a client closes DTLS instead, and Pipecat would log an error."""
        await self.rtvi.finish()

    def release(self) -> None:
        super().release()
        del self.rtvi

    def _handle_peer_left(self) -> None:
        self.rtvi.settle(is_complete=True)
        super()._handle_peer_left()

    def _handle_unreadable(self, text: str | bytes) -> None:
        if text[:4] not in ("ping", "pong"):
            self.rtvi.log.mark_incomplete(
                f"a message on the data channel is not JSON, or is over {MAX_MESSAGE_BYTES >> 10} kB."
            )

    def _handle_rtvi(self, message: Json) -> None:
        self.rtvi.handle(message)


def json_object(text: str | bytes) -> Json | None:
    return found if isinstance(found := load_json(text), dict) else None
