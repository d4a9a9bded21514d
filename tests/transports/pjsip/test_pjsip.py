"""Tests calls that PJSIP signals, in real time, to baresip, to our own server and to a scripted socket."""

import asyncio
import contextlib
import hashlib
import re
import socket
from importlib.util import find_spec

import pytest

from linesim.caller.conversation import call_ended
from linesim.config.agent import AgentConfig
from linesim.config.sip import TrunkConfig
from linesim.errors import LinesimError
from linesim.line.codecs import PCMA
from linesim.media.protocol import Ending
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.pjsip.call import connect
from linesim.transports.sip.incoming import SipServer
from linesim.transports.sip.message import SipRequest, parse_message
from linesim.transports.sip.offer_answer import negotiate
from tests.support.baresip import HOST, baresip
from tests.support.outside import missing
from tests.transports.sip import test_media
from tests.transports.sip.harness import run_in_real_time
from tests.transports.sip.messages import reply
from tests.transports.sip.test_media_peers import Talker, talking, tone_file

CHALLENGE = 'Proxy-Authenticate: Digest realm="trunk", nonce="n1"\r\n'
SDP_TYPE = "Content-Type: application/sdp\r\n"


@pytest.fixture(autouse=True)
def pjsua2():
    if find_spec("pjsua2") is None:
        missing("pjsua2 is not installed (the extra pjsua2)")


def call_to(address, settings=None, **options):
    return connect(Target(address, "call-1", settings=AgentConfig(**settings or {}), **options))


class ScriptedPeer(asyncio.DatagramProtocol):
    def connection_made(self, transport):
        self.transport, self.place = transport, f"{HOST}:{transport.get_extra_info('sockname')[1]}"
        self.address, self.media = f"sip:agent@{self.place}", test_media.RawRtpPeer()
        self._received, self._seen, self._sequence = asyncio.Queue(), set(), 0

    def datagram_received(self, data, source):
        self._source = source
        if data not in self._seen:
            self._seen.add(data)
            self._received.put_nowait(parse_message(data))

    async def expect(self, name):
        while True:
            message = await self._received.get()
            if name == (message.method if isinstance(message, SipRequest) else message.status):
                return message

    def reply(self, asked, status, extra="", body=b""):
        extra += f"Contact: <{self.address}>\r\n" + (SDP_TYPE if body else "")
        self.transport.sendto(
            reply(asked, status, extra=f"{extra}Content-Length: {len(body)}\r\n", body=body), self._source
        )

    def ask(self, invite, method, extra="", body=b""):
        self._sequence += method != "ACK"
        head = (
            f"{method} sip:linesim@{HOST} SIP/2.0\r\nVia: SIP/2.0/UDP {self.place};branch=z9hG4bK{self._sequence}\r\n"
            f"From: {invite.headers.get('To')};tag=far\r\nTo: {invite.headers.get('From')}\r\n"
            f"Call-ID: {invite.call_id}\r\nCSeq: {self._sequence} {method}\r\nContact: <{self.address}>\r\n"
            f"{extra}{SDP_TYPE if body else ''}Content-Length: {len(body)}\r\n\r\n"
        )
        self.transport.sendto(head.encode() + body, self._source)


@contextlib.asynccontextmanager
async def dialled(make=lambda far: call_to(far.address)):
    """Yields the far end, our end, the task that opens the call, and the INVITE."""
    transport, far = await asyncio.get_running_loop().create_datagram_endpoint(ScriptedPeer, (HOST, 0))
    talker = Talker(make(far))
    opening = asyncio.create_task(talker.call.open(talker.inbound))
    with contextlib.closing(transport), contextlib.closing(far.media):
        try:
            yield far, talker, opening, await far.expect("INVITE")
        finally:
            await talker.call.close()


async def failure(opening):
    with pytest.raises(CallFailed) as caught:
        await opening
    return caught.value.stage, caught.value.reason


@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_baresip_with_audio_digits_and_hold(tmp_path, capfd, transport):
    async def scenario(peer):
        settings = {"caller_id": "+15555550199", "headers": {"X-Env": "staging", "X-Long": "x" * 900}}
        own = {"caller_id": "+12025550143", "parameters": {"account_id": "A-17"}}
        async with talking(call_to(peer.address, settings, codec="pcma", **own)) as talker:
            assert talker.call.wire.codec is PCMA and await talker.hears_the_tone()
            await talker.is_held_and_resumed(peer)
            await talker.trade_digits(peer)
        return talker.inbound

    with baresip(tmp_path, plays=tone_file(tmp_path), transport=transport, codec="PCMA") as peer:
        inbound = run_in_real_time(scenario(peer))
        assert peer.wait_for("Transmit:")
        sent = (
            "PJSIP",
            "X-Linesim-Call-Id: call-1",
            "X-Env: staging",
            "X-account-id: A-17",
            "From: <sip:+12025550143@",
            "BYE sip:",
        )
        assert [text for text in sent if text not in peer.log] == [] and "Route:" not in peer.log
    assert (inbound.identity["from"], inbound.ended.is_set(), capfd.readouterr()) == (
        "+12025550143",
        False,
        ("", ""),
    )


def test_more_calls_than_pjsip_allows_reach_our_server_and_either_side_hangs_up():
    async def place(port, number):
        async with talking(connect(Target(f"sip:agent@{HOST}:{port}", str(number)))) as talker:
            await all_up.wait()
            assert await talker.hears_the_tone()
            await heard.wait()
            if number % 2:
                await talker.inbound.ended.wait()
                assert (talker.inbound.hung_up, talker.inbound.end_reason) == (True, "the agent hung up")

    async def take(ringing):
        async with talking(call := await ringing.get()) as talker:
            listening = asyncio.create_task(talker.until(lambda: False))
            await heard.wait()
            listening.cancel()
            if int(call.call_id) % 2 == 0:
                await talker.inbound.ended.wait()
                assert talker.inbound.hung_up
            assert talker.inbound.packets > 0

    async def scenario():
        ringing = asyncio.Queue()
        server = await SipServer.listen(HOST, 0, ringing.put_nowait)
        await asyncio.gather(*(side for n in range(5) for side in (place(server.port, n), take(ringing))))
        await server.close()

    all_up, heard = asyncio.Barrier(5), asyncio.Barrier(10)
    run_in_real_time(scenario())


def test_a_number_goes_through_a_proxy_to_a_trunk_with_digest_and_the_trace_keeps_no_secret():
    def make(far):
        trunk = TrunkConfig(
            address="127.0.0.2", username="acct", password="hunter22", outbound_proxy=far.place
        )
        return call_to("tel:+15555550100", {"headers": {"Token": "opensesame"}}, trunk=trunk, trace=True)

    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    async def scenario():
        async with dialled(make) as (far, talker, opening, first):
            far.reply(first, "407 Proxy", CHALLENGE)
            invite = await far.expect("INVITE")
            assert invite.uri == "sip:+15555550100@127.0.0.2;user=phone"
            assert invite.headers.get_list("Route") == [f"<sip:{far.place};lr>"]
            proof = md5(md5("acct", "trunk", "hunter22"), "n1", md5("INVITE", invite.uri))
            assert proof in invite.headers.get("Proxy-Authorization")
            far.reply(invite, "407 Proxy", CHALLENGE)
            stage, reason = await failure(opening)
        assert stage == "authenticate" and 'refused the username "acct"' in reason
        kept = str(talker.notes)
        assert (
            "INVITE sip:" in kept
            and "407 Proxy" in kept
            and not re.search(f"{proof}|hunter22|opensesame", kept)
        )

    run_in_real_time(scenario())


@pytest.mark.parametrize(
    ("status", "stage", "reason"),
    [
        ("404 Not Found", "answer", "no such user"),
        ("486 Busy Here", "answer", "is busy (486 Busy Here)"),
        ("302 Moved", "answer", "sends its calls elsewhere"),
        ("407 Proxy", "authenticate", "asks for a password"),
    ],
)
def test_refusals_have_the_usual_reasons(status, stage, reason):
    async def scenario():
        async with dialled() as (far, _, opening, invite):
            far.reply(invite, status, CHALLENGE)
            return await failure(opening)

    said_stage, said = run_in_real_time(scenario())
    assert said_stage == stage and reason in said


def test_an_answer_with_no_codec_of_ours_is_hung_up_on():
    async def scenario():
        async with dialled() as (far, _, opening, invite):
            far.reply(invite, "200 OK", body=far.media.sdp().replace(b"AVP 0", b"AVP 18"))
            far.reply(await far.expect("BYE"), "200 OK")
            return await failure(opening)

    assert "picked up, but it has no codec in common" in run_in_real_time(scenario())[1]


def test_a_tcp_port_where_nothing_listens():
    async def scenario(port):
        async with talking(call_to(f"sip:agent@{HOST}:{port};transport=tcp")):
            pass

    with socket.socket() as holder, pytest.raises(CallFailed, match="nothing listens at"):
        holder.bind((HOST, 0))
        run_in_real_time(scenario(holder.getsockname()[1]))


def test_closing_while_it_rings_cancels_and_early_media_is_marked():
    async def scenario():
        async with dialled() as (far, talker, opening, invite):
            far.reply(invite, "183 Progress", body=far.media.sdp())
            while not talker.inbound.early_media:
                await asyncio.sleep(0.01)
            closing = asyncio.create_task(talker.call.close())
            far.reply(await far.expect("CANCEL"), "200 OK")
            far.reply(invite, "487 Terminated")
            await closing
            assert "closed before it was answered" in (await failure(opening))[1]
            assert (talker.notes, far.media.packets()) == ([("ringing",), ("early_media",)], [])

    run_in_real_time(scenario())


def test_re_invites_are_followed_and_a_transfer_is_recorded_but_never_dialled():
    async def scenario(moved):
        async with dialled() as (far, talker, opening, invite):
            far.reply(invite, "200 OK", body=far.media.sdp())
            await opening
            far.ask(
                invite,
                "INVITE",
                body=far.media.sdp().replace(b"AVP 0", b"AVP 18").replace(b"- 1 1", b"- 1 2"),
            )
            await far.expect(488)
            far.ask(invite, "ACK")
            far.ask(invite, "INVITE")
            assert negotiate((await far.expect(200)).body).rtp_address == negotiate(invite.body).rtp_address
            far.ask(invite, "ACK", body=moved.sdp().replace(b"- 1 1", b"- 1 3"))
            await talker.until(moved.packets)
            far.ask(invite, "REFER", f"Refer-To: <sip:desk@{far.place}>\r\n")
            await far.expect(603)
            await talker.inbound.ended.wait()
            assert talker.inbound.transferred_to == f"sip:desk@{far.place}"
            closing = asyncio.create_task(talker.call.close())
            far.reply(await far.expect("BYE"), "200 OK")
            await closing
            assert not [data for data in far._seen if data.startswith(b"INVITE sip:desk")]

    with contextlib.closing(test_media.RawRtpPeer()) as moved:
        run_in_real_time(scenario(moved))


def test_an_engine_that_crashes_ends_its_call_and_the_agent_is_not_blamed():
    async def scenario():
        async with dialled() as (far, talker, opening, invite):
            far.reply(invite, "200 OK", body=far.media.sdp())
            await opening
            talker.call._engine._process.kill()
            await talker.inbound.ended.wait()
            return talker.inbound

    inbound = run_in_real_time(scenario())
    stop = call_ended(Ending(inbound.end_reason, inbound.hung_up, inbound.failed_locally), "", 1).stop
    assert not stop.blames_agent and "no fault of the agent's" in stop.reason


def test_an_engine_that_cannot_start_is_a_local_failure(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.executable", str(tmp_path / "missing"))

    async def scenario(port):
        call = call_to(f"sip:agent@{HOST}:{port}")
        try:
            await call.open(Inbound(8000))
        finally:
            await call.close()

    with socket.socket(type=socket.SOCK_DGRAM) as holder, pytest.raises(CallFailed) as caught:
        holder.bind((HOST, 0))
        run_in_real_time(scenario(holder.getsockname()[1]))
    assert (caught.value.cause, "could not be started" in caught.value.reason) == ("local", True)


@pytest.mark.parametrize(
    ("address", "settings", "options", "reason"),
    [
        ("sips:agent@127.0.0.1", {}, {}, "cannot use TLS"),
        ("sip:agent@127.0.0.1", {"srtp": "optional"}, {}, "cannot use SRTP"),
        ("sip:agent@127.0.0.1", {}, {"codec": "opus"}, "cannot negotiate opus"),
        ("sip:agent@[::1]", {}, {}, "cannot use IPv6"),
        ("answer:127.0.0.1:5060", {}, {}, "cannot take calls"),
        ("sip:911@127.0.0.1", {}, {}, "emergency"),
        ("sip:agent@", {}, {}, "not a SIP address"),
    ],
)
def test_what_it_cannot_do_is_refused_before_dialling(address, settings, options, reason):
    with pytest.raises(LinesimError, match=reason):
        call_to(address, settings, **options)


def test_without_the_library_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr("linesim.transports.pjsip.call.find_spec", lambda _: None)
    with pytest.raises(LinesimError, match=r"pip install '\.\[pjsua2\]'"):
        call_to("sip:agent@127.0.0.1")
