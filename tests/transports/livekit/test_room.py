"""What happens in the room during a call: the tracks, the other participants, and each way in which it ends."""

import asyncio
import contextlib

import numpy as np
import pytest
from aioice import stun
from livekit.protocol import models, rtc

from linesim.line.codecs import OPUS
from linesim.line.network import Packet
from linesim.transports.connection import Target
from linesim.transports.webrtc.peer import CandidateGatherer, OfferedServer, PeerConnection
from tests.support.livekit_server.room import Member
from tests.support.stand_ins.livekit import AgentCall, PublishedTrack
from tests.support.virtual import run
from tests.transports.livekit.ends import after, both_ends, log_of, stand_in
from tests.transports.webrtc.ends import RATE

Info = models.ParticipantInfo
NUMBER = "+15555550123"


async def play_tones(tracks, count=50):
    """Plays a tone on each track at once. `tracks` maps a frequency to its track."""
    times = np.arange(count * OPUS.packet_samples) / OPUS.rate
    tones = {hertz: (0.2 * np.sin(2 * np.pi * hertz * times)).astype(np.float32) for hertz in tracks}
    payloads = {hertz: OPUS.encoder().encode(samples) for hertz, samples in tones.items()}
    for number in range(count):
        for hertz, track in tracks.items():
            track.send(Packet(payloads[hertz][number], OPUS))
        await asyncio.sleep(0.02)


def amplitudes(caller, *frequencies):
    spectrum = np.abs(np.fft.rfft(caller.heard()[0][-RATE // 2 :])) * 4 / RATE
    return [spectrum[hertz // 2] for hertz in frequencies]


def test_the_tracks_of_the_agent_and_its_avatar_are_mixed_and_a_bystanders_is_not():
    async def act(agent):
        avatar = Member(
            Info(identity="avatar", kind=Info.AGENT, attributes={"lk.publish_on_behalf": "agent-1"})
        )
        bystander = Member(Info(identity="observer"))
        agent.room.join(avatar), agent.room.join(bystander)
        members = {700: agent, 1100: avatar, 1500: bystander}
        tracks = {hertz: PublishedTrack(agent.room, member) for hertz, member in members.items()}
        await asyncio.sleep(0.2)
        await play_tones({300: agent.voice} | tracks)
        agent.room.leave(avatar)

    caller = run(after(act))
    assert amplitudes(caller, 300, 700, 1100, 1500) == pytest.approx([0.2, 0.2, 0.2, 0], abs=0.04)
    assert '"observer" is not an agent' in caller.noted("warning")
    assert (caller.inbound.end_reason, caller.inbound.packets_lost) == (None, 0)


def test_loss_and_delay_act_on_real_packets_in_both_directions():
    async def scenario():
        async with both_ends() as (caller, agent):
            await asyncio.gather(
                caller.play(30, lost={5, 6, 20}, delays={10: 0.03}), agent.play(30, lost={9})
            )
            await asyncio.sleep(0.1)
            return agent.inbound.packets_lost, caller.inbound.packets_lost, caller.inbound.lost

    far, near, ((start, stop),) = run(scenario())
    assert (far, near, stop - start) == (3, 1, pytest.approx(RATE // 50, abs=20))


def test_an_agent_that_reports_no_state_answers_once_it_publishes_audio():
    class Plain(AgentCall):
        def set_state(self, state):
            pass

    caller = run(after(lambda agent: agent.press("7", 100), stand_in(call_type=Plain)))
    assert (caller.inbound.digits, caller.inbound.log) == ("7", None)


def send_leave(reason):
    return lambda agent: agent.caller.send(leave=rtc.LeaveRequest(reason=reason))


async def close_media_and_then_delete(agent):
    await agent.caller._subscriber.close()
    await asyncio.sleep(0.2)
    agent.room.delete()


@pytest.mark.parametrize(
    ("act", "words", "outcome"),
    [
        (lambda agent: agent.room.leave(agent), "the agent hung up", "hung up"),
        (lambda agent: agent.room.delete(), "the agent hung up", "hung up"),
        (lambda agent: agent.room.remove(agent.caller), "the agent hung up", "hung up"),
        (close_media_and_then_delete, "the agent hung up", "hung up"),
        (lambda agent: agent.room.leave(agent, models.CONNECTION_TIMEOUT), "dropped out", "agent's fault"),
        (lambda agent: agent.room.leave(agent, models.SERVER_SHUTDOWN), "SERVER_SHUTDOWN", "not judged"),
        (send_leave(models.SERVER_SHUTDOWN), "disconnected the caller (SERVER_SHUTDOWN)", "not judged"),
        (send_leave(99), "(reason 99)", "not judged"),
        (lambda agent: agent.drop(), "closed the connection", "not judged"),
        (lambda agent: agent.caller.socket.send_bytes(b"\xff\xff"), "could not be read", "not judged"),
        (lambda agent: agent.caller.send(offer={"sdp": "v=0"}), "SDP has no stream", "not judged"),
        (lambda agent: agent.caller._publisher.close(), "WebRTC connection", "not judged"),
    ],
)
def test_only_the_agents_own_leaving_is_a_hang_up(act, words, outcome):
    caller = run(after(act))
    inbound = caller.inbound
    assert words in inbound.end_reason
    assert (inbound.hung_up, inbound.failed_locally) == (outcome == "hung up", outcome == "not judged")
    assert log_of(caller).ended is (outcome == "hung up")


@pytest.mark.parametrize("answers", [True, False])
def test_pings_keep_a_quiet_call_open_and_show_a_server_that_has_stalled(answers):
    async def act(agent):
        if not answers:
            agent.caller.send = lambda **fields: None
        await asyncio.sleep(17)

    reason = run(after(act)).inbound.end_reason
    assert reason == (None if answers else "the LiveKit server sent nothing for 15 s")


@pytest.mark.parametrize(
    ("then", "destination", "reason"),
    [
        ("answers", NUMBER, "the agent transferred the call"),
        ("agent leaves", NUMBER, "the agent transferred the call"),
        ("is busy", None, None),
        ("room is deleted", None, "the agent hung up"),
    ],
)
def test_a_number_that_the_agent_dials_is_a_transfer_unless_it_never_joins_the_call(
    then, destination, reason
):
    async def act(agent):
        phone = agent.transfer(NUMBER, "dialing")
        await asyncio.sleep(1)
        if then == "answers":
            phone.info.attributes["sip.callStatus"] = "active"
            agent.room.update(phone)
        elif then == "room is deleted":
            agent.room.delete()
        else:
            agent.room.leave(agent if then == "agent leaves" else phone)

    caller = run(after(act))
    assert (caller.inbound.transferred_to, caller.inbound.end_reason) == (destination, reason)
    assert log_of(caller).ended


def test_nothing_is_recorded_after_a_transfer():
    async def act(agent):
        await play_tones({300: agent.voice}, count=5)
        agent.transfer(NUMBER)
        await asyncio.sleep(0.02)
        await play_tones({300: agent.voice}, count=5)

    assert run(after(act)).inbound.packets == 5


def test_of_the_servers_that_livekit_offers_only_turn_is_asked():
    asked = []

    class Refusing(asyncio.DatagramProtocol):
        def connection_made(self, transport):
            self.transport = transport

        def datagram_received(self, data, source):
            request = stun.parse_message(data)
            asked.append(request.message_method)
            reply = stun.Message(request.message_method, stun.Class.ERROR, request.transaction_id)
            reply.attributes["ERROR-CODE"] = (403, "No")
            self.transport.sendto(bytes(reply), source)

    async def scenario():
        transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(Refusing, ("127.0.0.1", 0))
        place, peer = f"127.0.0.1:{transport.get_extra_info('sockname')[1]}", PeerConnection(lambda how: None)
        offered = [OfferedServer(uri, "u", "p") for uri in (f"stun:{place}", "nonsense", f"turn:{place}")]
        with contextlib.closing(transport):
            await CandidateGatherer(Target("", ""), "ws://127.0.0.1").add_relay(peer, offered)
            await peer.close()

    run(scenario())
    assert asked == [stun.Method.ALLOCATE]
