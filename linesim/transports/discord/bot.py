"""One of linesim's bots: it logs in, finds the voice channel, joins it and leaves it."""

import asyncio
from collections.abc import Callable, Container, Sequence

from linesim.errors import suggest_name
from linesim.line.network import Packet
from linesim.transports.discord.context import CallContext
from linesim.transports.discord.gateway import Gateway
from linesim.transports.discord.guild import VOICE_CHANNEL, Channel, Guild, NamedT, User, matching
from linesim.transports.discord.rest import RestClient
from linesim.transports.discord.settings import Destination, Token
from linesim.transports.discord.stream import VoiceStream
from linesim.transports.discord.voice_gateway import VoiceGateway


class Bot:
    """Call `log_in`, `connect_voice` and `start_media` in that order. `close` is safe in any state."""

    user: User
    guild: Guild
    channel: Channel

    def __init__(
        self, context: CallContext, destination: Destination, token: Token, on_voice_state: Callable[[], None]
    ) -> None:
        """`on_voice_state` is called whenever anybody enters or leaves a voice channel, or is muted."""
        self._context, self._destination, self._on_voice_state = context, destination, on_voice_state
        self._name = f"the bot in {token.source}"
        context.hide(token.value)
        self.rest = RestClient(context, destination.api_url, token)
        self._gateway = Gateway(context, token, self._check_voice_state)
        self._voice: VoiceGateway | None = None
        self._stream: VoiceStream | None = None
        self._scheme = "wss"

    async def log_in(self) -> None:
        gateway, wanted = self._gateway, self._destination
        url = await self.rest.gateway_url()
        self._scheme = url.partition(":")[0]
        self.user = await gateway.log_in(url)
        if self.user.matches(wanted.member):  # Joining would take the agent's own place in the channel.
            reason = f"{self._name} is the agent itself. Make another bot for linesim, and use its token."
            raise self._context.failure(reason, "authenticate")
        await self._context.wait_until(
            lambda: not gateway.awaited_guilds or wanted.guild in map(str, gateway.guilds),
            "Discord did not describe the bot's servers",
        )
        self.guild = self._find("server", wanted.guild, list(gateway.guilds.values()))
        self.channel = self.find_channel("voice channel", wanted.channel, [VOICE_CHANNEL])

    def find_channel(self, kind: str, wanted: str, types: Container[int]) -> Channel:
        return self._find(kind, wanted, self.guild.channels_of(types))

    async def connect_voice(self, on_leave: Callable[[int], None]) -> tuple[VoiceGateway, VoiceStream]:
        """Enter the channel, and open the connections to its voice server."""
        gateway = self._gateway
        gateway.enter(self.guild.id, self.channel.id)
        await self._context.wait_until(
            lambda: gateway.session_id and gateway.voice_server,
            f'Discord did not let {self._name} into "{self.channel.name}"',
            "It needs the permissions View Channel and Connect there, and the channel must not be full.",
        )
        assert gateway.session_id is not None and gateway.voice_server is not None
        self._voice = VoiceGateway(self._context, self.user.id, self.channel.id, on_leave)
        ready = await self._voice.identify(self._scheme, gateway.voice_server, gateway.session_id)
        self._stream = VoiceStream(self._context, self._voice, ready)
        return self._voice, self._stream

    async def start_media(self) -> None:
        assert self._voice is not None and self._stream is not None
        await self._voice.select_protocol(await self._stream.discover_address())

    def shares_keys_with(self, user_id: int) -> bool:
        return self._voice is not None and self._voice.dave.shares_keys_with(user_id)

    def send(self, packet: Packet) -> None:
        if self._stream is not None:
            self._stream.send(packet)

    async def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
        await asyncio.gather(*(socket.close() for socket in (self._gateway, self._voice) if socket))

    def _find(self, kind: str, wanted: str, candidates: Sequence[NamedT]) -> NamedT:
        found = matching(wanted, candidates)
        if len(found) > 1:
            ids = ", ".join(str(each.id) for each in found)
            raise self._context.failure(f'more than one {kind} is named "{wanted}". Give its id: {ids}')
        if not found:
            hint = suggest_name(wanted, [each.name for each in candidates])
            raise self._context.failure(f'{self._name} has no {kind} with the id or name "{wanted}". {hint}')
        return found[0]

    def _check_voice_state(self) -> None:
        """Fail the call if the bot cannot be heard or cannot hear, since the agent would be blamed for that."""
        if self._gateway.session_id is None:
            return
        state = self.guild.state_of(self.user.id)
        if state.channel_id != self.channel.id:
            self._context.fail(f"somebody disconnected {self._name}, or moved it to another channel")
        elif state.mute or state.suppress or state.deaf:
            advice = "It needs the permission Speak, in a channel other than the inactive (AFK) one."
            self._context.fail(f"the server has muted or deafened {self._name}. {advice}")
        self._on_voice_state()
