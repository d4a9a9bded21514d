"""Tests real calls, in real time, with third-party SIP programs."""

import asyncio
import contextlib
import json
import pickle

import numpy as np
import pytest
import soundfile
import trustme

from linesim.config.agent import AgentConfig
from linesim.config.sip import TrunkConfig
from linesim.line.codecs import PCMA, PCMU
from linesim.line.network import Packet
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.sip.connect import connect
from linesim.transports.sip.incoming import SipServer
from tests.support.baresip import HOST, baresip, free_port
from tests.support.http import serving_http
from tests.support.kamailio import PASSWORD, kamailio
from tests.support.sipp import sipp
from tests.transports.sip import sipp_scenarios
from tests.transports.sip.harness import nat_relay, run_in_real_time

RATE = 8000
TONE_HZ = 700
CALL_ENDED = "Transmit:"  # heads the statistics that baresip prints after a call


def tone(seconds):
    return (0.3 * np.sin(2 * np.pi * TONE_HZ * np.arange(int(seconds * RATE)) / RATE)).astype(np.float32)


@pytest.fixture
def long_tone(tmp_path):
    soundfile.write(tmp_path / "tone.wav", tone(120), RATE, "PCM_16")
    return tmp_path / "tone.wav"


@contextlib.asynccontextmanager
async def calling(address, codec=None, trunk=None, **settings):
    call = connect(Target(address, "call-1", codec, settings=AgentConfig(**settings), trunk=trunk))
    inbound = Inbound(RATE)
    try:
        await call.open(inbound)
        yield call, inbound
    finally:
        await call.close()


async def hear_tone(call, inbound):
    """Sends a tone until half a second of sound has come back, and returns the pitch of that."""
    heard = np.zeros(0)
    payload = call.wire.codec.encoder().encode(tone(0.02))[0]
    while np.count_nonzero(abs(heard) > 0.05) < RATE // 2:
        call.send(Packet(payload, call.wire.codec))
        await asyncio.sleep(0.02)
        heard = np.append(heard, inbound.track.take(inbound.track.end)[0])
    return np.argmax(abs(np.fft.rfft(heard))) * RATE / len(heard)


@pytest.mark.parametrize(("its_codec", "codec"), [(None, PCMU), ("PCMA", PCMA)])
def test_we_call_baresip_and_audio_goes_both_ways(tmp_path, long_tone, its_codec, codec):
    async def scenario(peer):
        async with calling(peer.address) as (call, inbound):
            assert await hear_tone(call, inbound) == pytest.approx(TONE_HZ, abs=30)
            assert call.wire.codec is codec
            assert not inbound.ended.is_set()

    with baresip(tmp_path, plays=long_tone, codec=its_codec) as peer:
        run_in_real_time(scenario(peer))
        assert peer.wait_for(CALL_ENDED)
        assert "X-Linesim-Call-Id: call-1" in peer.log
        assert "BYE sip:" in peer.log
        assert "incoming rtp for 'audio' established" in peer.log


def test_baresip_hangs_up_when_its_file_ends(tmp_path):
    async def scenario(peer):
        async with calling(peer.address) as (_, inbound):
            await inbound.ended.wait()
            return inbound

    soundfile.write(tmp_path / "short.wav", tone(1), RATE, "PCM_16")
    with baresip(tmp_path, plays=tmp_path / "short.wav") as peer:
        inbound = run_in_real_time(scenario(peer))
    assert (inbound.hung_up, inbound.end_reason) == (True, "the agent hung up")


def test_baresip_knows_no_such_user(tmp_path, long_tone):
    async def scenario(peer):
        async with calling(peer.address.replace("agent", "nobody")):
            pass

    with baresip(tmp_path, plays=long_tone) as peer, pytest.raises(CallFailed, match=r"no such user.*404"):
        run_in_real_time(scenario(peer))


@pytest.mark.parametrize("who_hangs_up", ["baresip", "we"])
def test_baresip_calls_us(tmp_path, long_tone, who_hangs_up):
    async def scenario():
        ringing, inbound = asyncio.Queue(), Inbound(RATE)
        server = await SipServer.listen("127.0.0.1", 0, ringing.put_nowait)
        with baresip(tmp_path, plays=long_tone, dials=f"sip:linesim@127.0.0.1:{server.port}") as peer:
            call = await ringing.get()
            await call.open(inbound)
            assert await hear_tone(call, inbound) == pytest.approx(TONE_HZ, abs=30)
            if who_hangs_up == "baresip":
                peer.hang_up()
                await inbound.ended.wait()
            await call.close()
            await server.close()
            assert peer.wait_for(CALL_ENDED)
        assert inbound.hung_up == (who_hangs_up == "baresip")

    run_in_real_time(scenario())


def test_sipp_takes_our_calls_and_echoes_them(tmp_path):
    async def one(peer):
        async with calling(peer.address, "pcma") as (call, inbound):
            assert call.wire.codec is PCMU
            return await hear_tone(call, inbound)

    async def scenario(peer):
        return await asyncio.gather(*(one(peer) for _ in range(3)))

    with sipp(tmp_path, calls=3) as peer:
        assert run_in_real_time(scenario(peer)) == pytest.approx([TONE_HZ] * 3, abs=30)
        assert peer.verdict() == 0, peer.log


def test_sipp_calls_us(tmp_path):
    async def take(ringing):
        call, inbound = await ringing.get(), Inbound(RATE)
        await call.open(inbound)
        await inbound.ended.wait()
        await call.close()
        return inbound.hung_up

    async def scenario():
        ringing = asyncio.Queue()
        server = await SipServer.listen("127.0.0.1", 0, ringing.put_nowait)
        with sipp(tmp_path, calls=5, dials_port=server.port) as peer:
            assert await asyncio.gather(*(take(ringing) for _ in range(5))) == [True] * 5
            assert await asyncio.to_thread(peer.verdict) == 0, peer.log
        await server.close()

    run_in_real_time(scenario())


async def talk(address, until_ended=None, **options):
    """Place a call, and require that the tone is heard. `until_ended` makes the far end hang up."""
    async with calling(address, **options) as (call, inbound):
        assert await hear_tone(call, inbound) == pytest.approx(TONE_HZ, abs=30)
        if until_ended:
            until_ended()
            await inbound.ended.wait()
    return inbound


@pytest.mark.parametrize("form", ["tcp", "tls", "sips"])
@pytest.mark.parametrize("it_hangs_up", [False, True])
def test_we_call_baresip_over_a_stream(tmp_path, long_tone, form, it_hangs_up):
    with baresip(
        tmp_path, plays=long_tone, transport=form.replace("sips", "tls"), srtp=form != "tcp"
    ) as peer:
        address = peer.address.replace("sip:", "sips:").partition(";")[0] if form == "sips" else peer.address
        inbound = run_in_real_time(talk(address, it_hangs_up and peer.hang_up, ca_file=str(peer.ca_file)))
        assert peer.wait_for(CALL_ENDED)
        assert inbound.hung_up == it_hangs_up, inbound.end_reason
        assert "BYE sip" in peer.log


def test_baresip_dies_in_mid_call(tmp_path, long_tone):
    with baresip(tmp_path, plays=long_tone, transport="tcp") as peer:
        inbound = run_in_real_time(talk(peer.address, peer.process.kill))
    assert (inbound.hung_up, "broke in mid-call" in inbound.end_reason) == (False, True)


def test_baresip_transfers_the_call(tmp_path, long_tone):
    with baresip(tmp_path, plays=long_tone) as peer:
        desk = f"sip:desk@{HOST}:{peer.port}"
        inbound = run_in_real_time(talk(peer.address, lambda: peer.command("transfer", desk)))
        assert peer.wait_for(CALL_ENDED)
        assert (inbound.transferred_to, inbound.hung_up, "INVITE sip:desk" in peer.log) == (desk, True, False)


def dialler(peer, suffix=""):
    def dial(request):
        peer.command("dial", json.loads(request.body)["to"] + suffix)
        return 201, "{}"

    return serving_http(dial)


@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_baresip_is_triggered_to_call_us(tmp_path, long_tone, transport):
    with baresip(tmp_path, plays=long_tone) as peer, dialler(peer, f";transport={transport}") as url:
        trigger = {"url": url, "json": {"to": "{number}"}}
        inbound = run_in_real_time(talk(f"answer:{HOST}:{free_port()}", trigger=trigger))
        assert peer.wait_for(CALL_ENDED)
    assert inbound.identity["from"] == f"sip:agent@{HOST}"


@pytest.mark.parametrize("it_hangs_up", [False, True])
def test_baresip_calls_us_over_tls(tmp_path, long_tone, it_hangs_up):
    trustme.CA().issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(tmp_path / "ours.pem")
    with baresip(tmp_path, plays=long_tone, transport="tls", srtp=True) as peer, dialler(peer) as url:
        settings = {
            "trigger": {"url": url, "json": {"to": "{number}"}},
            "cert_file": str(tmp_path / "ours.pem"),
        }
        address = f"answer:{HOST}:{free_port()};transport=tls"
        inbound = run_in_real_time(talk(address, it_hangs_up and peer.hang_up, **settings))
        assert peer.wait_for(CALL_ENDED)
        assert (inbound.hung_up, "SIP/2.0/TLS" in peer.log, "RTP/SAVP" in peer.log) == (
            it_hangs_up,
            True,
            True,
        )


@contextlib.contextmanager
def behind_kamailio(tmp_path, plays, user="agent"):
    with (
        kamailio(tmp_path) as proxy,
        baresip(
            tmp_path, plays=plays, registers=(f"sip:{user}@{HOST}", f'"{PASSWORD}"', proxy.address)
        ) as peer,
    ):
        yield proxy, peer


@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_a_number_is_dialled_through_kamailio(tmp_path, long_tone, transport):
    with behind_kamailio(tmp_path, long_tone, "+15555550100") as (proxy, peer):
        address = f"{proxy.address};transport={transport}"
        trunk = TrunkConfig(address=address, username="acct", password=PASSWORD, caller_id="+15555550199")
        run_in_real_time(talk("tel:+1-555-555-0100", trunk=trunk))
        assert peer.wait_for(CALL_ENDED)
        assert "relayed BYE from +15555550199" in proxy.log
        assert f"P-Asserted-Identity: <sip:+15555550199@{HOST}>" in peer.log


@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_a_copy_of_the_dialog_hangs_up_through_kamailio_as_after_a_media_process_died(
    tmp_path, long_tone, transport
):
    async def scenario(trunk):
        async with calling("tel:+1-555-555-0100", trunk=trunk) as (call, _):
            assert await pickle.loads(pickle.dumps(call.orphan())).hang_up(Target("", ""))
            assert peer.wait_for(CALL_ENDED)

    with behind_kamailio(tmp_path, long_tone, "+15555550100") as (proxy, peer):
        address = f"{proxy.address};transport={transport}"
        run_in_real_time(scenario(TrunkConfig(address=address, username="acct", password=PASSWORD)))


def test_kamailio_as_the_outbound_proxy(tmp_path, long_tone):
    with behind_kamailio(tmp_path, long_tone) as (proxy, peer):
        options = {"outbound_proxy": proxy.address, "username": "tester"}
        with pytest.raises(CallFailed, match='refused the username "tester" and its password') as caught:
            run_in_real_time(talk("sip:agent@shop.invalid", password="wrong", **options))
        assert caught.value.stage == "authenticate"
        run_in_real_time(talk("sip:agent@shop.invalid", password=PASSWORD, **options))
        assert peer.wait_for(CALL_ENDED)


def test_kamailio_takes_sha_256(tmp_path):
    with kamailio(tmp_path, "SHA-256") as proxy:
        for password, reason in (("wrong", "refused the username"), (PASSWORD, "no such user")):
            with pytest.raises(CallFailed, match=reason):
                run_in_real_time(
                    talk(f"sip:nobody@{HOST}:{proxy.port}", username="tester", password=password)
                )


@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_we_register_with_kamailio_and_baresip_calls_us_there(tmp_path, long_tone, transport):
    with behind_kamailio(tmp_path, long_tone) as (proxy, peer), dialler(peer) as url:
        trunk = TrunkConfig(
            address=f"{proxy.address};transport={transport}", username="acct", password=PASSWORD
        )
        trigger = {"url": url, "json": {"to": "{number}"}}
        run_in_real_time(talk("answer:carrier", trunk=trunk, trigger=trigger, calls_from=f"sip:agent@{HOST}"))
        assert peer.wait_for(CALL_ENDED)
        assert "relayed BYE from acct" in proxy.log
        assert proxy.wait_for("registered acct for 0")


def test_kamailio_sends_the_call_to_the_address_that_it_saw_us_register_from(tmp_path, long_tone):
    async def scenario(proxy, url):
        async with nat_relay(proxy.port) as nat:
            trunk = TrunkConfig(address=f"{HOST}:{nat.port}", username="acct", password=PASSWORD)
            trigger = {"url": url, "json": {"to": "{number}"}}
            await talk("answer:carrier", peer.hang_up, trunk=trunk, trigger=trigger, calls_from="agent")
            return {data.split()[0] for data in nat.passed_inwards}

    with behind_kamailio(tmp_path, long_tone) as (proxy, peer), dialler(peer) as url:
        assert run_in_real_time(scenario(proxy, url)) >= {b"INVITE", b"ACK", b"BYE"}


def test_sipp_checks_our_digest(tmp_path):
    with sipp(tmp_path, calls=1, scenario=sipp_scenarios.CHALLENGES) as peer:
        run_in_real_time(talk(peer.address, username="tester", password="sesame"))
        assert peer.verdict() == 0, peer.log


def test_sipp_changes_the_call_and_then_transfers_it(tmp_path):
    async def scenario(peer):
        async with calling(peer.address) as (_, inbound):
            await inbound.ended.wait()
        return inbound

    with sipp(tmp_path, calls=1, scenario=sipp_scenarios.CHANGES_AND_TRANSFERS) as peer:
        inbound = run_in_real_time(scenario(peer))
        assert peer.verdict() == 0, peer.log
    assert (inbound.transferred_to, inbound.hung_up) == ("tel:+15555550123", True)


def test_sipp_redirects_the_call(tmp_path):
    with (
        sipp(tmp_path, calls=1) as agent,
        sipp(tmp_path, calls=1, scenario=sipp_scenarios.redirects(agent.address)) as first,
    ):
        run_in_real_time(talk(first.address))
        assert first.verdict() == 0, first.log
