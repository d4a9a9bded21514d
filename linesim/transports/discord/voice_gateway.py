"""A bot's session on the voice gateway (version 8), which sets up its UDP stream and its encryption."""

import time
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, Field, IPvAnyAddress

from linesim.transports.discord import cipher, dave
from linesim.transports.discord.context import CallContext
from linesim.transports.discord.gateway import VoiceServer
from linesim.transports.discord.gateway_socket import GatewayMessage, GatewaySocket, Hello
from linesim.transports.discord.guild import Snowflake
from linesim.transports.rtp.udp import SocketAddress

# Heartbeats are frequent, so that a network that has failed is noticed before the agent is blamed for silence.
_MAX_HEARTBEAT_S, _ACK_PATIENCE_S = 5.0, 3.0
_MICROPHONE = 1
_MAX_SPEAKERS = 10_000

_Ssrc = Annotated[int, Field(ge=0, lt=1 << 32)]


class _Op(IntEnum):
    IDENTIFY = 0
    SELECT_PROTOCOL = 1
    READY = 2
    HEARTBEAT = 3
    SESSION_DESCRIPTION = 4
    SPEAKING = 5
    HEARTBEAT_ACK = 6
    HELLO = 8
    CLIENT_DISCONNECT = 13


class VoiceReady(BaseModel):
    """The bot's SSRC, and the voice server's UDP address."""

    ssrc: _Ssrc
    ip: IPvAnyAddress
    port: int = Field(ge=1, le=65_535)


class _SessionDescription(BaseModel):
    secret_key: list[Annotated[int, Field(ge=0, le=255)]] = Field(
        min_length=cipher.KEY_BYTES, max_length=cipher.KEY_BYTES
    )
    dave_protocol_version: int = Field(default=0, ge=0, le=dave.MAX_VERSION)


class _Client(BaseModel):
    user_id: Snowflake
    ssrc: _Ssrc | None = None


class VoiceGateway(GatewaySocket):
    """Negotiates one bot's media, and learns which member sends each SSRC."""

    title = "Discord's voice gateway"
    close_advice: ClassVar[Mapping[int, str]] = {
        4006: "The bot's session was replaced. Check that no other program uses its token.",
        4014: "The bot was disconnected from the channel, or the channel was deleted.",
        4015: "The voice server failed. Place the call again.",
        4017: "It needs a version of end-to-end encryption (DAVE) that linesim does not have.",
        4021: "The bot reached a rate limit.",
    }

    def __init__(
        self, context: CallContext, user_id: int, channel_id: int, on_leave: Callable[[int], None]
    ) -> None:
        """`on_leave` gets the id of each member who leaves the channel."""
        super().__init__(context)
        self.ready: VoiceReady | None = None
        self.cipher: cipher.TransportCipher | None = None
        self.dave = dave.DaveMember(user_id, channel_id, self._send_dave)
        self.speakers: dict[int, int] = {}
        """The user id for each SSRC."""
        self._user_id, self._on_leave = user_id, on_leave
        self._sequence = -1
        self._is_speaking = False

    async def identify(self, scheme: str, server: VoiceServer, session_id: str) -> VoiceReady:
        await self._open(f"{scheme}://{server.endpoint}/?v=8")
        ids = {"server_id": str(server.guild_id), "user_id": str(self._user_id), "session_id": session_id}
        self._send(_Op.IDENTIFY, ids | {"token": server.token, "max_dave_protocol_version": dave.MAX_VERSION})
        await self._context.wait_until(lambda: self.ready, f"{self.title} did not accept the bot")
        assert self.ready is not None
        return self.ready

    async def select_protocol(self, public_address: SocketAddress) -> None:
        data = {"address": public_address[0], "port": public_address[1], "mode": cipher.MODE}
        self._send(_Op.SELECT_PROTOCOL, {"protocol": "udp", "data": data})
        await self._context.wait_until(
            lambda: self.cipher, f"{self.title} did not send the key for the audio"
        )
        self.set_speaking(
            True
        )  # The other members learn the bot's SSRC from this, well before its first packet.

    def set_speaking(self, is_speaking: bool) -> None:
        if self.ready is not None and is_speaking != self._is_speaking:
            self._is_speaking = is_speaking
            flags = _MICROPHONE if is_speaking else 0
            self._send(_Op.SPEAKING, {"speaking": flags, "delay": 0, "ssrc": self.ready.ssrc})

    def _send_heartbeat(self) -> None:
        self._send(_Op.HEARTBEAT, {"t": round(time.time() * 1000), "seq_ack": self._sequence})

    def _send_dave(self, op: dave.DaveOp, data: Any) -> None:
        if not isinstance(data, bytes):
            self._send(op, data)
        elif self._link is not None:
            self._link.write(self._link.encode(bytes([op]) + data))
            if self._context.target.trace:
                self._context.inbound.trace("sent", f"voice: {_name(op)}, {len(data)} bytes")

    def _on_message(self, message: GatewayMessage) -> None:
        if message.voice_sequence is not None:
            self._sequence = message.voice_sequence
        match message.op:
            case _Op.HELLO:
                interval_s = Hello.model_validate(message.data).heartbeat_interval / 1000
                self._start_heartbeats(min(interval_s, _MAX_HEARTBEAT_S), _ACK_PATIENCE_S)
            case _Op.HEARTBEAT_ACK:
                self._is_acknowledged = True
            case _Op.READY:
                self.ready = VoiceReady.model_validate(message.data)
            case _Op.SESSION_DESCRIPTION:
                description = _SessionDescription.model_validate(message.data)
                self.cipher = cipher.TransportCipher(bytes(description.secret_key))
                self.dave.start(description.dave_protocol_version)
            case _Op.SPEAKING:
                client = _Client.model_validate(message.data)
                if client.ssrc is not None and len(self.speakers) < _MAX_SPEAKERS:
                    self.speakers[client.ssrc] = client.user_id
            case _Op.CLIENT_DISCONNECT:
                self._on_leave(_Client.model_validate(message.data).user_id)
            case _:
                self.dave.on_json(message.op, message.data)

    def _on_binary(self, data: bytes) -> None:
        if len(data) < 3:
            return
        self._sequence, op, payload = int.from_bytes(data[:2]), data[2], data[3:]
        if self._context.target.trace:
            self._context.inbound.trace("received", f"voice: {_name(op)}, {len(payload)} bytes")
        try:
            self.dave.on_binary(op, payload)
        except ValueError as error:
            self._context.fail(f"the keys for end-to-end encryption (DAVE) could not be agreed: {error}")

    def _describe(self, op: int, data: Any, event: str | None) -> str | None:
        if op in (_Op.HEARTBEAT, _Op.HEARTBEAT_ACK):
            return None
        return f"voice: {_name(op)} {self._context.redactor.message(data if isinstance(data, dict) else {})}"


def _name(op: int) -> str:
    return next((each.name for each in (*_Op, *dave.DaveOp) if each == op), f"opcode {op}")
