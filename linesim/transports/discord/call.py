"""One call on Discord: linesim's bots join the agent's voice channel, and stay until either side leaves."""

import asyncio

from linesim.line.codecs import OPUS
from linesim.line.network import Packet, WireFormat
from linesim.transports.connection import Inbound, Target, await_dial
from linesim.transports.discord.bot import Bot
from linesim.transports.discord.context import CallContext
from linesim.transports.discord.guild import CHANNELS_WITH_MESSAGES, matching
from linesim.transports.discord.receiver import AgentReceiver
from linesim.transports.discord.settings import read_destination

_DEAFENED = (
    "the agent has deafened itself, so Discord may send it no audio. With @discordjs/voice, join with "
    "selfDeaf: false."
)
_NO_MEDIA_ADVICE = (
    "An agent on Discord sends packets only while it speaks. If it has no greeting, set `greeting: false`. "
    "Otherwise check that it does not ignore members that are bots"
)


class DiscordCall:
    """A `GroupConnection`. The call is answered once the agent is in the channel and shares keys with the bots."""

    def __init__(self, target: Target) -> None:
        self._target, self._destination = target, read_destination(target)
        has_second_bot = self._destination.aside_token is not None
        self.wire = WireFormat(OPUS, transmit=self._destination.settings.transmit, asides=has_second_bot)
        self._bots: list[Bot] = []  # The first is the caller, and the second says the asides.
        self._context: CallContext | None = None
        self._receiver: AgentReceiver | None = None
        self._agent_id: int | None = None
        self._dialling: asyncio.Task[None] | None = None
        self._is_closed = False

    async def open(self, inbound: Inbound) -> None:
        inbound.no_media_advice = _NO_MEDIA_ADVICE
        if not self._is_closed:
            self._context = CallContext(self._target, inbound)
            self._dialling = asyncio.create_task(self._dial(self._context))
        await await_dial(self._dialling)

    def send(self, packet: Packet) -> None:
        self._bots[0].send(packet)

    def send_aside(self, packet: Packet) -> None:
        self._bots[1].send(packet)

    def press(self, digit: str, duration_ms: int) -> None:
        """Discord has no events for keys, so they are sent as tones and this is never called."""

    async def close(self) -> None:
        was_closed, self._is_closed = self._is_closed, True
        if was_closed or self._context is None or self._dialling is None:
            return
        self._context.is_closing = True
        self._dialling.cancel()
        await asyncio.gather(self._dialling, return_exceptions=True)
        await asyncio.gather(*(bot.close() for bot in self._bots))

    async def _dial(self, context: CallContext) -> None:
        destination = self._destination
        for token in filter(None, [destination.token, destination.aside_token]):
            self._bots.append(Bot(context, destination, token, self._follow_agent))
        for bot in self._bots:
            await bot.log_in()
        caller = self._bots[0]
        summon_channel = caller.channel
        if (name := destination.settings.summon_channel) is not None:
            summon_channel = caller.find_channel("text channel", name, CHANNELS_WITH_MESSAGES)
        for bot in self._bots:
            voice, stream = await bot.connect_voice(self._on_leave)
            if bot is caller:
                self._receiver = AgentReceiver(context, voice, kernel_timestamps=stream.has_kernel_timestamps)
                self._receiver.agent_id = self._agent_id
                stream.on_datagram, context.inbound.collect = self._receiver.receive, self._receiver.collect
            await bot.start_media()
        await self._summon(summon_channel.id)
        await self._await_agent(context)
        context.is_answered = True

    async def _summon(self, channel_id: int) -> None:
        if (text := self._destination.settings.summon) is None:
            return
        member = self._destination.member
        agent_id = self._agent_id or (int(member) if member.isascii() and member.isdecimal() else None)
        text = text.replace("{call_id}", self._target.call_id)
        await self._bots[0].rest.post_message(channel_id, text, [agent_id] if agent_id else [])

    async def _await_agent(self, context: CallContext) -> None:
        caller, member = self._bots[0], self._destination.member
        advice = 'Check the id or name, and start the agent there or set "summon" to a message that calls it.'
        if self._destination.settings.summon is not None:
            advice = "Check the id or name, and that the agent does not ignore messages from bots."
        while not self._can_hear_agent():
            absent = f'the member "{member}" did not come to "{caller.channel.name}"'
            await context.wait_until(lambda: self._agent_id, absent, advice)
            await context.wait_until(
                lambda: self._agent_id is None or self._can_hear_agent(),
                f'the member "{member}" is in the channel, but did not join its end-to-end encryption',
                "Check that the agent is running, and that its Discord library supports DAVE.",
            )
        context.raise_failure()
        if self._agent_id is not None and caller.guild.state_of(self._agent_id).self_deaf:
            context.inbound.warn(_DEAFENED)

    def _can_hear_agent(self) -> bool:
        return self._agent_id is not None and all(bot.shares_keys_with(self._agent_id) for bot in self._bots)

    def _follow_agent(self) -> None:
        """Find the agent among the members in the channel, and notice when it leaves or the server mutes it."""
        assert self._context is not None
        caller, member = self._bots[0], self._destination.member
        if self._agent_id is None:
            ours = [bot.user.id for bot in self._bots]
            present = [user for user in caller.guild.users_in(caller.channel.id) if user.id not in ours]
            if not (found := matching(member, present)):
                return
            if len(found) > 1:
                self._context.fail(f'more than one member in the channel is named "{member}". Give the id.')
                return
            self._set_agent(found[0].id)
        assert self._agent_id is not None
        state = caller.guild.state_of(self._agent_id)
        if state.channel_id != caller.channel.id:
            self._on_leave(self._agent_id)
            if not self._context.is_answered:  # The agent may be ending the previous call, and may come back.
                self._set_agent(None)
        elif state.mute or state.suppress or state.deaf:
            self._context.fail("the server has muted or deafened the agent. Check its permission Speak.")

    def _on_leave(self, user_id: int) -> None:
        assert self._context is not None
        if user_id == self._agent_id and self._context.is_answered:
            self._context.inbound.end("the agent left the channel", hung_up=True)

    def _set_agent(self, user_id: int | None) -> None:
        self._agent_id = user_id
        if self._receiver is not None:
            self._receiver.agent_id = user_id
