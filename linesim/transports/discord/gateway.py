"""A bot's session on Discord's gateway (version 10), through which it enters and leaves a voice channel."""

import asyncio
import sys
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any, ClassVar

from pydantic import BaseModel

from linesim.transports.discord.context import CallContext
from linesim.transports.discord.gateway_socket import GatewayMessage, GatewaySocket, Hello
from linesim.transports.discord.guild import Guild, Named, Snowflake, User, VoiceState
from linesim.transports.discord.settings import Token
from linesim.transports.websocket.link import CloseReason

_INTENTS = 1 << 0 | 1 << 7  # These are GUILDS and GUILD_VOICE_STATES, neither of which is privileged.
_BETWEEN_LOGINS_S = 5.0  # Discord takes one login from a bot in this time, and calls the others invalid.
_ACK_PATIENCE_S = 10.0
_AUTHENTICATION_FAILED = 4004


class _Op(IntEnum):
    DISPATCH = 0
    HEARTBEAT = 1
    IDENTIFY = 2
    VOICE_STATE_UPDATE = 4
    RECONNECT = 7
    INVALID_SESSION = 9
    HELLO = 10
    HEARTBEAT_ACK = 11


class _Ready(BaseModel):
    user: User
    guilds: list[Named]


class VoiceServer(BaseModel):
    """The voice server that Discord assigned. The endpoint is None while it looks for one."""

    guild_id: Snowflake
    token: str
    endpoint: str | None = None


class Gateway(GatewaySocket):
    """Logs a bot in, and follows the voice channels of its servers."""

    title = "Discord's gateway"
    close_advice: ClassVar[Mapping[int, str]] = {
        4008: "The bot reached a rate limit.",
        4011: "The bot is in too many servers. Make a bot that is only for testing.",
    }

    def __init__(self, context: CallContext, token: Token, on_voice_state: Callable[[], None]) -> None:
        super().__init__(context)
        self.user: User | None = None
        self.guilds: dict[int, Guild] = {}
        self.awaited_guilds: set[int] = set()
        """The bot's servers that the gateway has not yet described."""
        self.voice_server: VoiceServer | None = None
        self.session_id: str | None = None
        """The id of the bot's voice session, once Discord has put it in the channel."""
        self._token, self._on_voice_state = token, on_voice_state
        self._sequence: int | None = None
        self._entered: tuple[int, int] | None = None  # These are the ids of the server and the channel.
        self._next_login: asyncio.TimerHandle | None = None

    async def log_in(self, url: str) -> User:
        await self._open(f"{url.rstrip('/')}/?v=10&encoding=json")
        await self._context.wait_until(lambda: self.user, "Discord did not log the bot in")
        assert self.user is not None
        return self.user

    def enter(self, guild_id: int, channel_id: int) -> None:
        self._entered = guild_id, channel_id
        self._send_voice_state(guild_id, str(channel_id))

    async def close(self) -> None:
        """Leave the voice channel, and log out."""
        if self._next_login is not None:
            self._next_login.cancel()
        if self._entered is not None:
            self._send_voice_state(self._entered[0], None)
            self._entered = None
        await super().close()

    def _send_voice_state(self, guild_id: int, channel_id: str | None) -> None:
        state = {"guild_id": str(guild_id), "channel_id": channel_id, "self_mute": False, "self_deaf": False}
        self._send(_Op.VOICE_STATE_UPDATE, state)

    def _identify(self) -> None:
        properties = {"os": sys.platform, "browser": "linesim", "device": "linesim"}
        self._send(_Op.IDENTIFY, {"token": self._token.value, "intents": _INTENTS, "properties": properties})

    def _send_heartbeat(self) -> None:
        self._send(_Op.HEARTBEAT, self._sequence)

    def _on_message(self, message: GatewayMessage) -> None:
        self._sequence = message.sequence or self._sequence
        match message.op:
            case _Op.DISPATCH:
                self._on_event(message.event, message.data)
            case _Op.HELLO:
                self._start_heartbeats(
                    Hello.model_validate(message.data).heartbeat_interval / 1000, _ACK_PATIENCE_S
                )
                self._identify()
            case _Op.HEARTBEAT:
                self._send_heartbeat()
            case _Op.HEARTBEAT_ACK:
                self._is_acknowledged = True
            case _Op.INVALID_SESSION if self.user is None:
                if self._next_login is not None:
                    self._next_login.cancel()
                self._next_login = asyncio.get_running_loop().call_later(_BETWEEN_LOGINS_S, self._identify)
            case _Op.INVALID_SESSION | _Op.RECONNECT:
                self._context.fail(f"{self.title} ended the bot's session. Place the call again.")

    def _on_event(self, event: str | None, data: Any) -> None:
        match event:
            case "READY":
                ready = _Ready.model_validate(data)
                self.user, self.awaited_guilds = ready.user, {guild.id for guild in ready.guilds}
            case "GUILD_CREATE":
                guild = Guild.model_validate(data)
                self.guilds.setdefault(guild.id, guild)
                self.awaited_guilds.discard(guild.id)
            case "VOICE_STATE_UPDATE":
                self._update_voice_state(VoiceState.model_validate(data))
            case "VOICE_SERVER_UPDATE":
                self._update_voice_server(VoiceServer.model_validate(data))

    def _update_voice_state(self, state: VoiceState) -> None:
        if state.guild_id not in self.guilds:
            return
        self.guilds[state.guild_id].update(state)
        if (
            self.user
            and state.user_id == self.user.id
            and (state.guild_id, state.channel_id) == self._entered
        ):
            self.session_id = self.session_id or state.session_id
        self._on_voice_state()

    def _update_voice_server(self, server: VoiceServer) -> None:
        if self._entered is None or server.guild_id != self._entered[0] or server == self.voice_server:
            return
        if self.voice_server is not None:
            self._context.fail("Discord moved the channel to another voice server. Place the call again.")
        elif server.endpoint is not None:
            self._context.hide(server.token)
            self.voice_server = server

    def _on_close(self, closed: CloseReason) -> None:
        if closed.code == _AUTHENTICATION_FAILED:
            self._context.fail(f"Discord refused the token. Check {self._token.source}.", "authenticate")
        super()._on_close(closed)

    def _describe(self, op: int, data: Any, event: str | None) -> str | None:
        """Leave out the data, which holds the token and the details of the server's other members."""
        if op in (_Op.HEARTBEAT, _Op.HEARTBEAT_ACK):
            return None
        name = event or next((each.name for each in _Op if each == op), f"opcode {op}")
        return f"gateway: {self._context.redactor.text(name[:100])}"
