"""A call over TLS has encrypted audio, unless `srtp` says otherwise."""

import asyncio

import pytest

from linesim.config.sip import TrunkConfig
from tests.transports.sip.harness import HOST, failure, on_virtual_time, sdp_of
from tests.transports.sip.messages import reply, request
from tests.transports.sip.test_tcp_tls import server_tls_context

SDP_TYPE = "Content-Type: application/sdp\r\n"


def srtp_sdp(media):
    key = b"a=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:" + b"A" * 40 + b"\r\n"
    return sdp_of(media).replace(b"AVP", b"SAVP") + key


async def dial(harness, folder, **settings):
    far = await harness.far_stream(server_tls_context(folder, HOST))
    address = f"sip:agent@{HOST}:{far.port};transport=tls"
    return harness.dial(address, settings={"ca_file": "ca.pem"} | settings, folder=folder)[1], far


@pytest.mark.parametrize("status", ["488 No", "606 No", "400 Bad", "200 OK"])
@on_virtual_time
async def test_an_agent_without_srtp_fails_the_call(harness, tmp_path, status):
    (opening, far), media = await dial(harness, tmp_path), await harness.far()
    far.send(reply(await far.expect("INVITE"), status, body=sdp_of(media) if status == "200 OK" else b""))
    assert 'srtp = "optional"' in (await failure(opening)).reason
    await asyncio.sleep(10)
    assert media.received.empty()


@pytest.mark.parametrize("status", ["488 No", "400 Bad", None])
@on_virtual_time
async def test_optional_srtp_falls_back_with_a_warning(harness, tmp_path, status):
    opening, far = await dial(harness, tmp_path, srtp="optional")
    if status:
        far.send(reply(await far.expect("INVITE"), status))
    invite = await far.answer(await harness.far())
    await opening
    assert (b"crypto" in invite.body) == (status is None)
    assert ["not encrypted" in text for text in harness.noted("warning")] == [True]


@pytest.mark.parametrize("scheme", ["sip", "sips"])
@on_virtual_time
async def test_optional_srtp_falls_back_after_a_challenge_and_ringing(harness, tmp_path, scheme):
    far, media = await harness.far_stream(server_tls_context(tmp_path, HOST)), await harness.far()
    settings = {"ca_file": "ca.pem", "srtp": "optional", "username": "a", "password": "sesame"}
    _, opening = harness.dial(
        f"{scheme}:a@{HOST}:{far.port};transport=tls", settings=settings, folder=tmp_path
    )
    while True:
        invite = await far.expect("INVITE")
        if not invite.headers.get("Proxy-Authorization"):
            far.send(reply(invite, "407 Who", extra='Proxy-Authenticate: Digest realm="t", nonce="n"\r\n'))
        elif b"crypto" in invite.body:
            far.send(reply(invite, "180 Ringing"))
            far.send(reply(invite, "400 Bad"))
        else:
            break
    far.send(reply(invite, "200 OK", body=sdp_of(media)))
    await opening
    assert ["not encrypted" in text for text in harness.noted("warning")] == [True]


@on_virtual_time
async def test_a_redirect_to_tls_requires_srtp_too(harness, tmp_path):
    first, second = await harness.far(), await harness.far_stream(server_tls_context(tmp_path, HOST))
    _, opening = harness.dial(first, settings={"ca_file": "ca.pem"}, folder=tmp_path)
    contact = f"Contact: <sips:a@{HOST}:{second.port}>\r\n"
    first.send(reply(await first.expect("INVITE"), "302 Moved", extra=contact))
    await second.answer(await harness.far())
    assert "does not encrypt" in (await failure(opening)).reason


@on_virtual_time
async def test_an_encrypted_call_is_answered_and_a_plain_re_invite_is_refused(harness, tmp_path):
    (opening, far), media = await dial(harness, tmp_path), await harness.far()
    far.invite, far.sequence = await far.expect("INVITE"), 0
    far.send(reply(far.invite, "200 OK", body=srtp_sdp(media)))
    await opening
    far.ask("INVITE", SDP_TYPE, sdp_of(media))
    await far.expect(488)
    assert (harness.noted("warning"), harness.ours.ended.is_set()) == ([], False)


@pytest.mark.parametrize(
    ("srtp", "offer", "status"), [(None, sdp_of, 488), (None, srtp_sdp, 200), ("optional", sdp_of, 200)]
)
@on_virtual_time
async def test_a_call_that_comes_in_over_tls(harness, tmp_path, srtp, offer, status):
    far, media = await harness.far_stream(server_tls_context(tmp_path, HOST)), await harness.far()
    trunk = TrunkConfig(address=f"{HOST}:{far.port};transport=tls", username="acct")
    settings = {"ca_file": "ca.pem", "calls_from": "far", "srtp": srtp}
    harness.dial("answer:carrier", settings=settings, trunk=trunk, folder=tmp_path)
    far.send(reply(await far.expect("REGISTER"), "200 OK"))
    await asyncio.sleep(1)
    far.send(request("INVITE", extra=SDP_TYPE, body=offer(media)))
    await asyncio.wait_for(far.expect(status), 5)
