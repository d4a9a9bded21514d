"""Tests a call's audio without signalling, over loopback sockets, on injected time."""

import asyncio
import contextlib
import functools
import inspect
import re
import socket

import numpy as np
import pytest

from linesim.config.sip import MediaSettings
from linesim.line.codecs import OPUS, PCMA, PCMU
from linesim.line.network import Packet
from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import RtpPacket
from linesim.transports.rtp.rtcp import parse_reports
from linesim.transports.rtp.udp import bind_port_pair
from linesim.transports.sip.media import MediaSession
from linesim.transports.sip.offer_answer import NegotiationError, negotiate
from tests.support import virtual
from tests.transports.sip.messages import SDP

HOST = "127.0.0.1"
DIGIT_SDP = SDP.replace(b"AVP 0", b"AVP 0 99") + b"a=rtpmap:99 telephone-event/8000\r\n"


class RecordingSession(MediaSession):
    def __init__(self, tls=False, **settings):
        self.notes = []
        self.inbound = Inbound(8000, lambda kind, facts: self.notes.append(facts.get("text", kind)))
        super().__init__(HOST, self.inbound, MediaSettings(**settings), secure_signalling=tls)

    async def talk(self, count, lost=(), delay_s=0.0):
        codec = self.wire.codec
        [payload] = codec.encoder().encode(np.full(codec.packet_samples, 0.5, np.float32))
        for n in range(count):
            self.stream.send(Packet(payload, codec, n in lost, delay_s))
            await asyncio.sleep(0.02)

    def loudest(self):
        return pytest.approx(self.inbound.track.take(self.inbound.track.end)[0].max(initial=0), abs=0.02)


class RawRtpPeer:
    """A bare pair of sockets."""

    def __init__(self):
        self.media, self.control = bind_port_pair(HOST, range(30_002, 32_000, 2))
        self._sequence = 0

    def sdp(self, template=SDP):
        return template.replace(b"4000", b"%d" % self.media.getsockname()[1])

    async def talk(self, to, count=1):
        for _ in range(count):
            self._sequence += 1
            self.media.sendto(bytes(RtpPacket(0, self._sequence, 160 * self._sequence, 1, b"\x20" * 160)), to)
            await asyncio.sleep(0.02)

    def packets(self):
        return list(map(RtpPacket.parse, read_all(self.media)))

    def close(self):
        self.media.close()
        self.control.close()


def read_all(bound):
    with contextlib.suppress(BlockingIOError):
        while True:
            yield bound.recv(2048)


def on_virtual_time(test):
    """Run the test on injected time, with a `closing` argument that closes what it is given afterwards."""

    async def scenario(**arguments):
        with contextlib.ExitStack() as stack:
            await test(lambda thing: stack.enter_context(contextlib.closing(thing)), **arguments)

    def run(**arguments):
        virtual.run(scenario(**arguments))

    run.__signature__ = inspect.Signature(list(inspect.signature(test).parameters.values())[1:])
    return functools.wraps(test)(run)


def connected_pair(closing, codec=PCMU, edit=lambda sdp: sdp, **settings):
    caller, agent = closing(RecordingSession(**settings)), closing(RecordingSession())
    caller.apply_answer(agent.answer(negotiate(edit(caller.offer(codec)))))
    return caller, agent


def session_with_raw_peer(closing, template=SDP):
    session, far = closing(RecordingSession()), closing(RawRtpPeer())
    address = negotiate(session.offer(PCMU)).rtp_address
    session.apply_answer(far.sdp(template))
    return session, far, address


def without_attribute(pattern):
    return lambda sdp: re.sub(rb"a=" + pattern + rb".*\n", b"", sdp)


def sdp_version(sdp):
    return int(re.search(rb"o=\S+ \d+ (\d+)", sdp)[1])


@pytest.mark.parametrize("srtp", ["off", "optional", "required"])
@pytest.mark.parametrize("removed", [b"nothing", b"rtcp-mux", b"crypto:1"])
@on_virtual_time
async def test_audio_digits_and_reports_go_both_ways(closing, srtp, removed):
    caller, agent = connected_pair(closing, edit=without_attribute(removed), srtp=srtp)
    for digit in "1#1":
        caller.stream.press(digit, 100)
    agent.stream.press("D", 40)
    await asyncio.gather(caller.talk(450, lost={2, 6, 7, 40}), agent.talk(450, lost={30}))
    assert (agent.inbound.digits, caller.inbound.digits, agent.loudest(), caller.loudest()) == (
        "1#1",
        "D",
        0.5,
        0.5,
    )
    assert (agent.inbound.packets, agent.inbound.packets_lost, caller.inbound.far_end_lost) == (446, 4, 4)
    assert (agent.inbound.far_end_lost, caller.remote.crypto is None) == (1, srtp == "off")


@on_virtual_time
async def test_srtp_goes_on_when_the_packets_around_a_roll_over_are_lost(closing):
    caller, agent = connected_pair(closing, srtp="required")
    caller.stream.transmitter._sender._sequence = 2**16 - 10
    await caller.talk(30, lost=range(5, 15))
    assert (agent.inbound.packets, agent.inbound.packets_lost) == (20, 10)


@on_virtual_time
async def test_digits_take_the_negotiated_type_and_the_place_of_audio(closing):
    session, far, _ = session_with_raw_peer(closing, DIGIT_SDP)
    await session.talk(1)
    session.stream.press("5", 40)
    await session.talk(5, lost={1})
    first, *rest = far.packets()
    assert [(p.payload_type, p.sequence - first.sequence, p.timestamp - first.timestamp) for p in rest] == [
        (99, 1, 160),
        (99, 3, 160),
        (99, 4, 160),
        (0, 5, 800),
    ]
    assert (session.wire.digits, session_with_raw_peer(closing)[0].wire.digits) == (True, False)


@on_virtual_time
async def test_a_delayed_packet_is_overtaken_and_none_leaves_after_close(closing):
    session, far, _ = session_with_raw_peer(closing)
    await session.talk(1, delay_s=0.03)
    await session.talk(2)
    await session.talk(1, delay_s=0.1)
    session.close()
    await asyncio.sleep(1)
    numbers = [packet.sequence for packet in far.packets()]
    assert [number - min(numbers) for number in numbers] == [1, 0, 2]


@on_virtual_time
async def test_reports_count_both_ways_and_the_last_says_goodbye(closing, monkeypatch):
    monkeypatch.setattr("random.uniform", lambda low, high: (low + high) / 2)
    session, far, address = session_with_raw_peer(closing)
    await far.talk(address, 3)
    far._sequence += 2
    await far.talk(address, 3)
    await asyncio.sleep(3.7)
    await session.talk(4, lost={1})
    session.close()
    first, *_, last = read_all(far.control)
    [idle], [busy] = parse_reports(first), parse_reports(last)
    assert (idle.sender, idle.blocks[0][:4]) == (None, (1, 64, 2, 8))
    assert (busy.sender[2:], last[-8:]) == ((4, 640), b"\x81\xcb\0\1" + far.packets()[0].ssrc.to_bytes(4))


@on_virtual_time
async def test_behind_nat_the_first_valid_source_is_latched_and_a_third_party_is_ignored(closing):
    session, named, address = session_with_raw_peer(closing)
    real, third = closing(RawRtpPeer()), closing(RawRtpPeer())
    for garbage in (b"hello", bytes(RtpPacket(55, 1, 1, 1, b"x"))):
        third.media.sendto(garbage, address)
    await real.talk(address, 2)
    await third.talk(address, 60)
    await session.talk(3)
    assert (session.inbound.packets, len(real.packets()), named.packets(), third.packets()) == (2, 3, [], [])
    assert [note[:32] for note in session.notes] == ["audio came from a second address"]


@on_virtual_time
async def test_a_stray_that_came_first_does_not_keep_the_agent_out(closing):
    session, far, address = session_with_raw_peer(closing)
    stray = closing(RawRtpPeer())
    for each in (stray, far, stray):
        await each.talk(address)
    await session.talk(1)
    assert (session.inbound.packets, len(far.packets()), stray.packets()) == (2, 1, [])


@on_virtual_time
async def test_a_renegotiation_latches_anew_but_not_on_packets_that_were_on_their_way(closing):
    session, _, address = session_with_raw_peer(closing)
    old, named, new = closing(RawRtpPeer()), closing(RawRtpPeer()), closing(RawRtpPeer())
    await old.talk(address)
    session.answer_reoffer(named.sdp())
    await old.talk(address)
    await session.talk(1)
    await new.talk(address)
    await old.talk(address)
    await session.talk(2)
    assert (session.inbound.packets, [len(each.packets()) for each in (old, named, new)]) == (3, [0, 1, 2])


@pytest.mark.parametrize(
    ("hold", "direction"),
    [
        (b"a=sendonly\r\n", b"recvonly"),
        (b"a=inactive\r\n", b"inactive"),
        (b"c=IN IP4 0.0.0.0\r\n", b"sendrecv"),
    ],
)
@on_virtual_time
async def test_hold_stops_the_audio_and_costs_no_numbers(closing, hold, direction):
    session, far, _ = session_with_raw_peer(closing)
    await session.talk(1)
    held = session.answer_reoffer(far.sdp() + hold)
    assert held.endswith(direction + b"\r\n") and session.answer_reoffer(far.sdp() + hold) == held
    await session.talk(10)
    resumed = session.answer_reoffer(far.sdp())
    await session.talk(1)
    before, after = far.packets()
    assert (after.sequence - before.sequence, after.timestamp - before.timestamp, after.marker) == (
        1,
        1760,
        True,
    )
    assert (session.notes, sdp_version(held), sdp_version(resumed)) == (
        ["held", "resumed"],
        2,
        2 + (held != resumed),
    )


@on_virtual_time
async def test_the_codec_changes_only_when_it_must_and_a_refusal_changes_nothing(closing):
    session, far, _ = session_with_raw_peer(closing)
    kept = session.answer_reoffer(far.sdp().replace(b"AVP 0", b"AVP 8 0"))
    with pytest.raises(NegotiationError, match="no codec in common"):
        session.answer_reoffer(SDP.replace(b"AVP 0", b"AVP 18"))
    await session.talk(1)
    changed = session.answer_reoffer(far.sdp().replace(b"AVP 0", b"AVP 8"))
    session.stream.send(Packet(b"rendered before the change", PCMU))
    await session.talk(1)
    assert [packet.payload_type for packet in far.packets()] == [0, 0, 8]
    assert (session.wire.codec, sdp_version(changed) - sdp_version(kept)) == (PCMA, 1)


@on_virtual_time
async def test_either_side_may_offer_again_and_an_unchanged_offer_keeps_its_version(closing):
    caller, agent = connected_pair(closing, OPUS, srtp="required")
    for offering, answering, expected in ((caller, agent, 1), (agent, caller, 2), (agent, caller, 2)):
        offering.apply_answer(answering.answer_reoffer(sdp := offering.create_reoffer()))
        await asyncio.gather(caller.talk(2), agent.talk(2))
        assert sdp_version(sdp) == expected
    assert (caller.inbound.packets, agent.inbound.packets, caller.wire.codec, caller.notes) == (
        6,
        6,
        OPUS,
        [],
    )


@on_virtual_time
async def test_a_new_key_is_followed_but_encryption_is_not_given_up(closing):
    caller, agent = connected_pair(closing, srtp="required")
    await caller.talk(2)
    with pytest.raises(NegotiationError, match="does not encrypt"):
        agent.answer_reoffer(SDP)
    successor = closing(RecordingSession(srtp="required"))
    successor.apply_answer(agent.answer_reoffer(successor.offer(PCMU)))
    await caller.talk(1)
    await asyncio.gather(successor.talk(3), agent.talk(4))
    assert (agent.inbound.packets, successor.inbound.packets) == (6, 4)


@on_virtual_time
async def test_a_wrong_key_gives_no_noise_and_a_warning(closing):
    caller, agent = connected_pair(
        closing, edit=lambda sdp: re.sub(rb"inline:\S+", b"inline:" + b"A" * 40, sdp), srtp="required"
    )
    await caller.talk(60)
    assert agent.inbound.packets == 0 and ["could not decrypt" in note for note in agent.notes] == [True]


@pytest.mark.parametrize("srtp", ["off", "optional", "required"])
@on_virtual_time
async def test_a_greeting_that_overtakes_the_answer_is_kept_whole(closing, srtp):
    caller, agent = closing(RecordingSession(srtp=srtp)), closing(RecordingSession())
    answer = agent.answer(negotiate(caller.offer(PCMU)))
    await agent.talk(5)
    caller.apply_answer(answer)
    assert caller.inbound.track.take(800)[0] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("srtp", ["off", "required"])
@on_virtual_time
async def test_early_media_is_decoded_and_marked_and_nothing_is_sent(closing, srtp):
    caller, network, agent = (
        closing(RecordingSession(srtp=srtp)),
        closing(RecordingSession()),
        closing(RecordingSession()),
    )
    offer = negotiate(caller.offer(PCMU))
    caller.apply_early_media(b"senseless")
    caller.apply_early_media(network.answer(offer).replace(b"sendrecv", b"sendonly"))
    caller.stream.send(Packet(b"\x20" * 160, PCMU))
    await network.talk(400)
    assert (caller.loudest(), caller.inbound.early_media) == (0.5, True)
    assert (network.inbound.packets, network.inbound.far_end_lost) == (0, None)
    network.close()
    caller.apply_answer(agent.answer(offer))
    await agent.talk(5)
    assert (caller.inbound.packets, caller.inbound.early_media) == (405, False)


@on_virtual_time
async def test_the_port_range_is_kept_to_and_says_when_it_is_used_up(closing):
    host, settings = "127.0.0.61", MediaSettings(rtp_ports="9001-9008")
    closing(socket.socket(type=socket.SOCK_DGRAM)).bind((host, 9005))
    legs = [closing(MediaSession(host, Inbound(8000), settings)) for _ in range(2)]
    assert {negotiate(session.offer(PCMU)).rtp_address[1] for session in legs} == {9002, 9006}
    with pytest.raises(OSError, match=r"9002-9007 are used up.*widen rtp_ports"):
        MediaSession(host, Inbound(8000), settings)
    legs[0].close()
    closing(MediaSession(host, Inbound(8000), settings))
