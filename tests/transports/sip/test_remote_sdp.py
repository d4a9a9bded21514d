"""Tests what the far end's SDP may ask for beyond a codec and an IP address."""

import asyncio
import socket

import numpy as np
import pytest

from tests.transports.sip.harness import HOST, failure, on_virtual_time, sdp_of, speak
from tests.transports.sip.messages import reply

NAME = "media.invalid"


@pytest.fixture(autouse=True)
def one_known_name(monkeypatch):
    look_up = socket.getaddrinfo

    def known(host, *arguments, **options):
        if host not in (NAME, HOST):
            raise socket.gaierror(socket.EAI_NONAME, "not known")
        return look_up(HOST, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", known)


def sdp_with_host_name(media, name=NAME):
    return sdp_of(media).replace(b"c=IN IP4 127.0.0.1", f"c=IN IP4 {name}".encode())


@on_virtual_time
async def test_audio_goes_to_a_host_that_the_answer_or_a_re_invite_names(harness):
    far, first, second = await harness.far(), await harness.far(), await harness.far()
    call, opening = harness.dial(far)
    far.invite, far.sequence = await far.expect("INVITE"), 0
    far.send(reply(far.invite, "200 OK", body=sdp_with_host_name(first)))
    await opening
    await speak(call, 0.25)
    far.ask("INVITE", "Content-Type: application/sdp\r\n", sdp_with_host_name(second))
    await far.expect(200)
    await asyncio.sleep(0.1)
    await speak(call, 0.25)
    assert (first.received.qsize(), second.received.qsize()) == (1, 1)


@on_virtual_time
async def test_a_host_that_is_not_found_fails_the_call_and_is_hung_up_on(harness):
    far = await harness.far()
    _, opening = harness.dial(far)
    far.send(reply(await far.expect("INVITE"), "200 OK", body=sdp_with_host_name(far, "other.invalid")))
    assert '"other.invalid", and no host has that name' in (await failure(opening)).reason
    await far.expect("BYE")


@pytest.mark.parametrize(
    ("parameters", "least_kbps", "most_kbps", "wideband"),
    [
        ("useinbandfec=1", 24, 40, True),
        ("maxaveragebitrate=510000", 24, 40, True),
        ("minptime=10; MaxAverageBitrate=12000", 6, 13, None),
        ("maxaveragebitrate=1", 1, 8, None),
        ("maxaveragebitrate=x;maxplaybackrate=8000", 16, 40, False),
    ],
)
@on_virtual_time
async def test_opus_keeps_to_the_far_ends_limits(harness, parameters, least_kbps, most_kbps, wideband):
    far, media = await harness.far(), await harness.far()
    call, opening = harness.dial(far, codec="opus")
    opus = f"a=rtpmap:96 opus/48000/2\r\na=fmtp:96 {parameters}\r\n".encode()
    far.send(
        reply(await far.expect("INVITE"), "200 OK", body=sdp_of(media).replace(b"AVP 0", b"AVP 96") + opus)
    )
    await opening
    payloads = call.wire.codec.encoder().encode(np.random.default_rng(0).normal(0, 0.1, 32_000).astype("f"))
    assert least_kbps < sum(map(len, payloads)) * 8 / 2000 < most_kbps
    is_narrowband = payloads[-1][0] >> 3 < 4  # RFC 6716, section 3.1
    assert wideband is None or is_narrowband != wideband
