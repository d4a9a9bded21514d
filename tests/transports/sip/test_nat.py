"""Tests SIP behind NAT. A relay on loopback is the NAT, or a scripted far end reports a public address."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.config.sip import TrunkConfig
from linesim.transports.sip.message import parse_message
from linesim.transports.sip.nat import KEEP_ALIVE, is_unroutable, reported_address
from linesim.transports.sip.syntax import Via
from linesim.transports.sip.transport import SipPeer
from tests.transports.sip.harness import HOST, failure, nat_relay, on_virtual_time, sdp_of, speak
from tests.transports.sip.messages import reply, request

PUBLIC = "203.0.113.7"  # It is only written in messages. Nothing is sent to it.
CHALLENGE = 'WWW-Authenticate: Digest realm="t", nonce="n"\r\n'
ALLOWS_UPDATE = "Allow: INVITE, ACK, BYE, UPDATE\r\n"
ACCOUNT = {"username": "acct", "password": "sesame"}


def respond(far, asked, status, seen=None, **parts):
    """Reply as a server that reports `seen`, or else the real source, in `received` and `rport`."""
    host, port = seen or far.source
    far.send(reply(asked, status, **parts).replace(b";rport", f";rport={port};received={host}".encode(), 1))


def contacts(message):
    return [
        f"{each.uri}{dict(each.parameters).get('expires', '') and ' removed'}"
        for each in message.headers.get_addresses("Contact")
    ]


def register(harness, port, **settings):
    trunk = TrunkConfig(address=f"{HOST}:{port}", **ACCOUNT)
    return harness.dial(
        "answer:carrier", settings={"calls_from": "far", **settings}, trunk=trunk, answer_timeout_s=900
    )


@on_virtual_time
async def test_a_bye_reaches_us_through_a_nat_that_forgets_idle_paths(harness):
    far, media = await harness.far(), await harness.far()
    async with nat_relay(far.port) as nat:
        _, opening = harness.dial(nat, settings=ACCOUNT)
        respond(far, await far.expect("INVITE"), "401 Who", extra=CHALLENGE)
        invite = await far.answer(media)
        await opening
        assert contacts(invite) == ["sip:linesim@{}:{}".format(*nat.outside)]
        assert f"c=IN IP4 {HOST}".encode() in invite.body
        await asyncio.sleep(300)
        far.ask("BYE")
        await asyncio.sleep(1)
        assert harness.ours.hung_up
        while not far.received.empty():
            far.received.get_nowait()
        await asyncio.sleep(300)
        assert far.received.empty()


@on_virtual_time
async def test_a_direct_call_on_loopback_has_no_keep_alives_and_no_advice(harness):
    call, far, _ = await harness.answered(ALLOWS_UPDATE)
    await asyncio.sleep(100)
    assert far.received.empty()
    await call.close()
    assert harness.noted("warning") == []


@pytest.mark.parametrize(
    ("keeps_port", "public_address", "contact_host", "media_host"),
    [
        (True, None, PUBLIC, PUBLIC),
        (False, None, PUBLIC, HOST),
        (False, PUBLIC, PUBLIC, PUBLIC),
        (True, "198.51.100.1", "198.51.100.1", "198.51.100.1"),
    ],
)
@on_virtual_time
async def test_a_challenge_gives_the_invite_our_public_address(
    harness, keeps_port, public_address, contact_host, media_host
):
    far = await harness.far()
    harness.dial(far, settings=ACCOUNT | {"public_address": public_address})
    first = await far.expect("INVITE")
    port = far.source[1] if keeps_port else 999
    respond(far, first, "401 Who", (PUBLIC, port), extra=CHALLENGE)
    second = await far.expect("INVITE")
    assert contacts(second) == [f"sip:linesim@{contact_host}:{port}"]
    assert f"c=IN IP4 {media_host}\r\n".encode() in second.body


@on_virtual_time
async def test_a_private_address_that_is_reported_stays_out_of_the_sdp(harness):
    far = await harness.far()
    harness.dial(far, settings=ACCOUNT)
    first = await far.expect("INVITE")
    respond(far, first, "401 Who", ("10.0.0.1", far.source[1]), extra=CHALLENGE)
    assert (await far.expect("INVITE")).body == first.body


async def answered_from_outside(harness, keeps_port, extra):
    far, media = await harness.far(), await harness.far()
    call, opening = harness.dial(far)
    invite = await far.expect("INVITE")
    seen = PUBLIC, far.source[1] if keeps_port else 999
    respond(far, invite, "200 OK", seen, extra=extra, body=sdp_of(media))
    await far.expect("ACK")
    await opening
    return call, far, media, f"sip:linesim@{PUBLIC}:{seen[1]}"


@pytest.mark.parametrize("status", ["200 OK", "488 No", "481 Unknown", "491 Later", None])
@pytest.mark.parametrize(("keeps_port", "method"), [(True, "INVITE"), (False, "UPDATE")])
@on_virtual_time
async def test_an_address_that_the_answer_reports_is_announced(harness, keeps_port, method, status):
    _, far, media, contact = await answered_from_outside(harness, keeps_port, ALLOWS_UPDATE)
    announced = await far.expect(method)
    if status:
        far.send(
            reply(announced, status, body=sdp_of(media) if (keeps_port, status) == (True, "200 OK") else b"")
        )
    if status == "491 Later":
        announced = await far.expect(method)
    assert contacts(announced) == [contact]
    assert (f"c=IN IP4 {PUBLIC}".encode() in announced.body) == keeps_port
    await asyncio.sleep(100)
    assert not harness.ours.ended.is_set()


@pytest.mark.parametrize("audio_comes", [False, True])
@on_virtual_time
async def test_a_simple_agent_gets_no_re_invite_and_silence_suggests_public_address(harness, audio_comes):
    call, far, media, _ = await answered_from_outside(harness, True, "")
    await speak(call, 0.25)
    if audio_comes:
        media.send(await media.received.get())
    await asyncio.sleep(1)
    assert far.received.empty()
    await call.close()
    advised = [PUBLIC in text and "public_address" in text for text in harness.noted("warning")]
    assert advised == ([] if audio_comes else [True])


@on_virtual_time
async def test_we_register_again_when_our_address_changes_and_remove_the_old_one(harness):
    far = await harness.far()
    call, _ = register(harness, far.port)
    first = await far.expect("REGISTER")
    respond(far, first, "200 OK", (PUBLIC, 901))
    second = await far.expect("REGISTER")
    assert contacts(second) == [f"sip:acct@{PUBLIC}:901", f"{contacts(first)[0]} removed"]
    respond(far, second, "200 OK", (PUBLIC, 901))
    assert await far.received.get() == KEEP_ALIVE
    refresh = await far.expect("REGISTER")
    assert contacts(refresh) == [f"sip:acct@{PUBLIC}:901"]
    respond(far, refresh, "401 Who", (PUBLIC, 902), extra=CHALLENGE)
    moved = await far.expect("REGISTER")
    assert contacts(moved) == [f"sip:acct@{PUBLIC}:902", f"sip:acct@{PUBLIC}:901 removed"]
    respond(far, moved, "200 OK", (PUBLIC, 902))
    await asyncio.sleep(1)
    await call.close()
    last = await far.expect("REGISTER")
    assert (contacts(last), last.headers.get("Expires")) == ([f"sip:acct@{PUBLIC}:902"], "0")


@on_virtual_time
async def test_a_registrar_that_always_reports_another_address_gets_few_requests(harness):
    far = await harness.far()
    register(harness, far.port)
    requests = 0
    while (data := await far.received.get()) != KEEP_ALIVE:
        requests += 1
        respond(far, parse_message(data), "200 OK", (PUBLIC, 900 + requests))
    assert requests == 4


@on_virtual_time
async def test_a_call_on_a_trunk_is_answered_with_the_registered_address(harness):
    far, media = await harness.far(), await harness.far()
    _, opening = register(harness, far.port)
    refused = await far.expect("REGISTER")
    seen = PUBLIC, far.source[1]
    respond(far, refused, "403 No private addresses", seen)
    respond(far, await far.expect("REGISTER"), "200 OK", seen)
    await asyncio.sleep(1)
    far.send(request("INVITE", extra=f"Contact: <sip:{HOST}:{far.port}>\r\n", body=sdp_of(media)))
    answer = await far.expect(200)
    assert contacts(answer) == [f"sip:linesim@{PUBLIC}:{seen[1]}"]
    assert f"c=IN IP4 {PUBLIC}".encode() in answer.body
    error = await failure(opening)
    assert ("never acknowledged" in error.reason, "public_address" in error.reason, error.cause) == (
        True,
        True,
        "local",
    )


VALUES = st.none() | st.text(max_size=8) | st.sampled_from(["0", "70000", "²", "::1", "0.0.0.0", PUBLIC, "5"])


@given(VALUES, VALUES)
def test_a_reported_address_is_usable_or_ignored(received, rport):
    via = Via("UDP", HOST, 5060, (("received", received), ("rport", rport)))
    seen = reported_address(via, SipPeer(HOST, 5060))
    assert seen is None or (seen.host.count(".") == 3 and seen.host != "0.0.0.0" and 0 < seen.port < 65536)


def test_only_a_private_address_is_unroutable_and_only_from_the_internet():
    assert is_unroutable("192.168.1.5", PUBLIC) and is_unroutable("100.64.0.9", PUBLIC)
    assert not is_unroutable("192.168.1.5", "10.0.0.1") and not is_unroutable(PUBLIC, "198.51.100.1")
