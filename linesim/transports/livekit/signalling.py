"""The WebSocket on which a participant signals with LiveKit's server: its messages, its pings and its trace."""

import asyncio
import contextlib
import time
from typing import Any, Literal

import httpx
from google.protobuf.message import DecodeError
from livekit.protocol import models, rtc
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.livekit.rooms import Room
from linesim.transports.webrtc import sdp
from linesim.transports.websocket.client import open_socket

# Only the agent's audio is subscribed to. With no `client_protocol`, data streams come in plain chunks.
_JOIN_PATH = "/rtc?protocol=15&auto_subscribe=0"
_PING_INTERVAL_S, _PING_TIMEOUT_S = 5, 15
_UNTRACED = {None, "ping_req", "pong", "pong_resp", "speakers_changed", "connection_quality"}
_TRACED_WHOLE = {"add_track", "leave", "subscription", "subscription_response", "track_subscribed", "trickle"}


class SignallingEnded(Exception):
    """The socket can no longer be used. The error's text completes "the LiveKit server"."""


class SignalClient:
    """Sends `SignalRequest`s and receives `SignalResponse`s."""

    def __init__(self, target: Target, room: Room, inbound: Inbound) -> None:
        self._target, self._room, self._inbound = target, room, inbound
        self._socket: ClientConnection | None = None
        self._ping_interval_s, self._timeout_s = _PING_INTERVAL_S, _PING_TIMEOUT_S

    async def join(self, deadline: float) -> rtc.JoinResponse:
        """Open the socket, and return the server's first message. Raise `CallFailed` if it does not admit us."""
        url, headers = self._room.address.socket_url + _JOIN_PATH, httpx.Headers(self._room.join_headers())
        self._socket = await open_socket(self._target, url, headers, deadline, self._room.explain_status)
        try:
            response = await self.receive()
            while response.WhichOneof("message") not in ("join", "leave"):
                response = await self.receive()
        except SignallingEnded as ended:
            raise CallFailed(f"the LiveKit server {ended} before the caller had joined.", "answer") from None
        if response.HasField("leave"):
            reason = reason_name(response.leave.reason)
            raise CallFailed(f"the LiveKit server did not let the caller join ({reason}).", "answer")
        self._ping_interval_s = max(response.join.ping_interval, 0) or _PING_INTERVAL_S
        self._timeout_s = max(response.join.ping_timeout, 0) or _PING_TIMEOUT_S
        return response.join

    async def receive(self) -> rtc.SignalResponse:
        """Return the next message, or raise `SignallingEnded`. An unknown message has no field set."""
        assert self._socket is not None
        await asyncio.sleep(0)  # Messages that are already buffered would otherwise hold up the media clock.
        try:
            async with asyncio.timeout(self._timeout_s):
                data = await self._socket.recv(decode=False)
            response = rtc.SignalResponse.FromString(data)
        except ConnectionClosed:
            raise SignallingEnded("closed the connection") from None
        except TimeoutError:
            raise SignallingEnded(f"sent nothing for {self._timeout_s} s") from None
        except DecodeError:
            raise SignallingEnded("sent a message that could not be read") from None
        self._trace("received", response)
        return response

    async def send(self, **fields: Any) -> None:
        """Send a request with these fields. A socket that has closed is reported by `receive`."""
        if self._socket is not None:
            request = rtc.SignalRequest(**fields)
            with contextlib.suppress(ConnectionClosed):
                await self._socket.send(request.SerializeToString())
                self._trace("sent", request)

    async def ping(self) -> None:
        while True:
            await asyncio.sleep(self._ping_interval_s)
            await self.send(ping_req=rtc.Ping(timestamp=round(time.time() * 1000)))

    async def leave(self) -> None:
        """Say that the caller hangs up. After a connection that merely closes, the agent would wait for it."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self.send(leave=rtc.LeaveRequest(reason=models.CLIENT_INITIATED))

    async def close(self) -> None:
        if self._socket is not None:
            await self._socket.close()

    def _trace(
        self, direction: Literal["sent", "received"], message: rtc.SignalRequest | rtc.SignalResponse
    ) -> None:
        """Trace only the name of most messages, since they may hold tokens, TURN passwords or the agent's data."""
        if not self._target.trace or (kind := message.WhichOneof("message")) in _UNTRACED:
            return
        body, details = getattr(message, str(kind)), ""
        if kind in ("offer", "answer"):
            details = "\n" + sdp.without_keys(body.sdp.encode())
        elif kind in _TRACED_WHOLE:
            details = " " + self._room.redact(" ".join(str(body).split()))
        elif kind == "join":
            details = " " + self._room.redact(f"room {body.room.name}, server {body.server_info.version}")
        elif kind == "update":
            details = " " + self._room.redact(", ".join(map(_describe_participant, body.participants)))
        self._inbound.trace(direction, f"{kind}{details}")


def reason_name(reason: int) -> str:
    """Return the name of a `DisconnectReason`, or its number if it is newer than our protocol package."""
    known = models.DisconnectReason.DESCRIPTOR.values_by_number.get(reason)
    return known.name if known else f"reason {reason}"


def _describe_participant(info: models.ParticipantInfo) -> str:
    if info.state == models.ParticipantInfo.DISCONNECTED:
        return f"{info.identity} left ({reason_name(info.disconnect_reason)})"
    state = info.attributes.get("lk.agent.state", "is present")
    return f"{info.identity} {state} (tracks: {len(info.tracks)})"
