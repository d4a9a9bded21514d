"""Addresses and settings that cannot be used, and messages and datagrams of any shape."""

import contextlib
import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from linesim.config.agent import AgentConfig
from linesim.errors import LinesimError
from linesim.transports.connection import Inbound, Target
from linesim.transports.discord.settings import Token, read_destination
from linesim.transports.registry import transport_for
from linesim.transports.rtp.packet import RtpPacket
from tests.support import outside, virtual

VARIABLES = {"DISCORD_TOKEN": "token-1234567890", "DISCORD_API_URL": "http://127.0.0.1:1/api/v10"}
KEYS = [
    "user",
    "id",
    "guilds",
    "user_id",
    "ssrc",
    "guild_id",
    "token",
    "epoch",
    "transition_id",
    "protocol_version",
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("address", "variables", "message"),
    [
        ("discord:", VARIABLES, "Write it as discord:GUILD/CHANNEL"),
        ("discord:1/2/3?member=a", VARIABLES, "Write it as discord:GUILD/CHANNEL"),
        ("discord:1/2", VARIABLES, "which member is the agent"),
        ("discord:1/2?membr=a", VARIABLES, 'Did you mean "member"'),
        ("discord:1/2?member=a&transmit=never", VARIABLES, "speech"),
        ("discord:1/2?member=a&summon_channel=b", VARIABLES, 'needs "summon"'),
        ("discord:1/2?member=a", {}, "DISCORD_TOKEN"),
        ("discord:1/2?member=a", VARIABLES | {"DISCORD_TOKEN": "a\nb"}, "on one line"),
        ("discord:1/2?member=a", VARIABLES | {"DISCORD_ASIDE_TOKEN": "token-1234567890"}, "a second bot"),
        ("discord:1/2?member=a", VARIABLES | {"DISCORD_API_URL": "ftp://127.0.0.1"}, "DISCORD_API_URL"),
    ],
)
def test_what_cannot_be_called_is_refused_before_any_call(address, variables, message):
    with pytest.raises(LinesimError, match=message):
        read_destination(Target(address, "", variables=variables))


def test_the_query_takes_precedence_and_a_member_may_be_a_number():
    config = AgentConfig(transport_settings={"member": 800000000000000003, "transmit": "always"})
    target = Target("discord:a%2Fb/c?transmit=speech", "", settings=config, variables=VARIABLES)
    found = read_destination(target)
    assert (found.guild, found.member, found.settings.transmit) == ("a/b", "800000000000000003", "speech")
    assert "token-123" not in repr(found)


def test_a_missing_package_says_what_to_install(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("linesim.transports.discord.")]:
        if not name.endswith((".settings", ".transport")):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "davey", None)
    with pytest.raises(LinesimError, match=r"pip install '\.\[discord\]'"):
        transport_for(Target("discord:1/2?member=a", ""))


@settings(max_examples=100, derandomize=True)
@given(st.text(alphabet="a1/?=&%#member ", max_size=24))
def test_any_address_is_read_or_refused(text):
    with contextlib.suppress(LinesimError):
        found = read_destination(Target(f"discord:{text}", "", variables=VARIABLES))
        assert found.guild and found.channel and found.member


@settings(max_examples=100, derandomize=True)
@given(st.binary(max_size=80), st.integers(0, 200), st.integers(1, 255))
def test_a_datagram_is_decrypted_only_if_it_is_whole(payload, index, flip):
    outside.sdk("nacl")
    from linesim.transports.discord.cipher import TransportCipher

    cipher, packet = TransportCipher(bytes(32)), RtpPacket(120, 1, 2, 3, payload)
    data = bytearray(cipher.encrypt(packet))
    assert cipher.decrypt(bytes(data)) == packet
    assert cipher.decrypt(bytes(data[: index % len(data)])) is None
    data[index % len(data)] ^= flip
    assert cipher.decrypt(bytes(data)) is None


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 31), JSON, st.binary(max_size=12)), max_size=8),
    st.sampled_from(["READY", "GUILD_CREATE", "VOICE_STATE_UPDATE", "VOICE_SERVER_UPDATE"]),
)
def test_any_message_is_used_ignored_or_called_malformed(messages, event):
    outside.sdk("davey")
    from linesim.transports.discord.context import CallContext
    from linesim.transports.discord.gateway import Gateway
    from linesim.transports.discord.voice_gateway import VoiceGateway

    async def scenario():
        context = CallContext(Target("", "", trace=True), Inbound(16_000))
        gateways = [
            Gateway(context, Token("", "t"), lambda: None),
            VoiceGateway(context, 1, 2, lambda _: None),
        ]
        for gateway in gateways:
            for op, data, payload in messages:
                gateway._receive(bytes([0, 1, op]) + payload)
                with contextlib.suppress(ValidationError):
                    gateway._receive(json.dumps({"op": op, "t": event, "d": data}))
            await gateway.close()
        return context.inbound

    assert not virtual.run(scenario()).hung_up
