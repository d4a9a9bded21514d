"""Tests whole calls over loopback sockets, on injected time."""

import asyncio
import errno
import socket
import sys
from pathlib import Path

import numpy as np
import pytest

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.line.codecs import PCMA, PCMU
from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import RtpPacket
from linesim.transports.sip.incoming import SipServer
from linesim.transports.sip.outgoing import OutgoingSipCall
from linesim.transports.sip.sdp import SessionDescription
from linesim.transports.sip.transport import SipPeer, UdpSocket
from tests.transports.sip.harness import (
    HOST,
    LossyRelay,
    failure,
    linux_only,
    loudest,
    on_virtual_time,
    sdp_of,
    speak,
)
from tests.transports.sip.messages import SDP, reply, request


@pytest.fixture(autouse=True)
def resolver(monkeypatch):
    def getaddrinfo(host, *_):
        if host != "agent.test":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET6, 2, 17, "", ("::1", 0, 0, 0)), (socket.AF_INET, 2, 17, "", (HOST, 0))]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)


@pytest.mark.parametrize(("name", "codec"), [(None, PCMU), ("pcma", PCMA)])
@on_virtual_time
async def test_a_call_carries_audio_both_ways(harness, name, codec):
    placed, taken = await harness.connect(await harness.server(), codec=name)
    await speak(placed, 0.25)
    await speak(taken, 0.5)
    assert (loudest(harness.theirs), loudest(harness.ours)) == (0.25, 0.5)
    assert placed.wire.codec is taken.wire.codec is codec
    assert (taken.call_id, harness.notes) == ("call-1", [("ringing",)])


@pytest.mark.parametrize("caller_hangs_up", [True, False])
@on_virtual_time
async def test_either_side_hangs_up(harness, caller_hangs_up):
    placed, taken = await harness.connect(await harness.server())
    await asyncio.sleep(600)
    start = now()
    await (placed if caller_hangs_up else taken).close()
    assert (harness.theirs.hung_up, harness.ours.hung_up, now()) == (
        caller_hangs_up,
        not caller_hangs_up,
        start,
    )
    for call in (placed, taken):
        await speak(call, 0.5)
    assert harness.ours.packets == harness.theirs.packets == 0


def test_calls_connect_and_end_when_a_fifth_of_the_signalling_is_lost():
    @on_virtual_time
    async def one_call(harness, seed):
        relay = await harness.far(LossyRelay((await harness.server()).port, seed))
        placed, taken = await harness.connect(relay)
        await speak(placed, 0.25)
        await (taken if seed % 2 else placed).close()
        assert loudest(harness.theirs) == 0.25
        assert (harness.ours if seed % 2 else harness.theirs).hung_up
        assert harness.ringing.empty()
        losses.append(relay.lost)

    losses = []
    for seed in range(40):
        one_call(seed=seed)
    assert sum(losses) > 40


@on_virtual_time
async def test_many_calls_at_once_stay_apart(harness):
    server = await harness.server()
    dialled = [harness.dial(server, call_id=str(n), codec=("pcmu", "pcma")[n % 2]) for n in range(50)]
    taken = [await harness.ringing.get() for _ in dialled]
    await asyncio.gather(*(call.open(Inbound(8000)) for call in taken), *(opening for _, opening in dialled))
    assert {int(call.call_id): call.wire for call in taken} == dict(
        enumerate(call.wire for call, _ in dialled)
    )


@on_virtual_time
async def test_a_host_name_is_resolved_and_loopback_is_called_from_loopback(harness):
    far = await harness.far()
    call, opening = harness.dial(f"sip:agent@agent.test:{far.port}")
    invite = await far.expect("INVITE")
    assert invite.uri == f"sip:agent@agent.test:{far.port}"
    assert invite.via.host == SessionDescription.parse(invite.body).host == HOST
    if sys.platform == "linux":  # a socket bound to every address would hold this one too
        with socket.socket(type=socket.SOCK_DGRAM) as neighbour:
            neighbour.bind(("127.0.0.77", invite.via.port))
    await call.close()
    assert "closed before it was answered" in (await failure(opening)).reason


@pytest.mark.parametrize(
    ("address", "options", "stage", "reason"),
    [
        ("sip:agent@nowhere.test:{}", {}, "resolve", '"nowhere.test" was not found'),
        ("sip:agent@", {}, "resolve", "is not a SIP address"),
        ("sip:agent@127.0.0.1:{};transport=sctp", {}, "resolve", "SIP over SCTP is not supported"),
        ("sip:agent@127.0.0.1:{}", {"codec": "pcmx"}, "resolve", "Did you mean"),
        ("sip:agent@127.0.0.1:{}", {"call_id": "a\r\nX: b"}, "resolve", "holds the character"),
        ("sip:911@127.0.0.1:{}", {}, "resolve", "emergency number"),
    ],
)
@on_virtual_time
async def test_a_call_that_cannot_be_placed_sends_nothing(harness, address, options, stage, reason):
    far = await harness.far()
    error = await failure(harness.dial(address.format(far.port), make=OutgoingSipCall, **options)[1])
    await asyncio.sleep(1)
    assert reason in error.reason
    assert (error.stage, far.received.empty()) == (stage, True)


@on_virtual_time
async def test_running_out_of_rtp_ports_is_a_local_failure(harness):
    _, far, _ = await harness.answered()
    port = SessionDescription.parse(far.invite.sdp).media[0].port
    error = await failure(harness.dial(far, settings={"rtp_ports": f"{port}-{port + 1}"})[1])
    assert (error.cause, "widen rtp_ports" in error.reason) == ("local", True)


@pytest.mark.parametrize(
    ("step", "code"),
    [("resolve_host", errno.EMFILE), ("probe_route", errno.EMFILE), ("probe_route", errno.ENETUNREACH)],
)
@on_virtual_time
async def test_having_no_descriptor_or_no_route_is_a_local_failure(harness, monkeypatch, step, code):
    def fail(*_):
        raise OSError(code, "it failed")

    monkeypatch.setattr(f"linesim.transports.sip.server_location.{step}", fail)
    error = await failure(harness.dial(await harness.far())[1])
    assert error.cause == "local"


@linux_only
@on_virtual_time
async def test_a_dead_port_fails_at_once(harness):
    port, start = harness.dead_port(), now()
    call, opening = harness.dial(f"sip:agent@{HOST}:{port}")
    error = await failure(opening)
    await call.close()
    assert error.reason == f"nothing listens at {HOST}:{port} (UDP). Is the agent running?"
    assert (error.stage, now()) == ("connect", start)


@pytest.mark.parametrize(
    ("status", "stage", "reason"),
    [
        ("305 Use Proxy", "answer", "elsewhere (305 Use Proxy: <sip:other@127.0.0.1>)"),
        ("401 Unauthorized", "authenticate", "asks for a password (401"),
        ("407 Proxy", "authenticate", "asks for a password (407"),
        ("404 Not Found", "answer", "no such user"),
        ("486 Busy Here", "answer", "is busy (486 Busy Here)"),
        ("488 No", "answer", "Enable PCMU or PCMA"),
        ("500 Oops", "answer", "failed while taking the call"),
        ("503 Later", "answer", "cannot take calls now"),
        ("499 \x1b[2J\x07\u202e{0}" + "x" * 5000, "answer", "refused the call (499 [2J{0}xx"),
    ],
    ids=lambda value: value[:3],
)
@on_virtual_time
async def test_each_refusal_has_its_own_reason(harness, status, stage, reason):
    far = await harness.far()
    _, opening = harness.dial(far)
    far.send(reply(await far.expect("INVITE"), status, extra="Contact: <sip:other@127.0.0.1>\r\n"))
    error = await failure(opening)
    await far.expect("ACK")
    assert reason in error.reason
    assert (error.stage, error.reason.isprintable(), len(error.reason) < 250) == (stage, True, True)
    assert error.cause == "remote"


@pytest.mark.parametrize(("timeout_s", "waited_s"), [(5, 5), (60, 32)])
@on_virtual_time
async def test_no_response(harness, timeout_s, waited_s):
    far, start = await harness.far(), now()
    call, opening = harness.dial(far, answer_timeout_s=timeout_s)
    error = await failure(opening)
    assert f"no response came from {HOST}:{far.port} (UDP) in {waited_s} s" in error.reason
    assert (error.stage, now() - start) == ("connect", waited_s)
    await call.close()
    assert now() - start <= waited_s + 2


@pytest.mark.parametrize(("status", "reason"), [("180 Ringing", "rang, but"), ("100 Trying", "neither rang")])
@on_virtual_time
async def test_no_answer_is_cancelled(harness, status, reason):
    far, start = await harness.far(), now()
    _, opening = harness.dial(far, answer_timeout_s=45)
    far.send(reply(await far.expect("INVITE"), status))
    error = await failure(opening)
    await far.expect("CANCEL")
    assert reason in error.reason
    assert (error.stage, now() - start) == ("answer", 45)


@pytest.mark.parametrize(
    ("sdp", "reason"),
    [
        (
            SDP.replace(b"AVP 0", b"AVP 96") + b"a=rtpmap:96 AMR/8000\r\n",
            "no codec in common with ours, only AMR",
        ),
        (SDP + b"c=IN IP6 ::1\r\n", "cannot be reached from 127.0.0.1"),
        (b"", "no SDP"),
    ],
    ids=["codec", "address", "none"],
)
@on_virtual_time
async def test_an_answer_that_cannot_be_used_is_hung_up_on(harness, sdp, reason):
    far = await harness.far()
    _, opening = harness.dial(far)
    far.send(reply(await far.expect("INVITE"), "200 OK", body=sdp))
    assert reason in (await failure(opening)).reason
    await far.expect("ACK")
    await far.expect("BYE")


@pytest.mark.parametrize("ringback", [False, True])
@on_virtual_time
async def test_what_overtakes_the_answer_is_kept_and_only_ringback_is_marked_as_early(harness, ringback):
    far, media = await harness.far(), await harness.far()
    _, opening = harness.dial(far)
    invite = await far.expect("INVITE")
    far.send(reply(invite, "183 Progress", body=sdp_of(media) if ringback else b""))
    await asyncio.sleep(0.1)
    [payload] = PCMU.encoder().encode(np.full(160, 0.5, np.float32))
    media.send(bytes(RtpPacket(0, 1, 0, 1, payload)), SessionDescription.parse(invite.body).media[0].port)
    await asyncio.sleep(0.1)
    assert (harness.ours.early_media, opening.done()) == (ringback, False)
    far.send(reply(invite, "200 OK", body=sdp_of(media)))
    await opening
    assert (loudest(harness.ours), harness.ours.early_media) == (0.5, False)


@on_virtual_time
async def test_audio_is_sent_with_the_answers_payload_type_and_close_waits_four_seconds_at_most(harness):
    far, media = await harness.far(), await harness.far()
    call, opening = harness.dial(far)
    sdp = sdp_of(media).replace(b"AVP 0", b"AVP 97 0") + b"a=rtpmap:97 PCMA/8000\r\n"
    far.send(reply(await far.expect("INVITE"), "200 OK", body=sdp))
    await opening
    await speak(call, 0.5)
    assert (call.wire.codec, RtpPacket.parse(await media.received.get()).payload_type) == (PCMA, 97)
    start = now()
    await call.close()
    await call.close()
    assert now() - start == pytest.approx(4)


@linux_only
@pytest.mark.parametrize("turns", range(8))
@on_virtual_time
async def test_close_is_safe_wherever_open_was_cancelled(harness, turns):
    server = await harness.server()
    before = len(list(Path("/proc/self/fd").iterdir()))
    call, opening = harness.dial(server)
    for _ in range(turns):
        await asyncio.sleep(0)
    opening.cancel()
    await asyncio.wait([opening])
    await call.close()
    assert len(list(Path("/proc/self/fd").iterdir())) <= before
    assert harness.ringing.qsize() == (turns > 0)
    if turns:
        assert "hung up before" in (await failure(harness.ringing.get_nowait().open(harness.theirs))).reason


@on_virtual_time
async def test_closing_a_ringing_call_turns_it_away_as_busy(harness):
    _, opening = harness.dial(await harness.server())
    await (await harness.ringing.get()).close()
    assert "is busy (486" in (await failure(opening)).reason


@on_virtual_time
async def test_an_invite_without_an_offer_gets_ours(harness):
    far, media, server = await harness.far(), await harness.far(), await harness.server()
    far.send(request("INVITE"), server.port)
    call = await harness.ringing.get()
    opening = asyncio.create_task(call.open(harness.ours))
    ok = await far.expect(200)
    assert SessionDescription.parse(ok.body).media[0].formats[:2] == ("0", "8")
    far.send(request("ACK", branch="2", tag=ok.to.tag, body=sdp_of(media).replace(b"AVP 0", b"AVP 8")))
    await opening
    await speak(call, 0.5)
    assert (call.call_id, RtpPacket.parse(await media.received.get()).payload_type) == (None, 8)
    for sequence in (2, 3):
        far.send(request("MESSAGE", sequence=sequence, tag=ok.to.tag))
        await far.expect(501)
    assert harness.notes == [("request_declined", "MESSAGE")]
    far.send(request("BYE", sequence=4, tag=ok.to.tag))
    await harness.ours.ended.wait()


@on_virtual_time
async def test_an_offer_that_cannot_be_answered_never_rings(harness):
    far, server = await harness.far(), await harness.server()
    far.send(request("INVITE", body=SDP.replace(b"AVP 0", b"AVP 18")), server.port)
    await far.expect(488)
    assert harness.ringing.empty()


@on_virtual_time
async def test_an_answer_that_is_never_acknowledged_fails(harness):
    far, server = await harness.far(), await harness.server()
    contact = f"Contact: <sip:{HOST}:{far.port}>\r\n"
    far.send(request("INVITE", extra=contact, body=sdp_of(far)), server.port)
    call = await harness.ringing.get()
    assert "never acknowledged" in (await failure(call.open(harness.theirs))).reason
    await far.expect("BYE")


@linux_only
@on_virtual_time
async def test_news_of_one_dead_peer_does_not_cost_another_its_datagram(harness):
    far, dead, unreachable = await harness.far(), SipPeer(HOST, harness.dead_port()), []
    udp = UdpSocket(HOST, 0, lambda *_: None, lambda peer, _: unreachable.append(peer))
    udp.send(b"first", dead)
    udp.send(b"second", SipPeer(HOST, far.port))
    await asyncio.sleep(0.1)
    udp.close()
    assert (far.received.get_nowait(), unreachable) == (b"second", [dead])


@on_virtual_time
async def test_a_callback_that_raises_fails_only_its_own_call(harness):
    def on_call(call):
        if call.call_id == "bad":
            raise ValueError("a bug")
        harness.ringing.put_nowait(call)

    reported = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: reported.append(context["exception"]))
    server = await harness.server(on_call)
    assert "(500" in (await failure(harness.dial(server, call_id="bad")[1])).reason
    await harness.connect(server)
    assert [str(error) for error in reported] == ["a bug"]


@on_virtual_time
async def test_closing_the_server_ends_its_calls(harness):
    server = await harness.server()
    await harness.connect(server)
    _, opening = harness.dial(server)
    await harness.ringing.get()
    await server.close()
    assert "is busy" in (await failure(opening)).reason
    assert (harness.ours.hung_up, harness.theirs.end_reason) == (True, "the SIP server was closed")


@on_virtual_time
async def test_a_port_that_is_taken(harness):
    server = await harness.server()
    with pytest.raises(LinesimError, match=rf"{server.port} \(UDP\).*choose another port"):
        await SipServer.listen(HOST, server.port, harness.ringing.put_nowait)
