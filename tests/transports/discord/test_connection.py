"""Joining, recording one member and leaving, without a script. The other members are copies of our client."""

import asyncio
import contextlib
import itertools
import json
from dataclasses import replace

import numpy as np
import pytest

from linesim.clock import TICK_S
from linesim.line.codecs import OPUS
from linesim.line.network import Packet
from linesim.transports.connection import CallFailed, Inbound
from linesim.transports.registry import transport_for
from tests.support import virtual
from tests.support.discord_server.accounts import (
    AGENT,
    CALLER,
    GUILD,
    NAMES,
    STRANGER,
    TEXT_CHANNEL,
    TOKENS,
    VOICE_CHANNEL,
)
from tests.support.far_end import tone
from tests.support.stand_ins import stand_in
from tests.support.stand_ins.discord import AgentCall


class Channel:
    """The caller's connection, and the members who come to its channel."""

    def __init__(self, server, stack):
        self.server, self.notes, self._stack = server, [], stack
        self.inbound = Inbound(OPUS.rate, lambda kind, facts: self.notes.append((kind, facts.get("text"))))
        self.agent = None

    def enter(self, member):
        joining = asyncio.create_task(member.open(Inbound(OPUS.rate)))
        self._stack.push_async_callback(asyncio.wait, [joining])
        self._stack.push_async_callback(member.close)
        return joining

    def on_call(self, agent):
        self.agent = agent
        self.enter(agent)

    async def say(self, member, seconds=0.4):
        for payload in OPUS.encoder().encode(tone(seconds, 500).at(OPUS.rate).samples):
            member.send(Packet(payload, OPUS))
            await asyncio.sleep(TICK_S)
        await asyncio.sleep(0.2)
        self.inbound.collect()

    @property
    def heard_ms(self):
        samples = self.inbound.track.peek(0, self.inbound.track.end // 320 * 320)
        return 20 * int((np.abs(samples).reshape(-1, 320).max(axis=1, initial=0) > 0.03).sum())

    @property
    def warnings(self):
        return [text for kind, text in self.notes if kind == "warning"]


def connected(platform, act=None, trace=False):
    """Opens a call, runs `act(channel)` and hangs up. Whatever happens, our bots must have left."""

    async def scenario():
        async with contextlib.AsyncExitStack() as stack:
            target = await stack.enter_async_context(platform.serve(lambda agent: channel.on_call(agent)))
            channel = Channel(platform.server, stack)
            channel.call = transport_for(target).connect(replace(target, call_id="call-7", trace=trace))
            try:
                await channel.call.open(channel.inbound)
                await asyncio.sleep(0.1)
                if act is not None:
                    await act(channel)
            finally:
                await channel.call.close()
                await asyncio.sleep(0.1)
                assert platform.open_sessions == 0
        return channel

    return virtual.run(scenario())


def test_only_the_named_member_is_recorded_while_others_come_and_go():
    async def act(channel):
        stranger = AgentCall(channel.server, TOKENS[STRANGER], CALLER)
        await channel.enter(stranger)
        await channel.say(stranger)
        assert (channel.inbound.packets, channel.heard_ms) == (0, 0)
        await channel.say(channel.agent)
        await stranger.close()
        await channel.say(channel.agent)
        assert not channel.inbound.ended.is_set()

    channel = connected(
        stand_in("discord", address="discord:test%20server/#front desk?member=@concierge"), act
    )
    assert channel.heard_ms == pytest.approx(800, abs=40) and not channel.warnings


def test_a_channel_with_no_end_to_end_encryption_carries_plain_frames():
    platform = stand_in("discord")
    platform.server.voice.dave_version = 0
    assert connected(platform, lambda channel: channel.say(channel.agent)).heard_ms == pytest.approx(
        400, abs=20
    )


@pytest.mark.parametrize(("delay_s", "fails"), [(0.16, False), (0.4, True)])
def test_speech_that_overtakes_its_senders_name_is_kept_briefly_and_is_otherwise_our_fault(delay_s, fails):
    platform = stand_in("discord")
    platform.server.voice.speaking_delay_s = delay_s
    channel = connected(platform, lambda channel: channel.say(channel.agent))
    assert channel.inbound.failed_locally == fails
    assert fails or channel.heard_ms == pytest.approx(400, abs=20)


def test_one_frame_that_cannot_be_decrypted_is_a_loss_with_a_warning():
    platform, numbers = stand_in("discord"), itertools.count()
    platform.server.voice.alter = lambda _, payload: b"\0\0" + payload[2:] if next(numbers) == 9 else payload
    channel = connected(platform, lambda channel: channel.say(channel.agent))
    assert not channel.inbound.failed_locally and "could not be decrypted" in channel.warnings[0]
    assert [stop - start for start, stop in channel.inbound.lost] == [320]
    assert channel.heard_ms == pytest.approx(380, abs=20)


def test_an_agent_that_does_not_encrypt_is_not_heard_since_no_person_would_hear_it():
    async def act(channel):
        await asyncio.sleep(3)
        (plain,) = OPUS.encoder().encode(tone(0.02, 500).at(OPUS.rate).samples)
        channel.server.voice.alter = lambda sender, payload: plain
        await channel.say(channel.agent)

    channel = connected(stand_in("discord"), act)
    assert channel.heard_ms == 0 and channel.inbound.failed_locally


def test_a_commit_that_cannot_be_used_is_recovered_from():
    async def act(channel):
        stranger = AgentCall(channel.server, TOKENS[STRANGER], CALLER)
        await channel.enter(stranger)
        channel.server.voice.client_of(CALLER).send(29, b"\0\7not a commit")
        await asyncio.sleep(0.1)
        await channel.say(channel.agent)

    channel = connected(stand_in("discord"), act)
    assert channel.heard_ms == pytest.approx(400, abs=20) and not channel.inbound.failed_locally


@pytest.mark.parametrize(
    ("member", "settings", "channel_id", "mentioned"),
    [(AGENT, {}, VOICE_CHANNEL, [AGENT]), ("Concierge", {"summon_channel": "general"}, TEXT_CHANNEL, [])],
)
def test_a_message_summons_the_agent_and_pings_nobody_else(member, settings, channel_id, mentioned):
    settings = settings | {"member": member, "summon": f"@everyone <@{STRANGER}> join {{call_id}}"}
    address = f"discord:{GUILD}/{VOICE_CHANNEL}"
    platform = stand_in("discord", address=address, joins_on="message", transport_settings=settings)
    platform.server.message_statuses, platform.server.logins_to_refuse = [429], 1
    connected(platform)
    assert platform.server.messages == [
        {
            "channel_id": channel_id,
            "content": f"@everyone <@{STRANGER}> join call-7",
            "allowed_mentions": {"parse": [], "users": mentioned},
        }
    ]


@pytest.mark.parametrize(
    ("options", "server", "reason"),
    [
        ({"joins_on": None}, {}, f'the member "{AGENT}" did not come to "Front desk" within 30 s'),
        ({"address": "discord:1/2?member=a"}, {}, 'no server with the id or name "1"'),
        ({"address": f"discord:{GUILD}/Front dsk?member=a"}, {}, 'Did you mean "Front desk"'),
        ({"address": f"discord:{GUILD}/general?member=a"}, {}, "no voice channel"),
        ({"key": TOKENS[AGENT]}, {}, "is the agent itself"),
        (
            {"variables": {"DISCORD_ASIDE_TOKEN": "wrong-token-1234"}},
            {},
            "HTTP 401: .redacted. is unauthorized.. Check that DISCORD_ASIDE_TOKEN is a bot's",
        ),
        ({}, {"barred": {CALLER}}, "View Channel and Connect"),
        ({}, {"imposed": {CALLER: {"suppress": True}}}, "muted or deafened the bot"),
        ({}, {"imposed": {AGENT: {"deaf": True}}}, "muted or deafened the agent"),
        ({}, {"logins_left": 3}, "quota of logins"),
        ({"transport_settings": {"summon": "!join"}}, {"message_statuses": [403]}, "Send Messages"),
        ({"transport_settings": {"summon": "!join"}}, {"message_statuses": [429] * 3}, "rate limit"),
        ({}, {"answers_udp": False}, "did not answer over UDP"),
        ({}, {"dave_version": 2}, "version of end-to-end encryption"),
    ],
)
def test_a_call_that_cannot_begin_says_why_and_leaves_the_channel(options, server, reason):
    platform = stand_in("discord", **options)
    for name, value in server.items():
        setattr(platform.server if hasattr(platform.server, name) else platform.server.voice, name, value)
    with pytest.raises(CallFailed, match=reason) as failure:
        connected(platform)
    assert "wrong-token" not in failure.value.reason


@pytest.mark.parametrize(
    ("break_call", "reason"),
    [
        (lambda server: server.disconnect(CALLER), "disconnected"),
        (lambda server: server.voice.client_of(CALLER).write(4015), "The voice server failed"),
        (lambda server: server.voice.client_of(CALLER).send(5, {"user_id": []}), "cannot read"),
        (lambda server: server.gateway_of(CALLER).write({"op": 7}), "ended the bot's session"),
    ],
)
def test_what_discord_does_to_the_bot_is_never_the_agents_hang_up(break_call, reason):
    async def act(channel):
        break_call(channel.server)
        await channel.inbound.ended.wait()

    inbound = connected(stand_in("discord"), act).inbound
    assert (inbound.failed_locally, inbound.hung_up) == (True, False) and reason in inbound.end_reason


def test_an_agent_that_has_deafened_itself_gets_advice():
    platform = stand_in("discord")
    platform.server.imposed = {AGENT: {"self_deaf": True}}
    (warning,) = connected(platform).warnings
    assert "selfDeaf" in warning


def test_the_trace_holds_no_token_no_key_and_no_other_members_name():
    platform = stand_in("discord")
    trace = json.dumps([text for kind, text in connected(platform, trace=True).notes if kind == "trace"])
    assert all(name in trace for name in ("GUILD_CREATE", "SESSION_DESCRIPTION", "KEY_PACKAGE"))
    key = json.dumps(list(platform.server.voice.client_of(CALLER)._key))
    for hidden in (TOKENS[CALLER], platform.server.voice.sessions[CALLER][1], key[:20], NAMES[AGENT]):
        assert hidden not in trace


def test_the_bot_leaves_wherever_dialling_is_interrupted():
    async def interrupted(turns):
        platform = stand_in("discord", joins_on=None)
        async with platform.serve(None) as target:
            call = transport_for(target).connect(target)
            dialling = asyncio.create_task(call.open(Inbound(OPUS.rate)))
            for _ in range(turns):
                await asyncio.sleep(0)
            dialling.cancel()
            await call.close()
            await asyncio.sleep(1)
            assert (platform.open_sessions, platform.server.voice.clients) == (0, [])
            return any(client.has_spoken for client in platform.server.voice.history)

    has_joined = [virtual.run(interrupted(turns)) for turns in range(1, 100, 4)]
    assert not has_joined[0] and has_joined[-1]
